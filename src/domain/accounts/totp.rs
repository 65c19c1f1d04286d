//! RFC 6238, with the parameters that every authenticator app takes: SHA-1, six digits, 30 seconds.

use aws_lc_rs::hmac;
use data_encoding::BASE32_NOPAD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use time::OffsetDateTime;

use crate::infra::secrets::same;

/// 160 bits, as RFC 4226 §4 recommends.
pub(super) type Secret = [u8; 20];
const STEP_SECONDS: i64 = 30;

/// The step whose code this is. One either side counts, for slow typists and drifting clocks (§5.2, §6).
pub(super) fn step_of(secret: &[u8], typed: &str, now: OffsetDateTime) -> Option<i64> {
    let present = now.unix_timestamp() / STEP_SECONDS;
    (present - 1..=present + 1).rfind(|step| same(code(secret, *step), typed))
}

/// RFC 4226 §5.3.
fn code(secret: &[u8], step: i64) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret), &step.to_be_bytes());
    let mac = tag.as_ref();
    let at = usize::from(mac[19] & 0xf);
    let number = u32::from_be_bytes([mac[at] & 0x7f, mac[at + 1], mac[at + 2], mac[at + 3]]);
    format!("{:06}", number % 1_000_000)
}

/// What the QR code holds.
pub(super) fn uri(secret: &[u8], email: &str) -> String {
    let (account, secret) = (utf8_percent_encode(email, NON_ALPHANUMERIC), BASE32_NOPAD.encode(secret));
    format!("otpauth://totp/Belayer:{account}?secret={secret}&issuer=Belayer")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The codes are the last six digits of those in RFC 6238, appendix B.
    #[test]
    fn the_published_codes_hold_for_their_step_and_one_either_side() {
        for (seconds, code) in [
            (59, "287082"),
            (1_111_111_109, "081804"),
            (1_111_111_111, "050471"),
            (1_234_567_890, "005924"),
            (2_000_000_000, "279037"),
            (20_000_000_000, "353130"),
        ] {
            let at = |drift| OffsetDateTime::from_unix_timestamp(seconds + drift).unwrap();
            let found = [-90, -30, 0, 30, 60].map(|drift| step_of(b"12345678901234567890", code, at(drift)));
            let step = Some(seconds / 30);
            assert_eq!(found, [None, step, step, step, None], "{seconds}");
        }
    }
}

//! The `Stripe-Signature` header: `t=SECONDS,v1=HEX`, with a `v1` for each secret while one is being replaced.

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;
use time::OffsetDateTime;

use crate::domain::{Error, Result};
use crate::infra::secrets::same;

/// As in Stripe's own libraries. Each retry is signed afresh.
const TOLERANCE_SECONDS: u64 = 300;

pub(super) fn verify(secret: &SecretString, header: &str, body: &[u8], now: OffsetDateTime) -> Result<()> {
    let values = |name| header.split(',').filter_map(move |pair| pair.trim().strip_prefix(name));
    let Some(signed_at) = values("t=").find_map(|seconds| seconds.parse::<i64>().ok()) else {
        return Err(Error::Invalid("The Stripe-Signature header is missing, or has no timestamp.".into()));
    };
    let mac =
        Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes()).expect("HMAC takes a key of any length");
    let expected = hex::encode(mac.chain_update(format!("{signed_at}.")).chain_update(body).finalize().into_bytes());
    if !values("v1=").any(|given| same(given, &expected)) {
        return Err(Error::Invalid(
            "The signature does not match. BELAYER_STRIPE_WEBHOOK_SECRET must be this endpoint's signing secret."
                .into(),
        ));
    }
    if now.unix_timestamp().abs_diff(signed_at) > TOLERANCE_SECONDS {
        return Err(Error::Invalid(
            "The signature is more than five minutes from this server's time. Check its clock.".into(),
        ));
    }
    Ok(())
}

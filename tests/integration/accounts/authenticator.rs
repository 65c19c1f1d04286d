//! An authenticator app, written from the RFCs over a bare hash, so that it shares no logic with the server.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use belayer::infra::clock::Clock;

use crate::support::*;

pub const SET_UP: &str = "/settings/account/second-factor";

pub struct Authenticator {
    pub secret: Vec<u8>,
    pub recovery_codes: Vec<String>,
    clock: Clock,
}

impl Authenticator {
    /// From the page that shows the key.
    pub fn reading(person: &Person, page: &Reply) -> Self {
        Self {
            secret: base32(&page.select("pre")[0]),
            recovery_codes: Vec::new(),
            clock: person.node.core.clock.clone(),
        }
    }

    pub async fn set_up(person: &Person) -> Self {
        let page = person.submit(person.get(SET_UP).await.form(SET_UP).set("password", PASSWORD)).await;
        let app = Self::reading(person, &page);
        let done = person.submit(page.form("/confirm").set("code", &app.next_code())).await;
        Self { recovery_codes: recovery_codes(&done), ..app }
    }

    /// Waits for the app to show another.
    pub fn next_code(&self) -> String {
        self.clock.advance(time::Duration::seconds(30));
        code_at(&self.secret, self.clock.now().unix_timestamp(), 6)
    }
}

pub fn recovery_codes(page: &Reply) -> Vec<String> {
    page.is(200).says("Save your recovery codes").select("pre")[0].split(' ').map(String::from).collect()
}

/// A new browser that has given the password, and the form that asks it for a code.
pub async fn at_the_code(node: &Node, email: &str, password: &str) -> (Person, Form) {
    let person = Person::anonymous(node);
    let form = person.sign_in(email, password).await.is(200).form("/sign-in/code");
    assert!(!person.is_signed_in().await);
    (person, form)
}

fn base32(text: &str) -> Vec<u8> {
    let values = text.chars().filter_map(|letter| "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567".find(letter));
    let bits: String = values.map(|value| format!("{value:05b}")).collect();
    (0..bits.len() / 8).map(|n| u8::from_str_radix(&bits[n * 8..][..8], 2).unwrap()).collect()
}

fn code_at(secret: &[u8], seconds: i64, digits: usize) -> String {
    let hash = |pad: u8, text: &[u8]| {
        let key = (0..64).map(|n| secret.get(n).unwrap_or(&0) ^ pad);
        digest(&SHA1_FOR_LEGACY_USE_ONLY, &key.chain(text.iter().copied()).collect::<Vec<_>>()).as_ref().to_vec()
    };
    let mac = hash(0x5c, &hash(0x36, &(seconds / 30).to_be_bytes()));
    let number = mac[usize::from(mac[19] % 16)..][..4].iter().fold(0, |sum, byte| sum * 256 + u64::from(*byte));
    format!("{:010}", number % (1 << 31))[10 - digits..].into()
}

#[test]
fn it_gives_the_codes_that_rfc_6238_lists() {
    let secret = base32("GEZD GNBV GY3T QOJQ GEZD GNBV GY3T QOJQ");
    let codes = [59, 1_111_111_109, 1_234_567_890, 20_000_000_000].map(|seconds| code_at(&secret, seconds, 8));
    assert_eq!(codes, ["94287082", "07081804", "89005924", "65353130"]);
}

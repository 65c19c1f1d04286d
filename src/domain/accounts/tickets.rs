//! What one form hands to the next, through the browser, which can neither read nor alter it.

use data_encoding::BASE64URL_NOPAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use time::Duration;

use crate::domain::Core;

const LIFETIME: Duration = Duration::minutes(15);

/// `holder` names the one browser or sign-in that may bring it back.
pub(super) fn issue(core: &Core, purpose: &str, holder: &[u8], content: &impl Serialize) -> String {
    let plain = serde_json::json!([(core.now() + LIFETIME).unix_timestamp(), content]).to_string();
    BASE64URL_NOPAD.encode(&core.key.encrypt(purpose, holder, plain.as_bytes()))
}

pub(super) fn read<T: DeserializeOwned>(core: &Core, purpose: &str, holder: &[u8], ticket: &str) -> Option<T> {
    let plain = core.key.decrypt(purpose, holder, &BASE64URL_NOPAD.decode(ticket.as_bytes()).ok()?)?;
    let (expires_at, content): (i64, T) = serde_json::from_slice(&plain).ok()?;
    (core.now().unix_timestamp() < expires_at).then_some(content)
}

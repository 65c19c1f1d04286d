//! `private_key_jwt`: a client proves who it is with a signed assertion (RFC 7523 §3).

use serde_json::Value;
use sqlx::types::Json;
use time::Duration;

use super::clients::Client;
use crate::domain::{Core, Error, OAuthCode, Result, once};
use crate::infra::jwt::{self, Expected, Fault, Keys};
use crate::infra::secrets::Token;

pub const TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
pub const LEEWAY: Duration = Duration::minutes(1);
/// Its id must be remembered for as long.
const MAX_LIFETIME: Duration = Duration::days(1);
/// After this, keys are fetched again, so that a withdrawn one stops working.
const KEYS_FRESH_FOR: Duration = Duration::hours(1);

#[derive(Debug)]
pub struct Assertion {
    pub jwt: Token,
    /// The address at which the client reached us.
    pub issuer: String,
}

/// Only for a client that holds a grant, since this may fetch its keys.
pub(super) async fn check(core: &Core, client: &Client, assertion: &Assertion) -> Result<()> {
    let own = ["", "/", "/token", "/oauth/token", "/oauth/revoke"].map(|path| format!("{}{path}", assertion.issuer));
    let audiences = own.each_ref().map(String::as_str);
    let expected = Expected { issuer: &client.id, audiences: &audiences, now: core.now(), leeway: LEEWAY };
    let verify = |keys: &Keys| keys.verify(assertion.jwt.expose(), &expected);

    let mut verified = verify(&client.keys);
    let unknown = verified == Err(Fault::UnknownKey);
    match &client.keys_url {
        Some(url) => {
            let fetched = match keys_are_due(core, client, unknown).await? {
                true => fetch_keys(core, client, url).await?,
                false => Err("it has been asked too often".into()),
            };
            match fetched {
                Ok(keys) => verified = verify(&keys),
                Err(_) if !unknown => {}
                // It could have left the assertion out, so an outage must not count against it.
                Err(_) if client.public => return Ok(()),
                // `invalid_client` would make it throw its tokens away.
                Err(cause) => {
                    let cause = format!("Belayer cannot read the app's keys at {url}: {cause}. Try again in a moment.");
                    return Err(OAuthCode::TemporarilyUnavailable.because(cause));
                }
            }
        }
        None if client.public && !client.has_keys() => return Ok(()),
        None => {}
    }
    spend(core, client, &verified.map_err(refused)?).await
}

fn refused(cause: impl std::fmt::Display) -> Error {
    OAuthCode::InvalidClient.because(format!("The client_assertion is refused: {cause}."))
}

async fn spend(core: &Core, client: &Client, claims: &Value) -> Result<()> {
    if claims["sub"] != client.id.as_str() {
        return Err(refused("its sub is not the client's id"));
    }
    let id = claims["jti"].as_str().ok_or_else(|| refused("it has no jti"))?;
    let expiry = jwt::moment(&claims["exp"]).filter(|expiry| *expiry <= core.now() + MAX_LIFETIME + LEEWAY);
    let expiry = expiry.ok_or_else(|| refused("it lasts longer than a day"))?;
    match once::spend(core, core.db.pool(), &["assertion", &client.id, id], expiry + LEEWAY).await? {
        true => Ok(()),
        false => Err(refused("its jti was already used")),
    }
}

/// An unknown key may be a new one, so each such request looks. Otherwise one request an hour does.
async fn keys_are_due(core: &Core, client: &Client, unknown: bool) -> Result<bool> {
    if unknown {
        return Ok(core.rates.key_fetches_by_client.check(&client.id).is_ok());
    }
    let claim = sqlx::query!(
        "UPDATE clients SET keys_tried_at = $2 WHERE id = $1 AND (keys_tried_at IS NULL OR keys_tried_at <= $3)",
        client.id,
        core.now(),
        core.now() - KEYS_FRESH_FOR,
    );
    Ok(claim.execute(core.db.pool()).await?.rows_affected() == 1)
}

/// The keys that the client publishes now, or why they are not known.
async fn fetch_keys(core: &Core, client: &Client, url: &str) -> Result<Result<Keys, String>> {
    let keys = match core.guarded.fetch_json(url).await {
        Ok(set) if set["keys"].is_array() => Keys::from_set(&set),
        failed => {
            let cause = failed.err().unwrap_or_else(|| "it is not a key set".into());
            tracing::info!(client = client.id, cause, "cannot fetch a client's keys");
            return Ok(Err(cause));
        }
    };
    sqlx::query!(
        "UPDATE clients SET keys = $2, keys_tried_at = $3 WHERE id = $1",
        client.id,
        Json(&keys) as _,
        core.now()
    )
    .execute(core.db.pool())
    .await?;
    Ok(Ok(keys))
}

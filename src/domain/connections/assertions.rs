//! `private_key_jwt`: a client proves who it is with a signed assertion (RFC 7523 §3).

use serde_json::Value;
use sqlx::types::Json;
use time::Duration;

use super::clients::Client;
use crate::domain::{Core, Error, OAuthCode, Result, once};
use crate::infra::jwt::{self, Expected, Fault, Keys};
use crate::infra::secrets::Token;

pub const TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const LEEWAY: Duration = Duration::minutes(1);
/// Its id must be remembered for as long.
const MAX_LIFETIME: Duration = Duration::days(1);
/// After this, keys are fetched again, so that a withdrawn one stops working.
const KEYS_FRESH_FOR: Duration = Duration::hours(1);
const REFETCH_AFTER: Duration = Duration::seconds(30);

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
        Some(url) => match refetch(core, client, url, if unknown { REFETCH_AFTER } else { KEYS_FRESH_FOR }).await? {
            Some(keys) => verified = verify(&keys),
            // It could have left the assertion out, so an outage must not count against it.
            None if unknown && client.public => return Ok(()),
            // `invalid_client` would make it throw its tokens away.
            None if unknown => return Err(Error::Unavailable),
            None => {}
        },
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

/// The client's keys as last fetched, fetching them now unless that was tried within `pause`.
/// `None` if the last try failed or is still under way.
async fn refetch(core: &Core, client: &Client, url: &str, pause: Duration) -> Result<Option<Keys>> {
    let now = core.now();
    let state = sqlx::query!(
        r#"WITH claimed AS (UPDATE clients SET keys_tried_at = $2, keys_current = false
                            WHERE id = $1 AND (keys_tried_at IS NULL OR keys_tried_at <= $3) RETURNING id)
           SELECT EXISTS (SELECT FROM claimed) AS "claimed!", keys_current, keys AS "keys: Json<Keys>" FROM clients WHERE id = $1"#,
        client.id,
        now,
        now - pause,
    );
    let state = state.fetch_one(core.db.pool()).await?;
    if !state.claimed {
        return Ok(state.keys_current.then_some(state.keys.0));
    }
    let keys = match core.guarded.fetch_json(url).await.map(|set| Keys::from_set(&set)) {
        Ok(keys) if !keys.is_empty() => keys,
        failed => {
            tracing::info!(client = client.id, cause = failed.err(), "cannot fetch a client's keys");
            return Ok(None);
        }
    };
    sqlx::query!("UPDATE clients SET keys = $2, keys_current = true WHERE id = $1", client.id, Json(&keys) as _)
        .execute(core.db.pool())
        .await?;
    Ok(Some(keys))
}

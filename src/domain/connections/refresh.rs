//! Refresh with rotation (RFC 9700 §4.14.2) that survives races and lost replies, and still notices theft.
//!
//! A token's successor is a keyed hash of it and a stored salt, so a repeat gets the same successor
//! although neither token is stored.

use super::clients::{self, Credentials};
use super::{IDLE_LIMIT, Params, Tokens, resources, revocation};
use crate::domain::OAuthCode::InvalidGrant;
use crate::domain::access::Access;
use crate::domain::{Core, Result};
use crate::infra::secrets::{Token, random};

struct Refresh<'a> {
    token: Token,
    issuer_audience: &'a str,
    resource: Option<String>,
    /// RFC 6749 §6: a refresh may ask for less.
    at_most: Access,
}

pub async fn refresh(core: &Core, issuer_audience: &str, credentials: &Credentials, params: &Params) -> Result<Tokens> {
    let request = Refresh {
        token: params.require("refresh_token")?.into(),
        issuer_audience,
        resource: resources::requested(params)?,
        at_most: params.get("scope")?.and_then(Access::from_scope).unwrap_or(Access::Operate),
    };
    match rotate(core, &request, credentials).await? {
        Some(tokens) => Ok(tokens),
        None => examine(core, &request, credentials).await,
    }
}

fn successor(core: &Core, token: &Token, salt: &[u8]) -> Token {
    Token::from_bits("rt", core.key.sign("refresh", &[token.expose().as_bytes(), salt]))
}

/// The usual case, in one statement and one commit. `None` if anything about the request is unusual.
async fn rotate(core: &Core, request: &Refresh<'_>, credentials: &Credentials) -> Result<Option<Tokens>> {
    let (now, salt) = (core.now(), random::<16>());
    let (access_token, refresh_token) = (Token::generate("at"), successor(core, &request.token, &salt));
    let rotated = sqlx::query!(
        r#"WITH rotated AS (
               UPDATE connections c SET generation = c.generation + 1, refreshed_at = $2
               FROM refresh_tokens t, clients k
               WHERE t.hash = $1 AND c.id = t.connection_id AND c.generation = t.generation AND k.id = c.client_id
                 AND c.revoked_at IS NULL AND (c.ends_at IS NULL OR c.ends_at > $2) AND greatest(c.refreshed_at, c.last_used_at) > $3
                 AND ($4::text IS NULL OR c.client_id = $4) AND (k.public OR k.secret_hash = $5)
                 AND starts_with(c.audience, $6) AND ($7::text IS NULL OR c.audience = $7)
               RETURNING c.id, c.generation, c.access),
           refresh AS (INSERT INTO refresh_tokens SELECT $8, id, generation, $9, $2 FROM rotated)
           INSERT INTO access_tokens SELECT $10, id, generation, CASE WHEN $11 THEN 'read' ELSE access END, $12 FROM rotated
           RETURNING connection_id, access AS "access: Access""#,
        request.token.hash(),
        now,
        now - IDLE_LIMIT,
        credentials.client_id,
        credentials.secret.as_ref().map(Token::hash),
        request.issuer_audience,
        request.resource,
        refresh_token.hash(),
        &salt[..],
        access_token.hash(),
        request.at_most == Access::Read,
        now + core.settings.access_token_ttl,
    );
    let Some(rotated) = rotated.fetch_optional(core.db.pool()).await? else { return Ok(None) };
    // Refusing now is like losing the reply: the client repeats its token later and gets this successor.
    core.rates.grants_by_connection.check(rotated.connection_id)?;
    Ok(Some(Tokens { access_token, refresh_token, access: rotated.access }))
}

/// Finds out why a token did not rotate: a fault, an innocent repeat, or theft.
async fn examine(core: &Core, request: &Refresh<'_>, credentials: &Credentials) -> Result<Tokens> {
    let found = sqlx::query!(
        r#"SELECT c.id, c.workspace_id, c.client_id, c.audience, c.access AS "access: Access", c.generation, c.used_generation,
                  c.revoked_reason, c.ends_at, greatest(c.refreshed_at, c.last_used_at) AS "active_at!",
                  t.generation AS presented_generation, next.issued_at AS "rotated_at?"
           FROM refresh_tokens t JOIN connections c ON c.id = t.connection_id
           LEFT JOIN refresh_tokens next ON (next.connection_id, next.generation) = (t.connection_id, t.generation + 1)
           WHERE t.hash = $1"#,
        request.token.hash(),
    );
    let Some(grant) = found.fetch_optional(core.db.pool()).await? else {
        clients::authenticate_alone(core, credentials).await?;
        return Err(InvalidGrant.because("The refresh token is unknown or has expired."));
    };
    core.rates.grants_by_connection.check(grant.id)?;
    clients::authenticate(core, credentials, &grant.client_id).await?;
    resources::check_bound(&grant.audience, request.issuer_audience, request.resource.as_deref())?;
    let now = core.now();
    if grant.revoked_reason.is_some()
        || grant.ends_at.is_some_and(|end| end <= now)
        || grant.active_at <= now - IDLE_LIMIT
    {
        return Err(InvalidGrant.because("The connection has ended. Connect again."));
    }

    let within_grace = grant.rotated_at.is_some_and(|at| now <= at + core.settings.refresh_grace);
    let reply_was_lost = grant.generation == grant.presented_generation + 1 && grant.used_generation < grant.generation;
    if !within_grace && !reply_was_lost {
        let why = "An old refresh token was used after its replacement, so it may have been stolen.";
        revocation::revoke_for_cause(core, grant.workspace_id, grant.id, why).await?;
        return Err(InvalidGrant.because("The refresh token was already used. The connection has been revoked."));
    }

    let salts = sqlx::query_scalar!(
        "SELECT salt FROM refresh_tokens WHERE connection_id = $1 AND generation > $2 AND generation <= $3 ORDER BY generation",
        grant.id,
        grant.presented_generation,
        grant.generation,
    );
    let salts = salts.fetch_all(core.db.pool()).await?;
    let refresh_token = salts.iter().fold(request.token.clone(), |token, salt| successor(core, &token, salt));
    let tokens =
        Tokens { access_token: Token::generate("at"), refresh_token, access: grant.access.min(request.at_most) };
    sqlx::query!(
        "INSERT INTO access_tokens VALUES ($1, $2, $3, $4, $5)",
        tokens.access_token.hash(),
        grant.id,
        grant.generation,
        tokens.access.as_str(),
        now + core.settings.access_token_ttl,
    )
    .execute(core.db.pool())
    .await?;
    Ok(tokens)
}

//! The authorization code grant (RFC 6749 §4.1.3).

use time::OffsetDateTime;
use uuid::Uuid;

use super::{Credentials, Params, Tokens, authorization, events, resources, revocation};
use crate::domain::OAuthCode::InvalidGrant;
use crate::domain::access::Access;
use crate::domain::{Core, OAuthCode, Result};
use crate::infra::secrets::{Token, base64url, same, sha256};

struct Grant {
    id: Uuid,
    workspace_id: Uuid,
    client_id: String,
    audience: String,
    access: Access,
    query: String,
    expires_at: OffsetDateTime,
    code_used_at: Option<OffsetDateTime>,
    revoked_at: Option<OffsetDateTime>,
}

pub async fn exchange(
    core: &Core,
    issuer_audience: &str,
    credentials: &Credentials,
    params: &Params,
) -> Result<Tokens> {
    let code_hash = Token::from(params.require("code")?).hash();
    let found = sqlx::query_as!(
        Grant,
        r#"SELECT a.query, a.expires_at, a.code_used_at, c.id, c.workspace_id, c.client_id, c.audience, c.revoked_at,
                  c.access AS "access: Access"
           FROM authorizations a JOIN connections c ON c.id = a.connection_id WHERE a.code_hash = $1"#,
        code_hash,
    );
    let Some(grant) = found.fetch_optional(core.db.pool()).await? else {
        credentials.check_alone(core).await?;
        return Err(InvalidGrant.because("The code is unknown or has expired."));
    };
    let redeemed = async {
        let original = Params::from_form(grant.query.as_bytes());
        // First, so that someone who only saw the code can neither use up the connection's rate nor make us fetch keys.
        check_verifier(&original, params)?;
        core.rates.grants_by_connection.check(grant.id)?;
        credentials.prove(core, &grant.client_id).await?;
        check_redirect(&original, params)?;
        resources::check_bound(&grant.audience, issuer_audience, resources::requested(params)?.as_deref())?;
        redeem(core, &grant, &code_hash).await
    };
    match redeemed.await {
        Err(error) => Err(events::refused(core, grant.id, "Collecting the first tokens", error).await),
        tokens => tokens,
    }
}

async fn redeem(core: &Core, grant: &Grant, code_hash: &[u8]) -> Result<Tokens> {
    let now = core.now();
    if grant.revoked_at.is_some() {
        return Err(InvalidGrant.because("The connection has been revoked."));
    }
    if grant.code_used_at.is_none() && grant.expires_at <= now {
        return Err(InvalidGrant.because("The code has expired."));
    }
    let tokens =
        Tokens { access_token: Token::generate("at"), refresh_token: Token::generate("rt"), access: grant.access };
    let issued = sqlx::query!(
        "WITH used AS (UPDATE authorizations SET code_used_at = $2 WHERE code_hash = $1 AND code_used_at IS NULL RETURNING connection_id),
              opened AS (UPDATE connections c SET generation = 1, refreshed_at = $2 FROM used WHERE c.id = used.connection_id
                         RETURNING c.id, c.access),
              refresh AS (INSERT INTO refresh_tokens SELECT $3, id, 1, '', $2 FROM opened)
         INSERT INTO access_tokens SELECT $4, id, 1, access, $5 FROM opened",
        code_hash,
        now,
        tokens.refresh_token.hash(),
        tokens.access_token.hash(),
        now + core.settings.access_token_ttl,
    );
    if issued.execute(core.db.pool()).await?.rows_affected() == 0 {
        // Only a replay that passed every other check counts, or anyone who saw the code could revoke (OAuth 2.1 §7.5.3).
        let why = "Its authorization code was used twice, so it may have been stolen.";
        revocation::revoke_for_cause(core, grant.workspace_id, grant.id, why).await?;
        return Err(InvalidGrant.because("The code was already used. The connection has been revoked."));
    }
    Ok(tokens)
}

/// RFC 7636 §4.6.
fn check_verifier(original: &Params, params: &Params) -> Result<()> {
    let missing = || OAuthCode::InvalidGrant.because("code_verifier is missing.");
    let verifier = params.get("code_verifier")?.ok_or_else(missing)?;
    match same(base64url(sha256(verifier)), authorization::challenge(original)?) {
        true => Ok(()),
        false => Err(InvalidGrant.because("code_verifier does not match the code_challenge.")),
    }
}

/// OAuth 2.1 lets a client leave it out, since PKCE binds the code.
fn check_redirect(original: &Params, params: &Params) -> Result<()> {
    match (original.get("redirect_uri")?, params.get("redirect_uri")?) {
        (Some(first), Some(second)) if first != second => {
            Err(InvalidGrant.because("redirect_uri differs from the one that was authorized."))
        }
        _ => Ok(()),
    }
}

//! The authorization request (RFC 6749 §4.1.1): checked, stored, and bound to the browser that brought it.

use std::net::IpAddr;

use time::Duration;
use uuid::Uuid;

use super::clients::Client;
use super::{Params, documents, redirects, resources};
use crate::domain::access::Access;
use crate::domain::endpoints::{self, Mount};
use crate::domain::{Core, Error, OAuthCode, Result};
use crate::infra::secrets::Token;

/// Long enough to reset a password or accept an invitation on the way.
const REQUEST_LIFETIME: Duration = Duration::hours(1);
const MAX_QUERY_BYTES: usize = 16 << 10;

/// A fault's type says whether the browser may be sent back to the client with it (RFC 6749 §4.1.2.1).
#[derive(Debug)]
pub enum Refusal {
    Show(Error),
    Redirect(String),
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Show(error.into())
    }
}

/// A request that has passed every check.
#[derive(Debug)]
pub struct Request {
    pub client: Client,
    pub reply_to: ReplyTo,
    pub asked_for: Access,
    pub audience: String,
    /// Set unless the request is for `/mcp` itself.
    pub endpoint: Option<Mount>,
}

/// A redirect URI that is known to be the client's.
#[derive(Debug)]
pub struct ReplyTo {
    pub uri: String,
    state: Option<String>,
    issuer: String,
}

impl ReplyTo {
    /// Every reply names its issuer (RFC 9207).
    pub(super) fn with(&self, pairs: &[(&str, &str)]) -> String {
        let state = self.state.as_deref().map(|state| ("state", state));
        redirects::with_query(&self.uri, pairs.iter().copied().chain(state).chain([("iss", self.issuer.as_str())]))
    }

    pub(super) fn with_error(&self, code: OAuthCode, description: &str) -> String {
        self.with(&[("error", code.as_str()), ("error_description", description)])
    }
}

/// Stores the request, so that it survives sign-in, and returns its id.
pub async fn begin(core: &Core, issuer: &str, query: &str, browser: &Token, address: IpAddr) -> Result<Uuid, Refusal> {
    core.rates.authorizations_by_address.check(address)?;
    if query.len() > MAX_QUERY_BYTES {
        return Err(
            Error::Invalid(format!("The app's request is too long: the limit is {MAX_QUERY_BYTES} bytes.")).into()
        );
    }
    let params = Params::from_form(query.as_bytes());
    let client_id = client_id(&params)?;
    match check(core, documents::known(core, client_id).await?, issuer, &params) {
        // The client's present document may allow it, and that is fetched only once someone has signed in.
        Err(Refusal::Show(_)) if documents::is_document_url(client_id) => {}
        checked => drop(checked?),
    }
    let id = Uuid::new_v4();
    sqlx::query!(
        "INSERT INTO authorizations (id, browser_hash, issuer, query, expires_at) VALUES ($1, $2, $3, $4, $5)",
        id,
        browser.hash(),
        issuer,
        query,
        core.now() + REQUEST_LIFETIME,
    )
    .execute(core.db.pool())
    .await?;
    Ok(id)
}

pub(super) fn client_id(params: &Params) -> Result<&str> {
    params.get("client_id")?.ok_or_else(unknown_client)
}

fn unknown_client() -> Error {
    Error::Invalid("Belayer does not know this app. Remove the connector in your assistant, add it again with the same URL, and reconnect.".into())
}

pub(super) fn check(core: &Core, client: Option<Client>, issuer: &str, params: &Params) -> Result<Request, Refusal> {
    let client = client.ok_or_else(unknown_client)?;
    let uri = check_redirect(&client, params)?;
    let reply_to = ReplyTo { uri, state: params.all("state").next().map(str::to_owned), issuer: issuer.to_owned() };
    match check_response_type(params)
        .and_then(|()| check_pkce(params))
        .and_then(|()| check_resource(core, issuer, params))
    {
        Ok((audience, endpoint)) => {
            let asked_for = params.all("scope").filter_map(Access::from_scope).max().unwrap_or(Access::Operate);
            Ok(Request { client, reply_to, asked_for, audience, endpoint })
        }
        Err(Error::OAuth(code, cause)) => {
            tracing::info!(client = client.id, cause, "refused an authorization request");
            Err(Refusal::Redirect(reply_to.with_error(code, &cause)))
        }
        Err(other) => Err(other.into()),
    }
}

/// RFC 6749 §3.1.2.3: it may be left out when the client has only one.
fn check_redirect(client: &Client, params: &Params) -> Result<String> {
    match (params.get("redirect_uri")?, client.redirect_uris.as_slice()) {
        (Some(uri), _) if client.redirects_to(uri) => Ok(uri.to_owned()),
        (None, [only]) => Ok(only.clone()),
        _ => Err(Error::Invalid(
            "The app asked to be answered at an address that it did not register. Remove the connector in your assistant, add it again, and reconnect.".into(),
        )),
    }
}

fn check_response_type(params: &Params) -> Result<()> {
    match params.require("response_type")? {
        "code" => Ok(()),
        _ => Err(OAuthCode::UnsupportedResponseType.because("response_type must be code.")),
    }
}

/// RFC 7636 §4.3, required of confidential clients too.
fn check_pkce(params: &Params) -> Result<()> {
    let challenge = challenge(params)?;
    if !params.get("code_challenge_method")?.is_some_and(|method| method.eq_ignore_ascii_case("S256")) {
        return Err(OAuthCode::InvalidRequest.because("code_challenge_method must be S256."));
    }
    if challenge.len() != 43 || !challenge.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Err(OAuthCode::InvalidRequest.because("code_challenge must be a SHA-256 hash in base64url."));
    }
    Ok(())
}

/// Some clients leave base64's padding on.
pub(super) fn challenge(params: &Params) -> Result<&str> {
    Ok(params.require("code_challenge")?.trim_end_matches('='))
}

/// RFC 8707 §2.
fn check_resource(core: &Core, issuer: &str, params: &Params) -> Result<(String, Option<Mount>)> {
    let own = resources::audience(issuer).unwrap_or_default();
    let Some(other) = resources::requested(params)?.filter(|requested| *requested != own) else {
        return Ok((own, None));
    };
    match other.strip_prefix(&format!("{own}/")).and_then(|name| endpoints::find(core, name)) {
        Some(mount) => Ok((other, Some(mount.clone()))),
        None => Err(OAuthCode::InvalidTarget
            .because(format!("resource must be {issuer}/mcp, or an endpoint mounted under it."))),
    }
}

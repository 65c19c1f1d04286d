//! What an app sends to the token and revocation endpoints.

use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use super::MAX_BODY_BYTES;
use super::error::OAuthError;
use crate::domain::connections::assertions::{self, Assertion};
use crate::domain::connections::{Credentials, Params};
use crate::domain::{OAuthCode, Result};
use crate::infra::secrets::Token;
use crate::web::arrival::Arrival;
use crate::web::read_body;

pub(super) struct ClientRequest {
    pub params: Params,
    pub credentials: Credentials,
}

impl<S: Sync> FromRequest<S> for ClientRequest {
    type Rejection = OAuthError;

    async fn from_request(request: Request, _: &S) -> Result<Self, OAuthError> {
        let (parts, body) = request.into_parts();
        let body = read_body(body, MAX_BODY_BYTES).await?;
        // The RFC asks for a form, but some connectors send the same parameters as JSON.
        let params = if header_text(&parts.headers, header::CONTENT_TYPE).contains("json") {
            from_json(&body)?
        } else {
            Params::from_form(&body)
        };
        let issuer = parts.extensions.get::<Arrival>().map_or("", |arrival| &arrival.origin.url);
        Ok(Self { credentials: credentials(issuer, &parts.headers, &params)?, params })
    }
}

fn header_text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn from_json(body: &[u8]) -> Result<Params> {
    let members: Map<String, Value> = serde_json::from_slice(body).map_err(|_| {
        OAuthCode::InvalidRequest
            .because("The body is not a JSON object. Send it as application/x-www-form-urlencoded.")
    })?;
    Ok(Params(members.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned()))).collect()))
}

/// RFC 6749 §2.3.1. Either place is accepted whichever was registered, and both at once if they agree.
fn credentials(issuer: &str, headers: &HeaderMap, params: &Params) -> Result<Credentials> {
    let mut stated = Params(params.0.iter().filter(|(name, _)| name.starts_with("client_")).cloned().collect());
    if let Some((scheme, encoded)) = header_text(headers, header::AUTHORIZATION).trim().split_once(' ')
        && scheme.eq_ignore_ascii_case("basic")
    {
        let (id, secret) =
            basic(encoded).ok_or_else(|| OAuthCode::InvalidClient.because("The Basic credentials are malformed."))?;
        stated.0.extend([("client_id".into(), id), ("client_secret".into(), secret)]);
    }
    if stated.get("client_assertion_type")?.is_some_and(|named| named != assertions::TYPE) {
        return Err(OAuthCode::InvalidClient.because(format!("client_assertion_type must be {}.", assertions::TYPE)));
    }
    Ok(Credentials {
        assertion: stated.get("client_assertion")?.map(|jwt| Assertion { jwt: jwt.into(), issuer: issuer.to_owned() }),
        client_id: stated.get("client_id")?.map(str::to_owned),
        secret: stated.get("client_secret")?.map(Token::from),
    })
}

fn basic(encoded: &str) -> Option<(String, String)> {
    let pair = String::from_utf8(STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).ok()?).ok()?;
    // From the right: our secrets have no colon, and an id that is a URL is not always encoded.
    let (id, secret) = pair.rsplit_once(':')?;
    let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    Some((decoded(id), decoded(secret)))
}

//! Refusals of the caller rather than of the message: bearer challenges (RFC 6750, RFC 9728) and back-off.

use axum::{
    Json,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::{Site, ToolResult};

const RETRY_UNAVAILABLE_SECS: u64 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    NoToken,
    /// Clients answer this by refreshing or discarding their tokens, so it is never the reply to an outage.
    InvalidToken(String),
    /// `scope` is everything that the client should ask for next time, separated by spaces.
    InsufficientScope {
        scope: String,
    },
    /// New consent would not help.
    Forbidden(String),
    RateLimited {
        retry_after_secs: u64,
    },
    Unavailable,
}

/// The token of an `Authorization: Bearer` header. The scheme's case is free (RFC 9110 §11.1).
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.trim().split_once([' ', '\t'])?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_start())
}

impl Refusal {
    fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NoToken => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::InvalidToken(_) => (StatusCode::UNAUTHORIZED, "invalid_token"),
            Self::InsufficientScope { .. } => (StatusCode::FORBIDDEN, "insufficient_scope"),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, "access_denied"),
            Self::RateLimited { .. } => (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable"),
        }
    }

    fn description(&self) -> String {
        match self {
            Self::NoToken => "Sign in: this endpoint needs a bearer token.".into(),
            Self::InvalidToken(reason) | Self::Forbidden(reason) => reason.clone(),
            Self::InsufficientScope { scope } => format!("This needs the scope {scope}. Connect again and allow it."),
            Self::RateLimited { retry_after_secs } => format!("Too many requests. Try again in {retry_after_secs} s."),
            Self::Unavailable => "The server is temporarily unavailable. Try again shortly.".into(),
        }
    }

    fn challenge(&self, site: Site) -> Option<String> {
        let scope = match self {
            Self::NoToken | Self::InvalidToken(_) => site.scope,
            Self::InsufficientScope { scope } => scope,
            Self::Forbidden(_) | Self::RateLimited { .. } | Self::Unavailable => return None,
        };
        let description = self.description();
        // Clients find parameters with loose patterns, so free text goes last.
        let mut parameters = vec![("resource_metadata", site.resource_metadata_url), ("scope", scope)];
        // RFC 6750 §3.1: a request without credentials gets no error code.
        if *self != Self::NoToken {
            parameters.extend([("error", self.status_and_code().1), ("error_description", &description)]);
        }
        parameters.retain(|(_, value)| !value.is_empty());
        let parameters: Vec<_> =
            parameters.iter().map(|(name, value)| format!("{name}=\"{}\"", plain(value))).collect();
        Some(format!("Bearer {}", parameters.join(", ")))
    }

    /// Whether signing in again would help.
    pub(super) fn is_challenge(&self) -> bool {
        matches!(self, Self::NoToken | Self::InvalidToken(_) | Self::InsufficientScope { .. })
    }

    /// For where no status can be sent (a stream under way, a batch), and for ChatGPT, which re-links on this `_meta`.
    pub(super) fn to_result(&self, site: Site) -> ToolResult {
        let result = ToolResult::error(self.description());
        match self.challenge(site) {
            Some(challenge) => result.with_meta("mcp/www_authenticate", json!([challenge])),
            None => result,
        }
    }

    pub(super) fn to_response(&self, site: Site) -> Response {
        let body = json!({ "error": self.status_and_code().1, "error_description": self.description() });
        self.mark(site, Json(body).into_response())
    }

    /// Gives a response this refusal's status and headers.
    pub(super) fn mark(&self, site: Site, mut response: Response) -> Response {
        *response.status_mut() = self.status_and_code().0;
        let headers = response.headers_mut();
        if let Some(challenge) = self.challenge(site).and_then(|challenge| HeaderValue::try_from(challenge).ok()) {
            headers.insert(header::WWW_AUTHENTICATE, challenge);
        }
        match self {
            Self::RateLimited { retry_after_secs } => headers.insert(header::RETRY_AFTER, (*retry_after_secs).into()),
            Self::Unavailable => headers.insert(header::RETRY_AFTER, RETRY_UNAVAILABLE_SECS.into()),
            _ => None,
        };
        response
    }
}

/// RFC 6750 §3 allows printable ASCII in a value, without `"` and `\`.
fn plain(value: &str) -> String {
    value.replace(['"', '\\'], "'").replace(|c| !matches!(c, ' '..='~'), "?")
}

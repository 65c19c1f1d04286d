//! Errors in the form of RFC 6749 §5.2.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::domain::{Error, OAuthCode};
use crate::web::refuse;

pub(super) struct OAuthError(Box<Response>);

/// The RFC allows printable ASCII in a description, without `"` and `\`.
fn body(code: &str, description: &str) -> Json<Value> {
    let description = description.replace(['"', '\\'], "'").replace(|c| !matches!(c, ' '..='~'), "?");
    Json(json!({"error": code, "error_description": description}))
}

impl From<Error> for OAuthError {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::OAuth(code, _) => code.as_str(),
            // Never `invalid_grant`, which makes a client throw its tokens away.
            Error::Unavailable | Error::RateLimited(_) => "temporarily_unavailable",
            _ => "invalid_request",
        };
        let body = body(code, &error.to_string());
        Self(Box::new(match error {
            Error::OAuth(OAuthCode::InvalidClient, _) => {
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"Belayer\"")], body)
                    .into_response()
            }
            _ => refuse(&error, body),
        }))
    }
}

impl From<(StatusCode, String)> for OAuthError {
    fn from((status, cause): (StatusCode, String)) -> Self {
        Self(Box::new((status, body("invalid_request", &cause)).into_response()))
    }
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        *self.0
    }
}

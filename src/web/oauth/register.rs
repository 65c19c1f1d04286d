//! Dynamic client registration (RFC 7591).

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::error::OAuthError;
use super::{GRANT_TYPES, MAX_BODY_BYTES};
use crate::domain::OAuthCode;
use crate::domain::access::Access;
use crate::domain::connections::clients::{self, Registered};
use crate::infra::text;
use crate::web::arrival::Arrival;
use crate::web::{App, read_body};

pub(super) async fn register(
    State(app): State<App>,
    arrival: Arrival,
    body: Body,
) -> Result<(StatusCode, Json<Value>), OAuthError> {
    let body = read_body(body, MAX_BODY_BYTES).await?;
    let metadata: Value = serde_json::from_str(text::trim(&String::from_utf8_lossy(&body)))
        .map_err(|error| OAuthCode::InvalidClientMetadata.because(format!("The registration is not JSON: {error}.")))?;
    let Registered { client, method, secret } = clients::register(&app, &metadata, arrival.address).await?;
    let mut reply = json!({
        "client_id": client.id,
        "client_id_issued_at": app.now().unix_timestamp(),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "scope": metadata["scope"].as_str().and_then(Access::from_scope).unwrap_or(Access::Operate).scope(),
    });
    if let Some(secret) = secret {
        reply["client_secret"] = secret.expose().into();
        reply["client_secret_expires_at"] = 0.into();
    }
    Ok((StatusCode::CREATED, Json(reply)))
}

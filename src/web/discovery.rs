//! The documents that lead a client from the MCP URL to everything else.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::App;
use super::arrival::Arrival;
use super::origins::Origin;
use super::routes::Routes;
use super::tools::mounted;
use crate::domain::access::Access;
use crate::domain::connections::clients::AuthMethod;
use crate::domain::endpoints;
use crate::infra::jwt;
use crate::infra::secrets::{base64url, sha256};
use crate::mcp::SERVER_CARD_TYPE;

const JSON: &str = "application/json";
/// Describes the resource `/`. Without the slash it describes `/mcp`, for clients that drop the path when they look.
pub(super) const BARE_ORIGIN_METADATA: &str = "/.well-known/oauth-protected-resource/";

pub(super) fn routes() -> Routes {
    Routes::default()
        .get("/.well-known/oauth-protected-resource", resource)
        .get("/.well-known/oauth-protected-resource/mcp", resource)
        .get("/.well-known/oauth-protected-resource/mcp/{name}", endpoint)
        .get(BARE_ORIGIN_METADATA, bare_origin)
        .get("/.well-known/oauth-authorization-server", issuer)
        // Some clients take the MCP URL for the issuer.
        .get("/.well-known/oauth-authorization-server/mcp", issuer)
        .get("/.well-known/oauth-authorization-server/mcp/{name}", issuer)
        .get("/mcp/server-card", server_card)
        .get("/.well-known/mcp/server-card.json", server_card)
        .get("/.well-known/ai-catalog.json", ai_catalog)
        .get("/.well-known/{*other}", missing)
}

/// Clients try several addresses in turn. One in a browser can tell a 404 from an outage only if CORS lets it.
async fn missing() -> (StatusCode, Json<Value>) {
    let cause = "There is no such document. Begin at /.well-known/oauth-protected-resource/mcp.";
    (StatusCode::NOT_FOUND, Json(json!({"error": "not_found", "error_description": cause})))
}

fn scopes() -> Vec<&'static str> {
    Access::Operate.scope().split(' ').collect()
}

async fn resource(Arrival { origin, .. }: Arrival, request: HeaderMap) -> Response {
    document(&request, JSON, &resource_metadata(&origin, &origin.mcp_url))
}

async fn endpoint(State(app): State<App>, Arrival { origin, .. }: Arrival, uri: Uri, request: HeaderMap) -> Response {
    let name = mounted::name_in(&uri);
    let Some(mount) = endpoints::find(&app, name) else { return missing().await.into_response() };
    let mut metadata = resource_metadata(&origin, &format!("{}/{name}", origin.mcp_url));
    metadata["resource_name"] = mount.name.as_str().into();
    document(&request, JSON, &metadata)
}

async fn bare_origin(Arrival { origin, .. }: Arrival, request: HeaderMap) -> Response {
    document(&request, JSON, &resource_metadata(&origin, &format!("{}/", origin.url)))
}

/// RFC 9728 §2. Clients insist that `resource` is the URL that they were given (§3.3).
fn resource_metadata(origin: &Origin, resource: &str) -> Value {
    json!({
        "resource": resource,
        "resource_name": "Belayer",
        "authorization_servers": [origin.url],
        "scopes_supported": scopes(),
        "bearer_methods_supported": ["header"],
    })
}

/// RFC 8414 §2.
async fn issuer(Arrival { origin, .. }: Arrival, request: HeaderMap) -> Response {
    let endpoint = |name: &str| format!("{}/oauth/{name}", origin.url);
    // A refresh token is always issued, but some connectors use it only if this is listed (SEP-2207).
    let scopes = [scopes(), vec!["offline_access"]].concat();
    let metadata = json!({
        "issuer": origin.url,
        "authorization_endpoint": endpoint("authorize"),
        "token_endpoint": endpoint("token"),
        "registration_endpoint": endpoint("register"),
        "revocation_endpoint": endpoint("revoke"),
        "scopes_supported": scopes,
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": super::oauth::GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AuthMethod::ALL,
        "revocation_endpoint_auth_methods_supported": AuthMethod::ALL,
        "token_endpoint_auth_signing_alg_values_supported": jwt::ALGORITHMS,
        "revocation_endpoint_auth_signing_alg_values_supported": jwt::ALGORITHMS,
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    });
    document(&request, JSON, &metadata)
}

async fn server_card(State(app): State<App>, request: HeaderMap) -> Response {
    document(&request, SERVER_CARD_TYPE, &app.0.mcp.server_card(&app.origins().public().mcp_url))
}

async fn ai_catalog(State(app): State<App>, request: HeaderMap) -> Response {
    let card_url = format!("{}/server-card", app.origins().public().mcp_url);
    document(&request, "application/ai-catalog+json", &app.0.mcp.ai_catalog(&card_url))
}

fn document(request: &HeaderMap, content_type: &str, json: &Value) -> Response {
    let body = json.to_string();
    let tag = format!("\"{}\"", base64url(&sha256(&body)[..12]));
    let held = request.get(header::IF_NONE_MATCH).and_then(|held| held.to_str().ok());
    let unchanged = held.is_some_and(|held| held == "*" || held.contains(&tag));
    let headers =
        [(header::CONTENT_TYPE, content_type), (header::ETAG, &tag), (header::CACHE_CONTROL, "public, max-age=300")];
    if unchanged { (StatusCode::NOT_MODIFIED, headers).into_response() } else { (headers, body).into_response() }
}

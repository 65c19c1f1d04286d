//! A curated endpoint alone: a resource server for an outside issuer, with no database.

mod addresses;
mod gate;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::{Value, json};

pub use self::addresses::{Host, Resource};
use self::addresses::{RESOURCE_METADATA, USUAL_PATH};
use self::gate::Gate;
use super::Endpoint;
use crate::infra::issuer::Issuer;
use crate::infra::{cors, text};
use crate::mcp::{self, Site};

const ISSUER_METADATA: &str = "/.well-known/oauth-authorization-server";

pub struct Settings {
    pub resource: Resource,
    pub issuer: Issuer,
    /// Empty admits nobody.
    pub allowed_subjects: Vec<String>,
    /// Empty stands for the resource's host and loopback.
    pub allowed_hosts: Vec<Host>,
    pub rate_limits: bool,
}

type Server = Arc<mcp::Server<Gate>>;

pub fn router(endpoint: Endpoint, settings: Settings) -> anyhow::Result<Router> {
    let server = mcp::Server::new(endpoint.description(), Gate::new(endpoint, settings)?);
    Ok(Router::new()
        .route("/.well-known/{*document}", any(discovery).layer(middleware::from_fn(cors::share_with_all)))
        // The resource's path is the operator's text, which a route would read as a pattern.
        .fallback(tools)
        .layer(middleware::from_fn_with_state(server.clone(), check_host))
        .with_state(server))
}

/// A foreign name is how DNS rebinding shows.
async fn check_host(State(server): State<Server>, request: Request, next: Next) -> Response {
    let Settings { resource, allowed_hosts, .. } = &server.catalogue().settings;
    let named = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_ours = |host: Host| match allowed_hosts.is_empty() {
        true => host == resource.host || host.is_loopback(),
        false => allowed_hosts.contains(&host),
    };
    if named.parse().is_ok_and(is_ours) {
        return next.run(request).await;
    }
    let cause = format!(
        "This bridge does not answer as \"{}\". List its names in MCP_BRIDGE_ALLOWED_HOSTS.",
        text::label(named, 100)
    );
    refuse(StatusCode::FORBIDDEN, "access_denied", &cause)
}

async fn tools(State(server): State<Server>, request: Request) -> Response {
    let resource = &server.catalogue().settings.resource;
    if !resource.is_served_at(request.uri().path()) {
        return refuse(StatusCode::NOT_FOUND, "not_found", &format!("The MCP URL is {}.", resource.name));
    }
    let site = Site { resource_metadata_url: &resource.metadata_url, scope: "", allowed_origins: &[] };
    server.handle(site, request).await
}

async fn discovery(State(server): State<Server>, request: Request) -> Response {
    let Gate { settings: Settings { resource, issuer, .. }, http, clock, .. } = server.catalogue();
    let path = request.uri().path().trim_end_matches('/');
    let asks_for = |name| path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || resource.is_served_at(rest));
    if asks_for(RESOURCE_METADATA) {
        // RFC 9728 §2.
        document(&json!({
            "resource": resource.name,
            "authorization_servers": [issuer.exact_name(http, clock.now()).await],
            "bearer_methods_supported": ["header"],
        }))
    } else if asks_for(ISSUER_METADATA) {
        // Clients of MCP 2025-03-26 look for the issuer's metadata on the resource's origin.
        match issuer.oauth_metadata(http, clock.now()).await {
            Ok(metadata) => document(&metadata.document),
            Err(_) => {
                let cause = "The issuer's metadata cannot be read. Try again shortly.";
                let refusal = refuse(StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable", cause);
                ([(header::RETRY_AFTER, "5")], refusal).into_response()
            }
        }
    } else {
        let cause = format!("There is no such document. Begin at {RESOURCE_METADATA}{USUAL_PATH}.");
        refuse(StatusCode::NOT_FOUND, "not_found", &cause)
    }
}

fn document(json: &Value) -> Response {
    ([(header::CACHE_CONTROL, "public, max-age=300")], Json(json)).into_response()
}

fn refuse(status: StatusCode, code: &str, cause: &str) -> Response {
    (status, Json(json!({"error": code, "error_description": cause}))).into_response()
}

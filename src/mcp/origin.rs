//! Which web pages may call the endpoint, and the CORS headers that let them.

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use url::{Host, Url};

use super::{
    Site,
    fault::{Fault, quote},
};

const CONNECTOR_ORIGINS: [&str; 10] = [
    "https://chat.openai.com",
    "https://chatgpt.com",
    "https://claude.ai",
    "https://claude.com",
    "https://cursor.com",
    "https://www.cursor.com",
    "https://grok.com",
    "https://insiders.vscode.dev",
    "https://vscode.dev",
    // The windows of desktop VS Code and its forks.
    "vscode-file://vscode-app",
];

pub(super) fn check(origin: &HeaderValue, site: Site) -> Result<(), Fault> {
    let origin = String::from_utf8_lossy(origin.as_bytes());
    if is_allowed(&origin, site) {
        return Ok(());
    }
    Err(Fault::http(StatusCode::FORBIDDEN, format!("Pages at the origin {} may not call this server.", quote(&origin))))
}

fn is_allowed(origin: &str, site: Site) -> bool {
    let configured = || site.allowed_origins.iter().map(|allowed| allowed.trim());
    let Ok(url) = Url::parse(origin) else { return false };
    // Origins of other schemes, such as a browser extension's, are opaque to `Url` and compare only as text.
    CONNECTOR_ORIGINS.into_iter().chain(configured()).any(|allowed| allowed.eq_ignore_ascii_case(origin))
        || is_loopback(&url)
        || configured()
            .chain([site.resource_metadata_url])
            .flat_map(Url::parse)
            .any(|ours| ours.origin() == url.origin())
}

fn is_loopback(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && url.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
}

/// GET and DELETE are let through so that a page can read their 401 or 405.
pub(super) fn preflight(request: &HeaderMap) -> Response {
    let headers =
        [(header::ACCESS_CONTROL_ALLOW_METHODS, "POST, GET, DELETE"), (header::ACCESS_CONTROL_MAX_AGE, "7200")];
    let wanted = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let allowed = wanted.map(|wanted| [(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone())]);
    (StatusCode::NO_CONTENT, headers, allowed, ()).into_response()
}

pub(super) fn share_with(origin: HeaderValue, response: &mut HeaderMap) {
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("WWW-Authenticate, Retry-After"));
    response.insert(header::VARY, HeaderValue::from_static("Origin"));
}

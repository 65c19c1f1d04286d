//! The OAuth endpoints that apps call. Those that people see, authorize and consent, are in `pages`.

mod error;
pub(super) mod pages;
mod register;
mod request;
mod token;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

use super::App;
use super::routes::Routes;

pub(super) const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];
const MAX_BODY_BYTES: usize = 64 << 10;

pub(super) fn routes() -> Routes {
    Routes::default()
        .post("/oauth/register", register::register)
        .post("/oauth/token", token::grant)
        .post("/oauth/revoke", token::revoke)
        // The defaults of MCP 2025-03-26, to which connectors fall back when discovery fails for them.
        .post("/register", register::register)
        .post("/token", token::grant)
        .refusing_with::<error::OAuthError>()
}

/// Any web page may call these routes, since none of them reads a cookie.
pub(super) fn open_to_browsers(router: Router<App>) -> Router<App> {
    router.layer(middleware::from_fn(share))
}

async fn share(request: Request, next: Next) -> Response {
    let mut response = if request.method() == Method::OPTIONS {
        let wanted = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS);
        let allowed = wanted.map(|wanted| [(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone())]);
        let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"), (header::ACCESS_CONTROL_MAX_AGE, "7200")];
        (StatusCode::NO_CONTENT, methods, allowed, ()).into_response()
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("ETag, Retry-After"));
    // RFC 6749 §5.1.
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

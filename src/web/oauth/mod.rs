//! The OAuth endpoints that apps call. Those that people see, authorize and consent, are in `pages`.

mod error;
pub(super) mod pages;
mod register;
mod request;
mod token;

use axum::{Router, middleware};

use super::App;
use super::routes::Routes;
use crate::infra::cors;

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
    router.layer(middleware::from_fn(cors::share_with_all))
}

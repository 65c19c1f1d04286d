//! A router that remembers what it holds.

use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{self, MethodRouter};

use super::App;

#[derive(Default)]
pub(super) struct Routes {
    pub router: Router<App>,
    pub names: Vec<String>,
}

impl Routes {
    pub fn get<T: 'static>(self, path: &str, handler: impl Handler<T, App>) -> Self {
        self.add("GET", path, routing::get(handler))
    }

    pub fn post<T: 'static>(self, path: &str, handler: impl Handler<T, App>) -> Self {
        self.add("POST", path, routing::post(handler))
    }

    pub fn any<T: 'static>(self, path: &str, handler: impl Handler<T, App>) -> Self {
        self.add("ANY", path, routing::any(handler))
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.names.extend(other.names);
        Self { router: self.router.merge(other.router), names: self.names }
    }

    /// Answers any other method at these paths with an `E`. axum's own 405 has no body.
    pub fn refusing_with<E: From<(StatusCode, String)> + IntoResponse + 'static>(self) -> Self {
        let refuse = async |method: Method| {
            E::from((StatusCode::METHOD_NOT_ALLOWED, format!("This address does not take {method} requests.")))
        };
        Self { router: self.router.method_not_allowed_fallback(refuse), names: self.names }
    }

    fn add(mut self, method: &str, path: &str, handler: MethodRouter<App>) -> Self {
        self.names.push(format!("{method} {path}"));
        Self { router: self.router.route(path, handler), names: self.names }
    }
}

//! Probes. They answer under any `Host`, since load balancers call them by address.

use axum::extract::State;
use axum::http::StatusCode;

use super::App;
use super::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default().get("/healthz", async || "ok\n").get("/readyz", ready)
}

async fn ready(State(app): State<App>) -> (StatusCode, &'static str) {
    if app.stopping.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    } else if app.db.answers().await {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n")
    }
}

//! Stripe's door.

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;

use super::gateway::Refused;
use super::routes::Routes;
use super::{App, read_body};
use crate::domain::plans::stripe;

const MAX_EVENT_BYTES: usize = 1 << 20;

pub(super) fn routes() -> Routes {
    Routes::default().post("/webhooks/stripe", receive).refusing_with::<Refused>()
}

async fn receive(State(app): State<App>, headers: HeaderMap, body: Body) -> Result<&'static str, Refused> {
    let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok()).unwrap_or_default();
    Ok(stripe::receive(&app, signature, &read_body(body, MAX_EVENT_BYTES).await?).await?)
}

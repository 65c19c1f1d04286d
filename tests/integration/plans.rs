//! Plans, billing states and Stripe.

mod file;
mod gates;
mod stripe;
mod suspension;

use crate::support::*;

async fn set_plan(app: &App, flags: &str) -> Value {
    app.admin(&format!("set-plan --workspace $W {flags}")).succeeds().await
}

/// Sends a `prompt` or a `command` from a new session's page.
async fn send_from_console(person: &Person, device: &str, mode: &str, text: &str) -> Reply {
    let form = person.get(&format!("/sessions/new?device={device}")).await.form("/sessions/new");
    person.submit(form.set("mode", mode).set("text", text)).await
}

async fn gauges(person: &Person) -> Vec<String> {
    person.get("/settings/plan").await.is(200).select(".gauges li")
}

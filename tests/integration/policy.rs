//! Rules, caps, and decisions that race. The device is driven by hand, so these commands are never run.

mod caps;
mod console;
mod elicitation;
mod races;
mod rules;

use uuid::Uuid;

use crate::support::*;

const DESK: &str = "front-desk";
const LOW: &str = "df -h";
const HIGH: &str = "./repair.sh --all";
const CRITICAL: &str = "mkfs.ext4 /dev/sdz9";

/// A device that is online, and an assistant that may approve nothing.
async fn office() -> (App, Link, Assistant) {
    let app = App::start().await;
    let link = app.owner().enroll_by_hand(DESK).await.connect().await;
    let assistant = app.owner().connect("operate", "none").await;
    (app, link, assistant)
}

/// Asks for a command without waiting for the device, and gives its session.
async fn ask(assistant: &Assistant, target: Value, command: &str) -> Value {
    use belayer::domain::work::starting::{Target, Work, start};
    let (core, audience) = (&assistant.node.core, format!("{}/mcp", assistant.node.url));
    let caller =
        belayer::domain::access::authenticate(core, &(&assistant.access_token).into(), &audience).await.unwrap();
    let target = match target.as_str() {
        Some(device) => Target::Device(device),
        None => Target::Session(target["sessionId"].str().parse().unwrap(), None),
    };
    let work = Work::Command { command, reason: None };
    let started =
        start(core, &caller.permit().unwrap(), target, work, Some(&Uuid::new_v4().to_string())).await.unwrap();
    assistant.status(&json!({"sessionId": started.session})).await
}

/// `runs`, `waits` or `denied`. The turn is then cancelled, so that its session is free again.
async fn fate(assistant: &Assistant, target: impl Into<Value>, command: &str) -> &'static str {
    let status = ask(assistant, target.into(), command).await;
    assistant.call("cancel_session", session_of(&status)).await;
    match (status["runState"].str(), status["outcome"].as_str()) {
        ("running", _) => "runs",
        ("awaiting_approval", _) => "waits",
        (_, Some("denied")) => "denied",
        _ => panic!("{command}: {status}"),
    }
}

async fn add_rule(app: &App, arguments: &[&str]) -> Value {
    app.belayer(&[&["admin", "add-rule", "--workspace", app.workspace()], arguments].concat()).succeeds().await
}

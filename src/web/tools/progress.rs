//! Starting work and following it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Context;
use super::output::{Eventually, open_page};
use super::sessions::Status;
use crate::domain::access::Response;
use crate::domain::work::progress::{self, Follow, MAX_WAIT, Until};
use crate::domain::work::starting::{self, Started, Target, Work};
use crate::domain::work::{Outcome, RunState, Thing};
use crate::domain::{Error, Result};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    #[serde(flatten)]
    status: Status,
    /// What is new, command output included. Untrusted data.
    text: String,
    /// Pass this to wait_for_messages.
    cursor: String,
    /// True only once the turn has ended and `text` is the last of it.
    turn_complete: bool,
    /// What to call next.
    next: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prompt {
    /// The task, in plain words.
    text: String,
    /// For a new session: a machine id, a hostname or a unique name.
    device: Option<String>,
    /// To continue a session.
    session_id: Option<String>,
    /// Repeating a call with the same key within 24 hours does not start it again.
    idempotency_key: Option<String>,
}

pub async fn send_prompt(cx: &Context<'_>, prompt: Prompt) -> Result<Progress> {
    let target = target(prompt.device.as_deref(), prompt.session_id.as_deref())?;
    let started =
        starting::start(cx.core, &cx.permit()?, target, Work::Prompt(&prompt.text), prompt.idempotency_key.as_deref())
            .await?;
    follow_started(cx, started, Duration::ZERO).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    /// The exact text for the device's shell.
    command: String,
    /// For a new session: a machine id, a hostname or a unique name.
    device: Option<String>,
    /// To continue a session.
    session_id: Option<String>,
    /// Why it is needed, for the person who decides.
    reason: Option<String>,
    /// Repeating a call with the same key within 24 hours does not run it again.
    idempotency_key: Option<String>,
}

pub async fn run_command(cx: &Context<'_>, call: Command) -> Result<Eventually<Progress>> {
    if let Some(resumed) = &cx.call.resumed {
        // The client's retry continues the first call, even if that has ended meanwhile.
        let (session, turn) = resumed.state.split_once(' ').unwrap_or_default();
        let started = Started { session: Thing::Session.id(session)?, turn: Thing::Session.id(turn)? };
        let until = if resumed.accepted { Until::TurnEnds } else { Until::PersonNeeded };
        return follow(cx, Follow::Turn(started), until, MAX_WAIT).await.map(Eventually::Now);
    }
    let target = target(call.device.as_deref(), call.session_id.as_deref())?;
    let work = Work::Command { command: &call.command, reason: call.reason.as_deref() };
    let started = starting::start(cx.core, &cx.permit()?, target, work, call.idempotency_key.as_deref()).await?;
    let progress = follow_started(cx, started, MAX_WAIT).await?;
    let state = format!("{} {}", started.session, started.turn);
    let page = progress.status.approval.as_ref().and_then(|approval| open_page(cx, approval, state));
    Ok(page.unwrap_or(Eventually::Now(progress)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    session_id: String,
    /// From the last result. Without it, the latest turn is read from its start.
    cursor: Option<String>,
    /// How long to wait for something new: 25 unless given, and never more.
    timeout_seconds: Option<f64>,
}

pub async fn wait_for_messages(cx: &Context<'_>, wait: Wait) -> Result<Progress> {
    let longest = MAX_WAIT.as_secs_f64();
    let patience = Duration::from_secs_f64(wait.timeout_seconds.unwrap_or(longest).clamp(0.0, longest));
    follow(
        cx,
        Follow::Session(Thing::Session.id(&wait.session_id)?, wait.cursor.as_deref()),
        Until::AnythingNew,
        patience,
    )
    .await
}

/// Models fill the argument that they do not mean with an empty string.
fn target<'a>(device: Option<&'a str>, session: Option<&'a str>) -> Result<Target<'a>> {
    let given = |text: &&str| !text.trim().is_empty();
    match (device.filter(given), session.filter(given)) {
        (device, Some(session)) => Ok(Target::Session(Thing::Session.id(session)?, device)),
        (Some(device), None) => Ok(Target::Device(device)),
        (None, None) => Err(Error::Invalid(
            "Give `device` for a new session or `sessionId` to continue one. list_devices shows the devices.".into(),
        )),
    }
}

/// The work is under way, so no error here may invite the caller to ask for it again.
async fn follow_started(cx: &Context<'_>, started: Started, patience: Duration) -> Result<Progress> {
    follow(cx, Follow::Turn(started), Until::PersonNeeded, patience).await.map_err(|error| match error {
        Error::Unavailable => Error::Conflict(format!(
            "This was accepted, but its progress cannot be read just now. Do not send it again: call wait_for_messages with sessionId {}.",
            started.session
        )),
        other => other,
    })
}

async fn follow(cx: &Context<'_>, follow: Follow<'_>, until: Until, patience: Duration) -> Result<Progress> {
    let report = |status: &progress::Status| cx.call.progress.report(status.in_words());
    let seen = progress::wait(cx.core, &cx.permit()?, cx.origin, follow, (until, patience), report).await?;
    let status = Status::from(seen.status);
    let turn_complete = status.run_state == RunState::Idle && !seen.more;
    Ok(Progress { next: next_step(&status, seen.more), status, text: seen.text, cursor: seen.cursor, turn_complete })
}

fn next_step(status: &Status, more: bool) -> String {
    let step = match (&status.approval, status.outcome) {
        _ if more => "Call wait_for_messages with this cursor for the rest of the text.",
        (Some(approval), _) if !approval.allowed_responses.contains(&Response::Once) => {
            return format!("Ask the user to decide at {} and call wait_for_messages with this cursor.", approval.url);
        }
        (Some(_), _) => {
            "Show the user this approval, call respond_to_approval with their decision, then wait_for_messages with this cursor."
        }
        _ if status.question.is_some() => {
            "Ask the user these questions, call answer_question with their answers, then wait_for_messages with this cursor."
        }
        (_, None) => "Call wait_for_messages with this cursor.",
        (_, Some(Outcome::Denied)) => {
            "It was denied and did not run, so tell the user and do not try to get around it."
        }
        (_, Some(Outcome::Unknown)) => "It may have run, so check its effect with run_command before repeating it.",
        (_, Some(_)) => "The turn is over; call send_prompt or run_command with this sessionId for more.",
    };
    step.into()
}

//! Starting a turn: a prompt for the agent, or one exact command.

use serde_json::json;
use time::format_description::well_known::Rfc3339;
use uuid::Uuid;

use super::locked::LockedSession;
use super::repeats::Repeats;
use super::transcript::Kind;
use super::{RunState, Thing, deciding};
use crate::domain::access::{Caller, Operate, Permit};
use crate::domain::devices::directory;
use crate::domain::plans::{Limit, Standing};
use crate::domain::{Core, Error, Result, audit, checked_text, model, optional_text};
use crate::infra::db::Tx;
use crate::infra::secrets::sha256;
use crate::infra::text;
use crate::wire::{Action, Input, Shell};

const MAX_PROMPT_CHARS: usize = 100_000;
pub(super) const MAX_REASON_CHARS: usize = 1_000;
const MAX_OPEN_TURNS_PER_DEVICE: i64 = 1_000;
const NO_MODEL: &str = "No model is set, so the device's agent cannot answer prompts. Use run_command instead. An admin can add a \
                        model in Settings → Model, or the operator can set BELAYER_MODEL_URL and BELAYER_MODEL.";

#[derive(Debug, Clone, Copy, serde::Serialize)]
pub enum Target<'a> {
    /// A new session on this device.
    Device(#[serde(serialize_with = "folded")] &'a str),
    /// An existing session, which must be on the device if one is named too.
    Session(Uuid, #[serde(skip)] Option<&'a str>),
}

fn folded<S: serde::Serializer>(name: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&text::fold(name))
}

#[derive(Debug, Clone, Copy, serde::Serialize)]
pub enum Work<'a> {
    Prompt(&'a str),
    Command { command: &'a str, reason: Option<&'a str> },
}

#[derive(Debug, Clone, Copy)]
pub struct Started {
    pub session: Uuid,
    pub turn: Uuid,
}

/// Safe to repeat: the same `idempotency_key`, or with none an identical unfinished call, gives the first turn.
pub async fn start(
    core: &Core,
    permit: &Permit<'_, Operate>,
    target: Target<'_>,
    work: Work<'_>,
    idempotency_key: Option<&str>,
) -> Result<Started> {
    let work = checked(work)?;
    let repeats = Repeats::new(permit, idempotency_key, &json!([target, work]))?;
    let mut tx = permit.begin(core).await?;
    if let Some(first) = repeats.by_key(core, &mut tx).await? {
        return Ok(first);
    }
    let needs_operators_model =
        matches!(work, Work::Prompt(_)) && !model::own::is_set(tx.conn(), permit.workspace).await?;
    if needs_operators_model && core.settings.model.is_none() {
        return Err(Error::Conflict(NO_MODEL.into()));
    }
    let (session, device) = resolve(core, &mut tx, permit, target).await?;
    let request_hash = sha256(json!([session.unwrap_or(device), work]).to_string());
    if let Some(first) = repeats.unfinished(&mut tx, &request_hash).await? {
        return Ok(first);
    }

    let standing = Standing::of(core, tx.conn(), permit.workspace).await?;
    standing.check_not_suspended()?;
    if needs_operators_model {
        standing.check_room(tx.conn(), core.now(), Limit::MonthlyTokens).await?;
    }
    let (shell, directory) = ready_device(&mut tx, device).await?;
    let started = Started { session: session.unwrap_or_else(Uuid::now_v7), turn: Uuid::now_v7() };
    if session.is_none() {
        create_session(core, &mut tx, permit.workspace, device, started, work).await?;
    }
    let mut session = LockedSession::lock(core, &mut tx, permit.workspace, started.session).await?;
    refuse_if_busy(permit, session.run_state)?;
    standing.take_seat(core, session.tx, Limit::ConcurrentTurns).await?;
    open_turn(&mut session, permit, started.turn, work, &request_hash).await?;
    match work {
        Work::Prompt(text) => {
            session.say(started.turn, Kind::Prompt, None, text);
            let detail = json!({"sessionId": started.session, "machineId": device, "text": text});
            audit::record(core, session.tx, permit, "prompt.sent", detail).await?;
        }
        Work::Command { command, reason } => {
            let action = Action { shell, directory, input: Input::Shell { command: command.to_owned() } };
            let turn = session.turn(started.turn).await?;
            deciding::raise(&mut session, &turn, permit, Some(permit), Uuid::now_v7(), action, reason).await?;
        }
    }
    session.announce();
    session.save().await?;

    repeats.remember(core, &mut tx, started).await?;
    tx.commit().await?;
    Ok(started)
}

fn checked(work: Work<'_>) -> Result<Work<'_>> {
    match work {
        Work::Prompt(text) => Ok(Work::Prompt(checked_text("prompt", text, MAX_PROMPT_CHARS)?)),
        Work::Command { command, reason } => {
            Input::Shell { command: command.to_owned() }.check().map_err(Error::Invalid)?;
            Ok(Work::Command { command, reason: optional_text("reason", reason, MAX_REASON_CHARS)? })
        }
    }
}

/// The session, if there is one already, and the device.
async fn resolve(core: &Core, tx: &mut Tx, caller: &Caller, target: Target<'_>) -> Result<(Option<Uuid>, Uuid)> {
    let (session, named) = match target {
        Target::Device(named) => {
            return Ok((None, directory::find_on(tx.conn(), core.now(), caller, named).await?.machine_id));
        }
        Target::Session(session, named) => (session, named),
    };
    let device = sqlx::query_scalar!(
        "SELECT s.device_id FROM sessions s JOIN devices d ON d.id = s.device_id
         WHERE s.workspace_id = $1 AND s.id = $2 AND ($3::text[] IS NULL OR d.tags && $3)",
        caller.workspace,
        session,
        caller.device_tags(),
    );
    let device = device.fetch_optional(tx.conn()).await?.ok_or_else(|| Thing::Session.not_found())?;
    if let Some(named) = named
        && directory::find_on(tx.conn(), core.now(), caller, named).await?.machine_id != device
    {
        return Err(Error::Invalid(
            "That session is on another device. Give `device` or `sessionId`, not both.".into(),
        ));
    }
    Ok((Some(session), device))
}

/// Its shell and working directory, if it can take work now.
async fn ready_device(tx: &mut Tx, device: Uuid) -> Result<(Shell, String)> {
    let row = sqlx::query!(
        r#"SELECT name, shell AS "shell: Shell", directory, link_node, last_seen_at, removed_at,
                  (SELECT count(*) FROM turns WHERE device_id = $1 AND ended_at IS NULL) AS "open_turns!"
           FROM devices WHERE id = $1"#,
        device
    );
    let row = row.fetch_one(tx.conn()).await?;
    if row.removed_at.is_some() {
        return Err(Error::Conflict(format!(
            "{} was removed from the workspace. Its sessions can only be read.",
            row.name
        )));
    }
    if row.link_node.is_none() {
        let seen = row.last_seen_at.and_then(|at| at.truncate_to_second().format(&Rfc3339).ok());
        let seen = seen.map_or("it has never connected".into(), |at| format!("lastSeenAt {at}"));
        return Err(Error::Conflict(format!(
            "{} is offline ({seen}). Ask someone to switch it on or start its runner, then try again.",
            row.name
        )));
    }
    if row.open_turns >= MAX_OPEN_TURNS_PER_DEVICE {
        let name = row.name;
        return Err(Error::Conflict(format!(
            "{name} already has {MAX_OPEN_TURNS_PER_DEVICE} busy sessions. Decide or cancel some first."
        )));
    }
    Ok((row.shell, row.directory))
}

fn refuse_if_busy(caller: &Caller, state: RunState) -> Result<()> {
    let (doing, tool) = match state {
        RunState::Idle => return Ok(()),
        RunState::Running => ("still running", "wait_for_messages"),
        RunState::AwaitingApproval => ("waiting for an approval", "respond_to_approval"),
        RunState::AwaitingQuestion => ("waiting for an answer", "answer_question"),
    };
    let advice = match caller.connection {
        Some(_) => format!("Call {tool} first, or cancel_session"),
        None => "Let it finish, or cancel it".into(),
    };
    Err(Error::Conflict(format!("This session is busy: it is {doing}. {advice}, or start a new session.")))
}

async fn create_session(
    core: &Core,
    tx: &mut Tx,
    workspace: Uuid,
    device: Uuid,
    started: Started,
    work: Work<'_>,
) -> Result<()> {
    let (Work::Prompt(subject) | Work::Command { command: subject, .. }) = work;
    sqlx::query!(
        "INSERT INTO sessions (workspace_id, id, device_id, title, run_state, latest_turn, updated_at) VALUES ($1, $2, $3, $4, 'idle', $5, $6)",
        workspace,
        started.session,
        device,
        text::label(subject, 80),
        started.turn,
        core.now(),
    )
    .execute(tx.conn())
    .await?;
    Ok(())
}

async fn open_turn(
    session: &mut LockedSession<'_>,
    caller: &Caller,
    turn: Uuid,
    work: Work<'_>,
    request_hash: &[u8],
) -> Result<()> {
    sqlx::query!(
        "INSERT INTO turns (workspace_id, id, session_id, device_id, prompt, user_id, requested_by, connection_id, client_name,
                            request_hash, after_seq, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        session.workspace,
        turn,
        session.id,
        session.device,
        if let Work::Prompt(text) = work { Some(text) } else { None },
        caller.user,
        caller.name,
        caller.connection_id(),
        caller.connection.as_ref().map(|via| &via.client_name),
        request_hash,
        session.last_seq(),
        session.now,
    )
    .execute(session.tx.conn())
    .await?;
    (session.latest_turn, session.run_state, session.turn_bytes) = (turn, RunState::Running, 0);
    Ok(())
}

//! Storing what devices report, each report exactly once.

use serde_json::json;
use uuid::Uuid;

use super::locked::{LockedSession, Turn};
use super::starting::MAX_REASON_CHARS;
use super::transcript::Kind;
use super::{Outcome, deciding, questions};
use crate::domain::devices::links::Link;
use crate::domain::{Core, Error, Result, access, audit};
use crate::infra::db::Tx;
use crate::infra::text;
use crate::wire::{ActionResult, MAX_CHUNK_BYTES, MAX_PATH_BYTES, Report};

const MAX_TURN_BYTES: i64 = 64 << 20;
const MAX_PENDING_PER_TURN: i64 = 50;
const MAX_NOTICE_CHARS: usize = 1_000;

/// A report, or why its frame could not be read.
pub struct Numbered {
    pub number: i64,
    pub turn: Uuid,
    pub report: Result<Report, String>,
}

/// Stores one report. One that can never be stored is recorded as such, so that it is not sent for ever.
pub async fn store(core: &Core, link: &Link, numbered: Numbered) -> Result<()> {
    let Numbered { number, turn, report } = numbered;
    let Some(mut tx) = begin_once(core, link, number).await? else { return Ok(()) };
    let applied = match report {
        Ok(report) => apply(core, &mut tx, link, turn, report).await,
        Err(cause) => Err(Error::Invalid(cause)),
    };
    match applied {
        Ok(()) => Ok(tx.commit().await?),
        Err(Error::Invalid(cause) | Error::NotFound(cause)) => {
            drop(tx);
            reject(core, link, number, turn, &text::label(&cause, MAX_NOTICE_CHARS)).await
        }
        Err(other) => Err(other),
    }
}

/// `None` if the report was stored before.
async fn begin_once(core: &Core, link: &Link, number: i64) -> Result<Option<Tx>> {
    let (mut tx, last_report) = link.begin(core).await?;
    if number <= last_report {
        return Ok(None);
    }
    sqlx::query!("UPDATE devices SET last_report = $2 WHERE id = $1", link.id, number).execute(tx.conn()).await?;
    Ok(Some(tx))
}

/// The turn ends too, since its agent may be waiting for an answer that will never come.
async fn reject(core: &Core, link: &Link, number: i64, turn: Uuid, cause: &str) -> Result<()> {
    let Some(mut tx) = begin_once(core, link, number).await? else { return Ok(()) };
    if let Some(id) = session_of(&mut tx, link, turn).await? {
        let mut session = LockedSession::lock(core, &mut tx, link.workspace, id).await?;
        if session.is_open(turn) {
            session.abandon_turn(&format!("The device sent a report that could not be stored: {cause}")).await?;
            session.save().await?;
        }
    }
    audit::record(
        core,
        &mut tx,
        &link.actor(),
        "device.report_rejected",
        json!({"machineId": link.id, "reason": cause}),
    )
    .await?;
    Ok(tx.commit().await?)
}

async fn session_of(tx: &mut Tx, link: &Link, turn: Uuid) -> Result<Option<Uuid>> {
    let session = sqlx::query_scalar!(
        "SELECT session_id FROM turns WHERE workspace_id = $1 AND id = $2 AND device_id = $3",
        link.workspace,
        turn,
        link.id
    );
    Ok(session.fetch_optional(tx.conn()).await?)
}

async fn apply(core: &Core, tx: &mut Tx, link: &Link, turn: Uuid, report: Report) -> Result<()> {
    let id = session_of(tx, link, turn)
        .await?
        .ok_or_else(|| Error::Invalid("It names a turn that is not this device's.".into()))?;
    let mut session = LockedSession::lock(core, tx, link.workspace, id).await?;
    let turn = session.turn(turn).await?;
    // A device that was long away must not bring back what retention removed. Its late outcome is audited as rejected.
    if turn.erased && !matches!(report, Report::Finished { .. }) {
        return Ok(());
    }
    if session.turn_bytes > MAX_TURN_BYTES {
        return Err(Error::Invalid(format!("The turn has passed its limit of {} MiB.", MAX_TURN_BYTES >> 20)));
    }
    match report {
        Report::Text { text } | Report::Output { text, .. } if text.len() > MAX_CHUNK_BYTES => {
            return Err(Error::Invalid(format!("Its text is over {MAX_CHUNK_BYTES} bytes.")));
        }
        // What really ran is kept even if its turn has since been closed.
        Report::Output { approval, text } => {
            check_running(&mut session, &turn, approval).await?;
            session.stream(turn.id, Kind::Output, Some(approval), &text);
        }
        Report::Finished { approval, result } => finish(&mut session, link, &turn, approval, result).await?,
        Report::Text { text } if !turn.direct => session.stream(turn.id, Kind::Text, None, &text),
        Report::Notice { text } => session.say(turn.id, Kind::Notice, None, &from_device(&text)),
        _ if !turn.open => return Ok(()),
        Report::Started | Report::Text { .. } | Report::Request { .. } | Report::Ask { .. } | Report::Ended { .. }
            if turn.direct =>
        {
            return Err(Error::Invalid("A single command has no agent to report for.".into()));
        }
        Report::Started | Report::Text { .. } => {
            sqlx::query!(
                "UPDATE turns SET started_at = $3 WHERE workspace_id = $1 AND id = $2",
                session.workspace,
                turn.id,
                session.now
            )
            .execute(session.tx.conn())
            .await?;
        }
        Report::Request { approval, action, reason } => {
            action.input.check().map_err(Error::Invalid)?;
            if action.directory.len() > MAX_PATH_BYTES {
                return Err(Error::Invalid("Its directory is too long.".into()));
            }
            check_room_for_request(&mut session).await?;
            let reason =
                reason.map(|reason| text::label(&reason, MAX_REASON_CHARS)).filter(|reason| !reason.is_empty());
            deciding::raise(&mut session, &turn, &link.actor(), None, approval, action, reason.as_deref()).await?;
        }
        Report::Ask { request, questions } => {
            check_room_for_request(&mut session).await?;
            questions::ask(&mut session, turn.id, request, &questions).await?;
        }
        Report::Ended { failure: None } => session.end_turn(Outcome::Completed, None).await?,
        Report::Ended { failure: Some(cause) } => {
            let ours = super::refusals::of_open_turn(&mut session).await?;
            session.abandon_turn(&ours.unwrap_or_else(|| from_device(&cause))).await?;
        }
    }
    session.save().await.map(drop)
}

/// Marked, so that a device cannot pass its words off as the server's.
fn from_device(words: &str) -> String {
    format!("The device says: {}", text::label(words, MAX_NOTICE_CHARS))
}

async fn check_room_for_request(session: &mut LockedSession<'_>) -> Result<()> {
    let pending = sqlx::query_scalar!(
        r#"SELECT (SELECT count(*) FROM approvals WHERE workspace_id = $1 AND session_id = $2 AND status = 'pending')
                + (SELECT count(*) FROM questions WHERE workspace_id = $1 AND session_id = $2 AND status = 'pending') AS "pending!""#,
        session.workspace,
        session.id,
    );
    match pending.fetch_one(session.tx.conn()).await? {
        ..MAX_PENDING_PER_TURN => Ok(()),
        _ => Err(Error::Invalid(format!("A turn may have at most {MAX_PENDING_PER_TURN} pending requests."))),
    }
}

async fn check_running(session: &mut LockedSession<'_>, turn: &Turn, approval: Uuid) -> Result<()> {
    let running = sqlx::query!(
        "SELECT id FROM approvals WHERE workspace_id = $1 AND id = $2 AND turn_id = $3 AND claimed_at IS NOT NULL AND finished_at IS NULL",
        session.workspace,
        approval,
        turn.id,
    );
    let running = running.fetch_optional(session.tx.conn()).await?;
    running.map(drop).ok_or_else(|| Error::Invalid("It is about an action that is not running under a claim.".into()))
}

async fn finish(
    session: &mut LockedSession<'_>,
    link: &Link,
    turn: &Turn,
    approval: Uuid,
    result: ActionResult,
) -> Result<()> {
    check_running(session, turn, approval).await?;
    let exit_code = if let ActionResult::Exited { code } = result { Some(code) } else { None };
    sqlx::query!(
        "WITH turn AS (UPDATE turns SET exit_code = $5 WHERE workspace_id = $1 AND id = $4 AND prompt IS NULL AND ended_at IS NULL)
         UPDATE approvals SET finished_at = $3 WHERE workspace_id = $1 AND id = $2",
        session.workspace,
        approval,
        session.now,
        turn.id,
        exit_code,
    )
    .execute(session.tx.conn())
    .await?;

    let (outcome, line) = match result {
        ActionResult::Exited { code: 0 } | ActionResult::Done => (Outcome::Completed, None),
        ActionResult::Exited { code } => (Outcome::Completed, Some(format!("Exit code {code}."))),
        ActionResult::Failed { message } => (Outcome::Failed, Some(from_device(&message))),
        ActionResult::TimedOut => (Outcome::TimedOut, Some("The command timed out and was stopped.".into())),
        ActionResult::Stopped if turn.open => {
            (Outcome::Unknown, Some("The device stopped the command part-way.".into()))
        }
        ActionResult::Stopped => (Outcome::Cancelled, None),
    };
    if let Some(line) = line {
        session.say(turn.id, Kind::Notice, Some(approval), &line);
    }
    let detail = json!({"approvalId": approval, "sessionId": session.id, "machineId": link.id, "outcome": outcome, "exitCode": exit_code});
    audit::record(session.core, session.tx, &link.actor(), "command.finished", detail).await?;
    if turn.direct && turn.open {
        session.end_turn(outcome, None).await?;
    }
    Ok(())
}

/// The runner has resent its journal and holds only `held`. Any other turn that it had begun died with it.
pub async fn reconcile(core: &Core, link: &Link, held: &[Uuid]) -> Result<()> {
    // It locks several sessions, as a revocation does, so the two must not overlap.
    let mut tx = access::begin(core, link.workspace).await?;
    link.fence(&mut tx).await?;
    let lost = sqlx::query!(
        "WITH confirmed AS (UPDATE devices SET confirmed_epoch = link_epoch WHERE id = $1)
         SELECT id, session_id FROM turns WHERE device_id = $1 AND ended_at IS NULL AND started_at IS NOT NULL AND id <> ALL($2)
         ORDER BY session_id",
        link.id,
        held,
    );
    for turn in lost.fetch_all(tx.conn()).await? {
        let mut session = LockedSession::lock(core, &mut tx, link.workspace, turn.session_id).await?;
        if session.is_open(turn.id) {
            session.abandon_turn("The runner restarted before this turn finished.").await?;
            session.save().await?;
        }
    }
    Ok(tx.commit().await?)
}

//! Ending turns from our side. The turn closes at once, and the device stops it as soon as it hears.

use serde_json::json;
use uuid::Uuid;

use super::locked::LockedSession;
use super::{Outcome, RunState, Thing};
use crate::domain::access::{Actor, Operate, Permit};
use crate::domain::{Core, Result, audit};
use crate::infra::db::Tx;

/// Cancelling an idle session is no error.
pub async fn cancel(core: &Core, permit: &Permit<'_, Operate>, id: Uuid) -> Result<RunState> {
    let mut tx = permit.begin(core).await?;
    let session = LockedSession::lock_for(core, &mut tx, permit, id, Thing::Session).await?;
    if session.run_state != RunState::Idle {
        cancel_turn(session, permit, &format!("Cancelled by {}.", permit.describe())).await?;
        tx.commit().await?;
    }
    Ok(RunState::Idle)
}

pub(super) async fn cancel_turn(mut session: LockedSession<'_>, actor: &Actor, why: &str) -> Result<()> {
    session.end_turn(Outcome::Cancelled, Some(why)).await?;
    let detail = json!({"sessionId": session.id, "machineId": session.device, "reason": why});
    audit::record(session.core, session.tx, actor, "session.cancelled", detail).await?;
    session.save().await.map(drop)
}

#[derive(Debug, Clone, Copy)]
pub enum Whose {
    Connection(Uuid),
    Member(Uuid),
    Device(Uuid),
}

/// Cancels every open turn that they asked for, or that is carrying out something they approved.
pub async fn end_all(core: &Core, tx: &mut Tx, actor: &Actor, whose: Whose, why: &str) -> Result<()> {
    let (connection, member, device) = match whose {
        Whose::Connection(id) => (Some(id), None, None),
        Whose::Member(id) => (None, Some(id), None),
        Whose::Device(id) => (None, None, Some(id)),
    };
    let turns = sqlx::query!(
        "SELECT id, session_id FROM turns t WHERE workspace_id = $1 AND ended_at IS NULL
           AND (connection_id = $2 OR user_id = $3 OR device_id = $4
                OR EXISTS (SELECT FROM approvals a WHERE (a.workspace_id, a.turn_id) = ($1, t.id) AND a.status = 'approved'
                           AND a.finished_at IS NULL AND (a.decider_connection = $2 OR a.decider_user = $3)))
         ORDER BY session_id",
        actor.workspace,
        connection,
        member,
        device,
    );
    for turn in turns.fetch_all(tx.conn()).await? {
        cancel_if_open(core, tx, actor, (turn.session_id, turn.id), why).await?;
    }
    Ok(())
}

/// As [`end_all`], for every member whose tags no longer reach the turn's device. `tx` must be exclusive.
pub async fn end_out_of_reach(core: &Core, tx: &mut Tx, actor: &Actor) -> Result<()> {
    let turns = sqlx::query!(
        "SELECT t.id, t.session_id, u.email FROM turns t
         JOIN devices d ON d.id = t.device_id
         JOIN memberships m ON m.workspace_id = $1 AND NOT m.device_tags && d.tags
         JOIN users u ON u.id = m.user_id
         WHERE t.workspace_id = $1 AND t.ended_at IS NULL
           AND (t.user_id = m.user_id
                OR EXISTS (SELECT FROM approvals a WHERE (a.workspace_id, a.turn_id) = ($1, t.id) AND a.status = 'approved'
                           AND a.finished_at IS NULL AND a.decider_user = m.user_id))
         ORDER BY t.session_id",
        actor.workspace,
    );
    for turn in turns.fetch_all(tx.conn()).await? {
        let why = format!("{} may no longer use this device.", turn.email);
        cancel_if_open(core, tx, actor, (turn.session_id, turn.id), &why).await?;
    }
    Ok(())
}

async fn cancel_if_open(
    core: &Core,
    tx: &mut Tx,
    actor: &Actor,
    (session, turn): (Uuid, Uuid),
    why: &str,
) -> Result<()> {
    let session = LockedSession::lock(core, tx, actor.workspace, session).await?;
    if session.is_open(turn) { cancel_turn(session, actor, &format!("Cancelled: {why}")).await } else { Ok(()) }
}

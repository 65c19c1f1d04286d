//! Why the server refused a turn its model call. The turn ends when the device says so, after all that it had yet to
//! report, but the last line is ours.

use uuid::Uuid;

use super::locked::LockedSession;
use crate::domain::{Core, Result};

pub(in crate::domain) async fn note(core: &Core, workspace: Uuid, turn: Uuid, why: &str) -> Result<()> {
    sqlx::query!("UPDATE turns SET refusal = $3 WHERE workspace_id = $1 AND id = $2", workspace, turn, why)
        .execute(core.db.pool())
        .await?;
    Ok(())
}

pub(super) async fn of_open_turn(session: &mut LockedSession<'_>) -> Result<Option<String>> {
    let refusal = sqlx::query_scalar!(
        "SELECT refusal FROM turns WHERE workspace_id = $1 AND id = $2",
        session.workspace,
        session.latest_turn
    );
    Ok(refusal.fetch_one(session.tx.conn()).await?.map(|why| format!("Stopped. {why}")))
}

//! Removing the text of turns that have outlived their workspace's retention.
//!
//! A turn's own row stays, emptied, so that its session keeps an outcome and cursors keep their meaning. One line takes
//! the place of the last transcript row removed.

use uuid::Uuid;

use super::locked::LockedSession;
use super::retention::{cutoff, days_kept};
use super::transcript::Kind;
use crate::domain::{Core, Result, access};
use crate::infra::db::Tx;

const TURNS_PER_BATCH: i64 = 100;
const ROWS_PER_BATCH: i64 = 5_000;
/// Workspaces take turns, and what is left after this many rounds waits for the next sweep.
const MAX_ROUNDS: usize = 50;
const LINE: &str = "The messages up to here were removed by this workspace's retention setting.";
const TITLE: &str = "(title removed)";

pub(in crate::domain) async fn erase_old_turns(core: &Core) -> Result<()> {
    for _ in 0..MAX_ROUNDS {
        let due = sqlx::query!(
            "SELECT DISTINCT w.id, due.session_id FROM workspaces w, LATERAL (
                 SELECT session_id FROM turns WHERE workspace_id = w.id AND NOT erased
                   AND ended_at < $1::timestamptz - make_interval(hours => 24 * w.retention_days) ORDER BY ended_at LIMIT $2) due
             WHERE w.retention_days IS NOT NULL",
            core.now(),
            TURNS_PER_BATCH,
        );
        let due = due.fetch_all(core.db.pool()).await?;
        if due.is_empty() {
            break;
        }
        for session in due {
            erase_batch(core, session.id, session.session_id).await?;
        }
    }
    Ok(())
}

async fn erase_batch(core: &Core, workspace: Uuid, session: Uuid) -> Result<()> {
    // Read again under the lock, so that nothing goes once a longer time is saved.
    let mut tx = access::begin(core, workspace).await?;
    let Some(days) = days_kept(tx.conn(), workspace).await? else { return Ok(()) };
    let last_seq = LockedSession::lock(core, &mut tx, workspace, session).await?.last_seq();
    let turns = sqlx::query!(
        r#"SELECT id, ended_at AS "ended_at!", (SELECT min(after_seq) FROM turns later
                      WHERE (later.workspace_id, later.session_id) = ($1, $2) AND later.after_seq > t.after_seq) AS next_turn_after
           FROM turns t WHERE workspace_id = $1 AND session_id = $2 AND ended_at < $3 AND NOT erased ORDER BY after_seq LIMIT $4"#,
        workspace,
        session,
        cutoff(core, days),
        TURNS_PER_BATCH,
    );
    let turns = turns.fetch_all(tx.conn()).await?;
    let Some(last) = turns.last() else { return Ok(()) };
    let line_seq = last.next_turn_after.unwrap_or(last_seq);

    // The title is the first turn's words, and a session's rule repeats a command.
    sqlx::query!(
        "WITH session AS (UPDATE sessions SET title = $8, first_seq = greatest(first_seq, $3) WHERE workspace_id = $1 AND id = $2),
              rules AS (DELETE FROM rules WHERE workspace_id = $1 AND session_id = $2 AND effect = 'allow' AND created_at <= $7)
         INSERT INTO transcript (workspace_id, session_id, seq, turn_id, kind, starts, text, at) VALUES ($1, $2, $3, $4, $5, true, $6, $7)
         ON CONFLICT (workspace_id, session_id, seq) DO UPDATE SET turn_id = $4, kind = $5, request_id = NULL, starts = true, text = $6, at = $7",
        workspace,
        session,
        line_seq,
        last.id,
        Kind::Notice.as_str(),
        LINE,
        last.ended_at,
        TITLE,
    )
    .execute(tx.conn())
    .await?;

    // A cancelled turn's last output can lie among the rows of the next.
    let turns: Vec<Uuid> = turns.iter().map(|turn| turn.id).collect();
    let removed = sqlx::query!(
        "DELETE FROM transcript WHERE workspace_id = $1 AND session_id = $2 AND seq = ANY(ARRAY(
             SELECT seq FROM transcript WHERE workspace_id = $1 AND session_id = $2 AND (seq < $3 OR (seq > $3 AND turn_id = ANY($4)))
             ORDER BY seq LIMIT $5))",
        workspace,
        session,
        line_seq,
        &turns,
        ROWS_PER_BATCH,
    );
    if removed.execute(tx.conn()).await?.rows_affected() < ROWS_PER_BATCH as u64 {
        empty_turns(&mut tx, workspace, &turns).await?;
    }
    tx.wake(session);
    tx.wake(workspace);
    Ok(tx.commit().await?)
}

/// The hash goes too, since a short text can be guessed from it.
async fn empty_turns(tx: &mut Tx, workspace: Uuid, turns: &[Uuid]) -> Result<()> {
    sqlx::query!(
        "WITH approvals AS (DELETE FROM approvals WHERE workspace_id = $1 AND turn_id = ANY($2)),
              questions AS (DELETE FROM questions WHERE workspace_id = $1 AND turn_id = ANY($2))
         UPDATE turns SET erased = true, prompt = left(prompt, 0), request_hash = '' WHERE workspace_id = $1 AND id = ANY($2)",
        workspace,
        turns,
    )
    .execute(tx.conn())
    .await?;
    Ok(())
}

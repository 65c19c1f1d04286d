//! Gives committed rows their place in the chain. A row that commits late gets a later place.
//!
//! Sealing checks nothing: a wrong row or head yields a wrong hash, which verifying finds, and the trail goes on.

use uuid::Uuid;

use super::chain::{Chain, Head};
use crate::domain::{Core, Result};
use crate::infra::db::Tx;

const BATCH: usize = 1_000;

/// Seals what is waiting in every workspace, a batch from each in turn, passing over any that another node holds.
pub async fn seal_all(core: &Core) -> Result<()> {
    loop {
        let waiting = sqlx::query_scalar!(
            "WITH waiting AS (SELECT DISTINCT workspace_id FROM audit_events WHERE seq IS NULL),
             unsigned AS (INSERT INTO audit_heads (workspace_id) SELECT workspace_id FROM waiting w
                 WHERE NOT EXISTS (SELECT FROM audit_heads WHERE workspace_id = w.workspace_id) ON CONFLICT DO NOTHING)
             SELECT workspace_id FROM waiting"
        );
        let mut more = false;
        for workspace in waiting.fetch_all(core.db.pool()).await? {
            // A failure is in the log, and must not hold up other workspaces.
            more |= matches!(seal_unless_held(core, workspace).await, Ok(BATCH));
        }
        if !more {
            return Ok(());
        }
    }
}

async fn seal_unless_held(core: &Core, workspace: Uuid) -> Result<usize> {
    let mut tx = core.db.begin().await?;
    let head =
        sqlx::query!("SELECT seq, mac FROM audit_heads WHERE workspace_id = $1 FOR UPDATE SKIP LOCKED", workspace);
    match head.fetch_optional(tx.conn()).await? {
        Some(head) => seal_batch(core, tx, workspace, head.seq, head.mac).await,
        None => Ok(0),
    }
}

/// Seals all that has been committed in one workspace, waiting its turn if another node is at it.
pub(super) async fn seal(core: &Core, workspace: Uuid) -> Result<()> {
    loop {
        let mut tx = core.db.begin().await?;
        let head = sqlx::query!(
            "INSERT INTO audit_heads AS h (workspace_id) VALUES ($1)
             ON CONFLICT (workspace_id) DO UPDATE SET seq = h.seq RETURNING seq, mac",
            workspace,
        );
        let head = head.fetch_one(tx.conn()).await?;
        if seal_batch(core, tx, workspace, head.seq, head.mac).await? < BATCH {
            return Ok(());
        }
    }
}

/// `tx` has locked the head. Returns how many rows it sealed.
async fn seal_batch(core: &Core, mut tx: Tx, workspace: Uuid, mut seq: i64, mut head_mac: Vec<u8>) -> Result<usize> {
    let rows = sqlx::query!(
        "SELECT id, mac FROM audit_events WHERE workspace_id = $1 AND seq IS NULL ORDER BY arrival LIMIT $2",
        workspace,
        BATCH as i64,
    );
    let rows = rows.fetch_all(tx.conn()).await?;
    if rows.is_empty() {
        return Ok(0);
    }
    let chain = Chain { key: &core.key, workspace };
    let (mut ids, mut seqs, mut hashes) = (Vec::new(), Vec::new(), Vec::new());
    for row in &rows {
        seq = seq.saturating_add(1);
        let hash = chain.link(&head_mac, &row.mac);
        head_mac = chain.head_mac(&Head { seq, hash }).to_vec();
        ids.push(row.id);
        seqs.push(seq);
        hashes.push(hash.to_vec());
    }
    // The hash replaces the writer's MAC, so that a sealed row cannot be copied and handed in again.
    sqlx::query!(
        "WITH head AS (UPDATE audit_heads SET seq = $2, mac = $3 WHERE workspace_id = $1)
         UPDATE audit_events e SET seq = sealed.seq, mac = sealed.hash
         FROM unnest($4::uuid[], $5::bigint[], $6::bytea[]) AS sealed (id, seq, hash) WHERE e.id = sealed.id",
        workspace,
        seq,
        head_mac,
        &ids,
        &seqs,
        &hashes,
    )
    .execute(tx.conn())
    .await?;
    tx.commit().await?;
    Ok(rows.len())
}

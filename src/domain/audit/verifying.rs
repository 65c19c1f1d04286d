//! Works a chain out again from its first event, and compares.

use super::chain::{Chain, Content, Head};
use super::reading::{Row, rows_after};
use super::sealing;
use crate::domain::access::{Administer, Permit};
use crate::domain::{Core, Error, Result};

/// Seals, then gives the chain's head, or an error that names its first break. `expected` is an earlier head.
pub async fn verify(core: &Core, permit: &Permit<'_, Administer>, expected: Option<Head>) -> Result<Head> {
    let workspace = permit.workspace;
    sealing::seal(core, workspace).await?;
    // One statement, so that the head and the newest row are of the same moment while others go on sealing.
    let end = sqlx::query!(
        "SELECT seq, mac, (SELECT max(seq) FROM audit_events WHERE workspace_id = $1) AS newest
         FROM audit_heads WHERE workspace_id = $1",
        workspace,
    );
    let end = end.fetch_optional(core.db.pool()).await?.ok_or_else(|| broken(1, "the chain's head is missing"))?;

    let chain = Chain { key: &core.key, workspace };
    let (mut head, mut after) = (Head::default(), i64::MIN);
    while let Some(newest) = end.newest.filter(|newest| after < *newest) {
        let rows = rows_after(core, workspace, after).await?;
        after = rows.last().map_or(newest, |row| row.seq);
        for row in rows.iter().take_while(|row| row.seq <= newest) {
            head = follow(&chain, &head, row)?;
            if expected.is_some_and(|expected| expected.seq == head.seq && expected != head) {
                return Err(broken(head.seq, "it is not the expected head, so the trail was rewritten up to here"));
            }
        }
    }

    if end.seq > head.seq {
        Err(broken(head.seq + 1, &format!("it is missing, and the chain's head is at event {}", end.seq)))
    } else if end.seq != head.seq || end.mac != chain.head_mac(&head) {
        Err(broken(head.seq + 1, "the chain's head was changed, so events from here on may have been removed"))
    } else if let Some(expected) = expected.filter(|expected| expected.seq > head.seq) {
        Err(broken(head.seq + 1, &format!("it is missing, and the expected head is at event {}", expected.seq)))
    } else {
        Ok(head)
    }
}

/// The head after `row`, if that is the event which comes next.
fn follow(chain: &Chain<'_>, head: &Head, row: &Row) -> Result<Head> {
    let Row { id, at, action, origin, actor, detail, .. } = row;
    let content = chain.content_mac(&Content { id: *id, at: *at, action, origin, actor, detail });
    let next = Head { seq: head.seq + 1, hash: chain.link(&chain.head_mac(head), &content) };
    if row.seq > next.seq {
        Err(broken(next.seq, "it is missing"))
    } else if row.seq < next.seq {
        Err(broken(row.seq, "an extra event has this number"))
    } else if row.mac != next.hash {
        Err(broken(row.seq, "it was changed, moved or inserted, or events just before it were removed"))
    } else {
        Ok(next)
    }
}

fn broken(seq: i64, how: &str) -> Error {
    Error::Conflict(format!(
        "The audit trail breaks at event {seq}: {how}. Compare it with a backup or an earlier export."
    ))
}

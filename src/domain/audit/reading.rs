//! Sealed events, a page at a time. A row that was tampered with can still be read.

use serde_json::{Map, Value};
use time::OffsetDateTime;
use uuid::Uuid;

use super::sealing;
use crate::domain::access::{Administer, Permit};
use crate::domain::{Core, Result};

pub const PAGE: usize = 1_000;

#[derive(Debug, serde::Serialize)]
pub struct Event {
    pub seq: i64,
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
    pub action: String,
    pub origin: String,
    pub actor: String,
    #[serde(flatten)]
    pub detail: Map<String, Value>,
    pub hash: String,
}

/// Seals, then gives the events after `seq`, oldest first. Fewer than [`PAGE`] means that there are no more.
pub async fn events_after(core: &Core, permit: &Permit<'_, Administer>, seq: i64) -> Result<Vec<Event>> {
    sealing::seal(core, permit.workspace).await?;
    Ok(rows_after(core, permit.workspace, seq).await?.into_iter().map(Event::from).collect())
}

impl From<Row> for Event {
    fn from(row: Row) -> Self {
        Self {
            seq: row.seq,
            at: row.at,
            action: row.action,
            origin: row.origin,
            actor: row.actor,
            detail: serde_json::from_str(&row.detail)
                .unwrap_or_else(|_| Map::from_iter([("unreadable".into(), row.detail.into())])),
            hash: hex::encode(row.mac),
        }
    }
}

impl Event {
    /// A detail as text; empty if absent.
    pub fn text(&self, name: &str) -> String {
        match self.detail.get(name) {
            None => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        }
    }
}

pub(super) struct Row {
    pub seq: i64,
    pub id: Uuid,
    pub at: OffsetDateTime,
    pub action: String,
    pub origin: String,
    pub actor: String,
    pub detail: String,
    pub mac: Vec<u8>,
}

/// Ties are kept, or an inserted row could hide between two pages. Times are held to those that RFC 3339 can write.
pub(super) async fn rows_after(core: &Core, workspace: Uuid, seq: i64) -> Result<Vec<Row>> {
    let rows = sqlx::query_as!(
        Row,
        r#"SELECT seq AS "seq!", id, least(greatest(at, '0001-01-01Z'), '9999-01-01Z') AS "at!", action, origin, actor, detail, mac
           FROM audit_events WHERE workspace_id = $1 AND seq > $2 ORDER BY seq FETCH FIRST $3 ROWS WITH TIES"#,
        workspace,
        seq,
        PAGE as i64,
    );
    Ok(rows.fetch_all(core.db.pool()).await?)
}

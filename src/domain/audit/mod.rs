//! The record of who did what. Each row is written in the transaction of the change that it describes.

use serde_json::{Map, Value};
use time::OffsetDateTime;

use super::access::{Actor, Administer, Origin, Permit};
use super::{Core, Result};
use crate::infra::db::Tx;

/// `detail` is a JSON object. Its null members are left out.
pub(super) async fn record(core: &Core, tx: &mut Tx, actor: &Actor, action: &str, detail: Value) -> Result<()> {
    let Value::Object(mut detail) = detail else { unreachable!("audit details are objects") };
    detail.retain(|_, value| !value.is_null());
    if let Some(via) = &actor.connection {
        detail.insert("connectionId".into(), via.id.to_string().into());
        detail.insert("clientId".into(), via.client_id.as_str().into());
        detail.insert("clientName".into(), via.client_name.as_str().into());
    }
    sqlx::query!(
        "INSERT INTO audit_events (workspace_id, at, action, origin, actor, detail) VALUES ($1, $2, $3, $4, $5, $6)",
        actor.workspace,
        core.now(),
        action,
        actor.origin.as_str(),
        actor.name,
        Value::Object(detail).to_string(),
    )
    .execute(tx.conn())
    .await?;
    Ok(())
}

#[derive(Debug, serde::Serialize)]
pub struct Event {
    pub seq: i64,
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
    pub action: String,
    pub origin: Origin,
    pub actor: String,
    #[serde(flatten)]
    pub detail: Map<String, Value>,
}

/// The next batch of events after `seq`, oldest first. Empty at the end.
pub async fn events_after(core: &Core, permit: &Permit<'_, Administer>, seq: i64) -> Result<Vec<Event>> {
    let rows = sqlx::query!(
        r#"SELECT id, at, action, origin AS "origin: Origin", actor, detail FROM audit_events
           WHERE workspace_id = $1 AND id > $2 ORDER BY id LIMIT 1000"#,
        permit.workspace,
        seq,
    );
    let rows = rows.fetch_all(core.db.pool()).await?.into_iter();
    Ok(rows
        .map(|row| Event {
            seq: row.id,
            at: row.at,
            action: row.action,
            origin: row.origin,
            actor: row.actor,
            detail: serde_json::from_str(&row.detail).unwrap_or_default(),
        })
        .collect())
}

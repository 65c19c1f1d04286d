//! The record of who did what. Each row is written in the transaction of the change that it describes, and sealed
//! into its workspace's chain a moment later.

mod chain;
mod reading;
mod sealing;
pub mod search;
mod verifying;

pub use chain::Head;
use chain::{Chain, Content};
pub use reading::{Event, PAGE, events_after};
pub use sealing::seal_all;
use serde_json::Value;
use uuid::Uuid;
pub use verifying::verify;

use super::access::Actor;
use super::{Core, Result};
use crate::infra::db::Tx;

/// Starts a new workspace's chain. Nothing else signs an empty head, so an erased trail cannot pass for a new one.
pub(super) async fn start(core: &Core, tx: &mut Tx, workspace: Uuid) -> Result<()> {
    let mac = Chain { key: &core.key, workspace }.head_mac(&Head::default());
    sqlx::query!("INSERT INTO audit_heads (workspace_id, mac) VALUES ($1, $2)", workspace, &mac[..])
        .execute(tx.conn())
        .await?;
    Ok(())
}

/// `detail` is a JSON object. Its null members are left out.
pub(super) async fn record(core: &Core, tx: &mut Tx, actor: &Actor, action: &str, detail: Value) -> Result<()> {
    let Value::Object(mut detail) = detail else { unreachable!("audit details are objects") };
    detail.retain(|_, value| !value.is_null());
    if let Some(via) = &actor.connection {
        detail.insert("connectionId".into(), via.id.to_string().into());
        detail.insert("clientId".into(), via.client_id.as_str().into());
        detail.insert("clientName".into(), via.client_name.as_str().into());
    }
    let content = Content {
        id: Uuid::now_v7(),
        at: core.now(),
        action,
        origin: actor.origin.as_str(),
        actor: &actor.name,
        detail: &Value::Object(detail).to_string(),
    };
    let mac = Chain { key: &core.key, workspace: actor.workspace }.content_mac(&content);
    sqlx::query!(
        "INSERT INTO audit_events (workspace_id, id, at, action, origin, actor, detail, mac)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        actor.workspace,
        content.id,
        content.at,
        content.action,
        content.origin,
        content.actor,
        content.detail,
        &mac[..],
    )
    .execute(tx.conn())
    .await?;
    Ok(())
}

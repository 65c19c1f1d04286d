//! What an admin does to a device.

use serde_json::json;
use uuid::Uuid;

use super::directory;
use crate::domain::access::{Administer, Permit};
use crate::domain::{Core, Result, audit, work};

/// Its credential stops working and its open turns end. Its sessions stay readable.
pub async fn remove(core: &Core, permit: &Permit<'_, Administer>, reference: &str) -> Result<Uuid> {
    let mut tx = permit.begin_exclusive(core).await?;
    let device = directory::find_on(tx.conn(), core.now(), permit, reference).await?;
    let id = device.machine_id;
    sqlx::query!("UPDATE devices SET removed_at = $2, link_node = NULL WHERE id = $1", id, core.now())
        .execute(tx.conn())
        .await?;
    work::end_all(core, &mut tx, permit, work::Whose::Device(id), &format!("{} removed the device.", permit.name))
        .await?;
    audit::record(core, &mut tx, permit, "device.removed", json!({"machineId": id, "deviceName": device.name})).await?;
    tx.wake(id);
    tx.wake(permit.workspace);
    tx.commit().await?;
    Ok(id)
}

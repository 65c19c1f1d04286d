//! Deleting a workspace with everything in it.

use crate::domain::access::{Own, Permit};
use crate::domain::{Core, Error, Result, plans};
use crate::infra::text;

const STILL_COUNTS_FOR: time::Duration = time::Duration::days(31);

/// `typed_name` is the owner's confirmation. The audit trail goes too, so only the server's log records this.
pub async fn delete_workspace(core: &Core, permit: &Permit<'_, Own>, typed_name: &str) -> Result<()> {
    if text::fold(typed_name) != text::fold(permit.workspace_name()) {
        return Err(Error::Invalid("That is not the workspace's name, so nothing was deleted.".into()));
    }
    let workspace = permit.workspace;
    let mut tx = permit.begin_exclusive(core).await?;
    if plans::overview::is_subscribed(core, tx.conn(), workspace).await? {
        let cause = "This workspace has a subscription, which would go on being charged. Cancel it in Settings → Plan, and delete the workspace once it has ended.";
        return Err(Error::Conflict(cause.into()));
    }
    // Or deleting and creating again would renew an allowance, or lift a suspension.
    sqlx::query!(
        "INSERT INTO spent_workspaces SELECT created_by, $2 FROM workspaces WHERE id = $1 AND created_by IS NOT NULL
           AND (billing = 'suspended' OR EXISTS (SELECT FROM model_usage WHERE workspace_id = $1))",
        workspace,
        core.now() + STILL_COUNTS_FOR,
    )
    .execute(tx.conn())
    .await?;
    sqlx::query!(
        "DELETE FROM idempotency_keys WHERE session_id IN (SELECT id FROM sessions WHERE workspace_id = $1)",
        workspace
    )
    .execute(tx.conn())
    .await?;
    // A device's report holds its row and then needs the workspace's, so the cascade alone could deadlock with it.
    let devices = sqlx::query_scalar!("DELETE FROM devices WHERE workspace_id = $1 RETURNING id", workspace);
    let devices = devices.fetch_all(tx.conn()).await?;
    let connections = sqlx::query_scalar!("DELETE FROM connections WHERE workspace_id = $1 RETURNING id", workspace);
    let connections = connections.fetch_all(tx.conn()).await?;
    sqlx::query!(
        "WITH access AS (DELETE FROM access_tokens WHERE connection_id = ANY($1))
         DELETE FROM refresh_tokens WHERE connection_id = ANY($1)",
        &connections,
    )
    .execute(tx.conn())
    .await?;
    let members = sqlx::query_scalar!("DELETE FROM memberships WHERE workspace_id = $1 RETURNING user_id", workspace);
    let members = members.fetch_all(tx.conn()).await?;
    // The head before its rows, as the sealer takes them.
    sqlx::query!("DELETE FROM audit_heads WHERE workspace_id = $1", workspace).execute(tx.conn()).await?;
    sqlx::query!("DELETE FROM workspaces WHERE id = $1", workspace).execute(tx.conn()).await?;

    devices.into_iter().chain(members).for_each(|topic| tx.wake(topic));
    tx.commit().await?;
    tracing::info!(%workspace, by = permit.name, "a workspace was deleted");
    Ok(())
}

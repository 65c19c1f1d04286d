//! Model tokens, by day, person and client.

use uuid::Uuid;

use crate::domain::{Core, Result};

/// Adds model tokens to the day's total for whoever asked for the turn.
pub(in crate::domain) async fn count_tokens(
    core: &Core,
    workspace: Uuid,
    person: &str,
    client: &str,
    tokens: i64,
) -> Result<()> {
    sqlx::query!(
        "INSERT INTO model_usage (workspace_id, day, person, client, tokens) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (workspace_id, day, person, client) DO UPDATE SET tokens = model_usage.tokens + $5",
        workspace,
        core.now().date(),
        person,
        client,
        tokens,
    )
    .execute(core.db.pool())
    .await?;
    Ok(())
}

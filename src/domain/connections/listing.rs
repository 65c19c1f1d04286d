use time::OffsetDateTime;
use uuid::Uuid;

use crate::domain::access::{Access, Administer, Ceiling, Connect, Permit};
use crate::domain::paging::{Page, PageRequest};
use crate::domain::{Core, Result};

#[derive(Debug, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    #[serde(rename = "connectionId")]
    pub id: Uuid,
    pub workspace_id: Uuid,
    #[serde(skip)]
    pub workspace_name: String,
    pub client_id: String,
    pub client_name: String,
    pub destination: String,
    pub user_id: Uuid,
    pub user: String,
    pub access: Access,
    #[serde(rename = "approvalCeiling")]
    pub ceiling: Ceiling,
    #[serde(with = "time::serde::rfc3339")]
    pub created_at: OffsetDateTime,
    #[serde(with = "time::serde::rfc3339::option", skip_serializing_if = "Option::is_none")]
    pub last_used_at: Option<OffsetDateTime>,
}

/// Live connections, newest first: the caller's own in any workspace, and for an admin everyone's in this one.
pub async fn list(core: &Core, permit: &Permit<'_, Connect>, page: &PageRequest) -> Result<Page<Connection>> {
    let connections = sqlx::query_as!(
        Connection,
        r#"SELECT c.id, c.workspace_id, w.name AS workspace_name, c.client_id, c.client_name, c.destination, c.user_id, u.email AS user, c.access AS "access: Access",
                  c.ceiling AS "ceiling: Ceiling", c.created_at, c.last_used_at
           FROM connections c JOIN users u ON u.id = c.user_id JOIN workspaces w ON w.id = c.workspace_id
           WHERE c.revoked_at IS NULL AND ((c.workspace_id = $1 AND $2) OR c.user_id = $3) AND c.id < $4
           ORDER BY c.id DESC LIMIT $5"#,
        permit.workspace,
        permit.may::<Administer>(),
        permit.user,
        page.position()?.unwrap_or(Uuid::max()),
        page.rows_to_fetch()?,
    );
    page.page(connections.fetch_all(core.db.pool()).await?, |_| 0, |connection| connection.id)
}

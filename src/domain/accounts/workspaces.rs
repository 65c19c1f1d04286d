use serde_json::json;
use uuid::Uuid;

use super::members;
use super::users::User;
use crate::domain::access::{Actor, Origin, Role};
use crate::domain::plans::Billing;
use crate::domain::{Core, Result, audit, checked_name};
use crate::infra::db::Tx;

/// The wake-up topic for a new workspace.
pub const CREATED: Uuid = Uuid::from_u128(1);

#[derive(Debug, Clone, serde::Serialize)]
pub struct Workspace {
    #[serde(rename = "workspaceId")]
    pub id: Uuid,
    pub name: String,
}

#[derive(Debug, Clone)]
pub struct Membership {
    pub id: Uuid,
    pub name: String,
    pub role: Role,
    pub billing: Billing,
}

pub async fn create(core: &Core, name: &str, owner: &User, origin: Origin) -> Result<Uuid> {
    let mut tx = core.db.begin().await?;
    let id = insert(core, &mut tx, name, owner, origin).await?;
    tx.commit().await?;
    Ok(id)
}

pub(super) async fn insert(core: &Core, tx: &mut Tx, name: &str, owner: &User, origin: Origin) -> Result<Uuid> {
    let (id, name) = (Uuid::now_v7(), checked_name("workspace name", name)?);
    sqlx::query!("INSERT INTO workspaces (id, name, created_at) VALUES ($1, $2, $3)", id, name, core.now())
        .execute(tx.conn())
        .await?;
    let actor = Actor::unattended(id, origin, if origin == Origin::Cli { "operator" } else { &owner.email });
    audit::start(core, tx, id).await?;
    audit::record(core, tx, &actor, "workspace.created", json!({"name": name})).await?;
    members::insert(core, tx, &actor, owner, Role::Owner).await?;
    tx.wake(CREATED);
    Ok(id)
}

/// Oldest first. For the operator alone.
pub async fn all(core: &Core) -> Result<Vec<Workspace>> {
    Ok(sqlx::query_as!(Workspace, "SELECT id, name FROM workspaces ORDER BY created_at, id")
        .fetch_all(core.db.pool())
        .await?)
}

/// In the order joined.
pub async fn of_user(core: &Core, user: Uuid) -> Result<Vec<Membership>> {
    let memberships = sqlx::query_as!(
        Membership,
        r#"SELECT w.id, w.name, m.role AS "role: Role", w.billing AS "billing: Billing"
           FROM memberships m JOIN workspaces w ON w.id = m.workspace_id
           WHERE m.user_id = $1 ORDER BY m.created_at, w.id"#,
        user,
    );
    Ok(memberships.fetch_all(core.db.pool()).await?)
}

//! Making, naming and finding workspaces.

use serde_json::json;
use sqlx::PgExecutor;
use uuid::Uuid;

use super::attempts::Attempts;
use super::members;
use super::sign_up::SignUp;
use super::users::User;
use crate::domain::access::{Actor, Administer, Origin, Permit, Role};
use crate::domain::plans::Billing;
use crate::domain::{Core, Error, Result, audit, checked_name};
use crate::infra::db::{LockSpace, Tx};

/// The wake-up topic for a new workspace.
pub const CREATED: Uuid = Uuid::from_u128(1);
/// In a quarter of an hour.
const TRIES_BY_ONE_PERSON: i32 = 20;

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

/// For the operator, whom no limit binds.
pub async fn create(core: &Core, name: &str, owner: &User, origin: Origin) -> Result<Uuid> {
    let mut tx = core.db.begin().await?;
    let id = insert(core, &mut tx, name, owner, origin).await?;
    tx.commit().await?;
    Ok(id)
}

/// The operator's, from the setup page or the command line.
pub(super) async fn insert(core: &Core, tx: &mut Tx, name: &str, owner: &User, origin: Origin) -> Result<Uuid> {
    insert_by(core, tx, name, owner, origin, None).await
}

/// For someone in the console.
pub async fn create_own(core: &Core, name: &str, owner: &User) -> Result<Uuid> {
    Attempts::new(core, &[b"new workspace", owner.id.as_bytes()], TRIES_BY_ONE_PERSON).count(core).await?;
    let mut tx = core.db.begin().await?;
    tx.lock(LockSpace::Seats, owner.id).await?;
    if let Some(obstacle) = obstacle_on(core, tx.conn(), owner).await? {
        return Err(Error::Forbidden(obstacle));
    }
    let id = insert_by(core, &mut tx, name, owner, Origin::Console, Some(owner.id)).await?;
    tx.commit().await?;
    Ok(id)
}

/// Why this person may not create a workspace.
pub async fn obstacle(core: &Core, user: &User) -> Result<Option<String>> {
    obstacle_on(core, core.db.pool(), user).await
}

async fn obstacle_on(core: &Core, db: impl PgExecutor<'_>, user: &User) -> Result<Option<String>> {
    let person = sqlx::query!(
        r#"SELECT email_confirmed, (SELECT count(*) FROM workspaces WHERE created_by = $1)
                    + (SELECT count(*) FROM spent_workspaces WHERE created_by = $1) AS "created!",
                  EXISTS (SELECT FROM memberships m JOIN workspaces w ON w.id = m.workspace_id
                          WHERE m.user_id = $1 AND m.role = 'owner' AND w.billing = 'suspended') AS "is_suspended!",
                  EXISTS (SELECT FROM memberships WHERE user_id = $1 AND role = 'owner') AS "is_owner!",
                  NOT EXISTS (SELECT FROM workspaces) AS "none_left!"
           FROM users WHERE id = $1"#,
        user.id,
    );
    let (person, most) = (person.fetch_one(db).await?, core.settings.workspaces_per_person);
    // A workspace can invite anyone and use the model, so on a closed server not every guest may have one.
    let cause = if most == 0 {
        "People cannot create workspaces on this server.".into()
    } else if !(core.settings.sign_up == SignUp::Open || person.is_owner || person.none_left) {
        "On this server only an owner of a workspace can create another.".into()
    } else if !person.email_confirmed {
        "Creating a workspace needs a confirmed email address.".into()
    } else if person.is_suspended {
        "You own a workspace that is suspended.".into()
    } else if person.created >= most.into() {
        format!("You have created as many workspaces as one person may, which is {most}.")
    } else {
        return Ok(None);
    };
    Ok(Some(cause + " The server’s operator can make one for you."))
}

async fn insert_by(
    core: &Core,
    tx: &mut Tx,
    name: &str,
    owner: &User,
    origin: Origin,
    creator: Option<Uuid>,
) -> Result<Uuid> {
    let (id, name) = (Uuid::now_v7(), checked_name("workspace name", name)?);
    sqlx::query!(
        "INSERT INTO workspaces (id, name, created_at, created_by, is_first)
         VALUES ($1, $2, $3, $4, $4::uuid IS NULL AND NOT EXISTS (SELECT FROM workspaces))",
        id,
        name,
        core.now(),
        creator,
    )
    .execute(tx.conn())
    .await?;
    let actor = Actor::unattended(id, origin, if origin == Origin::Cli { "operator" } else { &owner.email });
    audit::start(core, tx, id).await?;
    audit::record(core, tx, &actor, "workspace.created", json!({"name": name})).await?;
    members::insert(core, tx, &actor, owner, Role::Owner.into()).await?;
    tx.wake(CREATED);
    Ok(id)
}

pub async fn rename(core: &Core, permit: &Permit<'_, Administer>, name: &str) -> Result<()> {
    let name = checked_name("workspace name", name)?;
    let mut tx = permit.begin(core).await?;
    sqlx::query!("UPDATE workspaces SET name = $2 WHERE id = $1", permit.workspace, name).execute(tx.conn()).await?;
    let detail = json!({"name": name, "formerName": permit.workspace_name()});
    audit::record(core, &mut tx, permit, "workspace.renamed", detail).await?;
    Ok(tx.commit().await?)
}

/// The operator's own workspace, unless it has been deleted or not yet made.
pub async fn first(core: &Core) -> Result<Option<Uuid>> {
    let first = sqlx::query_scalar!("SELECT id FROM workspaces WHERE is_first ORDER BY id LIMIT 1");
    Ok(first.fetch_optional(core.db.pool()).await?)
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

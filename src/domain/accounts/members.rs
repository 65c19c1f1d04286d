//! Who belongs to a workspace, in what role and with what caps.

use serde_json::json;
use uuid::Uuid;

use super::users::User;
use crate::domain::access::{Actor, Administer, Caller, Ceiling, Own, Permit, Response, Role};
use crate::domain::connections::revocation::{self, Which};
use crate::domain::policy::rules;
use crate::domain::{Core, Error, Result, audit, devices, plans, work};
use crate::infra::db::Tx;

#[derive(Debug, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub user_id: Uuid,
    pub email: String,
    pub role: Role,
    pub max_risk: Ceiling,
    pub max_response: Response,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_tags: Option<Vec<String>>,
}

/// What is absent stays as it is.
#[derive(Debug, Default)]
pub struct Change {
    pub role: Option<Role>,
    pub max_risk: Option<Ceiling>,
    pub max_response: Option<Response>,
}

pub async fn list(core: &Core, permit: &Permit<'_, Administer>) -> Result<Vec<Member>> {
    let members = sqlx::query_as!(
        Member,
        r#"SELECT m.user_id, u.email, m.role AS "role: Role", m.max_risk AS "max_risk: Ceiling",
                  m.max_response AS "max_response: Response", m.device_tags
           FROM memberships m JOIN users u ON u.id = m.user_id WHERE m.workspace_id = $1 ORDER BY u.email"#,
        permit.workspace,
    );
    Ok(members.fetch_all(core.db.pool()).await?)
}

pub async fn add(core: &Core, permit: &Permit<'_, Administer>, user: &User, role: Role) -> Result<()> {
    only_owners_touch_owners(permit, role)?;
    let mut tx = permit.begin_exclusive(core).await?;
    plans::take_seat(core, &mut tx, permit.workspace, plans::Limit::Members).await?;
    insert(core, &mut tx, permit, user, role).await?;
    Ok(tx.commit().await?)
}

pub(super) async fn insert(core: &Core, tx: &mut Tx, actor: &Actor, user: &User, role: Role) -> Result<()> {
    let inserted = sqlx::query!(
        "INSERT INTO memberships (workspace_id, user_id, role, created_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        actor.workspace,
        user.id,
        role.as_str(),
        core.now(),
    );
    if inserted.execute(tx.conn()).await?.rows_affected() == 0 {
        return Err(Error::Conflict(format!("{} is already a member. Change their role instead.", user.email)));
    }
    audit::record(core, tx, actor, "member.added", json!({"member": user.email, "role": role})).await
}

pub async fn change(core: &Core, permit: &Permit<'_, Administer>, user: Uuid, change: Change) -> Result<()> {
    let mut tx = permit.begin_exclusive(core).await?;
    let (email, old_role) = find(&mut tx, permit, user).await?;
    let role = change.role.unwrap_or(old_role);
    only_owners_touch_owners(permit, role.max(old_role))?;
    sqlx::query!(
        "UPDATE memberships SET role = $3, max_risk = coalesce($4, max_risk), max_response = coalesce($5, max_response)
         WHERE workspace_id = $1 AND user_id = $2",
        permit.workspace,
        user,
        role.as_str(),
        change.max_risk as _,
        change.max_response as _,
    )
    .execute(tx.conn())
    .await?;
    keep_an_owner(&mut tx, permit).await?;
    if role < Role::Admin {
        devices::enrollment::withdraw_all_of(&mut tx, permit.workspace, user).await?;
    }
    if role == Role::Viewer {
        work::end_all(core, &mut tx, permit, work::Whose::Member(user), &format!("{email} may no longer start work."))
            .await?;
    }
    let detail = json!({"member": email, "role": role, "maxRisk": change.max_risk, "maxResponse": change.max_response});
    audit::record(core, &mut tx, permit, "member.changed", detail).await?;
    tx.wake(user);
    Ok(tx.commit().await?)
}

/// Also ends everything that they set going.
pub async fn remove(core: &Core, permit: &Permit<'_, Administer>, user: Uuid) -> Result<()> {
    let mut tx = permit.begin_exclusive(core).await?;
    let (email, role) = find(&mut tx, permit, user).await?;
    only_owners_touch_owners(permit, role)?;
    sqlx::query!("DELETE FROM memberships WHERE workspace_id = $1 AND user_id = $2", permit.workspace, user)
        .execute(tx.conn())
        .await?;
    keep_an_owner(&mut tx, permit).await?;

    let why = format!("{email} is no longer a member of the workspace.");
    revocation::revoke_in(core, &mut tx, permit, Which::OfMember(user), &why).await?;
    work::end_all(core, &mut tx, permit, work::Whose::Member(user), &why).await?;
    devices::enrollment::withdraw_all_of(&mut tx, permit.workspace, user).await?;
    rules::remove_all(core, &mut tx, permit, rules::Which::OfMember(user), Some(&why)).await?;
    audit::record(core, &mut tx, permit, "member.removed", json!({"member": email})).await?;
    tx.wake(user);
    Ok(tx.commit().await?)
}

async fn find(tx: &mut Tx, caller: &Caller, user: Uuid) -> Result<(String, Role)> {
    let found = sqlx::query!(
        r#"SELECT u.email, m.role AS "role: Role" FROM memberships m JOIN users u ON u.id = m.user_id
           WHERE m.workspace_id = $1 AND m.user_id = $2"#,
        caller.workspace,
        user,
    );
    let found = found.fetch_optional(tx.conn()).await?.map(|member| (member.email, member.role));
    found.ok_or_else(|| Error::NotFound("That person is not a member of this workspace.".into()))
}

fn only_owners_touch_owners(caller: &Caller, role: Role) -> Result<()> {
    if role == Role::Owner { caller.permit::<Own>().map(drop) } else { Ok(()) }
}

async fn keep_an_owner(tx: &mut Tx, caller: &Caller) -> Result<()> {
    let owners = sqlx::query_scalar!(
        r#"SELECT count(*) AS "owners!" FROM memberships WHERE workspace_id = $1 AND role = 'owner'"#,
        caller.workspace
    );
    match owners.fetch_one(tx.conn()).await? {
        0 => Err(Error::Conflict("That is the workspace's last owner. Make someone else an owner first.".into())),
        _ => Ok(()),
    }
}

//! Invitations, as admins make and withdraw them. Nothing here looks at who has an account.

use serde_json::json;
use time::{Duration, OffsetDateTime};
use uuid::Uuid;

use super::attempts::Attempts;
use super::{Email, members};
use crate::domain::access::{Actor, Administer, Caller, Permit, Role};
use crate::domain::{Core, Error, Result, audit, notices, plans};
use crate::infra::db::Tx;
use crate::infra::secrets::Token;

pub const LIFETIME: Duration = Duration::days(7);
const MAX_OPEN: i64 = 100;
/// In a quarter of an hour.
const SENT_BY_ONE_PERSON: i32 = 50;
const SENT_TO_ONE_ADDRESS: i32 = 5;

pub struct Invitation {
    pub id: Uuid,
    pub email: String,
    pub role: Role,
    pub device_tags: Option<Vec<String>>,
    pub invited_by: String,
    pub expires_at: OffsetDateTime,
}

pub struct Draft<'a> {
    pub email: &'a str,
    pub role: Role,
    /// As typed. Blank means every device.
    pub tags: &'a str,
}

pub struct Issued {
    pub email: Email,
    /// For the inviter to pass on. It is not the one that was mailed.
    pub link: String,
    pub mailed: bool,
}

/// Those that can still be accepted, newest first.
pub async fn list(core: &Core, permit: &Permit<'_, Administer>) -> Result<Vec<Invitation>> {
    let open = sqlx::query_as!(
        Invitation,
        r#"SELECT i.id, i.email, i.role AS "role: Role", i.device_tags, u.email AS invited_by, i.expires_at
           FROM invitations i JOIN users u ON u.id = i.invited_by
           WHERE i.workspace_id = $1 AND i.expires_at > $2 ORDER BY i.id DESC"#,
        permit.workspace,
        core.now(),
    );
    Ok(open.fetch_all(core.db.pool()).await?)
}

/// Replaces any earlier invitation to that address, and mails this one if the server can.
pub async fn invite(core: &Core, permit: &Permit<'_, Administer>, draft: Draft<'_>) -> Result<Issued> {
    let (email, role) = (Email::parse(draft.email)?, draft.role);
    let tags = members::tag_limit(role, draft.tags)?;
    members::only_owners_touch_owners(permit, role)?;
    let (inviter, address) = (permit.name.as_bytes(), email.as_str().as_bytes());
    Attempts::new(core, &[b"invite", inviter], SENT_BY_ONE_PERSON).count(core).await?;
    Attempts::new(core, &[b"invite", inviter, address], SENT_TO_ONE_ADDRESS).count(core).await?;

    let mut tx = permit.begin_exclusive(core).await?;
    if let Some(replaced) = close(&mut tx, permit.workspace, email.as_str()).await? {
        members::only_owners_touch_owners(permit, replaced)?;
    }
    check_room_for(core, &mut tx, permit.workspace, &email).await?;
    let (copied, mailed) = (Token::generate("invite"), core.settings.mail.as_ref().map(|_| Token::generate("invite")));
    sqlx::query!(
        "INSERT INTO invitations (workspace_id, id, email, role, device_tags, invited_by, copied_hash, mailed_hash, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        permit.workspace,
        Uuid::now_v7(),
        email.as_str(),
        role.as_str(),
        tags.as_deref(),
        permit.user,
        copied.hash(),
        mailed.as_ref().map(Token::hash),
        core.now() + LIFETIME,
    )
    .execute(tx.conn())
    .await?;
    if let Some(token) = &mailed {
        let body = letter(permit, role, &link(core, token));
        notices::queue_mail(core, &mut tx, &email, "You are invited to a Belayer workspace", &body).await?;
    }
    let detail = json!({"member": email.as_str(), "role": role, "tags": tags});
    audit::record(core, &mut tx, permit, "invitation.created", detail).await?;
    tx.commit().await?;
    Ok(Issued { email, link: link(core, &copied), mailed: mailed.is_some() })
}

pub async fn withdraw(core: &Core, permit: &Permit<'_, Administer>, id: Uuid) -> Result<()> {
    let mut tx = permit.begin_exclusive(core).await?;
    let found = sqlx::query!(
        r#"DELETE FROM invitations WHERE workspace_id = $1 AND id = $2 RETURNING email, role AS "role: Role""#,
        permit.workspace,
        id,
    );
    let missing = || Error::NotFound("That invitation was not found. It may have been accepted.".into());
    let found = found.fetch_optional(tx.conn()).await?.ok_or_else(missing)?;
    members::only_owners_touch_owners(permit, found.role)?;
    audit::record(core, &mut tx, permit, "invitation.withdrawn", json!({"member": found.email})).await?;
    Ok(tx.commit().await?)
}

/// Withdraws what `inviter` could not have sent with this role.
pub(super) async fn withdraw_beyond(core: &Core, tx: &mut Tx, actor: &Actor, inviter: Uuid, role: Role) -> Result<()> {
    let withdrawn = sqlx::query_scalar!(
        "DELETE FROM invitations WHERE workspace_id = $1 AND invited_by = $2 AND ($3 OR (role = 'owner' AND $4)) RETURNING email",
        actor.workspace,
        inviter,
        role < Role::Admin,
        role < Role::Owner,
    );
    for email in withdrawn.fetch_all(tx.conn()).await? {
        let detail = json!({"member": email, "reason": "Its sender may no longer make it."});
        audit::record(core, tx, actor, "invitation.withdrawn", detail).await?;
    }
    Ok(())
}

/// Deletes the invitation to this address, and gives the role that it offered.
pub(super) async fn close(tx: &mut Tx, workspace: Uuid, email: &str) -> Result<Option<Role>> {
    let closed = sqlx::query_scalar!(
        r#"DELETE FROM invitations WHERE workspace_id = $1 AND email = $2 RETURNING role AS "role: Role""#,
        workspace,
        email,
    );
    Ok(closed.fetch_optional(tx.conn()).await?)
}

async fn check_room_for(core: &Core, tx: &mut Tx, workspace: Uuid, email: &Email) -> Result<()> {
    let state = sqlx::query!(
        r#"SELECT (SELECT count(*) FROM invitations WHERE workspace_id = $1 AND expires_at > $3) AS "open!",
                  EXISTS (SELECT FROM memberships m JOIN users u ON u.id = m.user_id
                          WHERE m.workspace_id = $1 AND u.email = $2) AS "is_member!""#,
        workspace,
        email.as_str(),
        core.now(),
    );
    let state = state.fetch_one(tx.conn()).await?;
    if state.is_member {
        return Err(members::already_a_member(email.as_str()));
    }
    if state.open >= MAX_OPEN {
        return Err(Error::Conflict(format!("The workspace has {MAX_OPEN} open invitations. Withdraw one first.")));
    }
    // No seat is held until it is accepted, but a full workspace is better told now.
    plans::take_seat(core, tx, workspace, plans::Limit::Members).await
}

fn link(core: &Core, token: &Token) -> String {
    format!("{}/invitations/accept?token={}", core.settings.public_url, token.expose())
}

/// Our link comes before any of the inviter's words.
fn letter(inviter: &Caller, role: Role, link: &str) -> String {
    format!(
        "You are invited to a workspace on Belayer. To accept, open this link within {} days:\n\n{link}\n\n\
         Workspace: {}\nInvited by: {}\nRole: {role}\n\n\
         Do not forward it: it can make an account under your address. If you did not expect it, ignore it.\n",
        LIFETIME.whole_days(),
        inviter.workspace_name(),
        inviter.name,
    )
}

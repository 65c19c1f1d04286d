//! Whether an account's email address is really its holder's. An unconfirmed one is only a name to sign in with.

use serde_json::json;
use sqlx::PgExecutor;
use uuid::Uuid;

use super::Email;
use super::users::{self, User};
use crate::domain::access::Actor;
use crate::domain::{Core, Error, Result, audit};
use crate::infra::db::Tx;

/// What holds an address. Tell only the operator, or someone who has proved that they read its mail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Holder {
    Nobody,
    Unconfirmed,
    Confirmed,
}

impl From<Option<bool>> for Holder {
    fn from(email_confirmed: Option<bool>) -> Self {
        match email_confirmed {
            None => Self::Nobody,
            Some(false) => Self::Unconfirmed,
            Some(true) => Self::Confirmed,
        }
    }
}

pub(super) async fn holder(db: impl PgExecutor<'_>, email: &str) -> Result<Holder> {
    let confirmed = sqlx::query_scalar!("SELECT email_confirmed FROM users WHERE email = $1", email);
    Ok(confirmed.fetch_optional(db).await?.into())
}

/// Comes before mailing an account, or giving it anything because of its address.
pub async fn check_confirmed(core: &Core, email: &str) -> Result<()> {
    match holder(core.db.pool(), email).await? {
        Holder::Confirmed => Ok(()),
        _ => Err(Error::Forbidden(format!(
            "The address {email} is not confirmed: its account was made from a copied link. The operator can vouch for it with `belayer admin confirm-email`."
        ))),
    }
}

pub(super) async fn set_confirmed(db: impl PgExecutor<'_>, user: Uuid, confirmed: bool) -> Result<()> {
    sqlx::query!("UPDATE users SET email_confirmed = $2 WHERE id = $1", user, confirmed).execute(db).await?;
    Ok(())
}

/// On the operator's word.
pub async fn confirm(core: &Core, user: &User) -> Result<()> {
    set_confirmed(core.db.pool(), user.id, true).await
}

/// On the operator's word that the address is someone else's.
pub async fn release(core: &Core, user: &User) -> Result<()> {
    let mut tx = core.db.begin().await?;
    if !release_in(core, &mut tx, &user.email).await? {
        return Err(Error::Conflict(format!("{} is confirmed, so its account keeps it.", user.email)));
    }
    Ok(tx.commit().await?)
}

/// A new account for someone who has proved the address. It inherits nothing from one that only claimed it.
pub(super) async fn claim(core: &Core, tx: &mut Tx, email: &Email, password_hash: &str) -> Result<User> {
    release_in(core, tx, email.as_str()).await?;
    users::insert(core, tx.conn(), email, Some(password_hash)).await
}

/// Moves an unconfirmed account to a name that can be nobody's address (RFC 2606 §2). False if there is none.
async fn release_in(core: &Core, tx: &mut Tx, email: &str) -> Result<bool> {
    let moved = sqlx::query!(
        "UPDATE users SET email = id || '@unconfirmed.invalid' WHERE email = $1 AND NOT email_confirmed RETURNING id, email",
        email,
    );
    let Some(moved) = moved.fetch_optional(tx.conn()).await? else { return Ok(false) };
    let workspaces = sqlx::query_scalar!("SELECT workspace_id FROM memberships WHERE user_id = $1", moved.id);
    for workspace in workspaces.fetch_all(tx.conn()).await? {
        let detail = json!({"member": moved.email, "address": email});
        audit::record(core, tx, &Actor::system(workspace), "member.address_released", detail).await?;
    }
    Ok(true)
}

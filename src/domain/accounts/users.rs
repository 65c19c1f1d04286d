use secrecy::SecretString;
use sqlx::PgExecutor;
use uuid::Uuid;

use super::{Email, passwords};
use crate::domain::{Core, Error, Result};

#[derive(Debug, Clone)]
pub struct User {
    pub id: Uuid,
    pub email: String,
}

pub async fn create(core: &Core, email: &Email, password: SecretString) -> Result<User> {
    let hash = passwords::hash(core, password).await?;
    insert(core, core.db.pool(), email, Some(&hash)).await
}

pub(super) async fn insert(
    core: &Core,
    db: impl PgExecutor<'_>,
    email: &Email,
    password_hash: Option<&str>,
) -> Result<User> {
    let inserted = sqlx::query_as!(
        User,
        "INSERT INTO users (id, email, password_hash, created_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT (email) DO NOTHING RETURNING id, email",
        Uuid::now_v7(),
        email.as_str(),
        password_hash,
        core.now(),
    );
    let taken = || Error::Conflict(format!("{} already has an account. Use another address.", email.as_str()));
    inserted.fetch_optional(db).await?.ok_or_else(taken)
}

/// For the operator alone: the answer reveals who has an account.
pub async fn by_email(core: &Core, email: &Email) -> Result<User> {
    let found = sqlx::query_as!(User, "SELECT id, email FROM users WHERE email = $1", email.as_str());
    let missing =
        || Error::NotFound(format!("There is no user {}. Make one with `belayer admin create-user`.", email.as_str()));
    found.fetch_optional(core.db.pool()).await?.ok_or_else(missing)
}

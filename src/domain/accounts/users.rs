use std::net::IpAddr;

use secrecy::SecretString;
use sqlx::PgExecutor;
use uuid::Uuid;

use super::attempts::Attempts;
use super::{Email, passwords};
use crate::domain::{Core, Error, Result};

/// The limit across addresses is wider, so that one stranger cannot lock a person out.
const GUESSES_FROM_ONE_ADDRESS: i32 = 10;
const GUESSES_FROM_ANYWHERE: i32 = 100;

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

pub async fn check_password(core: &Core, email: &str, password: SecretString, address: IpAddr) -> Result<User> {
    let wrong = || Error::Unauthenticated("That email address and password do not match.".into());
    core.rates.passwords_by_address.check(address)?;
    let email = Email::parse(email).map_err(|_| wrong())?;
    let email_key = email.as_str().as_bytes();
    let counters = [
        Attempts::new(core, &[email_key, address.to_string().as_bytes()], GUESSES_FROM_ONE_ADDRESS),
        Attempts::new(core, &[email_key], GUESSES_FROM_ANYWHERE),
    ];
    // Taken first, so that right passwords waiting their turn do not count as guesses.
    let hasher = passwords::Hasher::wait_for(core).await?;
    for counter in &counters {
        counter.count(core).await?;
    }

    let found = sqlx::query!("SELECT id, email, password_hash FROM users WHERE email = $1", email.as_str());
    let found = found.fetch_optional(core.db.pool()).await?;
    let matches = hasher.matches(password, found.as_ref().and_then(|user| user.password_hash.clone())).await?;
    let user = found.filter(|_| matches).ok_or_else(wrong)?;
    for counter in &counters {
        counter.forgive(core).await?;
    }
    Ok(User { id: user.id, email: user.email })
}

//! The one-time link that makes the first user and workspace.

use secrecy::SecretString;
use sqlx::PgExecutor;
use uuid::Uuid;

use super::users::{self, User};
use super::{Email, passwords, workspaces};
use crate::domain::access::Origin;
use crate::domain::{Core, Error, Result};
use crate::infra::db::LockSpace;
use crate::infra::secrets::{Token, same};

/// Present while there are no users. Derived from the key, so every node and restart agrees and none stores it.
pub async fn token(core: &Core) -> Result<Option<Token>> {
    token_on(core, core.db.pool()).await
}

async fn token_on(core: &Core, db: impl PgExecutor<'_>) -> Result<Option<Token>> {
    let done = sqlx::query_scalar!(r#"SELECT EXISTS (SELECT FROM users) AS "done!""#).fetch_one(db).await?;
    Ok((!done).then(|| Token::from_bits("setup", core.key.sign("setup", &[core.install_id.as_bytes()]))))
}

pub async fn check(core: &Core, presented: &Token) -> Result<()> {
    compare(token(core).await?, presented)
}

fn compare(expected: Option<Token>, presented: &Token) -> Result<()> {
    match expected {
        None => Err(Error::NotFound("Belayer is already set up. Sign in instead.".into())),
        Some(expected) if same(expected.expose(), presented.expose()) => Ok(()),
        Some(_) => {
            Err(Error::Forbidden("This setup link is not right. Copy the whole link from the server's output.".into()))
        }
    }
}

pub async fn complete(
    core: &Core,
    presented: &Token,
    email: &str,
    password: SecretString,
    workspace: &str,
) -> Result<User> {
    check(core, presented).await?;
    let email = Email::parse(email)?;
    let hash = passwords::hash(core, password).await?;

    let mut tx = core.db.begin().await?;
    tx.lock(LockSpace::Setup, Uuid::nil()).await?;
    compare(token_on(core, tx.conn()).await?, presented)?;
    let user = users::insert(core, tx.conn(), &email, Some(&hash)).await?;
    workspaces::insert(core, &mut tx, workspace, &user, Origin::Console).await?;
    tx.commit().await?;
    Ok(user)
}

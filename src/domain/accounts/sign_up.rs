//! Open sign-up. Nothing but a mailed link exists until the address is proved.

use std::net::IpAddr;

use secrecy::SecretString;
use time::Duration;

use super::addresses::{self, Holder};
use super::attempts::Attempts;
use super::users::User;
use super::{Email, passwords, setup};
use crate::domain::{Core, Error, Result, notices};
use crate::infra::secrets::Token;
use crate::words::words;

const LIFETIME: Duration = Duration::HOUR;
/// In a quarter of an hour.
const ASKED_FROM_ONE_ADDRESS: i32 = 20;
const MAILED_TO_ONE_ADDRESS: i32 = 3;

words! {
    pub enum SignUp { Invitation = "invitation", Open = "open" }
}

pub async fn check_open(core: &Core) -> Result<()> {
    // The first account ends the setup link, so it must be the operator's.
    if core.settings.sign_up == SignUp::Open && setup::token(core).await?.is_none() {
        return Ok(());
    }
    Err(Error::NotFound("Accounts here are by invitation. Ask a workspace's admin for one.".into()))
}

/// Does the same work whether or not the address has an account. Only the letter differs.
pub async fn begin(core: &Core, email: &str, from: IpAddr) -> Result<()> {
    check_open(core).await?;
    let (email, token, site) = (Email::parse(email)?, Token::generate("signup"), &core.settings.public_url);
    Attempts::new(core, &[b"sign-up from", from.to_string().as_bytes()], ASKED_FROM_ONE_ADDRESS).count(core).await?;
    Attempts::new(core, &[b"sign-up to", email.as_str().as_bytes()], MAILED_TO_ONE_ADDRESS).count(core).await?;

    let mut tx = core.db.begin().await?;
    sqlx::query!("INSERT INTO sign_ups VALUES ($1, $2, $3)", token.hash(), email.as_str(), core.now() + LIFETIME)
        .execute(tx.conn())
        .await?;
    let step = match addresses::holder(tx.conn(), email.as_str()).await? {
        Holder::Confirmed => format!("It already has one. Sign in here:\n\n{site}/sign-in"),
        _ => format!("To make it, open this link within an hour:\n\n{site}/sign-up/finish?token={}", token.expose()),
    };
    let body =
        format!("Someone asked for a Belayer account for this address. {step}\n\nIf it was not you, ignore this.\n");
    notices::queue_mail(core, &mut tx, &email, "Your Belayer account", &body).await?;
    Ok(tx.commit().await?)
}

/// The address that a link was mailed to, and what holds it now.
pub async fn address(core: &Core, token: &Token) -> Result<(Email, Holder)> {
    check_open(core).await?;
    let found =
        sqlx::query_scalar!("SELECT email FROM sign_ups WHERE hash = $1 AND expires_at > $2", token.hash(), core.now());
    let email = Email::parse(&found.fetch_optional(core.db.pool()).await?.ok_or_else(spent)?)?;
    match addresses::holder(core.db.pool(), email.as_str()).await? {
        Holder::Confirmed => Err(spent()),
        holder => Ok((email, holder)),
    }
}

pub async fn finish(core: &Core, token: &Token, password: SecretString) -> Result<User> {
    let (email, _) = address(core, token).await?;
    let hash = passwords::hash(core, password).await?;
    let mut tx = core.db.begin().await?;
    let links = sqlx::query!("DELETE FROM sign_ups WHERE email = $1", email.as_str()).execute(tx.conn()).await?;
    if links.rows_affected() == 0 {
        return Err(spent());
    }
    let user = addresses::claim(core, &mut tx, &email, &hash).await?;
    tx.commit().await?;
    Ok(user)
}

fn spent() -> Error {
    Error::NotFound("This link has expired or has been used. Sign in, or sign up again for a new one.".into())
}

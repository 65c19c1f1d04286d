//! The browsers in which a person is signed in.

use std::net::IpAddr;

use time::{Duration, OffsetDateTime};
use tower_sessions::session::Id;
use uuid::Uuid;

pub use super::sign_in_store::Store;
use super::sign_in_store::hashed;
use super::users::User;
use crate::domain::{Core, Result};
use crate::infra::db::Tx;
use crate::words::words;

pub const LIFETIME: Duration = Duration::days(14);
/// The key under which a sign-in holds its user's id.
pub const USER_KEY: &str = "user";
pub const PROOF_KEY: &str = "proof";
pub const MAX_LISTED: usize = 100;
/// Noting every use would cost a commit for each page.
const LAST_USE_PRECISION: Duration = Duration::minutes(5);

words! {
    /// How someone showed who they are. Each satisfies any workspace that the one before it does.
    pub enum Proof { Password = "password", SecondFactor = "second_factor", SingleSignOn = "single_sign_on" }
}

impl Proof {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Password => "a password",
            Self::SecondFactor => "a second factor",
            Self::SingleSignOn => "single sign-on",
        }
    }

    /// What meets it as a requirement.
    pub fn or_better(self) -> &'static str {
        if self == Self::SecondFactor { "a second factor or single sign-on" } else { self.in_words() }
    }
}

/// A live sign-in. It is to a person's own account what a permit is to a workspace.
pub struct SignIn {
    pub(super) id: Uuid,
    pub user: User,
    pub proof: Proof,
    pub expires_at: OffsetDateTime,
}

pub struct Listed {
    pub id: Uuid,
    pub is_current: bool,
    pub proof: Proof,
    pub address: String,
    pub user_agent: String,
    pub created_at: OffsetDateTime,
    pub last_seen_at: OffsetDateTime,
}

/// The sign-in behind a cookie, if it is still live. Notes where it was used, so that a copied cookie shows.
pub async fn resume(core: &Core, cookie: &Id, address: IpAddr, user_agent: &str) -> Result<Option<SignIn>> {
    let (hash, address, now) = (hashed(cookie), address.to_string(), core.now());
    let found = sqlx::query!(
        r#"SELECT s.id, s.data->>'proof' AS "proof!: Proof", s.address, s.user_agent, s.last_seen_at, s.expires_at,
                  u.id AS user_id, u.email
           FROM sign_ins s JOIN users u ON u.id = s.user_id WHERE s.id_hash = $1 AND s.expires_at > $2"#,
        hash,
        now,
    );
    let Some(row) = found.fetch_optional(core.db.pool()).await? else { return Ok(None) };
    let has_moved = row.address != address || row.user_agent != user_agent;
    if has_moved || row.last_seen_at.is_none_or(|at| at + LAST_USE_PRECISION < now) {
        sqlx::query!(
            "UPDATE sign_ins SET address = $2, user_agent = $3, last_seen_at = $4 WHERE id_hash = $1",
            hash,
            address,
            user_agent,
            now,
        )
        .execute(core.db.pool())
        .await?;
    }
    let user = User { id: row.user_id, email: row.email };
    Ok(Some(SignIn { id: row.id, user, proof: row.proof, expires_at: row.expires_at }))
}

/// This one, then the most lately used.
pub async fn list(core: &Core, current: &SignIn) -> Result<Vec<Listed>> {
    let listed = sqlx::query_as!(
        Listed,
        r#"SELECT id, id = $2 AS "is_current!", data->>'proof' AS "proof!: Proof", address, user_agent, created_at,
                  coalesce(last_seen_at, created_at) AS "last_seen_at!"
           FROM sign_ins WHERE user_id = $1 AND expires_at > $3
           ORDER BY id <> $2, coalesce(last_seen_at, created_at) DESC LIMIT $4"#,
        current.user.id,
        current.id,
        core.now(),
        MAX_LISTED as i64,
    );
    Ok(listed.fetch_all(core.db.pool()).await?)
}

/// Ends one of the person's other sign-ins, or with `None` all of them. Ending one twice is no error.
pub async fn end_others(core: &Core, current: &SignIn, only: Option<Uuid>) -> Result<()> {
    let mut tx = core.db.begin().await?;
    end(&mut tx, current.user.id, only, Some(current.id)).await?;
    Ok(tx.commit().await?)
}

pub(super) async fn end_all(tx: &mut Tx, user: Uuid) -> Result<()> {
    end(tx, user, None, None).await
}

async fn end(tx: &mut Tx, user: Uuid, only: Option<Uuid>, except: Option<Uuid>) -> Result<()> {
    sqlx::query!(
        "DELETE FROM sign_ins WHERE user_id = $1 AND id = coalesce($2, id) AND id IS DISTINCT FROM $3",
        user,
        only,
        except,
    )
    .execute(tx.conn())
    .await?;
    // Ends the streams of their open pages.
    tx.wake(user);
    Ok(())
}

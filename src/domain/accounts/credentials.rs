//! An account's secrets, and what changing one entails.

use std::net::IpAddr;

use secrecy::SecretString;
use uuid::Uuid;

use super::passwords;
use super::sign_ins::{self, Proof, SignIn};
use super::signing_in::{self, Proven, RightPassword};
use crate::domain::{Core, Error, Result};
use crate::infra::db::Tx;

pub struct Credentials {
    pub has_password: bool,
    pub has_second_factor: bool,
    pub recovery_codes_left: i32,
}

pub async fn of(core: &Core, sign_in: &SignIn) -> Result<Credentials> {
    let found = sqlx::query_as!(
        Credentials,
        r#"SELECT password_hash IS NOT NULL AS "has_password!", encrypted_totp_secret IS NOT NULL AS "has_second_factor!",
                  cardinality(recovery_codes) AS "recovery_codes_left!"
           FROM users WHERE id = $1"#,
        sign_in.user.id,
    );
    Ok(found.fetch_one(core.db.pool()).await?)
}

pub async fn change_password(
    core: &Core,
    sign_in: &SignIn,
    current: SecretString,
    new: SecretString,
    address: IpAddr,
) -> Result<Proven> {
    let right = confirm_password(core, sign_in, current, address).await?;
    let hash = passwords::hash(core, new).await?;
    let (mut tx, proven) = begin_own_change(core, sign_in, right.version, sign_in.proof).await?;
    set_password(&mut tx, sign_in.user.id, &hash).await?;
    tx.commit().await?;
    Ok(proven)
}

/// Guesses count as they do at the sign-in page.
pub(super) async fn confirm_password(
    core: &Core,
    sign_in: &SignIn,
    password: SecretString,
    address: IpAddr,
) -> Result<RightPassword> {
    signing_in::check_password(core, &sign_in.user.email, password, address).await.map_err(|error| match error {
        Error::Unauthenticated(_) => Error::Invalid("That is not your current password.".into()),
        other => other,
    })
}

/// Also voids every reset link.
pub(super) async fn set_password(tx: &mut Tx, user: Uuid, hash: &str) -> Result<()> {
    sqlx::query!(
        "WITH voided AS (DELETE FROM password_resets WHERE user_id = $1) UPDATE users SET password_hash = $2 WHERE id = $1",
        user,
        hash,
    )
    .execute(tx.conn())
    .await?;
    Ok(())
}

/// A transaction that locks the user and ends all their sign-ins, and the secrets' new version.
pub(super) async fn begin_change(core: &Core, user: Uuid) -> Result<(Tx, i32)> {
    let mut tx = core.db.begin().await?;
    let version = sqlx::query_scalar!(
        "UPDATE users SET secrets_version = secrets_version + 1 WHERE id = $1 RETURNING secrets_version",
        user
    );
    let version = version.fetch_one(tx.conn()).await?;
    sign_ins::end_all(&mut tx, user).await?;
    Ok((tx, version))
}

/// [`begin_change`] by someone who knew the password at version `known`. Their own sign-in ends too, since its cookie may
/// have been copied, and they get the right to a new one with `proof`.
pub(super) async fn begin_own_change(core: &Core, sign_in: &SignIn, known: i32, proof: Proof) -> Result<(Tx, Proven)> {
    let (tx, version) = begin_change(core, sign_in.user.id).await?;
    if version != known + 1 {
        return Err(signing_in::start_again());
    }
    Ok((tx, Proven { user: sign_in.user.clone(), proof, version }))
}

//! Codes from an authenticator app, and recovery codes for when it is lost.

use std::net::IpAddr;

use data_encoding::BASE32_NOPAD;
use secrecy::SecretString;
use uuid::Uuid;

use super::attempts::Attempts;
use super::credentials::{begin_change, begin_own_change, confirm_password};
use super::sign_ins::{Proof, SignIn};
use super::signing_in::Proven;
use super::tickets;
use super::totp::{self, Secret};
use super::users::User;
use crate::domain::{Core, Error, Result};
use crate::infra::db::Tx;
use crate::infra::secrets::random;
use crate::infra::text;

/// For the account, from anywhere: only someone with its password can use them up.
const GUESSES: i32 = 5;
const RECOVERY_CODES: usize = 10;
const ENROLMENT: &str = "enrolment";
const SECRET: &str = "totp";

/// A secret on its way into an app. Nothing is stored until a code shows that it has arrived.
pub struct Enrolment {
    pub ticket: String,
    secret: Secret,
    version: i32,
}

impl Enrolment {
    pub async fn begin(core: &Core, sign_in: &SignIn, password: SecretString, address: IpAddr) -> Result<Self> {
        let right = confirm_password(core, sign_in, password, address).await?;
        if right.has_second_factor {
            return Err(Error::Conflict("You already have a second factor. To replace it, turn it off first.".into()));
        }
        let (secret, version): (Secret, _) = (random(), right.version);
        Ok(Self { ticket: tickets::issue(core, ENROLMENT, sign_in.id.as_bytes(), &(secret, version)), secret, version })
    }

    pub fn resume(core: &Core, sign_in: &SignIn, ticket: String) -> Result<Self> {
        let expired = || Error::Invalid("That took too long. Start again, and scan the new QR code.".into());
        let (secret, version) = tickets::read(core, ENROLMENT, sign_in.id.as_bytes(), &ticket).ok_or_else(expired)?;
        Ok(Self { ticket, secret, version })
    }

    pub fn uri(&self, user: &User) -> String {
        totp::uri(&self.secret, &user.email)
    }

    /// For someone who cannot scan.
    pub fn key(&self) -> String {
        in_fours(&self.secret, " ")
    }

    /// Also returns the recovery codes.
    pub async fn confirm(&self, core: &Core, sign_in: &SignIn, typed: &str) -> Result<(Proven, Vec<String>)> {
        let step = totp::step_of(&self.secret, &bare(typed), core.now()).ok_or_else(|| {
            Error::Invalid("That code is not right. Try the newest one, and check your phone’s clock.".into())
        })?;
        let (user, proof) = (sign_in.user.id, sign_in.proof.max(Proof::SecondFactor));
        let (mut tx, proven) = begin_own_change(core, sign_in, self.version, proof).await?;
        let encrypted = core.key.encrypt(SECRET, user.as_bytes(), &self.secret);
        sqlx::query!(
            "UPDATE users SET encrypted_totp_secret = $2, totp_step = $3 WHERE id = $1",
            user,
            encrypted,
            step
        )
        .execute(tx.conn())
        .await?;
        let codes = replace_recovery_codes(core, &mut tx, user).await?;
        tx.commit().await?;
        Ok((proven, codes))
    }
}

pub async fn turn_off(core: &Core, sign_in: &SignIn, password: SecretString, address: IpAddr) -> Result<Proven> {
    let right = confirm_password(core, sign_in, password, address).await?;
    let proof = if sign_in.proof == Proof::SecondFactor { Proof::Password } else { sign_in.proof };
    let (tx, proven) = begin_own_change(core, sign_in, right.version, proof).await?;
    remove(tx, sign_in.user.id).await?;
    Ok(proven)
}

/// For the operator alone, when both the app and the recovery codes are lost.
pub async fn clear(core: &Core, user: &User) -> Result<()> {
    let (tx, _) = begin_change(core, user.id).await?;
    remove(tx, user.id).await?;
    guesses(core, user.id).forgive(core).await
}

async fn remove(mut tx: Tx, user: Uuid) -> Result<()> {
    let removed = sqlx::query!(
        "UPDATE users SET encrypted_totp_secret = NULL, recovery_codes = '{}' WHERE id = $1 AND encrypted_totp_secret IS NOT NULL",
        user
    );
    if removed.execute(tx.conn()).await?.rows_affected() == 0 {
        return Err(none_set_up());
    }
    Ok(tx.commit().await?)
}

fn none_set_up() -> Error {
    Error::Conflict("This account has no second factor, so nothing was changed.".into())
}

pub async fn renew_recovery_codes(
    core: &Core,
    sign_in: &SignIn,
    password: SecretString,
    address: IpAddr,
) -> Result<Vec<String>> {
    confirm_password(core, sign_in, password, address).await?;
    let mut tx = core.db.begin().await?;
    let codes = replace_recovery_codes(core, &mut tx, sign_in.user.id).await?;
    tx.commit().await?;
    Ok(codes)
}

async fn replace_recovery_codes(core: &Core, tx: &mut Tx, user: Uuid) -> Result<Vec<String>> {
    let codes: Vec<_> = (0..RECOVERY_CODES).map(|_| in_fours(&random::<10>(), "-").to_lowercase()).collect();
    let hashes: Vec<_> = codes.iter().map(|code| recovery_hash(core, user, code)).collect();
    let replaced = sqlx::query!(
        "UPDATE users SET recovery_codes = $2 WHERE id = $1 AND encrypted_totp_secret IS NOT NULL",
        user,
        &hashes,
    );
    if replaced.execute(tx.conn()).await?.rows_affected() == 0 { Err(none_set_up()) } else { Ok(codes) }
}

/// Takes a code of either kind. Each works once (RFC 6238 §5.2).
pub(super) async fn spend_code(core: &Core, user: Uuid, typed: &str) -> Result<()> {
    let guesses = guesses(core, user);
    guesses.count(core).await?;
    let encrypted = sqlx::query_scalar!("SELECT encrypted_totp_secret FROM users WHERE id = $1", user);
    let encrypted = encrypted.fetch_one(core.db.pool()).await?;
    let secret = encrypted.and_then(|encrypted| core.key.decrypt(SECRET, user.as_bytes(), &encrypted));
    let step = secret.and_then(|secret| totp::step_of(&secret, &bare(typed), core.now()));
    let spent = sqlx::query!(
        "UPDATE users SET totp_step = greatest(totp_step, $2), recovery_codes = array_remove(recovery_codes, $3)
         WHERE id = $1 AND (totp_step < $2 OR $3 = ANY(recovery_codes))",
        user,
        step,
        recovery_hash(core, user, typed),
    );
    match (spent.execute(core.db.pool()).await?.rows_affected(), step) {
        (0, Some(_)) => Err(Error::Invalid("That code has been used. Wait for your app to show the next one.".into())),
        (0, None) => {
            Err(Error::Invalid("That code is not right. Try your app’s newest, or an unused recovery code.".into()))
        }
        _ => guesses.forgive(core).await,
    }
}

fn guesses(core: &Core, user: Uuid) -> Attempts {
    Attempts::new(core, &[b"code", user.as_bytes()], GUESSES)
}

fn recovery_hash(core: &Core, user: Uuid, code: &str) -> Vec<u8> {
    core.key.sign("recovery code", &[user.as_bytes(), bare(code).as_bytes()]).into()
}

/// Without the capitals, spaces and hyphens that people type or paste.
fn bare(code: &str) -> String {
    text::fold(code).replace(|c: char| !c.is_alphanumeric(), "")
}

fn in_fours(bytes: &[u8], separator: &str) -> String {
    let letters = BASE32_NOPAD.encode(bytes);
    letters.as_bytes().chunks(4).map(String::from_utf8_lossy).collect::<Vec<_>>().join(separator)
}

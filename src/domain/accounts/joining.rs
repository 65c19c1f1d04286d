//! Accepting an invitation, with an account or without one.

use secrecy::SecretString;
use serde_json::json;
use sqlx::PgExecutor;
use uuid::Uuid;

use super::addresses::{self, Holder};
use super::members::{self, Terms};
use super::users::{self, User};
use super::{Email, passwords};
use crate::domain::access::{self, Actor, Origin, Role};
use crate::domain::{Core, Error, Result, audit, plans};
use crate::infra::db::Tx;
use crate::infra::secrets::Token;

/// An invitation, as the holder of one of its links may see it.
pub struct Offer {
    pub workspace: Uuid,
    pub workspace_name: String,
    pub email: String,
    pub role: Role,
    pub invited_by: String,
    pub newcomer: Newcomer,
    inviter: Uuid,
    device_tags: Option<Vec<String>>,
}

/// How this link lets someone make an account. Only for a mailed link does it depend on who has one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Newcomer {
    /// The link was mailed, and so proves the address.
    Proven(Holder),
    /// No mail was sent, and the operator's own workspace is trusted to name people.
    Vouched,
    NeedsMailedLink,
    NeedsOperator,
}

impl Newcomer {
    /// Why this link cannot make an account.
    pub fn obstacle(&self) -> Option<&'static str> {
        match self {
            Self::Proven(Holder::Nobody | Holder::Unconfirmed) | Self::Vouched => None,
            Self::Proven(Holder::Confirmed) => Some("This address already has an account. Sign in to accept."),
            Self::NeedsMailedLink => {
                Some("If you have no account yet, open the link that was emailed to that address.")
            }
            Self::NeedsOperator => Some("If you have no account yet, ask the server’s operator to make you one."),
        }
    }
}

pub async fn offer(core: &Core, token: &Token) -> Result<Offer> {
    offer_on(core, core.db.pool(), token).await
}

async fn offer_on(core: &Core, db: impl PgExecutor<'_>, token: &Token) -> Result<Offer> {
    let found = sqlx::query!(
        r#"SELECT i.workspace_id, w.name, w.is_first, i.email, i.role AS "role: Role", i.device_tags, i.expires_at,
                  i.invited_by, u.email AS inviter, i.mailed_hash = $1 AS is_mailed_link,
                  (SELECT email_confirmed FROM users WHERE email = i.email) AS holder_confirmed
           FROM invitations i JOIN workspaces w ON w.id = i.workspace_id JOIN users u ON u.id = i.invited_by
           WHERE i.copied_hash = $1 OR i.mailed_hash = $1"#,
        token.hash(),
    );
    let refused = |cause: &str| Error::NotFound(format!("This invitation {cause}. Ask for a new one."));
    let row = found.fetch_optional(db).await?;
    let row = row.ok_or_else(|| refused("has been used or withdrawn, or its link was cut short"))?;
    if row.expires_at <= core.now() {
        return Err(refused("has expired"));
    }
    let newcomer = match row.is_mailed_link {
        Some(true) => Newcomer::Proven(row.holder_confirmed.into()),
        Some(false) => Newcomer::NeedsMailedLink,
        None if row.is_first => Newcomer::Vouched,
        None => Newcomer::NeedsOperator,
    };
    Ok(Offer {
        workspace: row.workspace_id,
        workspace_name: row.name,
        email: row.email,
        role: row.role,
        invited_by: row.inviter,
        newcomer,
        inviter: row.invited_by,
        device_tags: row.device_tags,
    })
}

pub async fn accept(core: &Core, token: &Token, user: &User) -> Result<()> {
    let (mut tx, offer) = hold(core, token).await?;
    if offer.email != user.email {
        return Err(Error::Forbidden(format!("This invitation is for {}. Sign in with that address.", offer.email)));
    }
    if matches!(offer.newcomer, Newcomer::Proven(_)) {
        addresses::set_confirmed(tx.conn(), user.id, true).await?;
    }
    join(core, tx, offer, user).await
}

/// Makes the account too. If there is no seat, neither happens.
pub async fn accept_as_newcomer(core: &Core, token: &Token, password: SecretString) -> Result<User> {
    if let Some(obstacle) = offer(core, token).await?.newcomer.obstacle() {
        return Err(Error::Forbidden(obstacle.into()));
    }
    let hash = passwords::hash(core, password).await?;
    let (mut tx, offer) = hold(core, token).await?;
    let email = Email::parse(&offer.email)?;
    let made = match offer.newcomer {
        Newcomer::Vouched => users::insert(core, tx.conn(), &email, Some(&hash)).await,
        _ => addresses::claim(core, &mut tx, &email, &hash).await,
    };
    let user = made.map_err(|error| match error {
        Error::Conflict(_) => Error::Conflict("No account can be made with this link. Sign in to accept.".into()),
        other => other,
    })?;
    addresses::set_confirmed(tx.conn(), user.id, offer.newcomer != Newcomer::Vouched).await?;
    join(core, tx, offer, &user).await?;
    Ok(user)
}

/// The invitation as it stands under its workspace's lock, where nobody else can spend or withdraw it.
pub(super) async fn hold(core: &Core, token: &Token) -> Result<(Tx, Offer)> {
    let mut tx = access::begin_exclusive(core, offer(core, token).await?.workspace).await?;
    let offer = offer_on(core, tx.conn(), token).await?;
    Ok((tx, offer))
}

pub(super) async fn join(core: &Core, mut tx: Tx, offer: Offer, user: &User) -> Result<()> {
    plans::take_seat(core, &mut tx, offer.workspace, plans::Limit::Members).await?;
    // The inviter's caps pass on, or inviting oneself at a second address would shed them.
    let members::Member { max_risk, max_response, .. } =
        members::find(tx.conn(), offer.workspace, offer.inviter).await?;
    let actor = Actor { user: Some(user.id), ..Actor::unattended(offer.workspace, Origin::Console, &user.email) };
    let detail = json!({"member": user.email, "invitedBy": offer.invited_by});
    audit::record(core, &mut tx, &actor, "invitation.accepted", detail).await?;
    let terms = Terms { role: offer.role, max_risk, max_response, device_tags: offer.device_tags };
    members::insert(core, &mut tx, &actor, user, terms).await?;
    Ok(tx.commit().await?)
}

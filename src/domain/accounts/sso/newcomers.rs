//! Making an account for an identity that has none.

use super::exchange::Vouched;
use super::{Provider, identities};
use crate::domain::accounts::addresses::{self, Holder};
use crate::domain::accounts::sign_up::SignUp;
use crate::domain::accounts::users::{self, User};
use crate::domain::accounts::{joining, setup};
use crate::domain::{Core, Error, Result};
use crate::infra::secrets::Token;

/// Also accepts the `invitation`: if there is no seat, no account is made.
///
/// [`Error::Unauthenticated`] means that the address has an account, whose owner can sign in and link it.
pub async fn admit(core: &Core, provider: &Provider, vouched: &Vouched, invitation: Option<&Token>) -> Result<User> {
    let name = &provider.name;
    // Any account ends setup, and this one would own nothing.
    if setup::token(core).await?.is_some() {
        return Err(Error::Forbidden("Belayer is not set up yet. Open the setup link that the server printed.".into()));
    }
    // Checked first, so that only an address's holder learns whether it has an account.
    let email = vouched.verified_email(core, provider).await?.ok_or_else(|| {
        Error::Forbidden(format!(
            "{name} gave no verified email address. Verify yours there, or sign in with a password and link {name}."
        ))
    })?;
    let address = email.as_str();
    let holder = addresses::holder(core.db.pool(), address).await?;
    if holder != Holder::Nobody {
        let not_theirs = " If it is not yours, the operator can free the address with `belayer admin release-email`.";
        return Err(Error::Unauthenticated(format!(
            "{address} already has an account, which is not linked to this {name} identity. Sign in with its password to link them.{}",
            if holder == Holder::Unconfirmed { not_theirs } else { "" },
        )));
    }

    let (mut tx, offer) = match invitation {
        Some(token) => joining::hold(core, token).await.map(|(tx, offer)| (tx, Some(offer)))?,
        None if core.settings.sign_up == SignUp::Open || provider.lists_domain_of(&email) => {
            (core.db.begin().await?, None)
        }
        None => {
            return Err(Error::Forbidden(format!("{address} has no account here. Ask an admin for an invitation.")));
        }
    };
    if let Some(invited) = offer.as_ref().map(|offer| &offer.email).filter(|invited| *invited != address) {
        return Err(Error::Forbidden(format!("This invitation is for {invited}, but {name} knows you as {address}.")));
    }
    let user = users::insert(core, tx.conn(), &email, None).await?;
    identities::insert(core, &mut tx, provider, &user, vouched, Some(&email)).await?;
    match offer {
        Some(offer) => joining::join(core, tx, offer, &user).await?,
        None => tx.commit().await?,
    }
    Ok(user)
}

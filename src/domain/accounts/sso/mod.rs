//! Single sign-on through the operator's OpenID Connect provider. Its tokens are read once and never kept.

mod exchange;
mod flow;
pub mod identities;
mod newcomers;

pub use flow::{Arrival, CALLBACK_PATH, Flow, Reply};
use secrecy::SecretString;

use super::Email;
use crate::domain::{Core, Error, OAuthCode, Result};
use crate::infra::issuer::Issuer;
use crate::infra::text;
use crate::words::words;

#[derive(Clone)]
pub struct Provider {
    /// What people know it as.
    pub name: String,
    pub issuer: Issuer,
    pub client_id: String,
    /// Absent for a public client.
    pub client_secret: Option<SecretString>,
    /// Absent to go by the provider's metadata.
    pub auth_method: Option<AuthMethod>,
    /// Anyone with a verified address at one of these may make an account.
    pub domains: Vec<Domain>,
}

words! {
    /// Where the client's secret goes (RFC 6749 §2.3.1).
    pub enum AuthMethod { Basic = "client_secret_basic", Post = "client_secret_post" }
}

/// What follows the `@` of an address.
#[derive(Clone)]
pub struct Domain(String);

impl std::str::FromStr for Domain {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let domain = text::fold(typed).trim_start_matches('@').to_owned();
        let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || c == '-');
        if domain.split('.').all(is_label) { Ok(Self(domain)) } else { Err("expected a domain, such as example.com") }
    }
}

impl Provider {
    fn of(core: &Core) -> Result<&Self> {
        let missing = "This server has no single sign-on. Its operator can set BELAYER_OIDC_ISSUER.";
        core.settings.sso.as_ref().ok_or_else(|| Error::Conflict(missing.into()))
    }

    fn lists_domain_of(&self, email: &Email) -> bool {
        email.as_str().split_once('@').is_some_and(|(_, domain)| self.domains.iter().any(|listed| listed.0 == domain))
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> Error {
        let message = format!("{} is not available ({cause}). Try again in a moment.", self.name);
        OAuthCode::TemporarilyUnavailable.because(message)
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> Error {
        tracing::warn!(%cause, "single sign-on failed");
        Error::Forbidden(format!("Signing in with {} did not work: {cause}.", self.name))
    }
}

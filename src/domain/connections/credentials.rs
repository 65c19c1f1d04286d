//! How a caller of the token or revocation endpoint proves which client it is (RFC 6749 §2.3).

use super::assertions::{self, Assertion};
use super::clients::Client;
use super::documents;
use crate::domain::{Core, OAuthCode, Result};
use crate::infra::secrets::{Token, same};

#[derive(Debug, Default)]
pub struct Credentials {
    /// It may be left out: the grant says who the client is.
    pub client_id: Option<String>,
    pub secret: Option<Token>,
    pub assertion: Option<Assertion>,
}

impl Credentials {
    /// Checks that the caller is the client that holds a grant.
    pub(super) async fn prove(&self, core: &Core, holder: &str) -> Result<()> {
        let client = identify(core, self.client_id.as_deref().unwrap_or(holder)).await?;
        if client.id != holder {
            return Err(OAuthCode::InvalidGrant.because("This grant belongs to another client."));
        }
        match &self.assertion {
            Some(assertion) => assertions::check(core, &client, assertion).await,
            None => self.check_secret(&client),
        }
    }

    /// For a grant that we do not know, so nothing is fetched. An unknown client is told so, and registers again.
    pub(super) async fn check_alone(&self, core: &Core) -> Result<()> {
        let Some(id) = self.client_id.as_deref().filter(|id| !documents::is_document_url(id)) else { return Ok(()) };
        let client = identify(core, id).await?;
        if self.assertion.is_some() { Ok(()) } else { self.check_secret(&client) }
    }

    fn check_secret(&self, client: &Client) -> Result<()> {
        match (&client.secret_hash, &self.secret) {
            _ if client.public => Ok(()),
            (Some(hash), Some(secret)) if same(hash, secret.hash()) => Ok(()),
            (Some(_), _) => Err(OAuthCode::InvalidClient.because("The client's secret is missing or wrong.")),
            (None, _) => Err(OAuthCode::InvalidClient.because("The client must send a client_assertion.")),
        }
    }
}

async fn identify(core: &Core, id: &str) -> Result<Client> {
    let unknown = || OAuthCode::InvalidClient.because("This client is not registered here. Register again.");
    documents::known(core, id).await?.ok_or_else(unknown)
}

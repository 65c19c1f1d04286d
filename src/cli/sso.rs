//! The settings of the single sign-on provider.

use anyhow::{anyhow, bail};

use super::arguments::trimmed;
use crate::domain::accounts::sso::{AuthMethod, Domain, Provider};
use crate::infra::issuer::Issuer;
use crate::infra::text;

#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on")]
pub struct SingleSignOn {
    /// The issuer URL of an OpenID Connect provider. Register the public URL and /sso/callback with it
    #[arg(long, env = "BELAYER_OIDC_ISSUER", global = true, value_name = "URL")]
    oidc_issuer: Option<String>,
    /// Belayer's client id there
    #[arg(long, env = "BELAYER_OIDC_CLIENT_ID", global = true, value_name = "ID", value_parser = trimmed::<String>)]
    oidc_client_id: Option<String>,
    /// That client's secret [default: a public client]
    #[arg(long, env = "BELAYER_OIDC_CLIENT_SECRET", global = true, hide_env_values = true, value_name = "SECRET")]
    oidc_client_secret: Option<String>,
    /// client_secret_basic or client_secret_post [default: the former, if the provider takes it]
    #[arg(long, env = "BELAYER_OIDC_AUTH_METHOD", global = true, value_name = "METHOD")]
    #[arg(value_parser = trimmed::<AuthMethod>)]
    oidc_auth_method: Option<AuthMethod>,
    /// The provider's name on the sign-in page [default: its host]
    #[arg(long, env = "BELAYER_OIDC_NAME", global = true, value_name = "NAME")]
    oidc_name: Option<String>,
    /// Domains whose verified addresses may make an account with no invitation, with commas
    #[arg(long, env = "BELAYER_OIDC_DOMAINS", global = true, value_name = "DOMAINS", value_delimiter = ',')]
    #[arg(value_parser = trimmed::<Domain>)]
    oidc_domains: Vec<Domain>,
}

impl SingleSignOn {
    pub fn provider(&self) -> anyhow::Result<Option<Provider>> {
        let (issuer, client_id) = match (&self.oidc_issuer, &self.oidc_client_id) {
            (None, None) => return Ok(None),
            (Some(issuer), Some(client_id)) => (issuer, client_id.clone()),
            _ => bail!("set both BELAYER_OIDC_ISSUER and BELAYER_OIDC_CLIENT_ID, or neither"),
        };
        let issuer = Issuer::new(issuer, None).map_err(|cause| anyhow!("BELAYER_OIDC_ISSUER: {cause}"))?;
        let host = issuer.id().split('/').nth(2).unwrap_or_default();
        Ok(Some(Provider {
            name: text::label(self.oidc_name.as_deref().unwrap_or(host), 60),
            issuer,
            client_id,
            client_secret: self.oidc_client_secret.as_deref().map(|secret| text::trim(secret).into()),
            auth_method: self.oidc_auth_method,
            domains: self.oidc_domains.clone(),
        }))
    }
}

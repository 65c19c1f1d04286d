//! One trip to the provider and back (OpenID Connect Core §3.1).
//!
//! Nothing is stored on the way out. `state` is the trip itself, encrypted for one browser, and the nonce and the PKCE
//! verifier are keyed hashes of it, so any node can finish what another began.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use oauth2::{CsrfToken, PkceCodeChallenge, PkceCodeVerifier, Scope};
use serde::{Deserialize, Serialize};
use time::{Duration, OffsetDateTime};
use uuid::Uuid;

use super::exchange::{self, Vouched};
use super::{Provider, identities, newcomers};
use crate::domain::accounts::users::User;
use crate::domain::{Core, Error, Result, once};
use crate::infra::issuer::Metadata;
use crate::infra::secrets::{Token, base64url};

pub const CALLBACK_PATH: &str = "/sso/callback";
const LIFETIME: Duration = Duration::minutes(30);
/// It travels in `state`, and providers limit the length of a URL.
const MAX_NEXT_BYTES: usize = 512;
const PURPOSE: &str = "single sign-on";

#[derive(Serialize, Deserialize)]
pub struct Flow {
    /// The page to go on to.
    pub next: String,
    /// Whose account the identity is to be linked to. Absent for signing in.
    pub linking: Option<Uuid>,
    origin: String,
    #[serde(with = "time::serde::timestamp")]
    expires_at: OffsetDateTime,
    #[serde(skip)]
    state: String,
}

/// What the provider sends back with the browser (RFC 6749 §4.1.2).
#[derive(Deserialize)]
pub struct Reply {
    code: Option<String>,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

pub struct Arrival {
    pub user: User,
    /// The account was made just now, and has accepted its invitation if it had one.
    pub is_new: bool,
}

impl Flow {
    /// Returns the address at the provider to send the browser to. `origin` is where its cookie is.
    pub async fn begin(
        core: &Core,
        browser: &Token,
        origin: &str,
        next: &str,
        linking: Option<Uuid>,
    ) -> Result<String> {
        let provider = Provider::of(core)?;
        let metadata = metadata(core, provider).await?;
        let next = if next.len() <= MAX_NEXT_BYTES { next } else { "/" }.to_owned();
        let mut flow =
            Self { next, linking, origin: origin.into(), expires_at: core.now() + LIFETIME, state: String::new() };
        let plain = serde_json::to_vec(&flow).expect("a flow is plain data");
        flow.state = base64url(core.key.encrypt(PURPOSE, browser.expose().as_bytes(), &plain));

        let client = exchange::client(provider, &metadata, flow.redirect_uri())?;
        let request = client
            .authorize_url(|| CsrfToken::new(flow.state.clone()))
            .add_scopes(["openid", "email"].map(|scope| Scope::new(scope.into())))
            .add_extra_param("nonce", flow.nonce(core))
            // Sent whatever the metadata says: WorkOS's OpenID document leaves PKCE out.
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&flow.verifier(core)));
        Ok(request.url().0.into())
    }

    pub fn resume(core: &Core, browser: &Token, state: &str) -> Result<Self> {
        let encrypted = URL_SAFE_NO_PAD.decode(state).unwrap_or_default();
        let plain = core.key.decrypt(PURPOSE, browser.expose().as_bytes(), &encrypted).unwrap_or_default();
        let foreign = |_| Error::Forbidden("This sign-in was not started in this browser. Start again here.".into());
        Ok(Self { state: state.into(), ..serde_json::from_slice(&plain).map_err(foreign)? })
    }

    /// `signed_in` is who the browser was until now.
    pub async fn finish(
        &self,
        core: &Core,
        reply: Reply,
        signed_in: Option<User>,
        invitation: Option<Token>,
        address: IpAddr,
    ) -> Result<Arrival> {
        let provider = Provider::of(core)?;
        core.rates.single_sign_ons_by_address.check(address)?;
        if self.linking.is_some() && self.linking != signed_in.as_ref().map(|user| user.id) {
            return Err(Error::Forbidden("The account that began this link is no longer signed in here.".into()));
        }
        let vouched = self.redeem(core, provider, reply).await?;
        if let Some(user) = signed_in.filter(|_| self.linking.is_some()) {
            return identities::link(core, provider, &user, &vouched).await.map(|()| Arrival { user, is_new: false });
        }
        match identities::holder(core, provider, &vouched).await? {
            Some(user) => Ok(Arrival { user, is_new: false }),
            None => newcomers::admit(core, provider, &vouched, invitation.as_ref())
                .await
                .map(|user| Arrival { user, is_new: true }),
        }
    }

    async fn redeem(&self, core: &Core, provider: &Provider, reply: Reply) -> Result<Vouched> {
        if self.expires_at <= core.now() {
            return Err(provider.refusal(format_args!("it took more than {} minutes", LIFETIME.whole_minutes())));
        }
        let metadata = metadata(core, provider).await?;
        let code = reply.code(&metadata).map_err(|cause| provider.refusal(cause))?;
        let client = exchange::client(provider, &metadata, self.redirect_uri())?;
        let tokens = exchange::trade(core, provider, &client, code, self.verifier(core)).await?;
        let vouched = Vouched::check(core, provider, metadata, &tokens, &self.nonce(core)).await?;
        if !once::spend(core, core.db.pool(), &[PURPOSE, &self.state], self.expires_at).await? {
            return Err(provider.refusal("this sign-in has been used already"));
        }
        Ok(vouched)
    }

    fn redirect_uri(&self) -> String {
        format!("{}{CALLBACK_PATH}", self.origin)
    }

    fn nonce(&self, core: &Core) -> String {
        base64url(core.key.sign("single sign-on nonce", &[self.state.as_bytes()]))
    }

    fn verifier(&self, core: &Core) -> PkceCodeVerifier {
        PkceCodeVerifier::new(base64url(core.key.sign("single sign-on verifier", &[self.state.as_bytes()])))
    }
}

impl Reply {
    fn code(self, metadata: &Metadata) -> Result<String, String> {
        let promises_iss = metadata.document["authorization_response_iss_parameter_supported"] == true;
        // RFC 9207 §2.4, which holds for errors too.
        if self.iss.map_or(promises_iss, |named| named != metadata.issuer) {
            return Err("the reply does not name the provider as its issuer (iss)".into());
        }
        match self.error {
            Some(error) => Err(exchange::quoted(&error, self.error_description.as_deref())),
            None => self.code.ok_or_else(|| "the reply has no code".into()),
        }
    }
}

async fn metadata(core: &Core, provider: &Provider) -> Result<std::sync::Arc<Metadata>> {
    provider.issuer.metadata(&core.http, core.now()).await.map_err(|cause| provider.unavailable(cause))
}

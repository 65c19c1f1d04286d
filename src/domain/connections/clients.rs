//! Registered apps (RFC 7591), and how they prove who they are.

use std::net::IpAddr;

use serde_json::Value;
use time::Duration;
use uuid::Uuid;

use super::redirects;
use crate::domain::{Core, OAuthCode, Result};
use crate::infra::secrets::{Token, same};
use crate::infra::text;
use crate::words::words;

const MAX_REDIRECT_URIS: usize = 32;
const MAX_NAME_CHARS: usize = 80;
/// How long a client is kept if nobody consents to it.
pub const UNUSED_LIFETIME: Duration = Duration::days(7);

words! {
    pub enum AuthMethod { None = "none", SecretPost = "client_secret_post", SecretBasic = "client_secret_basic" }
}

#[derive(Debug, Clone)]
pub struct Client {
    pub id: String,
    pub name: String,
    pub redirect_uris: Vec<String>,
    pub(super) public: bool,
    pub(super) secret_hash: Option<Vec<u8>>,
}

pub struct Registered {
    pub client: Client,
    pub method: AuthMethod,
    pub secret: Option<Token>,
}

/// Keeps what we support and drops the rest: one odd field must not shut a connector out.
pub async fn register(core: &Core, metadata: &Value, address: IpAddr) -> Result<Registered> {
    core.rates.registrations_by_address.check(address)?;
    if !metadata.is_object() {
        return Err(OAuthCode::InvalidClientMetadata.because("The registration must be a JSON object."));
    }
    let method = match metadata["token_endpoint_auth_method"].as_str() {
        // RFC 7591 §2 sets this default.
        None => AuthMethod::SecretBasic,
        Some(named) => named.parse().unwrap_or(AuthMethod::None),
    };
    let secret = (method != AuthMethod::None).then(|| Token::generate("cs"));
    let client = Client {
        id: Uuid::now_v7().to_string(),
        name: name_in(metadata),
        redirect_uris: redirect_uris_in(metadata)?,
        public: method == AuthMethod::None,
        secret_hash: secret.as_ref().map(Token::hash),
    };
    sqlx::query!(
        "INSERT INTO clients (id, name, redirect_uris, public, secret_hash, expires_at) VALUES ($1, $2, $3, $4, $5, $6)",
        client.id,
        client.name,
        &client.redirect_uris,
        client.public,
        client.secret_hash,
        core.now() + UNUSED_LIFETIME,
    )
    .execute(core.db.pool())
    .await?;
    Ok(Registered { client, method, secret })
}

pub(super) fn name_in(metadata: &Value) -> String {
    let name = text::label(metadata["client_name"].as_str().unwrap_or_default(), MAX_NAME_CHARS);
    if name.is_empty() { "Unnamed app".into() } else { name }
}

/// The strings in a member that should be a list of them, but may be one alone.
pub(super) fn strings_in(member: &Value) -> impl Iterator<Item = &str> {
    member
        .as_array()
        .map_or(std::slice::from_ref(member), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
        .map(str::trim)
}

pub(super) fn redirect_uris_in(metadata: &Value) -> Result<Vec<String>> {
    let mut kept: Vec<String> = Vec::new();
    for uri in strings_in(&metadata["redirect_uris"]).filter(|uri| redirects::is_acceptable(uri)) {
        if kept.len() == MAX_REDIRECT_URIS {
            return Err(OAuthCode::InvalidRedirectUri
                .because(format!("At most {MAX_REDIRECT_URIS} redirect_uris can be registered.")));
        }
        if !kept.iter().any(|known| known == uri) {
            kept.push(uri.to_owned());
        }
    }
    if kept.is_empty() {
        return Err(OAuthCode::InvalidRedirectUri.because(
            "redirect_uris needs an https URL, a loopback http URL or an app's own scheme, with no user name and no fragment.",
        ));
    }
    Ok(kept)
}

pub(super) async fn find(core: &Core, id: &str) -> Result<Option<Client>> {
    let found = sqlx::query_as!(
        Client,
        "SELECT id, name, redirect_uris, public, secret_hash FROM clients WHERE id = $1 AND (expires_at IS NULL OR expires_at > $2)",
        id,
        core.now(),
    );
    Ok(found.fetch_optional(core.db.pool()).await?)
}

/// What a caller of the token or revocation endpoint says about itself.
#[derive(Debug, Default)]
pub struct Credentials {
    /// A public client may leave this out: its grant says who it is.
    pub client_id: Option<String>,
    pub secret: Option<Token>,
}

/// Checks that the caller is the client that holds a grant (RFC 6749 §2.3, §6).
pub(super) async fn authenticate(core: &Core, presented: &Credentials, holder: &str) -> Result<()> {
    let client = identify(core, presented.client_id.as_deref().unwrap_or(holder)).await?;
    let secret_matches =
        client.secret_hash.zip(presented.secret.as_ref()).is_some_and(|(hash, secret)| same(hash, secret.hash()));
    if !client.public && !secret_matches {
        return Err(OAuthCode::InvalidClient.because("The client's secret is missing or wrong."));
    }
    if client.id != holder {
        return Err(OAuthCode::InvalidGrant.because("This grant belongs to another client."));
    }
    Ok(())
}

/// For a grant that we do not know. An unknown client is told so, which makes it register again.
pub(super) async fn authenticate_alone(core: &Core, presented: &Credentials) -> Result<()> {
    match &presented.client_id {
        Some(id) => authenticate(core, presented, id).await,
        None => Ok(()),
    }
}

async fn identify(core: &Core, id: &str) -> Result<Client> {
    find(core, id)
        .await?
        .ok_or_else(|| OAuthCode::InvalidClient.because("This client is not registered here. Register again."))
}

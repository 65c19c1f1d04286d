//! Clients whose id is the URL of their own metadata (draft-ietf-oauth-client-id-metadata-document).
//!
//! This is where a stranger picks an address for us to fetch, so it happens only for a signed-in user. The result is
//! stored, and the token endpoint reads nothing else: a refresh never depends on the vendor.

use serde_json::Value;
use time::Duration;
use url::Url;

use super::clients::{self, AuthMethod, Client};
use super::{redirects, vendors};
use crate::domain::accounts::users::User;
use crate::domain::{Core, Error, Result};
use crate::infra::jwt::Keys;

const FRESH_FOR: Duration = Duration::hours(1);
/// The least time between fetches, after a failure or for a redirect that the stored copy lacks.
const RETRY_AFTER: Duration = Duration::minutes(1);
/// Within what a database index can hold.
const MAX_URL_BYTES: usize = 1_000;

/// An https URL with a path, and no user name, fragment or dot segment.
pub fn is_document_url(id: &str) -> bool {
    let has_dot_segment = id
        .split(['/', '?'])
        .any(|segment| matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | ".."));
    id.len() <= MAX_URL_BYTES
        && id.starts_with("https://")
        && redirects::is_acceptable(id)
        && !has_dot_segment
        && Url::parse(id).is_ok_and(|url| url.path() != "/")
}

/// What is known of a client without fetching anything.
pub(super) async fn known(core: &Core, id: &str) -> Result<Option<Client>> {
    Ok(clients::find(core, id).await?.or_else(|| built_in(id)))
}

/// A client of either kind, with its document brought up to date if it has one.
pub(super) async fn current(core: &Core, user: &User, id: &str, redirect_uri: Option<&str>) -> Result<Option<Client>> {
    let stored = clients::find(core, id).await?;
    let now = core.now();
    let is_fresh = |client: &Client| {
        let lacks_redirect = redirect_uri.is_some_and(|uri| !client.redirects_to(uri));
        client.fetched_at.is_some_and(|at| now < at + if lacks_redirect { RETRY_AFTER } else { FRESH_FOR })
    };
    if !is_document_url(id) || stored.as_ref().is_some_and(is_fresh) {
        return Ok(stored);
    }
    core.rates.fetches_by_user.check(user.id)?;
    let client = match core.guarded.fetch_json(id).await.and_then(|document| read(id, &document)) {
        Ok(client) => Client { fetched_at: Some(now), ..client },
        Err(cause) => {
            tracing::info!(client = id, cause, "cannot use a client's metadata document");
            let unusable = || {
                Error::Invalid(format!(
                    "Belayer cannot use this app's description at {id}: {cause}. Try to connect again, or tell the app's maker."
                ))
            };
            let fallback = stored.or_else(|| built_in(id)).ok_or_else(unusable)?;
            Client { fetched_at: Some(now - FRESH_FOR + RETRY_AFTER), ..fallback }
        }
    };
    clients::store(core, &client).await?;
    Ok(Some(client))
}

fn read(id: &str, document: &Value) -> Result<Client, String> {
    if document["client_id"] != id {
        return Err("its client_id is not its own address".into());
    }
    let client = Client::described_by(id, document).map_err(|_| "it lists no usable redirect_uris")?;
    // ChatGPT names one method and lists others beside it. A document cannot hold a secret.
    let named = ["token_endpoint_auth_method", "token_endpoint_auth_methods_supported"].map(|member| &document[member]);
    let methods: Vec<AuthMethod> = named.into_iter().flat_map(clients::strings_in).flat_map(str::parse).collect();
    let public = methods.contains(&AuthMethod::None) || !methods.contains(&AuthMethod::PrivateKeyJwt);
    if !public && !client.has_keys() {
        return Err("it asks for private_key_jwt but has no jwks or https jwks_uri".into());
    }
    Ok(Client { public, ..client })
}

fn built_in(id: &str) -> Option<Client> {
    let (vendor, redirect_uris) = vendors::of_document(id)?;
    Some(Client {
        id: id.to_owned(),
        name: vendor.name.to_owned(),
        redirect_uris,
        public: true,
        secret_hash: None,
        keys: Keys::default().into(),
        keys_url: None,
        fetched_at: None,
    })
}

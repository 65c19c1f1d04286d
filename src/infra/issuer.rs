//! An outside issuer of tokens: its metadata and keys, fetched when first needed and kept in memory.

mod cached;

use std::sync::Arc;

use cached::Cached;
use reqwest::Client;
use serde_json::Value;
use time::{Duration, OffsetDateTime};
use url::Url;

use super::jwt::{self, Expected, Keys};
use super::outbound::{fetch_json, is_loopback};
use super::text;

const OIDC_METADATA: &str = "/.well-known/openid-configuration";
const OAUTH_METADATA: &str = "/.well-known/oauth-authorization-server";
const LEEWAY: Duration = Duration::minutes(1);

/// Clones share what has been fetched.
#[derive(Clone)]
pub struct Issuer {
    name: String,
    url: Url,
    jwks_url: Option<Url>,
    metadata: Cached<Metadata>,
    oauth_metadata: Cached<Metadata>,
    keys: Cached<Keys>,
}

pub struct Metadata {
    /// As the issuer writes it, which is what its tokens and replies must name.
    pub issuer: String,
    pub document: Value,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The token may be sound, but the issuer's keys cannot be had.
    #[error("{0}")]
    Unreachable(String),
    #[error(transparent)]
    Token(#[from] jwt::Fault),
}

impl Issuer {
    /// Fetches nothing. With a `jwks_url`, checking a token needs no metadata, so `name` must be its exact `iss`.
    pub fn new(name: &str, jwks_url: Option<&str>) -> Result<Self, String> {
        let name = text::trim(name).trim_end_matches(OIDC_METADATA);
        let url = secure_url(name)?;
        if url.query().is_some() || url.fragment().is_some() || !url.username().is_empty() {
            return Err("an issuer's URL has no query, fragment or user name".into());
        }
        let jwks_url = jwks_url.map(secure_url).transpose()?;
        let (metadata, oauth_metadata) = (Cached::new(), Cached::new());
        Ok(Self { name: name.into(), url, jwks_url, metadata, oauth_metadata, keys: Cached::new() })
    }

    /// The same however the operator spelled the URL, so it can be stored.
    pub fn id(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub async fn metadata(&self, http: &Client, now: OffsetDateTime) -> Result<Arc<Metadata>, String> {
        self.metadata.get(now, || self.clone().discover(http.clone(), [OIDC_METADATA, OAUTH_METADATA])).await
    }

    /// Prefers the RFC 8414 document, since some issuers leave PKCE and registration out of the other.
    pub async fn oauth_metadata(&self, http: &Client, now: OffsetDateTime) -> Result<Arc<Metadata>, String> {
        self.oauth_metadata.get(now, || self.clone().discover(http.clone(), [OAUTH_METADATA, OIDC_METADATA])).await
    }

    /// The `iss` that [`Self::verify`] expects, or the name as typed while the metadata cannot be had.
    pub async fn exact_name(&self, http: &Client, now: OffsetDateTime) -> String {
        if self.jwks_url.is_none()
            && let Ok(metadata) = self.metadata(http, now).await
        {
            return metadata.issuer.clone();
        }
        self.name.clone()
    }

    /// Returns the claims of a token that this issuer signed for one of `audiences`.
    pub async fn verify(
        &self,
        http: &Client,
        token: &str,
        audiences: &[&str],
        now: OffsetDateTime,
    ) -> Result<Value, Fault> {
        let (issuer, jwks_url) = match &self.jwks_url {
            Some(url) => (self.name.clone(), url.clone()),
            None => {
                let metadata = self.metadata(http, now).await.map_err(Fault::Unreachable)?;
                (metadata.issuer.clone(), metadata.endpoint("jwks_uri").map_err(Fault::Unreachable)?)
            }
        };
        let expected = Expected { issuer: &issuer, audiences, now, leeway: LEEWAY };
        let fetch = || fetch_keys(http.clone(), jwks_url.clone());
        let keys = self.keys.get(now, fetch).await.map_err(Fault::Unreachable)?;
        match keys.verify(token, &expected) {
            Err(jwt::Fault::UnknownKey) => {
                let newer = self.keys.get_again(now, fetch).await.map_err(Fault::Unreachable)?;
                Ok(newer.verify(token, &expected)?)
            }
            checked => Ok(checked?),
        }
    }

    /// Takes the first of the documents that exists. Each may be found after the issuer's path (OpenID Connect
    /// Discovery §4) or before it (RFC 8414 §3.1).
    async fn discover(self, http: Client, names: [&'static str; 2]) -> Result<Metadata, String> {
        let (origin, path) = (self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'));
        let mut urls = names.map(|name| [format!("{origin}{path}{name}"), format!("{origin}{name}{path}")]).concat();
        urls.dedup();
        let mut document = fetch_json(http.get(urls.remove(0))).await;
        for url in urls {
            let Err(cause) = document else { break };
            document = fetch_json(http.get(url)).await.map_err(|_| cause);
        }
        let document = document.map_err(|cause| format!("its metadata cannot be read: {cause}"))?;
        let issuer = document["issuer"].as_str().unwrap_or_default().to_owned();
        // RFC 8414 §3.3.
        if !Url::parse(&issuer).is_ok_and(|named| named.as_str().trim_end_matches('/') == self.id()) {
            return Err(format!("its metadata names another issuer, {:?}", text::label(&issuer, 200)));
        }
        Ok(Metadata { issuer, document })
    }
}

impl Metadata {
    pub fn endpoint(&self, name: &str) -> Result<Url, String> {
        let url = self.document[name].as_str().ok_or_else(|| format!("its metadata has no {name}"))?;
        secure_url(url).map_err(|cause| format!("its {name} cannot be used: {cause}"))
    }
}

async fn fetch_keys(http: Client, url: Url) -> Result<Keys, String> {
    let set = fetch_json(http.get(url)).await.map_err(|cause| format!("its keys cannot be read: {cause}"))?;
    Some(Keys::from_set(&set)).filter(|keys| !keys.is_empty()).ok_or_else(|| "it publishes no signing key".into())
}

fn secure_url(typed: &str) -> Result<Url, String> {
    let secure = |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    let url = Url::parse(text::trim(typed)).ok().filter(secure);
    url.ok_or_else(|| format!("{:?} must begin with https://, unless it is loopback", text::label(typed, 200)))
}

//! The URL by which clients know the endpoint, and the names under which it answers.

use std::net::IpAddr;
use std::str::FromStr;

use axum::http::uri::Authority;
use url::Url;

use crate::infra::outbound::is_loopback;
use crate::infra::text;

pub(super) const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
/// Served whatever the resource's own path is, since a proxy may rewrite that.
pub(super) const USUAL_PATH: &str = "/mcp";

#[derive(Clone, Debug)]
pub struct Resource {
    /// As typed, which is how the issuer was told it.
    pub name: String,
    pub(super) host: Host,
    pub(super) metadata_url: String,
    url: Url,
}

impl FromStr for Resource {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(typed).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected the public MCP URL, such as https://home.example.com/mcp")?;
        if url.scheme() != "https" && !is_loopback(&url) {
            return Err("the MCP URL must be https unless it is loopback");
        }
        if url.query().is_some() || url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
            return Err("the MCP URL has no query, fragment or user name");
        }
        // RFC 9728 §3.1.
        let path = url.path().trim_end_matches('/');
        let metadata_url = format!("{}{RESOURCE_METADATA}{path}", url.origin().ascii_serialization());
        Ok(Self { name: typed.into(), host: url.host_str().unwrap_or_default().parse()?, metadata_url, url })
    }
}

impl Resource {
    /// Clients parse the URL before they ask for a token, which lowers its host and drops a default port.
    pub(super) fn audiences(&self) -> [&str; 2] {
        [&self.name, self.url.as_str()]
    }

    /// Proxies and people add a slash, and a redirect would lose the token.
    pub(super) fn is_served_at(&self, path: &str) -> bool {
        [USUAL_PATH, self.url.path().trim_end_matches('/')].contains(&path.trim_end_matches('/'))
    }
}

/// A `Host` header without its port, which proxies drop or change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host(String);

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let authority = text::fold(typed).parse::<Authority>().ok().filter(|_| !typed.contains(['@', '*']));
        let authority = authority.ok_or("expected a host name with no scheme or wildcard, such as home.example.com")?;
        Ok(Self(authority.host().trim_end_matches('.').into()))
    }
}

impl Host {
    pub(super) fn is_loopback(&self) -> bool {
        self.0 == "localhost" || self.0.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

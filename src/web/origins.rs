//! The addresses at which this server answers. Each is its own OAuth issuer and MCP URL.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::http::uri::Authority;
use url::Url;

use crate::domain::connections::resources;
use crate::infra::outbound::is_loopback;
use crate::infra::text;

#[derive(Debug)]
pub struct Origin {
    /// Such as `https://belayer.example.com`, with no trailing slash.
    pub url: String,
    pub mcp_url: String,
    pub resource_metadata_url: String,
    /// What a token for `mcp_url` is bound to.
    pub audience: String,
    /// What every audience of this issuer begins with.
    pub audience_prefix: String,
    parsed: Url,
}

impl Origin {
    fn new(parsed: Url) -> Arc<Self> {
        let url = parsed.origin().ascii_serialization();
        let audience = resources::audience(&url).unwrap_or_default();
        Arc::new(Self {
            mcp_url: format!("{url}/mcp"),
            resource_metadata_url: format!("{url}/.well-known/oauth-protected-resource/mcp"),
            audience_prefix: audience.trim_end_matches("mcp").to_owned(),
            audience,
            url,
            parsed,
        })
    }

    pub fn is_https(&self) -> bool {
        self.parsed.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.parsed)
    }
}

#[derive(Debug)]
pub struct Origins {
    /// The public URL comes first.
    all: Vec<Arc<Origin>>,
    listen: IpAddr,
}

impl Origins {
    pub fn new(listen: SocketAddr, public_url: Option<&str>, extra: &[String]) -> anyhow::Result<Self> {
        let mut urls = vec![checked(public_url.unwrap_or(&format!("http://{listen}"))).context("BELAYER_PUBLIC_URL")?];
        for typed in extra.iter().filter(|typed| !text::trim(typed).is_empty()) {
            urls.push(checked(typed).context("BELAYER_EXTRA_ORIGINS")?);
        }
        urls.extend(urls.iter().filter_map(loopback_twin).collect::<Vec<_>>());
        Ok(Self { all: urls.into_iter().map(Origin::new).collect(), listen: listen.ip() })
    }

    pub fn public(&self) -> &Arc<Origin> {
        &self.all[0]
    }

    pub fn contains(&self, url: &str) -> bool {
        self.all.iter().any(|origin| origin.url.eq_ignore_ascii_case(url))
    }

    /// The origin that a `Host` header means. `None` for a foreign name, which is how DNS rebinding shows.
    pub fn for_host(&self, host: &str) -> Option<&Arc<Origin>> {
        let host: Authority = host.trim().parse().ok().filter(|_| !host.contains('@'))?;
        let name = host.host().trim_end_matches('.');
        let mut named = self
            .all
            .iter()
            .filter(|origin| origin.parsed.host_str().is_some_and(|ours| ours.eq_ignore_ascii_case(name)));
        // Proxies drop or change the port, and some send the address that they dialled.
        let exact = named.clone().find(|origin| origin.parsed.port() == host.port_u16());
        exact.or_else(|| named.next()).or_else(|| self.is_own_address(name).then(|| self.public()))
    }

    fn is_own_address(&self, name: &str) -> bool {
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name.eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.is_loopback() || address == self.listen)
    }
}

fn checked(typed: &str) -> anyhow::Result<Url> {
    let typed = text::trim(typed);
    let url = Url::parse(typed).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.with_context(|| format!("{typed:?} is not a URL; write it like https://belayer.example.com"))?;
    let origin = url.origin().ascii_serialization();
    ensure!(
        url.as_str().trim_end_matches('/') == origin,
        "give the address alone, with no path or user name: {origin}"
    );
    ensure!(
        url.scheme() == "https" || is_loopback(&url),
        "{origin} must be https unless it is loopback; put Belayer behind an HTTPS proxy and give that address"
    );
    Ok(url)
}

fn loopback_twin(url: &Url) -> Option<Url> {
    let other = match url.host_str()? {
        "localhost" => "127.0.0.1",
        "127.0.0.1" => "localhost",
        _ => return None,
    };
    let mut twin = url.clone();
    twin.set_host(Some(other)).ok().map(|()| twin)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(public: Option<&str>, extra: &[&str]) -> anyhow::Result<Origins> {
        Origins::new(([127, 0, 0, 1], 8080).into(), public, &extra.iter().map(|url| (*url).into()).collect::<Vec<_>>())
    }

    #[test]
    fn a_host_picks_its_origin() {
        let origins = origins(Some(" HTTPS://Belayer.Example/ "), &["https://other.example:8443", ""]).unwrap();
        let picked = |host| origins.for_host(host).map(|origin| origin.url.as_str());
        for host in ["belayer.example", "BELAYER.example.:443", "127.0.0.1:8080", "[::1]:8080"] {
            assert_eq!(picked(host), Some("https://belayer.example"), "{host}");
        }
        assert_eq!(picked("other.example"), Some("https://other.example:8443"));
        for host in ["evil.example", "belayer.example.evil.example", "evil.example@belayer.example", "", "10.0.0.1"] {
            assert_eq!(picked(host), None, "{host}");
        }
    }

    #[test]
    fn both_loopback_names_are_issuers_of_one_audience() {
        let origins = origins(None, &[]).unwrap();
        let by_name = origins.for_host("localhost:8080").unwrap();
        assert_eq!((by_name.url.as_str(), &by_name.audience), ("http://localhost:8080", &origins.public().audience));
    }

    #[test]
    fn a_public_url_is_a_bare_https_origin() {
        for (typed, cause) in
            [("http://a.example", "must be https"), ("https://a.example/mcp", "no path"), ("a.example", "not a URL")]
        {
            assert!(format!("{:#}", origins(Some(typed), &[]).unwrap_err()).contains(cause), "{typed}");
        }
    }
}

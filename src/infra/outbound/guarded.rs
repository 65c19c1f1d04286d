//! The client for addresses that someone other than the operator chose.
//!
//! Addresses are checked in the resolver that dials, so a name cannot change between the check and the use. For the
//! same reason it uses no proxy.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, Method, RequestBuilder};
use url::{Host, Url};

use super::addresses::is_public;

const NOT_PUBLIC: &str = "it is not a public address";
const NOT_HTTPS: &str = "it must begin with https://";

#[derive(Clone)]
pub struct Reach {
    /// Inside networks that the operator has opened. Only these may be reached over plain http.
    pub networks: Vec<IpNet>,
    pub names: Arc<dyn Resolve>,
    /// Trusted in place of the system's authorities.
    pub authorities: Option<Vec<Certificate>>,
}

pub struct SystemNames;

impl Resolve for SystemNames {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((name.as_str().to_owned(), 0)).await?) as Addrs) })
    }
}

#[derive(Clone)]
struct Guard {
    reach: Arc<Reach>,
    https: bool,
}

impl Guard {
    fn admits(&self, address: IpAddr) -> bool {
        (self.https && is_public(address))
            || self.reach.networks.iter().any(|open| open.contains(&address.to_canonical()))
    }

    fn refusal(&self) -> &'static str {
        if self.https { NOT_PUBLIC } else { NOT_HTTPS }
    }

    /// A literal address never reaches the resolver.
    fn check(&self, url: &Url) -> Result<(), &'static str> {
        let admitted = match url.host() {
            Some(Host::Ipv4(address)) => self.admits(address.into()),
            Some(Host::Ipv6(address)) => self.admits(address.into()),
            Some(Host::Domain(_)) => self.https || !self.reach.networks.is_empty(),
            None => false,
        };
        if admitted { Ok(()) } else { Err(self.refusal()) }
    }

    fn with_client(self) -> reqwest::Result<(Self, Client)> {
        let builder = super::builder().no_proxy().dns_resolver(self.clone());
        let builder = match &self.reach.authorities {
            _ if !self.https => builder.tls_certs_only([]),
            Some(authorities) => builder.tls_certs_only(authorities.clone()),
            None => builder,
        };
        Ok((self, builder.build()?))
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let admitted: Vec<_> =
                guard.reach.names.resolve(name).await?.filter(|found| guard.admits(found.ip())).collect();
            if admitted.is_empty() { Err(guard.refusal().into()) } else { Ok(Box::new(admitted.into_iter()) as Addrs) }
        })
    }
}

#[derive(Clone)]
pub struct Guarded {
    https: (Guard, Client),
    http: (Guard, Client),
}

impl Guarded {
    pub fn new(reach: Reach) -> reqwest::Result<Self> {
        let reach = Arc::new(reach);
        let for_scheme = |https| Guard { reach: reach.clone(), https }.with_client();
        Ok(Self { https: for_scheme(true)?, http: for_scheme(false)? })
    }

    /// Sends nothing yet, so it also serves to check an address when someone enters it.
    pub fn request(&self, method: Method, url: &str) -> Result<RequestBuilder, &'static str> {
        let url = Url::parse(url).map_err(|_| "it is not a URL")?;
        let (guard, client) = match url.scheme() {
            "https" => &self.https,
            "http" => &self.http,
            _ => return Err(NOT_HTTPS),
        };
        guard.check(&url)?;
        Ok(client.request(method, url))
    }

    pub async fn fetch_json(&self, url: &str) -> Result<serde_json::Value, String> {
        super::fetch_json(self.request(Method::GET, url)?).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_inside_address_is_refused_however_it_is_written() {
        let reach = Reach { networks: Vec::new(), names: Arc::new(SystemNames), authorities: Some(Vec::new()) };
        let guarded = Guarded::new(reach).unwrap();
        let refusal = |url: &str| guarded.request(Method::GET, url).err();
        for host in
            ["127.0.0.1", "2130706433", "0x7f.1", "0177.0.0.1", "[::1]", "[::ffff:7f00:1]", "a.example@10.0.0.1"]
        {
            assert_eq!(refusal(&format!("https://{host}/client.json")), Some(NOT_PUBLIC), "{host}");
        }
        for url in ["http://app.example/", "http://1.1.1.1/", "file:///etc/hosts"] {
            assert_eq!(refusal(url), Some(NOT_HTTPS), "{url}");
        }
        assert_eq!(refusal("https://app.example/client.json"), None);
    }
}

//! Whether connectors that run in the cloud will dial this address at all.

use std::net::IpAddr;

use url::{Host, Url};

use super::Trouble::{Failure, Warning};
use super::timing::CONNECTORS_WAIT;
use super::{Finding, quote};
use crate::infra::outbound::{is_loopback, is_public};
use crate::infra::text;

const MAX_URL_BYTES: usize = 2_000;

/// A bare name means https, unless it is loopback.
pub fn parse(typed: &str) -> Result<Url, String> {
    let typed = text::trim(typed);
    if typed.len() > MAX_URL_BYTES {
        return Err(format!("the limit is {MAX_URL_BYTES} bytes"));
    }
    let with = |scheme| Url::parse(&format!("{scheme}://{typed}")).ok();
    let url = if typed.contains("://") {
        Url::parse(typed).ok()
    } else {
        with("http").filter(is_loopback).or_else(|| with("https"))
    };
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| "expected an address such as https://belayer.example.com/mcp".into())
}

/// Empty if the name does not resolve, which the first request then reports.
pub async fn resolve(url: &Url) -> Vec<IpAddr> {
    match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) => {
            let found = tokio::time::timeout(CONNECTORS_WAIT, tokio::net::lookup_host((name, 0))).await;
            found.into_iter().flatten().flatten().map(|socket| socket.ip()).collect()
        }
        None => Vec::new(),
    }
}

pub fn check(url: &Url, addresses: &[IpAddr]) -> Finding {
    let origin = url.origin().ascii_serialization();
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Failure(format!("Connectors take no user name or password in a URL. Give them {origin}/mcp.")));
    }
    if !matches!(url.path(), "/" | "/mcp" | "/mcp/") {
        let path = quote(url.path());
        return Err(Failure(format!(
            "The path is {path}. Belayer needs a host name to itself, and its MCP URL is {origin}/mcp."
        )));
    }
    if is_loopback(url) {
        return Err(Warning(
            "Only apps on this computer reach loopback. ChatGPT, Claude and Grok need a public https address on port 443."
                .into(),
        ));
    }
    if url.scheme() != "https" {
        return Err(Failure(
            "Connectors refuse plain http. Put Belayer behind an https proxy on port 443, and set BELAYER_PUBLIC_URL."
                .into(),
        ));
    }
    if let Some(port) = url.port() {
        return Err(Failure(format!(
            "Hosted connectors such as ChatGPT dial only port 443, not {port}. Move the proxy there, and change BELAYER_PUBLIC_URL."
        )));
    }
    match addresses {
        // Only a warning, since a name can resolve differently outside, as a Funnel's does.
        [inside, ..] if !addresses.iter().copied().any(is_public) => Err(Warning(format!(
            "From here this is the private address {inside}, which ChatGPT, Claude and Grok cannot reach. Check from outside your network."
        ))),
        _ => Ok("It is https on port 443.".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_judged_as_hosted_connectors_would() {
        for (typed, resolved, verdict, cause) in [
            ("\u{feff} Belayer.Example.com\r\n", "1.1.1.1", "Ok", "port 443"),
            ("https://belayer.example.com:443/mcp", "10.0.0.1 1.1.1.1", "Ok", "port 443"),
            ("belayer.example.com:8443", "1.1.1.1", "Failure", "not 8443"),
            ("http://belayer.example.com/mcp", "1.1.1.1", "Failure", "plain http"),
            ("https://example.com/belayer/mcp", "1.1.1.1", "Failure", "is https://example.com/mcp"),
            ("https://me:secret@example.com/mcp", "1.1.1.1", "Failure", "Give them https://example.com/mcp"),
            ("https://desk.example.com", "100.64.0.7", "Warning", "100.64.0.7"),
            ("localhost:8080", "127.0.0.1", "Warning", "loopback"),
            ("https://[::1]:8443/mcp", "::1", "Warning", "loopback"),
        ] {
            let addresses: Vec<_> = resolved.split(' ').map(|address| address.parse().unwrap()).collect();
            let finding = format!("{:?}", check(&parse(typed).unwrap(), &addresses));
            assert!(finding.contains(&format!("{verdict}(")) && finding.contains(cause), "{typed}: {finding}");
        }
    }
}

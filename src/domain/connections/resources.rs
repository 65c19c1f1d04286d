//! Which MCP URL a token is for (RFC 8707).

use url::Url;

use super::Params;
use crate::domain::{OAuthCode, Result};
use crate::infra::outbound::is_loopback;

/// One spelling for all the ways of writing an MCP URL: letter case, a default port, a trailing slash, a
/// query, the bare origin, and `localhost` for `127.0.0.1`.
pub fn audience(resource: &str) -> Option<String> {
    let mut url = Url::parse(resource.trim()).ok()?;
    if url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
        return None;
    }
    if url.host_str() == Some("localhost") && is_loopback(&url) {
        url.set_host(Some("127.0.0.1")).ok()?;
    }
    let path = url.path().trim_end_matches('/').to_ascii_lowercase();
    Some(url.origin().ascii_serialization() + if path.is_empty() { "/mcp" } else { &path })
}

/// The `name` of an audience that ends in `/mcp/<name>`.
pub(super) fn endpoint(audience: &str) -> Option<&str> {
    audience.splitn(4, '/').nth(3)?.strip_prefix("mcp/")
}

/// The audience that a request names, if it names one.
pub(super) fn requested(params: &Params) -> Result<Option<String>> {
    let mut named = params.all("resource").filter(|resource| !resource.trim().is_empty()).map(audience);
    match named.next() {
        None => Ok(None),
        Some(Some(first)) if named.all(|other| other.as_ref() == Some(&first)) => Ok(Some(first)),
        Some(_) => Err(OAuthCode::InvalidTarget.because("resource must be this server's MCP URL.")),
    }
}

/// Checks that a grant is presented to the issuer that made it, and for the same MCP URL.
pub(super) fn check_bound(bound: &str, issuer_audience: &str, requested: Option<&str>) -> Result<()> {
    if !bound.starts_with(issuer_audience) {
        return Err(OAuthCode::InvalidGrant.because(format!("This grant was made for {bound}, at another address.")));
    }
    if requested.is_some_and(|requested| requested != bound) {
        return Err(OAuthCode::InvalidTarget.because(format!("This grant is only for {bound}.")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{audience, endpoint};

    #[test]
    fn spellings_of_one_url_agree() {
        for spelling in
            ["HTTPS://Belayer.Example:443/mcp/", "https://belayer.example", " https://belayer.example/mcp?x=1"]
        {
            assert_eq!(audience(spelling).as_deref(), Some("https://belayer.example/mcp"), "{spelling}");
        }
        assert_eq!(audience("http://localhost:8080/mcp"), audience("http://127.0.0.1:8080/mcp"));
        assert_eq!(audience("https://user@belayer.example/mcp"), None);
    }

    #[test]
    fn only_the_path_names_an_endpoint() {
        assert_eq!(endpoint("https://belayer.example:8443/mcp/home"), Some("home"));
        assert_eq!(endpoint("https://mcp/mcp"), None);
    }
}

//! Where a browser may be sent with a code.

use url::Url;

use crate::infra::outbound::is_loopback;

const MAX_URI_BYTES: usize = 2_000;

/// Schemes that run something, read something local or cross the network in the clear. Any other
/// private-use scheme is an installed app (RFC 8252 §7.1).
const REFUSED_SCHEMES: &[&str] = &[
    "about",
    "blob",
    "chrome",
    "content",
    "data",
    "file",
    "filesystem",
    "ftp",
    "ftps",
    "gopher",
    "intent",
    "jar",
    "javascript",
    "ldap",
    "mailto",
    "resource",
    "search-ms",
    "sftp",
    "smb",
    "sms",
    "ssh",
    "tel",
    "telnet",
    "urn",
    "vbscript",
    "view-source",
    "ws",
    "wss",
];

pub fn is_acceptable(uri: &str) -> bool {
    let plain =
        uri.len() <= MAX_URI_BYTES && uri.bytes().all(|byte| byte.is_ascii_graphic() && !b"\\#".contains(&byte));
    let Some(url) = Url::parse(uri).ok().filter(|_| plain) else { return false };
    let authority = uri.split_once("://").and_then(|(_, rest)| rest.split(['/', '?']).next());
    if authority.is_some_and(|authority| authority.contains('@')) {
        return false;
    }
    // Browsers read "https:host" as a path on our own site.
    let names_host = authority.is_some_and(|authority| !authority.is_empty());
    match url.scheme() {
        "https" => names_host,
        "http" => names_host && is_loopback(&url),
        scheme => !REFUSED_SCHEMES.contains(&scheme) && !scheme.starts_with("ms-"),
    }
}

/// An exact match, except that a loopback port is free (RFC 8252 §7.3).
pub fn matches(registered: &str, presented: &str) -> bool {
    let same_but_for_port =
        || without_loopback_port(registered).is_some_and(|parts| Some(parts) == without_loopback_port(presented));
    is_acceptable(presented) && (registered == presented || same_but_for_port())
}

/// The host, and all that follows the port. An empty path is the same as `/`.
fn without_loopback_port(uri: &str) -> Option<(&str, &str)> {
    let rest = uri.strip_prefix("http://")?;
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let host =
        authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(authority, |(host, _)| host);
    Some((host, tail.strip_prefix('/').unwrap_or(tail)))
}

/// Whether any program on the user's own computer could be listening there.
pub fn is_local(uri: &str) -> bool {
    !Url::parse(uri).is_ok_and(|url| url.scheme() == "https" && !is_loopback(&url))
}

/// Who receives what is sent to `uri`: a host, `localhost`, or a scheme such as `cursor://`.
pub(super) fn site(uri: &str) -> String {
    match Url::parse(uri) {
        Ok(url) if !matches!(url.scheme(), "http" | "https") => format!("{}://", url.scheme()),
        Ok(url) if is_loopback(&url) => "localhost".into(),
        Ok(url) => url.host_str().unwrap_or_default().into(),
        Err(_) => String::new(),
    }
}

/// Where the user will be sent, in words for the consent page.
pub fn destination(uri: &str) -> String {
    match Url::parse(uri) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && is_loopback(&url) => {
            format!("an app on this computer ({})", url.authority())
        }
        Ok(url) if url.scheme() == "https" => url.authority().to_owned(),
        Ok(url) => format!("the app that opens {}:// links", url.scheme()),
        Err(_) => uri.to_owned(),
    }
}

/// Appends to the URI as it was sent, keeping its own query (RFC 6749 §3.1.2).
pub(super) fn with_query<'a>(uri: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    // Not every client reads "+" as a space.
    format!("{uri}{}{}", if uri.contains('?') { '&' } else { '?' }, query.replace('+', "%20"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_a_loopback_port_may_differ() {
        assert!(matches("http://localhost/callback", "http://localhost:51234/callback"));
        assert!(matches("http://[::1]:1/cb", "http://[::1]:2/cb"));
        assert!(matches("http://127.0.0.1:33418/", "http://127.0.0.1:4000"));
        assert!(!matches("http://localhost/callback", "http://127.0.0.1/callback"));
        assert!(!matches("http://localhost/callback", "http://localhost:1@evil.example/callback"));
        assert!(!matches("https://app.example/cb", "https://app.example:8443/cb"));
        assert!(!matches("https://app.example/cb", "https://app.example/cb/"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2_000, ..ProptestConfig::default() })]

        #[test]
        fn a_match_never_leaves_the_registered_host_and_path(
            middle in r"(:[0-9]{0,5})?(@|\.|\\|/|#|\?|%2f|:)?(evil\.example|localhost)?(:80)?(/|/\.\./)?",
        ) {
            let presented = format!("http://localhost{middle}/callback");
            if matches("http://localhost/callback", &presented) {
                let url = Url::parse(&presented).unwrap();
                prop_assert_eq!((url.host_str(), url.path()), (Some("localhost"), "/callback"));
            }
        }
    }
}

//! Outbound HTTP. No client here follows a redirect.

mod addresses;
mod guarded;

use std::time::Duration;

pub use addresses::is_public;
pub use guarded::{Guarded, Reach, SystemNames};

fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("Belayer/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
}

/// For addresses that the operator chose. It honours the proxy variables.
pub fn trusting_client() -> reqwest::Result<reqwest::Client> {
    builder().build()
}

/// For a WebSocket to an address that the operator chose. A proxy is used only where it cannot read along.
pub fn upgrading_client(url: &url::Url) -> reqwest::Result<reqwest::Client> {
    let builder = builder().http1_only();
    match url.scheme() {
        "http" => builder.no_proxy().tls_certs_only([]),
        _ if is_loopback(url) => builder.no_proxy(),
        _ => builder,
    }
    .build()
}

/// Reads a body up to `limit` bytes; `None` if there is more.
pub async fn read_capped(mut response: reqwest::Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// Fetches a small JSON document, quickly enough for a connector that allows ten seconds in all.
/// The error says why not, and quotes nothing from the body.
pub async fn fetch_json(request: reqwest::RequestBuilder) -> Result<serde_json::Value, String> {
    const MAX_BYTES: usize = 64 << 10;
    let request = request.header(reqwest::header::ACCEPT, "application/json").timeout(Duration::from_secs(4));
    let response = request.send().await.map_err(|error| cause(&error))?;
    if response.status() != reqwest::StatusCode::OK {
        return Err(format!("it answered {}", response.status()));
    }
    let body = read_capped(response, MAX_BYTES).await.map_err(|error| cause(&error))?;
    let body = body.ok_or_else(|| format!("it is larger than {} KiB", MAX_BYTES >> 10))?;
    serde_json::from_str(super::text::trim(&String::from_utf8_lossy(&body))).map_err(|_| "it is not JSON".into())
}

/// Why a request failed, without its URL, which may be a secret.
pub fn cause(error: &reqwest::Error) -> String {
    let root = std::iter::successors(std::error::Error::source(error), |error| error.source()).last();
    match root {
        _ if error.is_timeout() => "it did not answer in time".into(),
        Some(root) => root.to_string(),
        None => "the request failed".into(),
    }
}

pub fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

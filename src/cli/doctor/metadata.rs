//! The trail from a 401 to the OAuth endpoints (RFC 9728, RFC 8414). Clients compare its addresses exactly.

use reqwest::{Method, StatusCode, header};
use serde_json::Value;
use url::Url;

use super::Trouble::{self, Failure};
use super::site::{Answer, Site};
use super::{Finding, quote};

const RESOURCE_PATH: &str = "/.well-known/oauth-protected-resource/mcp";
const ISSUER_PATH: &str = "/.well-known/oauth-authorization-server";

pub fn challenge(site: &Site, first: &Answer) -> Finding {
    let challenge = first.header(header::WWW_AUTHENTICATE);
    let named = challenge.split_once("resource_metadata=\"").and_then(|(_, rest)| rest.split('"').next());
    let Some(named) = named else {
        return Err(Failure(
            "The proxy strips or replaces WWW-Authenticate, which tells connectors where to sign in. Make it pass that response header."
                .into(),
        ));
    };
    is_ours(site, "resource_metadata", Some(named), RESOURCE_PATH)?;
    Ok("The 401 says where to sign in.".into())
}

pub async fn resource(site: &mut Site) -> Finding {
    let metadata = fetch(site, RESOURCE_PATH).await?;
    is_ours(site, "resource", metadata["resource"].as_str(), "/mcp")?;
    is_ours(site, "authorization_servers", metadata["authorization_servers"][0].as_str(), "")?;
    Ok("The resource's metadata names this address.".into())
}

pub async fn issuer(site: &mut Site) -> Finding {
    let metadata = fetch(site, ISSUER_PATH).await?;
    for (member, path) in [
        ("issuer", ""),
        ("authorization_endpoint", "/oauth/authorize"),
        ("token_endpoint", "/oauth/token"),
        ("registration_endpoint", "/oauth/register"),
    ] {
        is_ours(site, member, metadata[member].as_str(), path)?;
    }
    if !metadata["code_challenge_methods_supported"].as_array().is_some_and(|methods| methods.contains(&"S256".into()))
    {
        return Err(altered("code_challenge_methods_supported lacks S256, without which connectors stop"));
    }
    Ok("The issuer's metadata names this address and offers PKCE with S256.".into())
}

async fn fetch(site: &mut Site, path: &str) -> Result<Value, Trouble> {
    let answer = site.send(site.request(Method::GET, path).header(header::ACCEPT, "application/json")).await?;
    if answer.status == StatusCode::OK && answer.json.is_object() { Ok(answer.json) } else { Err(answer.unexpected()) }
}

fn is_ours(site: &Site, member: &str, named: Option<&str>, path: &str) -> Result<(), Trouble> {
    let (expected, origin) = (site.url(path), &site.origin);
    let named = named.ok_or_else(|| altered(&format!("{member} is missing")))?;
    if named == expected {
        return Ok(());
    }
    let fault = format!("{member} is {}, not {expected}", quote(named));
    if Url::parse(named).is_ok_and(|named| named.origin().ascii_serialization() != *origin) {
        return Err(Failure(format!(
            "{fault}. Use that address, or set BELAYER_PUBLIC_URL={origin} and make the proxy pass Host unchanged."
        )));
    }
    Err(altered(&fault))
}

fn altered(fault: &str) -> Trouble {
    Failure(format!("{fault}. Belayer does not send that: stop the proxy from rewriting this or serving its own."))
}

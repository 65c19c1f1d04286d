//! The public documents that describe a server before anyone connects (SEP-2127).

use serde_json::{Value, json};
use url::{Host, Url};

use super::{Catalogue, Server, fault::shorten, revision::Revision};

pub const SERVER_CARD_TYPE: &str = "application/mcp-server-card+json";
const SERVER_CARD_SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json";
/// The schema allows 100 characters, and a shortened text ends in an ellipsis.
const MAX_TEXT_CHARS: usize = 99;

impl<C: Catalogue> Server<C> {
    /// Leaves out the tools and the instructions, which are for callers with a token.
    pub fn server_card(&self, mcp_url: &str) -> Value {
        let namespace: Vec<_> = publisher(mcp_url).rsplit('.').map(str::to_owned).collect();
        json!({
            "$schema": SERVER_CARD_SCHEMA,
            "name": format!("{}/{}", namespace.join("."), identifier(self.info("name"))),
            "title": shorten(self.info("title"), MAX_TEXT_CHARS),
            "description": shorten(&format!("The MCP server of {}", self.info("title")), MAX_TEXT_CHARS),
            "version": self.info("version"),
            "remotes": [{ "type": "streamable-http", "url": mcp_url, "supportedProtocolVersions": Revision::names() }],
        })
    }

    pub fn ai_catalog(&self, server_card_url: &str) -> Value {
        json!({
            "specVersion": "1.0",
            "entries": [{
                "identifier": format!("urn:air:{}:mcp:{}", publisher(server_card_url), identifier(self.info("name"))),
                "displayName": self.info("title"),
                "type": SERVER_CARD_TYPE,
                "url": server_card_url,
            }],
        })
    }

    fn info(&self, member: &str) -> &str {
        self.listings.server_info[member].as_str().unwrap_or_default()
    }
}

/// The domain that names are anchored on. A bare address has none.
fn publisher(url: &str) -> String {
    match Url::parse(url).ok().as_ref().and_then(Url::host) {
        Some(Host::Domain(domain)) => identifier(domain.trim_end_matches('.')).replace('_', "-"),
        _ => "localhost".into(),
    }
}

fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-'), "-")
}

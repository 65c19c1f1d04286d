//! The results that never change, serialised once for each era of the protocol.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{Contents, Description, Resource, Tool, result::SERVER_INFO_KEY, revision::Revision};

/// How long a client may reuse a listing. Calls are checked afresh whatever it has cached.
const TTL_MS: u64 = 300_000;
pub const CARD_TYPE: &str = "text/html;profile=mcp-app";

pub(super) struct Listings {
    pub server_info: Value,
    pub discover: Bytes,
    pub resources: Constant,
    pub templates: Constant,
    pub contents: HashMap<String, Constant>,
    introduction: Value,
    all_tools: Constant,
    /// Each name with its entry as JSON text.
    tools: Vec<(String, String)>,
}

pub(super) struct Constant {
    modern: Bytes,
    legacy: Bytes,
}

impl Constant {
    fn new(result: Value, server_info: &Value) -> Self {
        Self { legacy: result.to_string().into(), modern: cacheable(result, server_info, TTL_MS) }
    }

    pub fn get(&self, revision: Revision) -> Bytes {
        if revision.is_modern() { self.modern.clone() } else { self.legacy.clone() }
    }
}

impl Listings {
    pub fn new(description: &Description) -> Self {
        let Description { name, title, version, instructions, tools, resources } = description;
        let server_info = json!({ "name": name, "title": title, "version": version });
        let constant = |result| Constant::new(result, &server_info);
        let introduction = json!({ "capabilities": capabilities(resources), "instructions": instructions });
        let mut discover = introduction.clone();
        discover["supportedVersions"] = json!(Revision::names());
        let contents = |resource: &Resource| {
            let Resource { uri, mime_type, text, meta, .. } = resource;
            constant(json!({ "contents": [{ "uri": uri, "mimeType": mime_type, "text": text, "_meta": meta }] }))
        };
        Self {
            discover: cacheable(discover, &server_info, TTL_MS),
            resources: constant(json!({ "resources": Value::from_iter(resources.iter().map(resource_entry)) })),
            templates: constant(json!({ "resourceTemplates": [] })),
            contents: resources.iter().map(|resource| (resource.uri.clone(), contents(resource))).collect(),
            all_tools: constant(json!({ "tools": Value::from_iter(tools.iter().map(tool_entry)) })),
            tools: tools.iter().map(|tool| (tool.name.clone(), tool_entry(tool).to_string())).collect(),
            introduction,
            server_info,
        }
    }

    pub fn initialize(&self, revision: Revision) -> Bytes {
        let mut result = self.introduction.clone();
        result["protocolVersion"] = revision.name().into();
        result["serverInfo"] = self.server_info.clone();
        result.to_string().into()
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|(known, _)| known == name)
    }

    pub fn tools(&self, revision: Revision, offers: impl Fn(&str) -> bool) -> Bytes {
        if self.tools.iter().all(|(name, _)| offers(name)) {
            return self.all_tools.get(revision);
        }
        let offered: Vec<_> = self.tools.iter().filter(|(name, _)| offers(name)).map(|(_, entry)| &**entry).collect();
        self.fresh(revision, &format!(r#""tools":[{}]"#, offered.join(",")), TTL_MS)
    }

    pub fn unlisted(&self, revision: Revision, uri: &str, contents: Contents) -> Bytes {
        let entry = match contents {
            Contents::Text { mime_type, text } => json!({ "uri": uri, "mimeType": mime_type, "text": text }),
            Contents::Blob { mime_type, bytes } => {
                json!({ "uri": uri, "mimeType": mime_type, "blob": BASE64_STANDARD.encode(bytes) })
            }
        };
        self.fresh(revision, &format!(r#""contents":[{entry}]"#), 0)
    }

    /// A result made for one caller, from a member that is already JSON.
    fn fresh(&self, revision: Revision, member: &str, ttl_ms: u64) -> Bytes {
        if !revision.is_modern() {
            return format!("{{{member}}}").into();
        }
        let hints = cacheable(json!({}), &self.server_info, ttl_ms);
        [b"{", member.as_bytes(), b",", &hints[1..]].concat().into()
    }
}

/// Everything here is behind a token, so no shared cache may hold it.
fn cacheable(mut result: Value, server_info: &Value, ttl_ms: u64) -> Bytes {
    result["resultType"] = "complete".into();
    result["ttlMs"] = ttl_ms.into();
    result["cacheScope"] = "private".into();
    result["_meta"] = json!({ SERVER_INFO_KEY: server_info });
    result.to_string().into()
}

fn capabilities(resources: &[Resource]) -> Value {
    let mut capabilities = json!({ "tools": {} });
    if !resources.is_empty() {
        capabilities["resources"] = json!({});
    }
    if resources.iter().any(|resource| resource.mime_type == CARD_TYPE) {
        capabilities["extensions"] = json!({ "io.modelcontextprotocol/ui": {} });
    }
    capabilities
}

/// A tool as `tools/list` shows it.
pub fn tool_entry(tool: &Tool) -> Value {
    let schemes = json!([{ "type": "oauth2", "scopes": tool.scopes }]);
    let mut entry = json!({
        "name": tool.name,
        "title": tool.title,
        "description": tool.description,
        "inputSchema": tool.input_schema,
        "annotations": {
            // 2025-03-26 has a title only here.
            "title": tool.title,
            "readOnlyHint": tool.annotations.read_only,
            "destructiveHint": tool.annotations.destructive,
            "idempotentHint": tool.annotations.idempotent,
            "openWorldHint": tool.annotations.open_world,
        },
        "securitySchemes": schemes,
        "_meta": tool.meta,
    });
    // Client libraries drop members that they do not know, but keep `_meta`.
    entry["_meta"]["securitySchemes"] = schemes;
    if let Some(schema) = &tool.output_schema {
        entry["outputSchema"] = schema.clone();
    }
    entry
}

fn resource_entry(resource: &Resource) -> Value {
    let Resource { uri, name, description, mime_type, meta, .. } = resource;
    json!({ "uri": uri, "name": name, "description": description, "mimeType": mime_type, "_meta": meta })
}

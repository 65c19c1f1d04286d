//! The connectors that Belayer knows by name.

use super::redirects;

pub struct Vendor {
    /// What a workspace's list of allowed apps calls it.
    pub key: &'static str,
    pub name: &'static str,
    /// Its client ids. A `*` stands for one path segment, here and in the redirect that goes with it.
    documents: &'static [Document],
    /// Redirects that only it uses, besides its documents' https ones, when it registers dynamically.
    redirects: &'static [&'static str],
}

/// Stands in for a metadata document that cannot be fetched.
struct Document {
    url: &'static str,
    redirects: &'static [&'static str],
}

pub const VENDORS: &[Vendor] = &[
    // Before ChatGPT, whose `*` would take "codex" for the id of a connector.
    Vendor {
        key: "codex",
        name: "Codex",
        documents: &[
            Document {
                url: "https://chatgpt.com/oauth/codex/client.json",
                redirects: &["http://127.0.0.1/callback", "http://localhost/callback"],
            },
            Document {
                url: "https://chatgpt.com/oauth/codex/*/client.json",
                redirects: &["http://127.0.0.1/callback/*", "http://localhost/callback/*"],
            },
        ],
        redirects: &[],
    },
    Vendor {
        key: "chatgpt",
        name: "ChatGPT",
        documents: &[
            Document {
                url: "https://chatgpt.com/oauth/client.json",
                redirects: &["https://chatgpt.com/connector_platform_oauth_redirect"],
            },
            Document {
                url: "https://chatgpt.com/oauth/*/client.json",
                redirects: &["https://chatgpt.com/connector/oauth/*"],
            },
        ],
        redirects: &[],
    },
    Vendor {
        key: "claude",
        name: "Claude",
        documents: &[Document {
            url: "https://claude.ai/oauth/mcp-oauth-client-metadata",
            redirects: &["https://claude.ai/api/mcp/auth_callback"],
        }],
        redirects: &["https://claude.com/api/mcp/auth_callback"],
    },
    Vendor {
        key: "claude-code",
        name: "Claude Code",
        documents: &[Document {
            url: "https://claude.ai/oauth/claude-code-client-metadata",
            redirects: &["http://localhost/callback", "http://127.0.0.1/callback"],
        }],
        redirects: &[],
    },
    Vendor {
        key: "grok",
        name: "Grok",
        documents: &[Document {
            url: "https://grok.com/oauth/mcp-client.json",
            redirects: &[
                "https://grok.com/connectors-oauth-exchange-code/",
                "https://console.x.ai/connectors-oauth-exchange-code/",
            ],
        }],
        redirects: &[],
    },
    Vendor {
        key: "cursor",
        name: "Cursor",
        documents: &[Document {
            url: "https://cursor.com/oauth/mcp-client.json",
            redirects: &[
                "https://www.cursor.com/agents/mcp/oauth/callback",
                "https://www.cursor.com/bot/mcp/oauth/callback",
                "https://grok.com/connectors-oauth-exchange-code/",
                "http://localhost:8787/callback",
                "http://127.0.0.1:8787/callback",
            ],
        }],
        redirects: &[
            "cursor://anysphere.cursor-mcp/oauth/callback",
            "https://cursor.com/agents/mcp/oauth/callback",
            "http://localhost:8787/callback",
        ],
    },
    Vendor {
        key: "vscode",
        name: "Visual Studio Code",
        documents: &[
            Document {
                url: "https://vscode.dev/oauth/client-metadata.json",
                redirects: &["http://127.0.0.1:33418/", "https://vscode.dev/redirect"],
            },
            Document {
                url: "https://insiders.vscode.dev/oauth/client-metadata.json",
                redirects: &["http://127.0.0.1:33418/", "https://insiders.vscode.dev/redirect"],
            },
        ],
        redirects: &["http://127.0.0.1:33418/"],
    },
];

/// What the `*` in `pattern` stands for in `url`; empty if it has none.
fn fits<'a>(pattern: &str, url: &'a str) -> Option<&'a str> {
    let Some((before, after)) = pattern.split_once('*') else { return (pattern == url).then_some("") };
    let segment = url.strip_prefix(before)?.strip_suffix(after)?;
    let plain = segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (plain && !segment.is_empty()).then_some(segment)
}

/// The vendor whose client id this is, with its redirects.
pub fn of_document(client_id: &str) -> Option<(&'static Vendor, Vec<String>)> {
    VENDORS.iter().find_map(|vendor| {
        vendor.documents.iter().find_map(|document| {
            let segment = fits(document.url, client_id)?;
            Some((vendor, document.redirects.iter().map(|uri| uri.replace('*', segment)).collect()))
        })
    })
}

/// The vendor behind a request. A name proves nothing: what counts is where the code goes.
pub fn behind(client_id: &str, redirect_uri: &str) -> Option<&'static Vendor> {
    let receives = |vendor: &&Vendor| {
        let hosted = vendor.documents.iter().flat_map(|document| document.redirects);
        let mut own = hosted.filter(|uri| !redirects::is_local(uri)).chain(vendor.redirects);
        own.any(|uri| fits(uri, redirect_uri).is_some())
    };
    of_document(client_id).map(|(vendor, _)| vendor).or_else(|| VENDORS.iter().find(receives))
}

//! Each connector as its source and public reports describe it. The hosted ones cannot be run here.

use super::replay::Connector;
use super::*;

const CLAUDE_REDIRECT: &str = "https://claude.ai/api/mcp/auth_callback";
const CHATGPT_REDIRECT: &str = "https://chatgpt.com/connector_platform_oauth_redirect";
const GROK_REDIRECT: &str = "https://grok.com/connectors-oauth-exchange-code/";
const CURSOR_REDIRECTS: &[&str] = &[
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "http://localhost:8787/callback",
];
const CODEX_DOCUMENT: &str = "https://chatgpt.com/oauth/codex/client.json";

/// A public client's metadata, with `habits` laid over it.
fn metadata(name: &str, redirects: &[&str], habits: Value) -> Option<Value> {
    let mut metadata = json!({
        "client_name": name, "redirect_uris": redirects, "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"],
    });
    metadata.as_object_mut()?.extend(habits.as_object()?.clone());
    Some(metadata)
}

fn grants_with(another: &str) -> Value {
    json!(["authorization_code", "refresh_token", format!("urn:ietf:params:oauth:grant-type:{another}")])
}

macro_rules! replays {
    ($($name:ident { $($field:ident: $value:expr),+ $(,)? })+) => {$(
        #[tokio::test]
        async fn $name() {
            Connector { $($field: $value,)+ ..Connector::default() }.replay().await;
        }
    )+};
}

replays! {
    claude {
        document: metadata("Claude", &[CLAUDE_REDIRECT], json!({
            "client_id": "https://claude.ai/oauth/mcp-oauth-client-metadata", "grant_types": grants_with("jwt-bearer"),
        })),
        registration: metadata("Claude", &[CLAUDE_REDIRECT], json!({"token_endpoint_auth_method": "client_secret_post"})),
        redirects: &[CLAUDE_REDIRECT],
        scope: Some(BOTH),
        racers: 1,
    }
    claude_code {
        document: metadata("Claude Code", &["http://localhost/callback", "http://127.0.0.1/callback"], json!({
            "client_id": "https://claude.ai/oauth/claude-code-client-metadata",
        })),
        redirects: &["http://localhost:53712/callback", "http://127.0.0.1:61004/callback"],
        scope: Some(BOTH),
    }
    chatgpt {
        document: metadata("ChatGPT", &[CHATGPT_REDIRECT], json!({
            "client_id": "https://chatgpt.com/oauth/client.json",
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
            "jwks_uri": "https://chatgpt.com/oauth/jwks.json",
        })),
        registration: metadata("ChatGPT", &[CHATGPT_REDIRECT], json!({})),
        redirects: &[CHATGPT_REDIRECT],
        scope: Some(BOTH),
    }
    grok {
        document: metadata("Grok", &[GROK_REDIRECT], json!({"client_id": "https://grok.com/oauth/mcp-client.json"})),
        blocks_data_centres: true,
        registration: metadata("Grok", &[GROK_REDIRECT], json!({})),
        redirects: &[GROK_REDIRECT],
    }
    cursor {
        registration: metadata("Cursor", CURSOR_REDIRECTS, json!({"application_type": "web"})),
        redirects: CURSOR_REDIRECTS,
        omits_state: true,
    }
    vs_code {
        document: metadata("Visual Studio Code", &["http://127.0.0.1:33418/", "https://vscode.dev/redirect"], json!({
            "client_id": "https://vscode.dev/oauth/client-metadata.json", "grant_types": grants_with("device_code"),
        })),
        registration: metadata("Visual Studio Code", &["https://vscode.dev/redirect", "http://127.0.0.1:33418/"], json!({
            "grant_types": grants_with("device_code"), "application_type": "native",
        })),
        redirects: &["http://127.0.0.1:33418/", "http://127.0.0.1:50817/", "https://vscode.dev/redirect"],
        scope: Some(BOTH),
    }
    codex {
        document: metadata("Codex", &["http://127.0.0.1/callback", "http://localhost/callback"], json!({
            "client_id": CODEX_DOCUMENT,
        })),
        redirects: &["http://127.0.0.1:49220/callback"],
        probes_with_get: true,
        racers: 3,
    }
    codex_with_a_callback_id {
        document: metadata("Codex", &["http://127.0.0.1/callback/q7_Zk-2mWd0a"], json!({
            "client_id": "https://chatgpt.com/oauth/codex/q7_Zk-2mWd0a/client.json",
        })),
        registration: metadata("Codex", &["http://127.0.0.1:49220/callback/q7_Zk-2mWd0a"], json!({})),
        redirects: &["http://127.0.0.1:49220/callback/q7_Zk-2mWd0a", "http://127.0.0.1:58031/callback/q7_Zk-2mWd0a"],
        probes_with_get: true,
        racers: 3,
    }
    gemini_cli {
        registration: metadata("Gemini CLI MCP Client", &["http://localhost:7777/oauth/callback"], json!({"scope": ""})),
        redirects: &["http://localhost:7777/oauth/callback", "http://localhost:40962/oauth/callback"],
        scope: Some(""),
        refreshes_early_by: time::Duration::minutes(5),
    }
    mcp_remote {
        registration: metadata("MCP CLI Proxy", &["http://localhost:3334/oauth/callback"], json!({
            "scope": "openid email profile", "software_version": "0.1",
        })),
        redirects: &["http://localhost:3334/oauth/callback"],
        scope: Some("openid email profile"),
    }
    inspector {
        registration: metadata("MCP Inspector", &["http://localhost:6274/oauth/callback"], json!({})),
        redirects: &["http://localhost:6274/oauth/callback"],
        scope: Some("openid email profile"),
        page: Some("http://localhost:6274"),
    }
}

#[tokio::test]
async fn codex_does_not_pass_for_chatgpt_though_its_document_is_on_that_site() {
    let app = App::start().await;
    let url =
        asking(&Assistant::known_as(&app, CODEX_DOCUMENT), &[("redirect_uri", Some("http://localhost/callback"))]);
    app.owner().visit(&url).await.is(200).says("vouches for Codex, but any program on this computer");
}

//! The official Rust client, driven line by line as `support/client-program.mjs` describes.

use std::io::stdin;

use anyhow::{Context, Result};
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::{AuthClient, AuthorizationRequest, OAuthState};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::json;

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, redirect) = args.next().zip(args.next()).context("usage: rmcp-client MCP_URL REDIRECT_URL")?;
    let mut lines = stdin().lines();

    let mut oauth = OAuthState::new(&url, None).await?;
    oauth.start_authorization(AuthorizationRequest::new(redirect).with_client_name("Rust client")).await?;
    println!("{}", json!({ "open": oauth.get_authorization_url().await? }));
    oauth.handle_callback_url(&lines.next().context("no callback")??).await?;

    let manager = oauth.into_authorization_manager().context("not authorized")?;
    let http = AuthClient::new(reqwest::Client::builder().build()?, manager);
    let transport =
        StreamableHttpClientTransport::with_client(http, StreamableHttpClientTransportConfig::with_uri(url));
    let lifecycle = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = ().serve_with_lifecycle(transport, lifecycle).await?;
    let protocol = &client.peer_info().context("no server information")?.protocol_version;
    let tools: Vec<_> = client.list_all_tools().await?.into_iter().map(|tool| tool.name).collect();
    println!("{}", json!({ "protocol": protocol, "tools": tools }));

    for tool in lines {
        match client.call_tool(CallToolRequestParams::new(tool?)).await {
            Ok(result) => println!("{}", json!({ "result": result })),
            Err(error) => println!("{}", json!({ "error": error.to_string() })),
        }
    }
    Ok(())
}

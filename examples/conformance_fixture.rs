//! A server for the official MCP conformance suite: Belayer's protocol layer with the suite's `test_*` catalogue.
//!
//! `cargo run --example conformance_fixture -- PORT` prints its URL; port 0 picks a free one. It asks for no token,
//! listens on loopback only, and can reach nothing of Belayer's.

use std::time::Duration;

use axum::{Router, extract::Request, http::request::Parts, routing::any};
use base64::{Engine, prelude::BASE64_STANDARD};
use belayer::mcp::{Call, Catalogue, Contents, Description, Refusal, Resource, Server, Site, Tool, ToolResult};
use serde_json::{Value, json};

/// One pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
/// A header and no samples.
const WAV: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

const TOOLS: [(&str, &str); 11] = [
    ("test_simple_text", "Returns text."),
    ("test_image_content", "Returns an image."),
    ("test_audio_content", "Returns audio."),
    ("test_embedded_resource", "Returns a resource."),
    ("test_multiple_content_types", "Returns text, an image and a resource."),
    ("test_error_handling", "Fails."),
    ("test_tool_with_progress", "Reports progress three times."),
    ("test_logging_tool", "Reports progress, which must not turn into log messages."),
    ("test_streaming_elicitation", "Sends the user to a page."),
    ("test_input_required_result_elicitation", "Sends the user to a page."),
    ("json_schema_2020_12_tool", "Has a schema that must be listed unchanged."),
];

struct Fixture;

impl Catalogue for Fixture {
    type Caller = ();

    async fn authenticate(&self, _: &Parts) -> Result<(), Refusal> {
        Ok(())
    }

    async fn call(&self, (): &(), call: Call<'_>) -> Result<ToolResult, Refusal> {
        let image = json!({ "type": "image", "mimeType": "image/png", "data": PNG });
        let resource = json!({
            "type": "resource",
            "resource": { "uri": "test://embedded-resource", "mimeType": "text/plain", "text": "Embedded text." },
        });
        Ok(match call.name {
            "test_image_content" => ToolResult::content(vec![image]),
            "test_audio_content" => {
                ToolResult::content(vec![json!({ "type": "audio", "mimeType": "audio/wav", "data": WAV })])
            }
            "test_embedded_resource" => ToolResult::content(vec![resource]),
            "test_multiple_content_types" => {
                ToolResult::content(vec![json!({ "type": "text", "text": "Three kinds:" }), image, resource])
            }
            "test_error_handling" => ToolResult::error("This tool always fails."),
            "test_tool_with_progress" | "test_logging_tool" => {
                for stage in ["Starting", "Halfway", "Finishing"] {
                    call.progress.report(stage);
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                ToolResult::text("Finished.")
            }
            "test_streaming_elicitation" | "test_input_required_result_elicitation" => match call.resumed {
                Some(resumed) => {
                    ToolResult::text(format!("Resumed {}; accepted: {}.", resumed.state, resumed.accepted))
                }
                None => ToolResult::open_url("https://example.com/".into(), "Open this page.".into(), "asked".into()),
            },
            _ => ToolResult::text("This is a simple text response for testing."),
        })
    }

    fn read(&self, (): &(), uri: &str) -> Option<Contents> {
        if uri == "test://static-binary" {
            return Some(Contents::Blob { mime_type: "image/png".into(), bytes: BASE64_STANDARD.decode(PNG).ok()? });
        }
        let id = uri.strip_prefix("test://template/")?.strip_suffix("/data")?;
        Some(Contents::Text { mime_type: "application/json".into(), text: json!({ "id": id }).to_string() })
    }
}

fn input_schema(tool: &str) -> Value {
    if tool != "json_schema_2020_12_tool" {
        return json!({ "type": "object", "properties": {} });
    }
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "address": { "$anchor": "addressDef", "type": "object" } },
        "properties": { "address": { "$ref": "#/$defs/address" }, "contactMethod": { "enum": ["phone", "email"] } },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } } },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false,
    })
}

fn description() -> Description {
    let tool = |(name, description): (&str, &str)| Tool {
        name: name.into(),
        title: name.replace('_', " "),
        description: description.into(),
        input_schema: input_schema(name),
        ..Tool::default()
    };
    Description {
        name: "belayer-conformance-fixture".into(),
        title: "Belayer's conformance fixture".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        instructions: "These tools exist only to be tested.".into(),
        tools: TOOLS.map(tool).into(),
        resources: vec![Resource {
            uri: "test://static-text".into(),
            name: "static-text".into(),
            description: "Text that never changes.".into(),
            mime_type: "text/plain".into(),
            text: "This is the content of the static text resource.".into(),
            ..Resource::default()
        }],
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::args().nth(1).and_then(|port| port.parse().ok()).ok_or("usage: conformance_fixture PORT")?;
    let listener = tokio::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, port)).await?;
    let origin = format!("http://{}", listener.local_addr()?);
    println!("{origin}/mcp");

    let server = Server::new(description(), Fixture);
    let metadata_url = format!("{origin}/.well-known/oauth-protected-resource/mcp");
    let endpoint = any(move |request: Request| async move {
        server.handle(Site { resource_metadata_url: &metadata_url, scope: "", allowed_origins: &[] }, request).await
    });
    Ok(axum::serve(listener, Router::new().route("/mcp", endpoint)).await?)
}

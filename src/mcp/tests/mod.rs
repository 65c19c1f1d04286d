//! A small catalogue and a client for it. The modules below hold the cases.

mod access;
mod calls;
mod http;
mod properties;
mod revisions;
mod schemas;

use std::sync::{Arc, Mutex};

use axum::{
    body::{Body, to_bytes},
    http::{HeaderMap, Request, request::Parts},
    response::Response,
};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::*;

const METADATA_URL: &str = "https://belayer.example/.well-known/oauth-protected-resource/mcp";
const MODERN: &str = "2026-07-28";
const TOOLS: [&str; 6] = ["echo", "write", "wait", "steps", "page", "outage"];

struct Tools {
    refusals: Mutex<Vec<String>>,
    /// `wait` finishes when given a permit.
    gate: Semaphore,
    /// Each running `wait` holds a clone.
    waiting: Arc<()>,
}

impl Catalogue for Tools {
    type Caller = String;

    async fn authenticate(&self, request: &Parts) -> Result<String, Refusal> {
        match bearer_token(&request.headers).ok_or(Refusal::NoToken)? {
            token @ ("writer" | "reader" | "guest") => Ok(token.into()),
            "stranger" => Err(Refusal::Forbidden("Not on the list.".into())),
            "eager" => Err(Refusal::RateLimited { retry_after_secs: 7 }),
            "unlucky" => Err(Refusal::Unavailable),
            _ => Err(Refusal::InvalidToken("The \"token\"\r\nhas expired…".into())),
        }
    }

    async fn call(&self, caller: &String, call: Call<'_>) -> Result<ToolResult, Refusal> {
        match call.name {
            "wait" => {
                let _waiting = Arc::clone(&self.waiting);
                call.progress.report("Waiting\nfor a person");
                self.gate.acquire().await.unwrap().forget();
            }
            "steps" => ["one", "two"].into_iter().for_each(|step| call.progress.report(step)),
            "outage" => return Err(Refusal::Unavailable),
            "page" => {
                return Ok(match call.resumed {
                    Some(Resumed { state, accepted }) => ToolResult::text(format!("{state} {accepted}")),
                    None => ToolResult::open_url("https://belayer.example/a".into(), "Decide.".into(), "s1".into()),
                });
            }
            _ => {}
        }
        if call.name != "echo" && caller != "writer" {
            return Err(Refusal::InsufficientScope { scope: "mcp:operate".into() });
        }
        Ok(ToolResult::structured(&call.arguments).with_meta("by", json!(caller)))
    }

    fn offers(&self, caller: &String, tool: &str) -> bool {
        caller != "guest" || tool == "echo"
    }

    fn refused(&self, _: &String, reason: &str) {
        self.refusals.lock().unwrap().push(reason.into());
    }
}

struct Endpoint(Arc<Server<Tools>>);

struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Endpoint {
    fn new() -> Self {
        let tool = |name: &str| Tool { name: name.into(), scopes: vec!["mcp:read".into()], ..Tool::default() };
        let card = Resource { uri: "ui://café".into(), text: "<p>".into(), ..Resource::default() };
        let description = Description {
            name: "belayer".into(),
            title: "Belayer".into(),
            version: "1.2.3".into(),
            instructions: "Be careful.".into(),
            tools: TOOLS.map(tool).into(),
            resources: vec![card],
        };
        Self(Server::new(
            description,
            Tools { refusals: Mutex::default(), gate: Semaphore::new(0), waiting: Arc::new(()) },
        ))
    }

    async fn open(&self, request: Request<Body>) -> Response {
        let allowed_origins = ["https://Intranet.example:443/".to_owned(), "chrome-extension://abc".to_owned()];
        let site = Site { resource_metadata_url: METADATA_URL, scope: "mcp:read", allowed_origins: &allowed_origins };
        self.0.handle(site, request).await
    }

    async fn send(&self, request: Request<Body>) -> Answer {
        Answer::read(self.open(request).await).await
    }

    async fn post(&self, headers: &[(&str, &str)], body: impl ToString) -> Answer {
        self.send(request("POST", headers, body.to_string())).await
    }

    /// A well-formed 2026-07-28 request, but for what `headers` changes.
    async fn modern(&self, headers: &[(&str, &str)], method: &str, mut params: Value) -> Answer {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
        let meta = params["_meta"].as_object_mut().unwrap();
        meta.entry("io.modelcontextprotocol/clientCapabilities").or_insert(json!({}));
        let name = params["name"].as_str().unwrap_or_default();
        let usual = [("mcp-protocol-version", MODERN), ("mcp-method", method), ("mcp-name", name)];
        self.post(&[&usual, headers].concat(), rpc(method, params.clone())).await
    }
}

impl Answer {
    async fn read(response: Response) -> Self {
        let (parts, body) = response.into_parts();
        let text = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        Self { status: parts.status.as_u16(), headers: parts.headers, text }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    fn result(&self) -> Value {
        self.json()["result"].take()
    }

    fn fault(&self) -> (u16, i64) {
        (self.status, self.json()["error"]["code"].as_i64().unwrap())
    }

    fn events(&self) -> Vec<Value> {
        let data = self.text.lines().filter_map(|line| line.strip_prefix("data: "));
        data.map(|json| serde_json::from_str(json).unwrap()).collect()
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// A later header replaces an earlier one, and an empty value removes it.
fn request(method: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> Request<Body> {
    let mut request = Request::builder().method(method).body(body.into()).unwrap();
    let usual = [("authorization", "Bearer writer"), ("accept", "application/json, text/event-stream")];
    for (name, value) in usual.iter().chain(headers) {
        let name = axum::http::HeaderName::try_from(*name).unwrap();
        match *value {
            "" => request.headers_mut().remove(name),
            value => request.headers_mut().insert(name, value.as_bytes().try_into().unwrap()),
        };
    }
    request
}

fn rpc(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

fn ping() -> Value {
    rpc("ping", Value::Null)
}

fn call(tool: &str) -> Value {
    rpc("tools/call", json!({ "name": tool }))
}

fn endless_body() -> Body {
    Body::from_stream(futures_util::stream::pending::<std::io::Result<String>>())
}

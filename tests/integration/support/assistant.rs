//! An MCP client with its own OAuth registration.

use std::sync::Arc;

use belayer::infra::secrets::{base64url, sha256};
use reqwest::RequestBuilder;
use tokio::sync::OnceCell;

use super::{Fetch, Json, Node, PATIENCE, Person, Reply, Value, encode, json};

pub const CLIENT_NAME: &str = "Test Assistant";
/// Never fetched: the code is read from the redirect itself.
pub const REDIRECT_URI: &str = "https://assistant.example/callback";
pub const VERIFIER: &str = "a-code-verifier-of-at-least-forty-three-characters";
/// Clients cut a longer result.
const MAX_RESULT_CHARS: usize = 40_000;

#[derive(Clone)]
pub struct Assistant {
    pub client_id: String,
    pub access_token: String,
    pub refresh_token: String,
    pub node: Node,
    /// Where it sends its calls.
    pub path: String,
    tools: Arc<OnceCell<Value>>,
}

impl Assistant {
    /// A public client that has no tokens yet.
    pub async fn register(node: &Node) -> Self {
        let metadata =
            json!({"client_name": CLIENT_NAME, "redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none"});
        let client = node.post("/oauth/register").json(&metadata).fetch().await.is(201).json();
        Self::known_as(node, client["client_id"].str())
    }

    /// With an id that it already has, and no tokens yet.
    pub fn known_as(node: &Node, client_id: &str) -> Self {
        let (access_token, refresh_token, tools) = Default::default();
        Self {
            client_id: client_id.into(),
            access_token,
            refresh_token,
            node: node.clone(),
            path: "/mcp".into(),
            tools,
        }
    }

    pub(super) async fn connect(person: &Person, access: &str, ceiling: &str) -> Self {
        let mut assistant = Self::register(&person.node).await;
        let back = person.consent(&assistant.authorize_url(), access, ceiling).await;
        assistant.keep(&assistant.exchange(&back.is(303).redirect_parameter("code").unwrap()).await);
        assistant
    }

    /// The same connection, reaching another node.
    pub fn on(&self, node: &Node) -> Self {
        Self { node: node.clone(), ..self.clone() }
    }

    /// The same client and tokens, calling another path.
    pub fn at(&self, path: &str) -> Self {
        Self { path: path.into(), tools: Arc::default(), ..self.clone() }
    }

    pub fn authorize_url(&self) -> String {
        let query = encode(&[
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", REDIRECT_URI),
            ("state", "some state"),
            ("code_challenge", &base64url(sha256(VERIFIER))),
            ("code_challenge_method", "S256"),
        ]);
        format!("/oauth/authorize?{query}")
    }

    /// Calls the token endpoint with these fields and the client's id.
    pub async fn token(&self, fields: &[(&str, &str)]) -> Reply {
        self.node
            .post("/oauth/token")
            .fields(&[&[("client_id", self.client_id.as_str())], fields].concat())
            .fetch()
            .await
    }

    pub async fn exchange(&self, code: &str) -> Reply {
        let grant = ("grant_type", "authorization_code");
        self.token(&[grant, ("code", code), ("redirect_uri", REDIRECT_URI), ("code_verifier", VERIFIER)]).await
    }

    pub async fn refresh(&self) -> Reply {
        self.token(&[("grant_type", "refresh_token"), ("refresh_token", &self.refresh_token)]).await
    }

    /// Uses the tokens of this reply from now on.
    pub fn keep(&mut self, granted: &Reply) {
        let tokens = granted.is(200).json();
        (self.access_token, self.refresh_token) =
            (tokens["access_token"].str().into(), tokens["refresh_token"].str().into());
    }

    /// A POST that lacks only its body.
    pub fn post(&self) -> RequestBuilder {
        let request = self.node.post(&self.path).header("accept", "application/json, text/event-stream");
        let request = request.header("content-type", "application/json").header("mcp-protocol-version", "2025-06-18");
        if self.access_token.is_empty() { request } else { request.bearer_auth(&self.access_token) }
    }

    pub fn rpc(&self, method: &str, params: Value) -> RequestBuilder {
        self.post().json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    }

    pub async fn tools(&self) -> &[Value] {
        let fetch = async || self.rpc("tools/list", json!({})).fetch().await.is(200).json()["result"]["tools"].take();
        self.tools.get_or_init(fetch).await.list()
    }

    /// The HTTP reply to a tool call, whatever it is.
    pub async fn attempt(&self, tool: &str, arguments: Value) -> Reply {
        self.rpc("tools/call", json!({"name": tool, "arguments": arguments})).fetch().await
    }

    /// The structured result of a call that must succeed, fit what clients accept, and match the tool's schema.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let mut reply = self.attempt(tool, arguments).await.is(200).json();
        let result = reply["result"]["structuredContent"].take();
        assert!(result.is_object() && reply["result"]["isError"] != true, "{tool} failed: {reply}");
        assert!(result.to_string().chars().count() < MAX_RESULT_CHARS, "the result of {tool} is too long");
        let listed = self.tools().await.iter().find(|listed| listed["name"] == tool).unwrap();
        assert!(listed["outputSchema"].is_object(), "{tool} has no output schema");
        check_required(&listed["outputSchema"], &result, tool);
        result
    }

    /// The text of a call that must end in an `isError` result.
    pub async fn refusal(&self, tool: &str, arguments: Value) -> String {
        let reply = self.attempt(tool, arguments).await.is(200).json();
        assert_eq!(reply["result"]["isError"], true, "{tool} was not refused: {reply}");
        reply["result"]["content"][0]["text"].str().into()
    }

    pub async fn run(&self, device: &str, command: &str) -> Value {
        self.call("run_command", json!({"device": device, "command": command})).await
    }

    pub async fn prompt(&self, device: &str, text: &str) -> Value {
        self.call("send_prompt", json!({"device": device, "text": text})).await
    }

    pub async fn respond(&self, approval: &Value, response: &str) -> Value {
        self.call("respond_to_approval", json!({"approvalId": approval["approvalId"], "response": response})).await
    }

    pub async fn device(&self, device: &str) -> Value {
        self.call("get_device", json!({"device": device})).await["device"].take()
    }

    pub async fn status(&self, progress: &Value) -> Value {
        self.call("get_session_status", session_of(progress)).await
    }

    /// Waits from `progress` until the turn is complete. The result's `text` is all of it, that of `progress` included.
    pub async fn finish(&self, progress: &Value) -> Value {
        self.wait_until(progress, |latest| latest["turnComplete"] == true).await
    }

    /// As [`Self::finish`], until the session is in this state.
    pub async fn reach(&self, progress: &Value, run_state: &str) -> Value {
        self.wait_until(progress, |latest| latest["runState"] == run_state).await
    }

    pub async fn wait_until(&self, progress: &Value, done: impl Fn(&Value) -> bool) -> Value {
        let (mut latest, deadline) = (progress.clone(), std::time::Instant::now() + PATIENCE);
        while !done(&latest) {
            assert!(latest["turnComplete"] == false && std::time::Instant::now() < deadline, "it ended at {latest:#}");
            let mut next = self.call("wait_for_messages", after(&latest)).await;
            next["text"] = [latest["text"].str(), next["text"].str()].concat().into();
            latest = next;
        }
        latest
    }

    /// Begins a `wait_for_messages` with a progress token, and returns once the server says that it is waiting.
    pub async fn begin_wait(&self, progress: &Value) -> Waiting {
        let params =
            json!({"name": "wait_for_messages", "arguments": after(progress), "_meta": {"progressToken": "wait"}});
        let response = self.rpc("tools/call", params).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream", "it did not wait");
        Waiting(response)
    }
}

pub struct Waiting(reqwest::Response);

impl Waiting {
    /// The notifications that it sent, and its tool result.
    pub async fn end(self) -> (Vec<Value>, Value) {
        let stream = self.0.text().await.unwrap();
        let events = stream.lines().filter_map(|line| line.strip_prefix("data:"));
        let mut messages: Vec<Value> = events.map(|data| serde_json::from_str(data).unwrap()).collect();
        let result = messages.pop().unwrap()["result"].take();
        (messages, result)
    }
}

/// The arguments that name the session of a result.
pub fn session_of(result: &Value) -> Value {
    json!({"sessionId": result["sessionId"]})
}

/// The arguments that wait for what follows a result.
pub fn after(progress: &Value) -> Value {
    json!({"sessionId": progress["sessionId"], "cursor": progress["cursor"]})
}

fn check_required(schema: &Value, value: &Value, path: &str) {
    assert!(schema["$ref"].is_null(), "{path} is described by reference, which some clients cannot follow");
    for item in value.as_array().into_iter().flatten() {
        check_required(&schema["items"], item, path);
    }
    let Value::Object(members) = value else { return };
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(members.contains_key(name.str()), "{path} lacks {name}: {value}");
    }
    for (name, member) in members {
        check_required(&schema["properties"][name], member, &format!("{path}.{name}"));
    }
}

//! Someone's files, issuer and Gateway, and the real `belayer bridge` among them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::{Client, Method, RequestBuilder};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::sso::provider::Idp;
use crate::support::*;

pub const RESOURCE: &str = "https://home.example.com/mcp";
pub const SHARED_TOKEN: &str = "the-shared-token";

pub struct Home {
    pub idp: Idp,
    gateway_url: String,
    dir: TempDir,
}

impl Home {
    pub async fn new() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway_url = format!("ws://{}", listener.local_addr().unwrap());
        let upgrade = async |upgrade: WebSocketUpgrade| upgrade.on_upgrade(echo);
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(upgrade)).into_future());
        let home = Self { idp: Idp::start().await, gateway_url, dir: tempfile::tempdir().unwrap() };
        home.write("tools.json", &Self::tools().to_string(), 0o644);
        home
    }

    pub fn tools() -> Value {
        let tool =
            |name, kind| json!({"name": name, "description": "A tool.", "kind": kind, "invoke": [{"tool": name}]});
        let tools = [tool("lights", "read"), tool("goodnight", "change")];
        json!({"name": "cottage", "agent": "porter", "instructions": "Be brief.", "tools": tools})
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str, mode: u32) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// `belayer bridge` with these arguments and sound settings.
    pub fn program(&self, arguments: &[&str]) -> Program {
        Program::new(env!("CARGO_BIN_EXE_belayer"), &[&["bridge"], arguments].concat())
            .env("HOME", self.dir.path())
            .env("MCP_BRIDGE_TOOLS", self.path("tools.json"))
            .env("MCP_BRIDGE_DEVICE_DIR", self.path("device"))
            .env("MCP_BRIDGE_GATEWAY_URL", &self.gateway_url)
            .env("MCP_BRIDGE_RESOURCE", RESOURCE)
            .env("MCP_BRIDGE_ISSUER", &self.idp.issuer)
            .env("MCP_BRIDGE_ALLOWED_SUBJECTS", " ada, grace ,\r")
            .env("MCP_BRIDGE_PORT", "0")
    }

    pub async fn pair(&self) {
        let exit = self.program(&["pair"]).env("OPENCLAW_GATEWAY_TOKEN", SHARED_TOKEN).exit().await;
        assert!(exit.code == Some(0) && exit.stdout.starts_with("Paired"), "{exit:?}");
    }

    /// Ada's token for this resource, but for `changes`.
    pub fn token(&self, changes: Value) -> String {
        let mut claims = json!({"aud": RESOURCE, "sub": "ada", "client_id": "chat"});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.idp.token(&claims)
    }

    pub async fn serve(&self, variables: &[(&str, &str)]) -> Bridge {
        let set = |program: Program, (name, value): &(&str, &str)| program.env(&format!("MCP_BRIDGE_{name}"), value);
        let mut process = variables.iter().fold(self.program(&["serve"]), set).spawn();
        let log = Arc::<Mutex<String>>::default();
        let (mut lines, kept) = (BufReader::new(process.stderr.take().unwrap()).lines(), log.clone());
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                kept.lock().unwrap().push_str(&(line + "\n"));
            }
        });
        let mut greeting = String::new();
        let mut output = BufReader::new(process.stdout.as_mut().unwrap());
        tokio::time::timeout(PATIENCE, output.read_line(&mut greeting)).await.expect("it hangs").unwrap();
        let Some((_, address)) = greeting.trim().split_once("http://") else { panic!("{}", log.lock().unwrap()) };
        let http = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap();
        Bridge { address: address.into(), process, log, http }
    }
}

/// A Gateway that pairs whoever has its token, and whose tools say who called them.
async fn echo(mut socket: WebSocket) {
    let challenge = json!({"nonce": "once", "ts": 1_800_000_000_000_u64});
    let mut next = json!({"type": "event", "event": "connect.challenge", "payload": challenge});
    while socket.send(next.to_string().into()).await.is_ok() {
        let request: Value = loop {
            match socket.recv().await {
                Some(Ok(Message::Text(text))) => break serde_json::from_str(&text).unwrap(),
                Some(Ok(_)) => {}
                _ => return,
            }
        };
        let Value::Object(params) = &request["params"] else { panic!("no params: {request}") };
        let payload = if request["method"] == "connect" {
            let shown = params["auth"].get("token").unwrap_or(&params["auth"]["deviceToken"]);
            assert!(shown == SHARED_TOKEN || shown == "the-device-token", "{shown}");
            let auth = json!({"deviceToken": "the-device-token", "role": "operator", "scopes": params["scopes"]});
            json!({"type": "hello-ok", "protocol": 4, "auth": auth})
        } else {
            json!({"ok": true, "output": {"details": format!("{} ran {}", params["agentId"].str(), params["name"].str())}})
        };
        next = json!({"type": "res", "id": request["id"], "ok": true, "payload": payload});
    }
}

/// It is killed on drop.
pub struct Bridge {
    pub address: String,
    process: Child,
    log: Arc<Mutex<String>>,
    http: Client,
}

impl Bridge {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://{}{path}", self.address))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str, token: &str, body: &Value) -> RequestBuilder {
        self.request(Method::POST, path).bearer_auth(token).json(body)
    }

    pub async fn call(&self, token: &str, tool: &str) -> Reply {
        self.post("/mcp", token, &call(tool)).fetch().await
    }

    pub async fn tools(&self, token: &str) -> Value {
        let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
        self.post("/mcp", token, &list).fetch().await.is(200).json()["result"]["tools"].take()
    }

    /// Waits for this text in the log, and returns the whole of it.
    pub async fn logs(&self, text: &str) -> String {
        eventually(text, async || self.log.lock().unwrap().contains(text)).await;
        self.log.lock().unwrap().clone()
    }

    pub fn terminate(&self) {
        kill(Pid::from_raw(self.process.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    }

    pub async fn exit_code(mut self) -> Option<i32> {
        tokio::time::timeout(PATIENCE, self.process.wait()).await.expect("the bridge does not end").unwrap().code()
    }
}

pub fn call(tool: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}})
}

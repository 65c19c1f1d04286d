//! The WebSocket to the Gateway and the frames on it. Frames hold private text, so none is ever logged.

use anyhow::{Context, ensure};
use futures_util::StreamExt;
use reqwest::{StatusCode, Upgraded, header};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};
use url::Url;

use super::Failure;
use crate::infra::{outbound, text};

/// Above the Gateway's own limit of 25 MiB.
const MAX_FRAME_BYTES: usize = 32 << 20;

pub type Socket = WebSocketStream<Upgraded>;

pub struct Address {
    url: Url,
    client: reqwest::Client,
}

impl Address {
    pub fn parse(address: &str) -> anyhow::Result<Self> {
        let mut url = Url::parse(text::trim(address))
            .ok()
            .filter(|url| matches!(url.scheme(), "ws" | "wss"))
            .context("the Gateway's address must be a ws:// or wss:// URL, such as ws://127.0.0.1:18789")?;
        ensure!(url.username().is_empty() && url.password().is_none(), "remove the user from the Gateway's address");
        let is_plain = url.scheme() == "ws";
        if is_plain && !outbound::is_loopback(&url) {
            tracing::warn!("The Gateway's address is ws://, so its token crosses the network unencrypted");
        }
        url.set_scheme(if is_plain { "http" } else { "https" }).expect("all four schemes are special");
        Ok(Self { client: outbound::upgrading_client(&url).context("cannot set up TLS")?, url })
    }

    pub async fn dial(&self) -> Result<Socket, Failure> {
        let down = |error: reqwest::Error| Failure::Down(outbound::cause(&error));
        let key = generate_key();
        let request = self
            .client
            .get(self.url.clone())
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, &key);
        let response = request.send().await.map_err(down)?;
        let accept = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
        if response.status() != StatusCode::SWITCHING_PROTOCOLS
            || accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes()))
        {
            return Err(Failure::Down(format!("the answer was {}, and no WebSocket", response.status())));
        }
        let config =
            WebSocketConfig::default().max_frame_size(Some(MAX_FRAME_BYTES)).max_message_size(Some(MAX_FRAME_BYTES));
        Ok(WebSocketStream::from_raw_socket(response.upgrade().await.map_err(down)?, Role::Client, Some(config)).await)
    }
}

/// The next frame's text, which is empty for a ping or pong. `None` once the socket has closed.
pub async fn receive(socket: &mut Socket) -> Option<Utf8Bytes> {
    match socket.next().await?.ok()? {
        Message::Text(text) => Some(text),
        Message::Close(_) => None,
        _ => Some(Utf8Bytes::default()),
    }
}

pub fn request(id: &str, method: &str, params: &Value) -> Message {
    Message::text(json!({ "type": "req", "id": id, "method": method, "params": params }).to_string())
}

/// Its body stays unparsed, because most frames are other people's events.
#[derive(Deserialize)]
pub struct Frame<'a> {
    pub id: Option<String>,
    pub event: Option<String>,
    #[serde(default)]
    ok: bool,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Frame<'_> {
    pub fn payload(&self) -> Result<Value, Failure> {
        parse(self.payload)
    }

    pub fn reply(&self) -> Result<Reply, Failure> {
        Ok(if self.ok { Ok(self.payload()?) } else { Err(Rejection(parse(self.error)?)) })
    }
}

fn parse(body: Option<&RawValue>) -> Result<Value, Failure> {
    serde_json::from_str(body.map_or("null", RawValue::get)).map_err(|_| Failure::Garbled)
}

pub type Reply = Result<Value, Rejection>;

/// The Gateway's `{code, message, details}`.
pub struct Rejection(pub Value);

impl Rejection {
    pub fn code(&self) -> &str {
        self.0["code"].as_str().unwrap_or_default()
    }

    pub fn detail(&self, name: &str) -> &str {
        self.0["details"][name].as_str().unwrap_or_default()
    }

    pub fn message(&self) -> String {
        text::label(&crate::bridge::without_addresses(self.0["message"].as_str().unwrap_or("it gave no reason")), 500)
    }
}

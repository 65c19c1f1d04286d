//! A client for an OpenClaw Gateway, protocol 4.

mod connection;
mod failure;
mod handshake;
mod identity;
mod socket;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use self::connection::Connection;
pub use self::failure::Failure;
pub use self::handshake::pair;
use self::identity::Pairing;
use self::socket::{Address, Rejection, Reply};
use super::device::Destination;
use crate::infra::{secrets, text};

const CALL_LIMIT: Duration = Duration::from_secs(30);
const ASK_LIMIT: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sent {
    Delivered,
    /// It may have gone out, or may yet, so it must not be sent again.
    Unconfirmed,
}

pub struct Gateway {
    address: Address,
    device_dir: PathBuf,
    /// How the latest attempt to connect ended, and when.
    latest: Mutex<Option<(Result<Connection, Failure>, Instant)>>,
}

impl Gateway {
    /// `None` if unpaired. It connects on the first call, and again whenever the connection has dropped.
    pub fn open(url: &str, device_dir: &Path) -> anyhow::Result<Option<Self>> {
        let address = Address::parse(url)?;
        Ok(Pairing::load(device_dir)?.map(|_| Self {
            address,
            device_dir: device_dir.into(),
            latest: Mutex::new(None),
        }))
    }

    /// Calls one of the Gateway's tools as `agent`, with no model involved.
    pub async fn invoke(&self, agent: &str, tool: &str, args: Value) -> Result<Value, Failure> {
        let params = json!({ "name": tool, "args": args, "agentId": agent });
        let reply = self.call("tools.invoke", &params, CALL_LIMIT).await?;
        let mut payload = reply.map_err(|rejection| Failure::Refused(rejection.message()))?;
        if payload["ok"] != true {
            let rejection = Rejection(payload["error"].clone());
            return Err(match rejection.code() {
                "forbidden" | "requires_approval" => Failure::Blocked(rejection.message()),
                _ => Failure::Tool { tool: tool.into(), cause: rejection.message() },
            });
        }
        tool_value(tool, payload["output"].take())
    }

    /// Each caller has a conversation of its own with `agent`.
    pub async fn ask(&self, agent: &str, caller: &str, message: &str) -> Result<String, Failure> {
        let params = json!({
            "message": message,
            "agentId": agent,
            "sessionKey": format!("agent:{}:belayer-{}", text::fold(agent), hex::encode(&secrets::sha256(caller)[..16])),
            "deliver": false,
            "timeout": ASK_LIMIT.as_secs(),
            "idempotencyKey": Uuid::new_v4(),
        });
        let payload = self.call("agent", &params, ASK_LIMIT).await?.map_err(|rejection| match rejection.code() {
            // The model provider's own words, which can quote its key.
            "UNAVAILABLE" => Failure::Agent,
            _ => Failure::Refused(rejection.message()),
        })?;
        match payload["status"].as_str() {
            Some("ok") => agent_reply(&payload["result"]["payloads"]),
            Some("timeout") => Err(Failure::Slow),
            _ => Err(Failure::Agent),
        }
    }

    pub async fn send(&self, agent: &str, to: &Destination, message: &str) -> Result<Sent, Failure> {
        let params = json!({
            "channel": to.channel,
            "to": to.handle.expose_secret(),
            "message": message,
            "agentId": agent,
            "idempotencyKey": Uuid::new_v4(),
        });
        match self.call("send", &params, CALL_LIMIT).await {
            Ok(Ok(_)) => Ok(Sent::Delivered),
            Ok(Err(rejection))
                if rejection.detail("code") == "OUTBOUND_DELIVERY_QUEUED"
                    || !rejection.0["details"]["partialDelivery"].is_null() =>
            {
                Ok(Sent::Unconfirmed)
            }
            // Its words can quote the handle, in any spelling.
            Ok(Err(_)) => Err(Failure::Undeliverable),
            Err(Failure::Slow | Failure::Lost | Failure::Garbled) => Ok(Sent::Unconfirmed),
            Err(failure) => Err(failure),
        }
    }

    /// Writes the request at most once.
    async fn call(&self, method: &str, params: &Value, limit: Duration) -> Result<Reply, Failure> {
        for _ in 0..2 {
            if let Some(outcome) = self.connection().await?.call(method, params, limit).await {
                return outcome;
            }
        }
        Err(Failure::Down("it keeps closing the connection".into()))
    }

    async fn connection(&self) -> Result<Connection, Failure> {
        let arrived = Instant::now();
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some((Ok(connection), _)) if connection.is_open() => return Ok(connection.clone()),
            // Those who queued behind an attempt share its failure, or each would wait out an attempt in turn.
            Some((Err(failure), ended)) if *ended > arrived => return Err(failure.clone()),
            _ => {}
        }
        let attempt = handshake::connect(&self.address, &self.device_dir).await.map(Connection::over);
        match (&attempt, &*latest) {
            (Err(failure), Some((Err(earlier), _))) if failure == earlier => {}
            (Err(failure), _) => tracing::warn!("{failure}"),
            (Ok(_), _) => tracing::info!("Connected to the Gateway"),
        }
        *latest = Some((attempt.clone(), Instant::now()));
        attempt
    }
}

/// A tool's `details` if it has any, else its first text, which is often JSON.
fn tool_value(tool: &str, mut output: Value) -> Result<Value, Failure> {
    if output["isError"] == true {
        return Err(Failure::Tool { tool: tool.into(), cause: "the Gateway's log says why".into() });
    }
    if let Some(details) = output.get_mut("details").filter(|details| !details.is_null() && **details != json!({})) {
        return Ok(details.take());
    }
    let first_text = output["content"].as_array().into_iter().flatten().find_map(|part| part["text"].as_str());
    Ok(first_text.map(|text| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text))).unwrap_or(output))
}

fn agent_reply(parts: &Value) -> Result<String, Failure> {
    let spoken =
        parts.as_array().into_iter().flatten().filter(|part| part["isReasoning"] != true && part["isError"] != true);
    let reply = spoken.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n\n");
    if reply.trim().is_empty() { Err(Failure::NoReply) } else { Ok(reply) }
}

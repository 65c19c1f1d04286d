//! OpenCode's HTTP API.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::{Stream, StreamExt, future};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::runner::server::{loopback_client, read_body, root_cause};

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Api {
    client: reqwest::Client,
    address: String,
    /// Whoever has this can run code.
    password: SecretString,
}

impl Api {
    pub fn new(address: &str, password: &str) -> anyhow::Result<Self> {
        Ok(Self { client: loopback_client()?, address: address.into(), password: password.into() })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}/api/{path}", self.address));
        request.basic_auth("opencode", Some(self.password.expose_secret()))
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Value> {
        answer(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        answer(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> anyhow::Result<Value> {
        answer(self.request(Method::DELETE, path)).await
    }

    /// Ends when the stream breaks. What is not JSON is skipped.
    pub async fn events(&self) -> anyhow::Result<impl Stream<Item = Value> + use<>> {
        let response = self.request(Method::GET, "event").send().await?.error_for_status()?;
        let unbroken = crate::wire::events(response.bytes_stream()).take_while(|event| future::ready(event.is_ok()));
        Ok(unbroken
            .filter_map(|event| future::ready(event.ok().and_then(|event| serde_json::from_str(&event.data).ok()))))
    }
}

/// The reply's `data`.
async fn answer(request: RequestBuilder) -> anyhow::Result<Value> {
    let response = request.timeout(PATIENCE).send().await;
    let response = response.map_err(|error| anyhow::anyhow!("OpenCode does not answer: {}", root_cause(error)))?;
    let status = response.status();
    let body = read_body(response, MAX_REPLY_BYTES).await.context("OpenCode's answer broke off")?;
    let mut json: Value = serde_json::from_slice(&body).unwrap_or_default();
    ensure!(status.is_success(), "OpenCode answered {status}: {}", json["message"].as_str().unwrap_or("no reason"));
    Ok(json.get_mut("data").map(Value::take).unwrap_or_default())
}

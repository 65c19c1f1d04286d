//! Where OpenCode and the gate reach the runner: on loopback, with a key that lasts as long as this process.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::{Agent, Message};
use crate::wire::MAX_MODEL_REQUEST_BYTES;

pub const SHELL_PATH: &str = "/shell";
/// OpenCode sends this with each model call.
pub const SESSION_HEADER: &str = "x-opencode-session-id";

pub type Answer = Response<Full<Bytes>>;

pub struct Door {
    pub address: String,
    pub key: String,
}

pub fn random_key() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

pub fn open(agent: Arc<Agent>) -> std::io::Result<Door> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let door = Door { address: format!("http://{}", listener.local_addr()?), key: random_key() };
    let (listener, expected) = (TcpListener::from_std(listener)?, Sha256::digest(format!("Bearer {}", door.key)));
    tokio::spawn(async move {
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            socket.set_nodelay(true).ok();
            let agent = agent.clone();
            let service = service_fn(move |request: Request<Incoming>| {
                // Hashes are compared, so that timing says nothing about the key.
                let known =
                    request.headers().get(header::AUTHORIZATION).is_some_and(|key| Sha256::digest(key) == expected);
                let agent = agent.clone();
                async move {
                    Ok::<_, Infallible>(
                        pass_on(&agent, known, request).await.unwrap_or_else(|why| refusal(why, "refused")),
                    )
                }
            });
            tokio::spawn(
                http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service),
            );
        }
    });
    Ok(door)
}

async fn pass_on(agent: &Agent, known: bool, request: Request<Incoming>) -> Result<Answer, &'static str> {
    known.then_some(()).ok_or("The key is wrong.")?;
    let (head, body) = request.into_parts();
    let body = Limited::new(body, 4 * MAX_MODEL_REQUEST_BYTES)
        .collect()
        .await
        .map_err(|_| "The request is too large.")?
        .to_bytes();
    let (answer, answered) = oneshot::channel();
    let message = match head.uri.path() {
        SHELL_PATH => Message::Shell(String::from_utf8_lossy(&body).into(), answer),
        "/v1/chat/completions" => {
            Message::Model(serde_json::from_slice(&body).map_err(|_| "The request is not JSON.")?, answer)
        }
        _ => return Err("There is nothing at this path."),
    };
    agent.deliver(head.headers.get(SESSION_HEADER).and_then(|id| id.to_str().ok()).unwrap_or_default(), message);
    answered.await.map_err(|_| "This session has no open turn.")
}

pub fn answer(content_type: &'static str, body: String) -> Answer {
    let mut answer = Response::new(body.into());
    answer.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    answer
}

/// A 400, which OpenCode does not try again: whatever could help has been tried by then.
pub fn refusal(message: &str, code: &str) -> Answer {
    let mut refusal = answer("application/json", json!({"error": {"message": message, "code": code}}).to_string());
    *refusal.status_mut() = StatusCode::BAD_REQUEST;
    refusal
}

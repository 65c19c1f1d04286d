//! One open connection, on which many calls wait at once.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::SinkExt;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, interval_at, timeout};
use tokio_tungstenite::tungstenite::Message;
use uuid::Uuid;

use super::Failure;
use super::socket::{self, Frame, Reply, Socket};

const MAX_WAITING: usize = 256;
const PING_INTERVAL: Duration = Duration::from_secs(20);
const SILENCE_LIMIT: Duration = Duration::from_secs(50);

/// `None` if the connection closed before the request was written, which alone makes another try safe.
type Outcome = Option<Result<Reply, Failure>>;
type Waiting = HashMap<String, oneshot::Sender<Outcome>>;

struct Call {
    id: String,
    frame: Message,
    caller: oneshot::Sender<Outcome>,
}

/// It closes when the last clone is dropped.
#[derive(Clone)]
pub struct Connection(mpsc::Sender<Call>);

impl Connection {
    pub fn over(socket: Socket) -> Self {
        let (sender, mut calls) = mpsc::channel(MAX_WAITING);
        tokio::spawn(async move {
            let mut waiting = Waiting::new();
            carry(socket, &mut calls, &mut waiting).await;
            // Closed before anyone hears of it, so that their next call dials afresh.
            calls.close();
            while let Some(unwritten) = calls.recv().await {
                let _ = unwritten.caller.send(None);
            }
        });
        Self(sender)
    }

    pub fn is_open(&self) -> bool {
        !self.0.is_closed()
    }

    pub async fn call(&self, method: &str, params: &Value, limit: Duration) -> Outcome {
        let (id, (caller, outcome)) = (Uuid::new_v4().to_string(), oneshot::channel());
        let call = Call { frame: socket::request(&id, method, params), id, caller };
        let exchange = async {
            self.0.send(call).await.ok()?;
            outcome.await.unwrap_or(Some(Err(Failure::Lost)))
        };
        timeout(limit, exchange).await.unwrap_or(Some(Err(Failure::Slow)))
    }
}

/// Returns when the socket breaks or nobody holds the connection.
async fn carry(mut socket: Socket, calls: &mut mpsc::Receiver<Call>, waiting: &mut Waiting) -> Option<()> {
    let mut heard = Instant::now();
    let mut pings = interval_at(heard + PING_INTERVAL, PING_INTERVAL);
    loop {
        let outgoing = tokio::select! {
            text = socket::receive(&mut socket) => {
                heard = Instant::now();
                deliver(&text?, waiting);
                continue;
            }
            call = calls.recv() => {
                let Call { id, frame, caller } = call?;
                waiting.retain(|_, caller| !caller.is_closed());
                if caller.is_closed() || waiting.len() >= MAX_WAITING {
                    let _ = caller.send(Some(Err(Failure::Busy)));
                    continue;
                }
                waiting.insert(id, caller);
                frame
            }
            _ = pings.tick() => (heard.elapsed() < SILENCE_LIMIT).then(|| Message::Ping(Default::default()))?,
        };
        timeout(SILENCE_LIMIT, socket.send(outgoing)).await.ok()?.ok()?;
    }
}

/// Events, which include other agents' chats, have no id and so reach nobody.
fn deliver(text: &str, waiting: &mut Waiting) -> Option<()> {
    let frame: Frame = serde_json::from_str(text).ok()?;
    let (id, caller) = waiting.remove_entry(frame.id.as_ref()?)?;
    match frame.reply() {
        // `agent` replies twice under one id.
        Ok(Ok(payload)) if payload["status"] == "accepted" => waiting.insert(id, caller).map(drop),
        reply => caller.send(Some(reply)).ok(),
    }
}

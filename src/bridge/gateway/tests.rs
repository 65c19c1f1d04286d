//! What a real Gateway cannot be made to do on cue. `tests/e2e/bridge.test.mjs` runs against a real one.

use std::os::unix::fs::PermissionsExt;

use futures_util::{SinkExt, StreamExt};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use super::identity::{Identity, save_token};
use super::*;

const HANDLE: &str = "+15550100";

struct House {
    listener: TcpListener,
    dir: TempDir,
    gateway: Gateway,
}

struct Peer(WebSocketStream<TcpStream>);

impl House {
    async fn paired() -> Self {
        let (listener, dir) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), tempfile::tempdir().unwrap());
        let url = format!(" ws://{}\r\n", listener.local_addr().unwrap());
        Identity::create(dir.path()).unwrap();
        assert!(Gateway::open(&url, dir.path()).unwrap().is_none());
        save_token(dir.path(), "first").unwrap();
        Self { listener, gateway: Gateway::open(&url, dir.path()).unwrap().unwrap(), dir }
    }

    /// Lets the bridge in, and renews its token.
    async fn admit(&self) -> Peer {
        let mut peer = Peer(tokio_tungstenite::accept_async(self.listener.accept().await.unwrap().0).await.unwrap());
        peer.say(json!({ "type": "event", "event": "connect.challenge", "payload": { "nonce": "n", "ts": 1 } })).await;
        let connect = peer.hear().await;
        peer.answer(&connect, json!({ "auth": { "deviceToken": "renewed" } })).await;
        peer
    }

    async fn send(&self, message: &str) -> Result<Sent, Failure> {
        self.gateway.send("house", &Destination { channel: "sms".into(), handle: HANDLE.into() }, message).await
    }
}

impl Peer {
    async fn hear(&mut self) -> Value {
        loop {
            if let Message::Text(text) = self.0.next().await.unwrap().unwrap() {
                return serde_json::from_str(&text).unwrap();
            }
        }
    }

    async fn say(&mut self, frame: Value) {
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    async fn answer(&mut self, request: &Value, payload: Value) {
        self.say(json!({ "type": "res", "id": request["id"], "ok": true, "payload": payload })).await;
    }
}

#[tokio::test]
async fn a_send_whose_answer_is_lost_is_unconfirmed_and_never_repeated() {
    let house = House::paired().await;
    let (sent, _) = tokio::join!(house.send("one"), async { house.admit().await.hear().await });
    assert_eq!(sent, Ok(Sent::Unconfirmed));

    let (sent, mut peer) = tokio::join!(house.send("two"), async {
        let mut peer = house.admit().await;
        let request = peer.hear().await;
        assert_eq!(request["params"]["message"], "two");
        peer.answer(&request, json!({ "messageId": "m" })).await;
        peer
    });
    assert_eq!(sent, Ok(Sent::Delivered));

    for (details, expected) in [
        (json!({ "code": "OUTBOUND_DELIVERY_QUEUED" }), Ok(Sent::Unconfirmed)),
        (json!({ "partialDelivery": {} }), Ok(Sent::Unconfirmed)),
        (Value::Null, Err(Failure::Undeliverable)),
    ] {
        let (sent, ()) = tokio::join!(house.send("three"), async {
            let id = peer.hear().await["id"].take();
            let error = json!({ "code": "UNAVAILABLE", "message": HANDLE, "details": details });
            peer.say(json!({ "type": "res", "id": id, "ok": false, "error": error })).await;
        });
        assert_eq!(sent, expected);
    }

    assert_eq!(Pairing::load(house.dir.path()).unwrap().unwrap().token.expose_secret(), "renewed");
    let mode = |name| house.dir.path().join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("."), mode("device.json"), mode("token.json")], [0o700, 0o600, 0o600]);
}

#[tokio::test]
async fn a_slow_answer_is_named_and_reaches_no_later_caller() {
    let house = House::paired().await;
    let (value, (mut peer, late)) = tokio::join!(house.gateway.invoke("house", "a", json!({})), async {
        let mut peer = house.admit().await;
        let request = peer.hear().await;
        tokio::time::pause();
        tokio::time::advance(CALL_LIMIT).await;
        tokio::time::resume();
        (peer, request)
    });
    assert_eq!(value, Err(Failure::Slow));

    let (value, ()) = tokio::join!(house.gateway.invoke("house", "b", json!({})), async {
        let request = peer.hear().await;
        peer.answer(&late, json!({ "ok": true, "output": { "details": "late" } })).await;
        peer.say(json!({ "type": "event", "event": "chat", "payload": { "text": "private" } })).await;
        peer.answer(&request, json!({ "ok": true, "output": { "details": "mine" } })).await;
    });
    assert_eq!(value, Ok(json!("mine")));
}

#[tokio::test]
async fn callers_share_one_attempt_at_a_gateway_that_never_greets() {
    let house = House::paired().await;
    let (first, second, _silent) = tokio::join!(house.send("one"), house.send("two"), async {
        let socket = tokio_tungstenite::accept_async(house.listener.accept().await.unwrap().0).await.unwrap();
        tokio::time::pause();
        socket
    });
    assert_eq!([first, second], [Err(Failure::SlowToConnect), Err(Failure::SlowToConnect)]);
    assert!(house.listener.into_std().unwrap().accept().is_err(), "the second caller dialled too");
}

#[test]
fn a_tools_value_is_its_details_or_else_its_text() {
    let output = |details, text| json!({ "details": details, "content": [{ "type": "image" }, { "text": text }] });
    assert_eq!(tool_value("t", output(json!([]), "summary")), Ok(json!([])));
    assert_eq!(tool_value("t", output(json!({}), r#"{"a":1}"#)), Ok(json!({ "a": 1 })));
    assert_eq!(tool_value("t", output(Value::Null, "plain")), Ok(json!("plain")));
    assert!(tool_value("t", json!({ "isError": true, "details": [] })).is_err());
}

#[test]
fn an_address_of_another_kind_is_refused() {
    for address in ["http://127.0.0.1:18789", "127.0.0.1:18789", ""] {
        assert!(Address::parse(address).err().unwrap().to_string().contains("ws:// or wss://"), "{address}");
    }
}

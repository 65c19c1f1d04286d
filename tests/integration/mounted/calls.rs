//! Calls that reach a Gateway: who may make them, and their record.

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use tokio::sync::{mpsc, oneshot};

use super::{connect, text_of};
use crate::support::*;

const HANDLE: &str = "+15555550123";

/// A request's frame, and where to put the payload of its reply.
type Asked = (Value, oneshot::Sender<Value>);

/// A Gateway that admits anyone, and leaves every other request to the test.
async fn gateway() -> (String, mpsc::UnboundedReceiver<Asked>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (asked, requests)) = (format!("ws://{}", listener.local_addr().unwrap()), mpsc::unbounded_channel());
    let accept = move |upgrade: WebSocketUpgrade| async move { upgrade.on_upgrade(|socket| converse(socket, asked)) };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(accept)).into_future());
    (url, requests)
}

async fn converse(mut socket: WebSocket, asked: mpsc::UnboundedSender<Asked>) {
    let challenge = json!({"type": "event", "event": "connect.challenge", "payload": {"nonce": "n", "ts": 1}});
    socket.send(Message::text(challenge.to_string())).await.unwrap();
    while let Some(Ok(message)) = socket.recv().await {
        let Message::Text(text) = message else { continue };
        let request: Value = serde_json::from_str(&text).unwrap();
        let payload = if request["method"] == "connect" {
            let auth = json!({"deviceToken": "paired", "role": "operator", "scopes": request["params"]["scopes"]});
            json!({"type": "hello-ok", "protocol": 4, "auth": auth})
        } else {
            let (answer, answered) = oneshot::channel();
            asked.send((request.clone(), answer)).unwrap();
            answered.await.unwrap()
        };
        let reply = json!({"type": "res", "id": request["id"], "ok": true, "payload": payload});
        socket.send(Message::text(reply.to_string())).await.unwrap();
    }
}

#[tokio::test]
async fn a_call_is_audited_before_it_is_made_and_a_change_needs_more_than_a_read() {
    let (app, (url, mut requests)) = (App::start().await, gateway().await);
    let viewer = app.member("viewer").await;
    let files = EndpointFiles::new(app.workspace(), &["owner@example.com", &viewer.email], &url);
    belayer::bridge::gateway::pair(&url, &files.path("home"), "shared", "Belayer").await.unwrap();
    files.write("home/destinations.json", &json!({"sam": HANDLE}).to_string());
    let node = app.add_node_with(|settings| files.mount(settings)).await;
    let owner = app.owner().on(&node);
    let (operator, reader) = (connect(&owner, "home", "operate").await, connect(&owner, "home", "read").await);
    let viewer = connect(&viewer.on(&node), "home", "operate").await;
    let message = || json!({"to": "sam", "message": "Dinner is ready"});

    let listed = operator.tools().await.iter().find(|tool| tool["name"] == "send_message").unwrap();
    assert_eq!(listed["securitySchemes"][0]["scopes"], json!(["mcp:operate"]));
    let at_the_gateway = async {
        let (request, answer) = tokio::time::timeout(PATIENCE, requests.recv()).await.unwrap().unwrap();
        assert_includes(&request, json!({"method": "send", "params": {"to": HANDLE}}));
        let row = json!({"endpoint": "home", "tool": "send_message", "kind": "change", "origin": "mcp",
            "actor": "owner@example.com", "clientName": CLIENT_NAME, "clientId": operator.client_id});
        assert_includes(&app.audit("endpoint.called").await[0], row);
        answer.send(json!({"messageId": "1", "channel": "imessage"})).unwrap();
    };
    let (sent, ()) = tokio::join!(text_of(&operator, "send_message", message()), at_the_gateway);

    let challenge = reader.attempt("send_message", message()).await;
    assert_has(challenge.is(403).header("www-authenticate"), "insufficient_scope");
    assert_has(challenge.header("www-authenticate"), "oauth-protected-resource/mcp/home");
    assert_has(&viewer.refusal("send_message", message()).await, "Your role in this workspace is viewer");
    app.admin("set-plan --workspace $W --billing suspended").succeeds().await;
    assert_has(&operator.refusal("send_message", message()).await, "suspended");

    for assistant in [&operator, &reader, &viewer] {
        let at_the_gateway = async {
            let (request, answer) = tokio::time::timeout(PATIENCE, requests.recv()).await.unwrap().unwrap();
            assert_eq!(request["method"], "tools.invoke", "a refused call reached the Gateway");
            answer.send(json!({"ok": true, "output": {"details": {"sky": "overcast"}}})).unwrap();
        };
        assert_has(&tokio::join!(text_of(assistant, "weather", json!({})), at_the_gateway).0, "overcast");
    }
    assert_eq!(json!(app.audit("endpoint").await).each("tool"), ["send_message", "weather", "weather", "weather"]);
    let page = owner.get("/audit?action=endpoint").await;
    page.says("Endpoint called").says("send_message");
    let seen = format!("{sent} {listed} {}", json!(app.audit("").await));
    assert!(!seen.contains(HANDLE) && !json!(app.audit("").await).to_string().contains("Dinner"), "{seen}");

    let mut tools: Value = serde_json::from_str(&files.read("tools.json")).unwrap();
    tools["clientTools"] = json!({reader.client_id.as_str(): ["weather"]});
    files.write("tools.json", &tools.to_string());
    let restarted = app.add_node_with(|settings| files.mount(settings)).await;
    for (assistant, offered) in [(&reader, 2), (&viewer, 1)] {
        assert_eq!(assistant.on(&restarted).tools().await.len(), offered);
    }
}

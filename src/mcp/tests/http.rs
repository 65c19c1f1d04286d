use super::*;

#[tokio::test]
async fn other_methods_get_405_with_allow() {
    for method in ["GET", "DELETE", "PUT"] {
        let answer = Endpoint::new().send(request(method, &[], "")).await;
        assert_eq!((answer.status, answer.header("allow")), (405, "POST, OPTIONS"));
    }
}

#[tokio::test]
async fn the_reply_takes_a_form_that_the_client_accepts() {
    for (accept, expected) in [
        ("", (200, "application/json")),
        ("*/*", (200, "application/json")),
        ("text/event-stream, Application/JSON;q=0.5", (200, "application/json")),
        ("text/event-stream", (200, "text/event-stream")),
        ("application/json;q=0, text/event-stream", (200, "text/event-stream")),
        ("text/html", (406, "application/json")),
    ] {
        let answer = Endpoint::new().post(&[("accept", accept)], ping()).await;
        assert_eq!((answer.status, answer.header("content-type")), expected, "{accept}");
    }
}

#[tokio::test]
async fn the_body_must_be_plain_json() {
    let endpoint = Endpoint::new();
    let saved_on_windows = format!("\u{feff}{:#}\r\n", ping());
    assert_eq!(
        endpoint.post(&[("content-type", "Application/JSON; charset=utf-8")], saved_on_windows).await.status,
        200
    );
    assert_eq!(endpoint.post(&[("content-type", "text/plain")], ping()).await.status, 415);
    assert_eq!(endpoint.post(&[("content-encoding", "gzip")], ping()).await.status, 415);
}

#[tokio::test]
async fn the_body_limit_holds_with_or_without_a_length() {
    for (size, status) in [(MAX_BODY_BYTES, 200), (MAX_BODY_BYTES + 1, 413)] {
        let pieces = [ping().to_string(), " ".repeat(size - ping().to_string().len())];
        assert_eq!(Endpoint::new().post(&[], pieces.concat()).await.status, status);
        let chunked = Body::from_stream(futures_util::stream::iter(pieces.map(std::io::Result::Ok)));
        assert_eq!(Endpoint::new().send(request("POST", &[], chunked)).await.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_never_arrives_times_out() {
    assert_eq!(Endpoint::new().send(request("POST", &[], endless_body())).await.status, 408);
}

#[tokio::test]
async fn malformed_messages_get_their_codes_and_are_logged() {
    let endpoint = Endpoint::new();
    let cases: [(&[u8], i64); 11] = [
        (b"", -32700),
        (b"{\"jsonrpc\":", -32700),
        (b"[{}", -32700),
        (b"\"\xff\"", -32700),
        (b"7", -32600),
        (b"[]", -32600),
        (br#"{"id":1,"method":"ping"}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":1}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/list"}"#, -32600),
        (br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["echo"]}"#, -32602),
    ];
    for (body, code) in cases {
        assert_eq!(endpoint.send(request("POST", &[], body)).await.fault(), (400, code), "{}", body.escape_ascii());
    }
    assert_eq!(endpoint.0.catalogue().refusals.lock().unwrap().len(), cases.len());
}

#[tokio::test]
async fn a_clients_words_reach_the_log_short_and_escaped() {
    let endpoint = Endpoint::new();
    endpoint.post(&[], rpc("logging/setLevel", json!({}))).await;
    endpoint.post(&[], call(&format!("a\0\n{}", "b".repeat(5000)))).await;
    let expected = format!(r#"There is no tool "a\0\n{}…"."#, "b".repeat(97));
    assert_eq!(*endpoint.0.catalogue().refusals.lock().unwrap(), [expected]);
}

#[tokio::test]
async fn notifications_and_responses_are_accepted_and_run_nothing() {
    for body in [
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "method": "tools/call", "params": { "name": "outage" } }),
        json!({ "jsonrpc": "2.0", "id": 1, "result": null }),
        json!([{ "jsonrpc": "2.0", "id": 1, "error": {} }]),
    ] {
        let answer = Endpoint::new().post(&[], body).await;
        assert_eq!((answer.status, &*answer.text), (202, ""));
    }
}

#[tokio::test]
async fn ids_are_echoed_exactly() {
    for id in ["0", "-3", "123456789012345678901234567890", r#""a\"é""#] {
        let answer = Endpoint::new().post(&[], format!(r#"{{"jsonrpc":"2.0","method":"ping","id": {id} }}"#)).await;
        assert_eq!(answer.text, format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    }
}

use futures_util::{FutureExt, StreamExt};

use super::*;

fn with_progress(tool: &str) -> String {
    rpc("tools/call", json!({ "name": tool, "_meta": { "progressToken": "p" } })).to_string()
}

#[tokio::test]
async fn a_structured_result_is_the_same_json_twice() {
    for (arguments, expected) in [(json!({ "a": "\"é\n" }), json!({ "a": "\"é\n" })), (Value::Null, json!({}))] {
        let params = json!({ "name": "echo", "arguments": arguments });
        let result = Endpoint::new().modern(&[], "tools/call", params).await.result();
        assert_eq!(result["structuredContent"], expected);
        assert_eq!(result["content"], json!([{ "type": "text", "text": expected.to_string() }]));
        assert_eq!([&result["resultType"], &result["_meta"]["by"]], ["complete", "writer"]);
    }
}

#[tokio::test]
async fn progress_rises_and_ends_with_the_result() {
    let answer = Endpoint::new().post(&[], with_progress("steps")).await;
    let [one, two, last] = answer.events().try_into().unwrap();
    assert_eq!(answer.header("x-accel-buffering"), "no");
    assert_eq!(one["params"], json!({ "progressToken": "p", "progress": 1, "message": "one" }));
    assert_eq!(two["params"], json!({ "progressToken": "p", "progress": 2, "message": "two" }));
    assert_eq!((&last["id"], &last["result"]["isError"]), (&json!(1), &json!(false)));
}

#[tokio::test]
async fn a_stream_needs_a_token_a_willing_client_and_a_report() {
    for (headers, body) in [
        (&[][..], call("steps").to_string()),
        (&[("accept", "*/*")], with_progress("steps")),
        (&[], with_progress("echo")),
    ] {
        assert_eq!(Endpoint::new().post(headers, body).await.result()["isError"], false);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_reports_at_once_and_is_kept_alive() {
    let endpoint = Endpoint::new();
    let mut events = endpoint.open(request("POST", &[], with_progress("wait"))).await.into_body().into_data_stream();
    let mut next = async || events.next().await.map(|event| String::from_utf8(event.unwrap().into()).unwrap());
    assert!(next().await.unwrap().contains(r"Waiting\nfor a person"));
    assert_eq!(next().await.unwrap(), ":\n\n");
    endpoint.0.catalogue().gate.add_permits(1);
    assert!(next().await.unwrap().contains("structuredContent"));
    assert_eq!(next().await, None);
}

#[tokio::test]
async fn hanging_up_drops_the_call() {
    let endpoint = Endpoint::new();
    let waiting = || Arc::strong_count(&endpoint.0.catalogue().waiting) - 1;
    let streamed = endpoint.open(request("POST", &[], with_progress("wait"))).await;
    let mut plain = Box::pin(endpoint.post(&[], call("wait")));
    assert!(plain.as_mut().now_or_never().is_none());
    assert_eq!(waiting(), 2);
    drop((streamed, plain));
    assert_eq!(waiting(), 0);
}

#[tokio::test]
async fn a_refusal_keeps_its_status_until_the_stream_has_begun() {
    let (endpoint, reader) = (Endpoint::new(), [("authorization", "Bearer reader")]);
    assert_eq!(endpoint.post(&reader, with_progress("steps")).await.status, 403);

    let response = endpoint.open(request("POST", &reader, with_progress("wait"))).await;
    endpoint.0.catalogue().gate.add_permits(1);
    let result = &Answer::read(response).await.events()[1]["result"];
    assert!(result["_meta"]["mcp/www_authenticate"][0].as_str().unwrap().contains(METADATA_URL));
}

#[tokio::test]
async fn only_a_client_that_declared_it_is_sent_to_a_page() {
    let ask = async |elicitation: Value| {
        let meta = json!({ "io.modelcontextprotocol/clientCapabilities": { "elicitation": elicitation } });
        Endpoint::new().modern(&[], "tools/call", json!({ "name": "page", "_meta": meta })).await.result()
    };
    let asked = ask(json!({ "url": {} })).await;
    assert_eq!([&asked["resultType"], &asked["requestState"]], ["input_required", "s1"]);
    let params = json!({ "mode": "url", "url": "https://belayer.example/a", "message": "Decide." });
    assert_eq!(asked["inputRequests"], json!({ "open_url": { "method": "elicitation/create", "params": params } }));
    assert_eq!(ask(json!({ "form": {} })).await["content"][0]["text"], "Decide.\nhttps://belayer.example/a");
}

#[tokio::test]
async fn a_retry_brings_back_the_state_and_the_answer() {
    let retry = async |responses: Value| {
        let params = json!({ "name": "page", "requestState": "s1", "inputResponses": responses });
        Endpoint::new().modern(&[], "tools/call", params).await
    };
    for (responses, text) in [
        (json!({ "open_url": { "action": "accept" }, "extra": {} }), "s1 true"),
        (json!({ "open_url": { "action": "decline" } }), "s1 false"),
        (json!({}), "s1 false"),
    ] {
        assert_eq!(retry(responses).await.result()["content"][0]["text"], text);
    }
    assert_eq!(retry(json!({ "open_url": 1 })).await.fault(), (200, -32602));
}

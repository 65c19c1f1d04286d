use super::*;

/// A call at 2026-07-28 from a client that can open a page. `retry` is the earlier result, and what its user chose.
async fn call(assistant: &Assistant, tool: &str, arguments: &Value, retry: Option<(&Value, &str)>) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"url": {}}},
    });
    let mut params = json!({"name": tool, "arguments": arguments, "_meta": meta});
    if let Some((earlier, action)) = retry {
        params["requestState"] = earlier["requestState"].clone();
        params["inputResponses"] = json!({"open_url": {"action": action}});
    }
    let request = assistant.node.post("/mcp").bearer_auth(&assistant.access_token).header("mcp-name", tool);
    let request = request.header("mcp-protocol-version", "2026-07-28").header("mcp-method", "tools/call");
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    request.json(&body).fetch().await.is(200).json()["result"].take()
}

fn page_in(result: &Value) -> Value {
    assert_eq!(result["resultType"], "input_required", "{result}");
    json!({"approvalId": result["inputRequests"]["open_url"]["params"]["url"].str().rsplit('/').next()})
}

#[tokio::test]
async fn a_client_that_can_open_a_page_is_sent_there_and_its_retry_runs_nothing_twice() {
    let app = App::start().await;
    let (runner, assistant) = tokio::join!(app.owner().enroll(DESK), app.owner().connect("operate", "low"));
    let command = json!({"device": DESK, "command": "sh -c 'echo ran >> runs; echo hello'"});
    let first = call(&assistant, "run_command", &command, None).await;
    let declined = call(&assistant, "run_command", &command, Some((&first, "decline"))).await;
    assert_eq!(declined["structuredContent"]["runState"], "awaiting_approval");

    let response = json!({"approvalId": page_in(&first)["approvalId"], "response": "once"});
    let second = call(&assistant, "respond_to_approval", &response, None).await;
    let page = page_in(&second);
    let (decided, ()) = tokio::join!(
        call(&assistant, "respond_to_approval", &response, Some((&second, "accept"))),
        app.owner().decide(&page, "once")
    );
    assert_eq!(decided["structuredContent"]["status"], "approved");

    for _ in 0..2 {
        let done = call(&assistant, "run_command", &command, Some((&first, "accept"))).await;
        assert_includes(&done["structuredContent"], json!({"outcome": "completed", "turnComplete": true}));
        assert_has(done["structuredContent"]["text"].str(), "hello");
    }
    assert_eq!(runner.file("runs").as_deref(), Some("ran\n"));
    assert_eq!(app.audit("approval.decided").await.len(), 1);

    let outsider = app.outsider().await.connect("operate", "high").await;
    assert_eq!(call(&outsider, "run_command", &command, Some((&first, "accept"))).await["isError"], true);
}

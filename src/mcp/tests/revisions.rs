use super::*;

#[tokio::test]
async fn initialize_negotiates_a_revision_that_has_a_handshake() {
    for (wanted, given) in [
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("2024-11-05", "2025-11-25"),
        (MODERN, "2025-11-25"),
    ] {
        let body = rpc("initialize", json!({ "protocolVersion": wanted }));
        let result = Endpoint::new().post(&[("mcp-protocol-version", wanted)], body).await.result();
        assert_eq!((&result["protocolVersion"], &result["instructions"]), (&json!(given), &json!("Be careful.")));
    }
}

#[tokio::test]
async fn an_unknown_version_is_told_the_known_ones() {
    let answer = Endpoint::new().post(&[("mcp-protocol-version", "2030-01-01")], ping()).await;
    assert_eq!(answer.fault(), (400, -32022));
    let supported = [MODERN, "2025-11-25", "2025-06-18", "2025-03-26"];
    assert_eq!(answer.json()["error"]["data"], json!({ "requested": "2030-01-01", "supported": supported }));
}

#[tokio::test]
async fn modern_headers_must_mirror_the_body() {
    for header in [
        ("mcp-protocol-version", ""),
        ("mcp-protocol-version", "2025-11-25"),
        ("mcp-method", ""),
        ("mcp-method", "Tools/Call"),
        ("mcp-name", ""),
        ("mcp-name", "write"),
        ("mcp-name", "=?base64?!?="),
        ("mcp-name", "é"),
    ] {
        let answer = Endpoint::new().modern(&[header], "tools/call", json!({ "name": "echo" })).await;
        assert_eq!((answer.fault(), &answer.json()["id"]), ((400, -32020), &json!(1)), "{header:?}");
    }
}

#[tokio::test]
async fn modern_requests_must_carry_their_meta() {
    let endpoint = Endpoint::new();
    assert_eq!(endpoint.post(&[("mcp-protocol-version", MODERN)], call("echo")).await.fault(), (400, -32602));
    let params = json!({ "_meta": { "io.modelcontextprotocol/clientCapabilities": null } });
    assert_eq!(endpoint.modern(&[], "tools/list", params).await.fault(), (400, -32602));
}

#[tokio::test]
async fn modern_listings_say_how_they_may_be_cached() {
    let encoded_uri = [("mcp-name", "=?base64?dWk6Ly9jYWbDqQ==?=")];
    for method in ["server/discover", "tools/list", "resources/list", "resources/templates/list", "resources/read"] {
        let result = Endpoint::new().modern(&encoded_uri, method, json!({ "uri": "ui://café" })).await.result();
        assert_eq!((&result["resultType"], &result["cacheScope"]), (&json!("complete"), &json!("private")), "{method}");
        assert!(result["ttlMs"].is_u64());
    }
}

#[tokio::test]
async fn each_era_has_its_own_codes_for_what_is_missing() {
    let (endpoint, gone) = (Endpoint::new(), json!({ "uri": "ui://gone" }));
    assert_eq!(endpoint.post(&[], rpc("server/discover", json!({}))).await.fault(), (200, -32601));
    assert_eq!(endpoint.modern(&[], "ping", json!({})).await.fault(), (404, -32601));
    assert_eq!(endpoint.post(&[], rpc("resources/read", gone.clone())).await.fault(), (200, -32002));
    assert_eq!(endpoint.modern(&[("mcp-name", "ui://gone")], "resources/read", gone).await.fault(), (200, -32602));
}

#[tokio::test]
async fn tools_are_listed_on_one_page_with_their_scopes_in_both_places() {
    let endpoint = Endpoint::new();
    let tool = &endpoint.post(&[], rpc("tools/list", json!({ "cursor": "" }))).await.result()["tools"][0];
    let schemes = json!([{ "type": "oauth2", "scopes": ["mcp:read"] }]);
    assert_eq!((&tool["securitySchemes"], &tool["_meta"]["securitySchemes"]), (&schemes, &schemes));
    assert_eq!(endpoint.post(&[], rpc("tools/list", json!({ "cursor": "2" }))).await.fault(), (200, -32602));
}

#[tokio::test]
async fn a_batch_answers_each_request_by_itself() {
    let notification = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    let batch = json!([call("echo"), notification, call("write"), 7, rpc("initialize", json!({}))]);
    let answer = Endpoint::new().post(&[("authorization", "Bearer reader")], batch).await;
    let [echo, write, number, initialize]: [Value; 4] = serde_json::from_str(&answer.text).unwrap();
    assert_eq!((answer.status, &echo["result"]["isError"]), (200, &json!(false)));
    assert!(write["result"]["_meta"]["mcp/www_authenticate"].is_array());
    assert_eq!([&number["error"]["code"], &initialize["error"]["code"]], [-32600, -32600]);
}

#[tokio::test]
async fn a_batch_of_nothing_but_refusals_gets_their_status() {
    assert_eq!(Endpoint::new().post(&[("authorization", "Bearer reader")], json!([call("write")])).await.status, 403);
}

#[tokio::test]
async fn batches_are_bounded_and_only_for_the_oldest_revision() {
    let endpoint = Endpoint::new();
    assert_eq!(endpoint.post(&[], json!(vec![ping(); MAX_BATCH])).await.json().as_array().unwrap().len(), MAX_BATCH);
    assert_eq!(endpoint.post(&[], json!(vec![ping(); MAX_BATCH + 1])).await.fault(), (400, -32600));
    assert_eq!(endpoint.post(&[("mcp-protocol-version", "2025-06-18")], json!([ping()])).await.fault(), (400, -32600));
}

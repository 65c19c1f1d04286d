use super::*;

#[tokio::test]
async fn a_missing_token_is_challenged_before_the_body_is_read() {
    for method in ["POST", "GET", "DELETE"] {
        let answer = Endpoint::new().send(request(method, &[("authorization", "")], endless_body())).await;
        let challenge = format!(r#"Bearer resource_metadata="{METADATA_URL}", scope="mcp:read""#);
        assert_eq!((answer.status, answer.header("www-authenticate")), (401, &*challenge));
    }
}

#[tokio::test]
async fn a_bad_token_is_told_why_in_a_valid_header() {
    let answer = Endpoint::new().post(&[("authorization", "Bearer old")], ping()).await;
    assert_eq!(answer.status, 401);
    let reason = r#"error="invalid_token", error_description="The 'token'??has expired?""#;
    assert!(answer.header("www-authenticate").ends_with(reason));
}

#[tokio::test]
async fn only_the_bearer_scheme_counts_in_any_case() {
    for (value, status) in [("bearer writer", 200), ("BEARER   writer ", 200), ("Basic writer", 401), ("Bearer ", 401)]
    {
        assert_eq!(Endpoint::new().post(&[("authorization", value)], ping()).await.status, status, "{value}");
    }
}

#[tokio::test]
async fn refusals_that_a_new_token_cannot_mend_carry_no_challenge() {
    for (token, body, expected) in [
        ("Bearer stranger", ping(), (403, "access_denied", "")),
        ("Bearer eager", ping(), (429, "rate_limited", "7")),
        ("Bearer unlucky", ping(), (503, "temporarily_unavailable", "5")),
        ("Bearer writer", call("outage"), (503, "temporarily_unavailable", "5")),
    ] {
        let answer = Endpoint::new().post(&[("authorization", token)], body).await;
        assert_eq!((answer.status, answer.json()["error"].as_str().unwrap(), answer.header("retry-after")), expected);
        assert_eq!(answer.header("www-authenticate"), "");
    }
}

#[tokio::test]
async fn a_write_with_a_read_token_is_challenged_in_the_header_and_the_result() {
    let answer = Endpoint::new().post(&[("authorization", "Bearer reader")], call("write")).await;
    let challenge = answer.header("www-authenticate");
    assert_eq!(answer.status, 403);
    assert!(challenge.contains(r#"scope="mcp:operate", error="insufficient_scope""#));
    assert_eq!(answer.result()["_meta"]["mcp/www_authenticate"], json!([challenge]));
    assert_eq!(answer.result()["isError"], true);
}

#[tokio::test]
async fn a_tool_that_is_not_offered_is_neither_listed_nor_callable() {
    let (endpoint, guest) = (Endpoint::new(), [("authorization", "Bearer guest")]);
    let mut everything = endpoint.modern(&[], "tools/list", json!({})).await.result();
    assert_eq!(everything["tools"].as_array().unwrap().len(), TOOLS.len());
    everything["tools"].as_array_mut().unwrap().truncate(1);
    assert_eq!(endpoint.modern(&guest, "tools/list", json!({})).await.result(), everything);
    assert_eq!(
        endpoint.post(&guest, rpc("tools/list", json!({}))).await.result(),
        json!({ "tools": everything["tools"] })
    );
    assert_eq!(endpoint.post(&guest, call("write")).await.fault(), (200, -32602));
}

#[tokio::test]
async fn known_origins_may_read_even_a_challenge() {
    for origin in [
        "https://belayer.example",
        "https://intranet.example",
        "chrome-extension://abc",
        "https://claude.ai",
        "http://localhost:6274",
        "http://[::1]:1",
    ] {
        let answer = Endpoint::new().post(&[("origin", origin), ("authorization", "")], ping()).await;
        assert_eq!((answer.status, answer.header("access-control-allow-origin")), (401, origin));
        assert!(answer.header("access-control-expose-headers").contains("WWW-Authenticate"));
    }
}

#[tokio::test]
async fn other_origins_are_refused() {
    for origin in [
        "null",
        "http://belayer.example",
        "https://belayer.example:8443",
        "https://claude.ai.other.example",
        "http://localhost.other.example",
        "chrome-extension://other",
    ] {
        for method in ["POST", "OPTIONS"] {
            let answer = Endpoint::new().send(request(method, &[("origin", origin)], ping().to_string())).await;
            assert_eq!((answer.status, answer.header("access-control-allow-origin")), (403, ""), "{origin}");
        }
    }
}

#[tokio::test]
async fn a_preflight_needs_no_token() {
    let wanted = "authorization, mcp-method";
    let headers = [("authorization", ""), ("origin", "https://claude.ai"), ("access-control-request-headers", wanted)];
    let answer = Endpoint::new().send(request("OPTIONS", &headers, "")).await;
    assert_eq!((answer.status, answer.header("access-control-allow-headers")), (204, wanted));
    assert_eq!(answer.header("access-control-allow-origin"), "https://claude.ai");
}

#[test]
fn the_public_documents_are_named_after_the_host_and_hold_no_instructions() {
    let Endpoint(server) = Endpoint::new();
    let card = server.server_card("https://work.example.org/mcp");
    assert_eq!(card["name"], "org.example.work/belayer");
    assert_eq!(card["remotes"][0]["url"], "https://work.example.org/mcp");
    assert!(!card.to_string().contains("careful"));
    assert_eq!(server.server_card("http://[::1]:8080/mcp")["name"], "localhost/belayer");
    let catalog = server.ai_catalog("https://work.example.org/mcp/server-card");
    assert_eq!(catalog["entries"][0]["identifier"], "urn:air:work.example.org:mcp:belayer");
}

//! What a connector meets at `/mcp`.

use reqwest::Method;

use super::*;

const WRITES: [&str; 5] = ["send_prompt", "run_command", "cancel_session", "respond_to_approval", "answer_question"];

#[tokio::test]
async fn no_token_gets_a_challenge_without_an_error_and_an_expired_one_invalid_token() {
    let app = App::start().await;
    let metadata = format!("{}/.well-known/oauth-protected-resource/mcp", app.url);
    let assistant = app.owner().connect("read", "low").await;
    app.pass(app.core.settings.access_token_ttl.try_into().unwrap()).await;
    for (method, path) in
        [(Method::GET, "/mcp"), (Method::POST, "/mcp"), (Method::HEAD, "/mcp"), (Method::POST, "/mcp/")]
    {
        let request = || app.request(method.clone(), path);
        for (request, error) in
            [(request(), None), (request().bearer_auth(&assistant.access_token), Some("invalid_token"))]
        {
            let refused = request.fetch().await;
            let told = ["resource_metadata", "scope", "error"].map(|name| challenge(refused.is(401), name));
            assert_eq!(told, [Some(metadata.as_str()), Some(BOTH), error]);
        }
    }
}

#[tokio::test]
async fn a_get_with_a_token_is_405_with_allow() {
    let app = App::start().await;
    let assistant = app.owner().connect("read", "low").await;
    for method in [Method::GET, Method::DELETE] {
        let request = app.request(method, "/mcp").bearer_auth(&assistant.access_token);
        assert_has(request.header("accept", "text/event-stream").fetch().await.is(405).header("allow"), "POST");
    }
}

#[tokio::test]
async fn a_write_with_a_read_token_is_challenged_only_if_new_consent_would_mend_it() {
    let app = App::start().await;
    let mut reader = app.owner().connect("read", "low").await;
    let viewer = app.member("viewer").await.connect("read", "low").await;
    let mut wanted = String::new();
    for tool in WRITES {
        let refused = reader.attempt(tool, json!({})).await;
        assert_eq!(challenge(refused.is(403), "error"), Some("insufficient_scope"));
        assert_eq!(refused.json()["result"]["_meta"]["mcp/www_authenticate"][0], refused.header("www-authenticate"));
        wanted = challenge(&refused, "scope").unwrap().into();

        let result = viewer.attempt(tool, json!({})).await.is(200).says("viewer").json();
        assert_includes(&result["result"], json!({"isError": true, "_meta": null}));
    }
    connect(&app, &mut reader, &[("scope", Some(&wanted))]).await;
    let _link = app.owner().enroll_by_hand("front-desk").await.connect().await;
    assert_eq!(reader.run("front-desk", "sh -c 'echo hello'").await["runState"], "awaiting_approval");
}

#[tokio::test]
async fn with_the_database_down_nothing_tells_a_client_to_drop_its_tokens() {
    let app = App::start().await;
    let (assistant, node) = (app.owner().connect("read", "low").await, app.add_node().await);
    let code = code_in(&app.owner().consent(&assistant.authorize_url(), "read", "low").await);
    node.core.db.close().await;
    let cut_off = assistant.on(&node);
    for reply in [
        cut_off.attempt("whoami", json!({})).await,
        cut_off.refresh().await,
        cut_off.exchange(&code).await,
        register(&node, &json!({"redirect_uris": [REDIRECT_URI]})).await,
        node.post("/oauth/revoke").fields(&[("token", &assistant.refresh_token)]).fetch().await,
    ] {
        assert_eq!(reply.is(503).json()["error"], "temporarily_unavailable");
        assert_eq!((reply.header("www-authenticate"), reply.header("retry-after")), ("", "5"));
    }
    app.owner().on(&node).get(&assistant.authorize_url()).await.is(503);
    assistant.refresh().await.is(200);
    assistant.exchange(&code).await.is(200);
}

fn assert_flat(schema: &Value, path: &str) {
    assert!(schema["type"].is_string() && schema["type"] != "null", "{path} has no single type: {schema}");
    for keyword in ["$ref", "$defs", "anyOf", "oneOf", "allOf", "not", "nullable"] {
        assert!(schema.get(keyword).is_none(), "{path} has {keyword}");
    }
    assert!(schema["type"] != "array" || schema["items"].is_object(), "{path} does not describe its items");
    let nested = ["items", "additionalProperties"].into_iter().filter_map(|name| Some((name, schema.get(name)?)));
    let properties = schema["properties"].as_object().into_iter().flatten();
    for (name, inner) in properties.map(|(name, inner)| (name.as_str(), inner)).chain(nested) {
        assert_flat(inner, &format!("{path}.{name}"));
    }
}

#[tokio::test]
async fn tools_have_flat_schemas_titles_honest_annotations_and_security_schemes() {
    let app = App::start().await;
    let reader = app.owner().connect("read", "low").await;
    let tools = reader.tools().await;
    assert!(WRITES.iter().all(|write| tools.iter().any(|tool| tool["name"] == *write)));
    for tool in tools {
        let name = tool["name"].str();
        for schema in [&tool["inputSchema"], &tool["outputSchema"]] {
            assert!(schema["type"] == "object" && schema["properties"].is_object(), "{name}: {schema}");
            assert_flat(schema, name);
        }
        assert!(!tool["title"].str().is_empty() && (1..2_048).contains(&tool["description"].str().len()), "{name}");
        let writes = reader.attempt(name, json!({})).await.status == 403;
        assert_eq!(writes, WRITES.contains(&name), "{name}");
        let schemes = json!([{"type": "oauth2", "scopes": [if writes { "mcp:operate" } else { READ }]}]);
        let annotations = json!({"readOnlyHint": !writes, "destructiveHint": writes && name != "answer_question"});
        assert_includes(
            tool,
            json!({"annotations": annotations, "securitySchemes": schemes, "_meta": {"securitySchemes": schemes}}),
        );
    }
}

/// A result, once its text is seen to hold the same and to fit.
async fn read_both(assistant: &Assistant, tool: &str, arguments: Value) -> Value {
    let result = assistant.attempt(tool, arguments).await.is(200).json()["result"].take();
    let [block] = result["content"].list() else { panic!("{result}") };
    let text = block["text"].str();
    assert!(text.chars().count() < 40_000, "{tool} gave {} characters", text.chars().count());
    assert_eq!(serde_json::from_str(text).ok().as_ref(), Some(&result["structuredContent"]), "{text:.300}");
    result["structuredContent"].clone()
}

#[tokio::test]
async fn text_and_structured_content_are_each_complete_and_fit_with_a_cursor_for_the_rest() {
    let app = App::start().await;
    let _runner = app.owner().enroll("front-desk").await;
    let (trusted, careful) =
        (app.owner().connect("operate", "high").await, app.owner().connect("operate", "none").await);
    // Quotes double in length as JSON.
    let command = r#"sh -c 'head -c 60000 /dev/zero | tr "\0" "\42"'"#;
    let mut progress = read_both(&trusted, "run_command", json!({"device": "front-desk", "command": command})).await;
    let mut output = progress["text"].str().to_owned();
    while progress["turnComplete"] == false {
        progress = read_both(&trusted, "wait_for_messages", after(&progress)).await;
        output.push_str(progress["text"].str());
    }
    assert_has(&output, &"\"".repeat(60_000));
    assert!(read_both(&trusted, "read_transcript", session_of(&progress)).await["nextCursor"].is_string());

    for number in 0..6 {
        // As long as a command and its reason may be.
        let (command, reason) = (format!("echo {number} '{}'", "\"".repeat(7_990)), "\"".repeat(1_000));
        let arguments = json!({"device": "front-desk", "command": command, "reason": reason});
        let asked = read_both(&careful, "run_command", arguments).await;
        for tool in ["get_session_status", "watch_session", "wait_for_messages", "read_transcript"] {
            read_both(&careful, tool, session_of(&asked)).await;
        }
    }
    for tool in ["list_pending_approvals", "list_org_pending"] {
        let mut page = read_both(&careful, tool, json!({})).await;
        let mut listed = page["approvals"].list().len();
        while page["nextCursor"].is_string() {
            page = read_both(&careful, tool, json!({"cursor": page["nextCursor"]})).await;
            listed += page["approvals"].list().len();
        }
        assert_eq!(listed, 6, "{tool}");
    }
}

#[tokio::test]
async fn a_batch_runs_what_the_token_allows_and_challenges_the_rest() {
    let app = App::start().await;
    let reader = app.owner().connect("read", "low").await;
    let call = |tool: &str| json!({"jsonrpc": "2.0", "id": tool, "method": "tools/call", "params": {"name": tool}});
    // 2025-03-26, the one revision with batches, has no version header.
    let send = |batch: Value| app.post("/mcp").bearer_auth(&reader.access_token).json(&batch).fetch();
    let replies = send(json!([call("whoami"), call("run_command"), call("list_devices")])).await.is(200).json();
    assert_eq!(replies.each("id"), ["whoami", "run_command", "list_devices"]);
    assert_eq!(replies[0]["result"]["structuredContent"]["workspace"], "Acme");
    assert_has(replies[1]["result"]["_meta"]["mcp/www_authenticate"][0].str(), "insufficient_scope");
    assert_eq!(replies[2]["result"]["structuredContent"]["devices"], json!([]));
    assert_eq!(challenge(send(json!([call("run_command")])).await.is(403), "scope"), Some(BOTH));
}

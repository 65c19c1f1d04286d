//! Ways in which connectors have failed against other MCP servers. Each test cites a public report of its kind.

use belayer::domain::connections::vendors;
use reqwest::Method;

use crate::support::*;

async fn connected() -> (App, Assistant) {
    let app = App::start().await;
    let assistant = app.owner().connect("operate", "low").await;
    (app, assistant)
}

async fn code_for(app: &App, authorize_url: &str) -> String {
    app.owner().consent(authorize_url, "operate", "low").await.is(303).redirect_parameter("code").unwrap()
}

fn ping() -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": "ping"})
}

/// The document that a 401 points to.
async fn metadata_from(app: &App, challenge: &Reply) -> Value {
    let (_, rest) = challenge.is(401).header("www-authenticate").split_once("resource_metadata=\"").unwrap();
    app.get(rest.split('"').next().unwrap()).fetch().await.is(200).json()
}

// https://github.com/anthropics/claude-ai-mcp/issues/486
#[tokio::test]
async fn a_connector_that_guesses_the_endpoints_at_the_root_gets_in() {
    let app = App::start().await;
    let registration = json!({"redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none"});
    let mut assistant = Assistant::register(&app).await;
    assistant.client_id =
        app.post("/register").json(&registration).fetch().await.is(201).json()["client_id"].str().into();
    let code = code_for(&app, assistant.authorize_url().strip_prefix("/oauth").unwrap()).await;
    let grant = [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", VERIFIER)];
    assistant.keep(&app.post("/token").fields(&grant).fetch().await);
    assert_eq!(assistant.call("whoami", json!({})).await["workspace"], "Acme");
}

// https://github.com/jimprosser/obsidian-web-mcp/issues/1
#[tokio::test]
async fn the_address_works_when_pasted_without_its_path() {
    let app = App::start().await;
    let metadata = metadata_from(&app, &app.post("/").json(&ping()).fetch().await).await;
    assert_includes(&metadata, json!({"resource": format!("{}/", app.url), "authorization_servers": [app.url]}));
    let mut assistant = Assistant::register(&app).await;
    let url = format!("{}&{}", assistant.authorize_url(), encode(&[("resource", metadata["resource"].str())]));
    assistant.keep(&assistant.exchange(&code_for(&app, &url).await).await);

    let request = |method| app.request(method, "/").bearer_auth(&assistant.access_token);
    assert_eq!(request(Method::POST).json(&ping()).fetch().await.is(200).json()["result"], json!({}));
    request(Method::GET).header("accept", "text/event-stream").fetch().await.is(405);
    request(Method::POST).header("origin", "https://other.example").json(&ping()).fetch().await.is(403);
    // A sign-in is no token, and a browser still gets the console.
    app.owner().send(app.post("/").json(&ping())).await.is(401);
    app.owner().visit("/").await.is(200).says("Devices");
}

// https://github.com/zoho/analytics-mcp-server/pull/22
#[tokio::test]
async fn a_trailing_slash_or_a_query_is_served_without_a_redirect() {
    let (app, assistant) = connected().await;
    for path in ["/mcp", "/mcp/", "/mcp?client=grok"] {
        app.post(path).bearer_auth(&assistant.access_token).json(&ping()).fetch().await.is(200);
    }
}

// https://github.com/amekala/ads-mcp/issues/11
#[tokio::test]
async fn the_resource_is_exactly_the_mcp_url_wherever_a_client_looks() {
    let app = App::start().await;
    let issuer = app.get("/.well-known/oauth-authorization-server").fetch().await.json()["issuer"].take();
    for path in ["/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"] {
        let expected = json!({"resource": format!("{}/mcp", app.url), "authorization_servers": [issuer]});
        assert_includes(&app.get(path).fetch().await.is(200).json(), expected);
    }
}

// https://github.com/juspay/juspay-mcp/pull/122
#[tokio::test]
async fn openid_discovery_finds_nothing_that_a_strict_client_would_reject() {
    let app = App::start().await;
    for path in [
        "/.well-known/openid-configuration",
        "/.well-known/openid-configuration/mcp",
        "/mcp/.well-known/openid-configuration",
    ] {
        app.get(path).fetch().await.is(404);
    }
}

// https://github.com/supabase/auth/issues/2628
#[tokio::test]
async fn offline_access_is_offered_by_the_issuer_and_widens_nothing() {
    let app = App::start().await;
    let scopes = async |path| app.get(path).fetch().await.json()["scopes_supported"].take();
    assert_eq!(
        scopes("/.well-known/oauth-authorization-server").await,
        json!(["mcp:read", "mcp:operate", "offline_access"])
    );
    assert_eq!(scopes("/.well-known/oauth-protected-resource").await, json!(["mcp:read", "mcp:operate"]));

    let mut assistant = Assistant::register(&app).await;
    let url = format!("{}&scope=mcp:read+offline_access&prompt=consent", assistant.authorize_url());
    let form = app.owner().visit(&url).await.form("/oauth/consent").set("decision", "allow");
    assistant.keep(&assistant.exchange(&app.owner().submit(form).await.redirect_parameter("code").unwrap()).await);
    let refresh =
        [("grant_type", "refresh_token"), ("refresh_token", &assistant.refresh_token), ("scope", "offline_access")];
    assert_eq!(assistant.token(&refresh).await.is(200).json()["scope"], "mcp:read");
}

// https://github.com/brendanlong/lion-reader/pull/736
#[tokio::test]
async fn a_probe_by_any_method_gets_the_challenge() {
    let app = App::start().await;
    for method in [Method::HEAD, Method::GET, Method::DELETE] {
        let challenge = app.request(method, "/mcp").fetch().await;
        assert_eq!(metadata_from(&app, &challenge).await["resource"], format!("{}/mcp", app.url));
    }
}

// https://github.com/FlowFuse/flowfuse/issues/8573
#[tokio::test]
async fn a_probe_of_any_content_type_gets_the_challenge() {
    let app = App::start().await;
    for kind in ["application/octet-stream", "application/x-www-form-urlencoded", ""] {
        let challenge = app.post("/mcp").header("content-type", kind).header("accept", "text/html").fetch().await;
        assert_eq!(metadata_from(&app, &challenge).await["resource"], format!("{}/mcp", app.url));
    }
}

// https://github.com/IBM/mcp-context-forge/pull/3993
#[tokio::test]
async fn an_empty_bearer_counts_as_no_token() {
    let app = App::start().await;
    let plain = app.post("/mcp").json(&ping()).fetch().await;
    for value in ["Bearer", "Bearer ", ""] {
        let challenge = app.post("/mcp").header("authorization", value).json(&ping()).fetch().await;
        assert_eq!(challenge.is(401).header("www-authenticate"), plain.header("www-authenticate"));
    }
}

// https://github.com/coder/coder/pull/23516
#[tokio::test]
async fn a_token_reply_has_the_usual_shape_and_its_type_works_in_either_case() {
    let (app, assistant) = connected().await;
    let reply = assistant.refresh().await;
    assert_eq!((reply.header("content-type"), reply.header("cache-control")), ("application/json", "no-store"));
    let tokens = reply.json();
    assert_includes(&tokens, json!({"token_type": "Bearer", "expires_in": 48 * 3600, "scope": "mcp:read mcp:operate"}));
    let lower_case = format!("bearer {}", tokens["access_token"].str());
    app.post("/mcp").header("authorization", lower_case).json(&ping()).fetch().await.is(200);
}

// https://github.com/modelcontextprotocol/python-sdk/issues/3545
#[tokio::test]
async fn basic_credentials_need_no_client_id_in_the_body() {
    let app = App::start().await;
    let client = app.post("/oauth/register").json(&json!({"redirect_uris": [REDIRECT_URI]})).fetch().await.json();
    let mut assistant = Assistant::register(&app).await;
    assistant.client_id = client["client_id"].str().into();
    let code = code_for(&app, &assistant.authorize_url()).await;
    let grant = [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", VERIFIER)];
    let exchange =
        |secret| app.post("/oauth/token").basic_auth(&assistant.client_id, Some(secret)).fields(&grant).fetch();
    exchange("wrong").await.is(401);
    exchange(client["client_secret"].str()).await.is(200);
}

// https://github.com/getsentry/sentry-mcp/pull/1312
#[tokio::test]
async fn a_known_vendor_gets_in_when_its_document_cannot_be_fetched() {
    let app = App::start().await;
    let mut assistant = Assistant::register(&app).await;
    for (vendor, client_id, redirect) in [
        ("codex", "https://chatgpt.com/oauth/codex/client.json", "http://127.0.0.1:50123/callback"),
        ("codex", "https://chatgpt.com/oauth/codex/a1-B2_c3/client.json", "http://127.0.0.1:50123/callback/a1-B2_c3"),
        ("chatgpt", "https://chatgpt.com/oauth/a1B2c3/client.json", "https://chatgpt.com/connector/oauth/a1B2c3"),
        ("cursor", "https://cursor.com/oauth/mcp-client.json", "https://www.cursor.com/bot/mcp/oauth/callback"),
        ("grok", "https://grok.com/oauth/mcp-client.json", "https://console.x.ai/connectors-oauth-exchange-code/"),
        ("vscode", "https://insiders.vscode.dev/oauth/client-metadata.json", "http://127.0.0.1:50123/"),
    ] {
        assistant.client_id = client_id.into();
        let elsewhere = assistant.authorize_url();
        app.owner().visit(&elsewhere).await.is(400).says("did not register");
        let url = elsewhere.replace(&encode(&[("redirect_uri", REDIRECT_URI)]), &encode(&[("redirect_uri", redirect)]));
        let code = code_for(&app, &url).await;
        assistant
            .token(&[("grant_type", "authorization_code"), ("code", &code), ("code_verifier", VERIFIER)])
            .await
            .is(200);
        assert_eq!(vendors::behind(client_id, redirect).unwrap().key, vendor);
    }
}

// https://github.com/anthropics/claude-code/issues/27425
#[tokio::test]
async fn a_stale_session_id_is_ignored() {
    let (_app, assistant) = connected().await;
    for method in ["tools/list", "initialize"] {
        let reply = assistant.rpc(method, json!({})).header("mcp-session-id", "from-before-a-restart").fetch().await;
        assert!(reply.is(200).json()["result"].is_object() && reply.header("mcp-session-id").is_empty(), "{reply:?}");
    }
}

// https://github.com/Graylog2/graylog2-server/issues/24701
#[tokio::test]
async fn a_newer_client_is_offered_our_revision() {
    let (app, assistant) = connected().await;
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2031-01-01"}});
    let request = app.post("/mcp").bearer_auth(&assistant.access_token).header("mcp-protocol-version", "2031-01-01");
    assert_includes(
        &request.json(&hello).fetch().await.is(200).json(),
        json!({"id": 0, "result": {"protocolVersion": "2025-11-25"}}),
    );
}

// https://github.com/DeusData/codebase-memory-mcp/pull/1015
#[tokio::test]
async fn asking_for_what_was_not_declared_does_not_look_like_a_broken_server() {
    let (_app, assistant) = connected().await;
    let ask = async |method| assistant.rpc(method, json!({})).fetch().await.is(200).json();
    assert_eq!(ask("prompts/list").await["result"], json!({"prompts": []}));
    assert_eq!(ask("resources/templates/list").await["result"], json!({"resourceTemplates": []}));
    assert_eq!(ask("logging/setLevel").await["error"]["code"], -32601);
}

// https://github.com/anthropics/claude-code/issues/29104
#[tokio::test]
async fn arguments_sent_as_strings_are_read_as_their_type() {
    let scene = Scene::set().await;
    let assistant = &scene.assistant;
    for (online, found) in [("true", 1), ("false", 0)] {
        let listed = assistant.call("list_devices", json!({"online": online, "limit": "5"})).await;
        assert_eq!(listed["devices"].list().len(), found);
    }
    assert_has(&assistant.refusal("list_devices", json!({"online": "perhaps", "limit": "5"})).await, "`online`");
    // Text that looks like a number stays text.
    assert_eq!(assistant.call("list_devices", json!({"search": "77077", "limit": "5"})).await["devices"], json!([]));
    let answer = json!({"requestId": scene.fill("$question"), "answers": r#"{"which": ["Sales"]}"#});
    assert_eq!(assistant.call("answer_question", answer).await["runState"], "running");
}

// https://github.com/cursor/cursor/issues/3614
#[tokio::test]
async fn an_unset_argument_may_be_an_empty_string_or_null() {
    let mut scene = Scene::set().await;
    for unset in [json!(""), Value::Null] {
        for &(tool, _, sample) in crate::outsiders::TOOLS {
            let mut arguments = scene.arguments(sample);
            let listed = scene.assistant.tools().await.iter().find(|listed| listed["name"] == tool).unwrap();
            for name in listed["inputSchema"]["properties"].as_object().unwrap().keys() {
                arguments.as_object_mut().unwrap().entry(name).or_insert(unset.clone());
            }
            scene.assistant.call(tool, arguments).await;
            scene = scene.restored().await;
        }
    }
}

// https://github.com/ruvnet/ruflo/issues/1404 and https://github.com/anthropics/claude-code/issues/90549
#[tokio::test]
async fn schemas_pass_strict_validators() {
    fn check(schema: &Value) {
        assert!(schema["$schema"].is_null() && schema["type"].is_string(), "{schema}");
        assert!(schema["type"] != "array" || schema["items"].is_object(), "{schema}");
        assert!(schema["type"] == "string" || schema["format"].is_null(), "{schema}");
        let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
        properties.chain(schema.get("items")).chain(schema.get("additionalProperties")).for_each(check);
    }
    let (_app, assistant) = connected().await;
    for tool in assistant.tools().await {
        check(&tool["inputSchema"]);
        check(&tool["outputSchema"]);
    }
}

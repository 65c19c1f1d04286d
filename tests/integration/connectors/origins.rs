//! A server with several addresses, and the web pages that may call it. Every request goes to the test's own node:
//! only its `Host` and `Origin` headers vary.

use belayer::web::origins::Origins;
use reqwest::Method;

use super::*;

const PUBLIC: &str = "belayer.example";
const EXTRA: &str = "tunnel.example:8443";
const ISSUER_PATH: &str = "/.well-known/oauth-authorization-server";
const CARD_PATHS: [&str; 2] = ["/mcp/server-card", "/.well-known/mcp/server-card.json"];

async fn with_two_origins(trusted_proxies: &'static [&'static str]) -> App {
    App::with(move |settings| {
        let (public, extra) = (format!("https://{PUBLIC}"), format!("https://{EXTRA}"));
        settings.web.origins = Origins::new(([127, 0, 0, 1], 0).into(), Some(&public), &[extra]).unwrap();
        settings.web.trusted_proxies = trusted_proxies.iter().map(|network| network.parse().unwrap()).collect();
        settings.web.browser_origins = vec!["https://intranet.example".into()];
    })
    .await
}

#[tokio::test]
async fn each_origin_is_its_own_issuer_and_honours_only_its_own_grants() {
    let app = with_two_origins(&[]).await;
    let (owner, mut assistant) = (app.owner(), Assistant::register(&app).await);
    for (host, other) in [(PUBLIC, EXTRA), (EXTRA, PUBLIC)] {
        let (url, get) = (format!("https://{host}"), |path: &str| app.get(path).header("host", host));
        let refused = get("/mcp").fetch().await;
        let path = challenge(&refused, "resource_metadata").unwrap().strip_prefix(&url).unwrap();
        let expected = json!({"resource": format!("{url}/mcp"), "authorization_servers": [url]});
        assert_includes(&get(path).fetch().await.json(), expected);
        let expected = json!({"issuer": url, "token_endpoint": format!("{url}/oauth/token")});
        assert_includes(&get(ISSUER_PATH).fetch().await.json(), expected);

        let crossed = asking(&assistant, &[("resource", Some(&format!("https://{other}/mcp")))]);
        assert_eq!(owner.send(get(&crossed)).await.redirect_parameter("error").unwrap(), "invalid_target");
        let back = allow(owner, &owner.follow(owner.send(get(&assistant.authorize_url())).await).await).await;
        assert_eq!(back.redirect_parameter("iss").unwrap(), url);

        let grant = async |fields: &[(&str, &str)]| {
            let at = |host| app.post("/oauth/token").header("host", host).fields(fields).fetch();
            assert_eq!(at(other).await.is(400).says(&url).json()["error"], "invalid_grant");
            at(host).await
        };
        let code = code_in(&back);
        assistant
            .keep(&grant(&[("grant_type", "authorization_code"), ("code", &code), ("code_verifier", VERIFIER)]).await);
        assistant.keep(&grant(&[("grant_type", "refresh_token"), ("refresh_token", &assistant.refresh_token)]).await);
        let ping = |host| assistant.rpc("ping", json!({})).header("host", host).fetch();
        assert_eq!(challenge(ping(other).await.is(401), "error"), Some("invalid_token"));
        ping(host).await.is(200);
    }
}

#[tokio::test]
async fn a_foreign_host_is_refused_at_every_door_but_the_health_checks() {
    let app = with_two_origins(&[]).await;
    let assistant = app.owner().connect("read", "low").await;
    let doors = [ISSUER_PATH, CARD_PATHS[0], "/oauth/authorize", "/sign-in", "/no-such-page"].map(|path| app.get(path));
    for request in doors.into_iter().chain([assistant.rpc("ping", json!({})), app.post("/oauth/token")]) {
        request.header("host", "foreign.example").fetch().await.is(403).says("BELAYER_EXTRA_ORIGINS");
    }
    app.get("/healthz").header("host", "foreign.example").fetch().await.is(200);
}

#[tokio::test]
async fn a_forwarded_host_counts_only_from_a_trusted_proxy() {
    for (proxies, believed) in [(&[][..], PUBLIC), (&["127.0.0.1/32"], EXTRA)] {
        let app = with_two_origins(proxies).await;
        let metadata = app.get(ISSUER_PATH).header("x-forwarded-host", EXTRA).fetch().await.json();
        assert_eq!(metadata["issuer"], format!("https://{believed}"));
    }
}

#[tokio::test]
async fn only_known_pages_may_call_mcp() {
    let app = with_two_origins(&[]).await;
    let assistant = app.owner().connect("read", "low").await;
    let ping = |page| assistant.rpc("ping", json!({})).header("origin", page).fetch();
    for page in ["https://belayer.example", "https://intranet.example", "https://claude.ai", "http://localhost:6274"] {
        assert_eq!(ping(page).await.is(200).header("access-control-allow-origin"), page);
    }
    for page in ["https://foreign.example", "https://belayer.example.foreign.example", "http://belayer.example", "null"]
    {
        assert_eq!(ping(page).await.is(403).header("access-control-allow-origin"), "");
    }
}

#[tokio::test]
async fn a_page_may_call_what_a_connector_calls_but_nothing_that_reads_a_cookie() {
    let app = App::start().await;
    let (page, headers) = ("http://localhost:6274", "authorization,content-type,mcp-protocol-version");
    let preflight = |path: &str| {
        let request = app.request(Method::OPTIONS, path).header("origin", page);
        request
            .header("access-control-request-method", "POST")
            .header("access-control-request-headers", headers)
            .fetch()
    };
    let documents = [ISSUER_PATH, "/.well-known/oauth-protected-resource/mcp"].into_iter().chain(CARD_PATHS);
    for path in documents.chain(["/mcp", "/oauth/register", "/oauth/token", "/oauth/revoke"]) {
        let allowed = preflight(path).await;
        assert!([page, "*"].contains(&allowed.is(204).header("access-control-allow-origin")), "{path}");
        assert_eq!(allowed.header("access-control-allow-headers"), headers);
        assert_eq!(allowed.header("access-control-allow-credentials"), "");
    }
    let refused = app.post("/oauth/token").header("origin", page).fetch().await;
    assert_eq!(refused.is(400).header("access-control-allow-origin"), "*");
    // Clients try this too, and a browser reports a 404 that it may not read as a network failure.
    let missing = app.get("/.well-known/openid-configuration").header("origin", page).fetch().await;
    assert_eq!(missing.is(404).header("access-control-allow-origin"), "*");
    preflight("/.well-known/openid-configuration").await.is(204);

    for path in ["/oauth/authorize", "/oauth/consent", "/sign-in", "/settings/remote-mcp"] {
        for reply in [preflight(path).await, app.owner().send(app.get(path).header("origin", page)).await] {
            assert_eq!(reply.header("access-control-allow-origin"), "", "{path}");
        }
    }
}

#[tokio::test]
async fn the_server_card_is_at_both_paths_and_always_names_the_public_url() {
    let app = with_two_origins(&[]).await;
    let first = app.get(CARD_PATHS[0]).fetch().await;
    let card = first.is(200).json();
    assert_includes(&card, json!({"name": "example.belayer/belayer", "tools": null}));
    assert_includes(&card["remotes"][0], json!({"type": "streamable-http", "url": "https://belayer.example/mcp"}));
    for path in CARD_PATHS {
        let again = app.get(path).header("host", EXTRA).fetch().await;
        assert_eq!((&again.json(), again.header("content-type")), (&card, "application/mcp-server-card+json"));
        app.get(path).header("if-none-match", first.header("etag")).fetch().await.is(304);
    }
    let catalogue = app.get("/.well-known/ai-catalog.json").header("host", EXTRA).fetch().await.json();
    assert_eq!(catalogue["entries"][0]["url"], "https://belayer.example/mcp/server-card");
}

//! Dynamic registration.

use futures_util::{StreamExt, stream};
use time::Duration;

use super::*;

#[tokio::test]
async fn what_we_do_not_support_is_dropped_and_the_reply_has_no_null_or_empty_string() {
    let app = App::start().await;
    let cluttered = json!({
        "client_name": "", "client_uri": null, "logo_uri": "", "scope": "", "contacts": [], "jwks": 7, "jwks_uri": "",
        "redirect_uris": ["urn:ietf:wg:oauth:2.0:oob", REDIRECT_URI, null, "", REDIRECT_URI],
        "grant_types": ["implicit", "authorization_code", "client_credentials"], "response_types": ["code", "id_token"],
        "token_endpoint_auth_method": "tls_client_auth", "software_statement": "unsigned", "x-vendor": {"tier": [1]},
    });
    let mut reply = register(&app, &cluttered).await.is(201).json();
    let members = reply.as_object_mut().unwrap();
    let mut assistant = Assistant::known_as(&app, members.remove("client_id").unwrap().str());
    assert!(members.remove("client_id_issued_at").unwrap().is_u64());
    let kept = json!({
        "client_name": "Unnamed app", "redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"], "response_types": ["code"], "scope": BOTH,
    });
    assert_eq!(reply, kept);
    connect(&app, &mut assistant, &[]).await;
}

#[tokio::test]
async fn a_thousand_registrations_succeed_and_only_a_client_with_a_consent_is_kept() {
    let app = App::start().await;
    let registrations = stream::iter(0..1_000).map(|_| Assistant::register(&app));
    let mut all: Vec<Assistant> = registrations.buffer_unordered(30).collect().await;
    connect(&app, &mut all[0], &[]).await;

    app.pass(Duration::days(400)).await;
    let stored: Vec<String> = sqlx::query_scalar("SELECT id FROM clients").fetch_all(app.core.db.pool()).await.unwrap();
    assert_eq!(stored, [all[0].client_id.clone()]);
    assert_eq!(all[1].exchange("any").await.is(401).json()["error"], "invalid_client");
    app.owner().sign_in(&app.owner().email, PASSWORD).await.is(303);
    connect(&app, &mut all[0], &[]).await;
}

#[tokio::test]
async fn an_unsafe_redirect_is_dropped_and_refused_if_it_is_the_only_one() {
    let app = App::start().await;
    for uri in [
        "javascript:void(0)",
        " JavaScript://assistant.example/%0Avoid(0)",
        "java\tscript:void(0)",
        "data:text/html,hello",
        "file:///tmp/callback",
        "http://assistant.example/callback",
        "http://localhost.assistant.example/callback",
        "http://127.0.0.1.assistant.example/callback",
        "http://192.0.2.1/callback",
        "https://user@assistant.example/callback",
        "https://@assistant.example/callback",
        "https://assistant.example/callback#part",
        "https://assistant.example/callback#",
        "https:assistant.example",
        "/callback",
    ] {
        let beside = register(&app, &json!({"redirect_uris": [uri, REDIRECT_URI]})).await;
        assert_eq!(beside.is(201).json()["redirect_uris"], json!([REDIRECT_URI]));
        let alone = register(&app, &json!({"redirect_uris": [uri]})).await;
        assert_eq!(alone.is(400).json()["error"], "invalid_redirect_uri", "{uri}");
    }
}

#[tokio::test]
async fn a_redirect_must_match_exactly_but_for_a_loopback_port() {
    let app = App::start().await;
    let uris = ["https://assistant.example/back?tenant=7", "http://localhost:3000/back", "http://[::1]/back"];
    let client = register(&app, &json!({"redirect_uris": uris})).await.json();
    let assistant = Assistant::known_as(&app, client["client_id"].str());
    let visit = async |uri: &str| app.owner().visit(&asking(&assistant, &[("redirect_uri", Some(uri))])).await;
    for uri in [uris[0], "http://localhost:4111/back", "http://localhost/back", "http://[::1]:4111/back"] {
        let back = allow(app.owner(), &visit(uri).await).await;
        let joint = if uri.contains('?') { '&' } else { '?' };
        assert!(back.header("location").starts_with(&format!("{uri}{joint}code=")), "{back:?}");
    }
    for uri in [
        "https://assistant.example/back",
        "https://assistant.example/back?tenant=8",
        "https://assistant.example:8443/back?tenant=7",
        "https://assistant.example/BACK?tenant=7",
        "http://localhost:3000/back/",
        "http://localhost:3000/other/../back",
        "https://localhost:3000/back",
        "http://127.0.0.1:3000/back",
    ] {
        visit(uri).await.is(400).says("did not register");
    }
}

#[tokio::test]
async fn a_borrowed_name_is_shown_as_unverified_text_beside_the_real_destination() {
    let app = App::start().await;
    let name = "Chat\u{202e}GPT\u{0}\n<b>official</b>";
    let metadata =
        json!({"client_name": name, "redirect_uris": [REDIRECT_URI], "logo_uri": "https://logo.example/a.png"});
    let assistant = Assistant::known_as(&app, register(&app, &metadata).await.json()["client_id"].str());
    let page = app.owner().visit(&assistant.authorize_url()).await;
    page.says("Connect ChatGPT <b>official</b>?").says("Unverified name").says("your access, to assistant.example");
    assert!(!page.body.contains("logo.example"));
}

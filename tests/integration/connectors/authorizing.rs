//! From the authorization request to the first tokens.

use super::*;

/// The `error` with which a request was sent back to the client.
#[track_caller]
fn error_in(app: &App, back: &Reply) -> String {
    assert!(back.is(303).header("location").starts_with(REDIRECT_URI), "{back:?}");
    let told = ["code", "state", "iss"].map(|name| back.redirect_parameter(name));
    assert_eq!(told, [None, Some("some state".into()), Some(app.url.clone())]);
    back.redirect_parameter("error").unwrap()
}

#[tokio::test]
async fn an_unknown_client_or_redirect_gets_a_page_on_reconnecting_and_no_redirect() {
    let app = App::start().await;
    let assistant = Assistant::register(&app).await;
    for change in [
        ("client_id", None),
        ("client_id", Some("forgotten")),
        ("client_id", Some("http://assistant.example/client.json")),
        ("redirect_uri", Some("https://elsewhere.example/callback")),
    ] {
        // A second fault, of a kind that is otherwise redirected, must not change that.
        let url = asking(&assistant, &[change, ("code_challenge", None)]);
        for person in [app.owner(), &Person::anonymous(&app)] {
            assert_eq!(person.get(&url).await.is(400).says("reconnect").header("location"), "");
        }
    }
    for (document, advice) in [
        ("https://grok.com/oauth/mcp-client.json", "reconnect"),
        ("https://assistant.example/gone.json", "connect again"),
    ] {
        app.owner().visit(&asking(&assistant, &[("client_id", Some(document))])).await.is(400).says(advice);
    }
}

#[tokio::test]
async fn pkce_with_s256_is_required_of_confidential_clients_too() {
    let app = App::start().await;
    for method in ["none", "client_secret_post"] {
        let metadata = json!({"redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": method});
        let client = register(&app, &metadata).await.json();
        let assistant = Assistant::known_as(&app, client["client_id"].str());
        for changes in [
            &[("code_challenge", None), ("code_challenge_method", None)][..],
            &[("code_challenge", Some(""))],
            &[("code_challenge_method", None)],
            &[("code_challenge_method", Some("plain"))],
        ] {
            assert_eq!(error_in(&app, &app.owner().visit(&asking(&assistant, changes)).await), "invalid_request");
        }
        let code = code_in(&app.owner().consent(&assistant.authorize_url(), "read", "low").await);
        let secret = client["client_secret"].as_str().unwrap_or_default();
        for (verifier, status) in [("", 400), (&VERIFIER.to_uppercase(), 400), (VERIFIER, 200)] {
            let grant = ("grant_type", "authorization_code");
            let fields = [grant, ("code", &code), ("client_secret", secret), ("code_verifier", verifier)];
            assistant.token(&fields).await.is(status);
        }
    }
}

#[tokio::test]
async fn a_request_survives_signing_in_and_stays_with_its_browser() {
    let app = App::start().await;
    let (assistant, person, state) = (Assistant::register(&app).await, Person::anonymous(&app), "s&=".repeat(667));
    let begun = person.get(&asking(&assistant, &[("state", Some(&state)), ("scope", Some(READ))])).await;
    app.owner().get(begun.header("location")).await.is(404).says("another browser");

    let form = person.follow(begun).await.form("/sign-in").set("email", &app.owner().email);
    let mistyped = person.submit(form.set("password", "not the password")).await;
    let page = person.follow(person.submit(mistyped.form("/sign-in").set("password", PASSWORD)).await).await;
    let form = page.form("/oauth/consent");
    let answer = [("request", form.get("request")), ("workspace", app.workspace()), ("decision", "allow")];
    app.owner().post("/oauth/consent", &answer).await.is(404);

    let back = allow(&person, &page).await;
    assert_eq!(back.redirect_parameter("state"), Some(state));
    assert_eq!(assistant.exchange(&code_in(&back)).await.is(200).json()["scope"], READ);
}

#[tokio::test]
async fn consent_refuses_framing_and_sends_no_header_that_breaks_the_way_back() {
    let app = App::start().await;
    let begun = app.owner().get(&Assistant::register(&app).await.authorize_url()).await;
    let sign_in = Person::anonymous(&app).visit(begun.header("location")).await;
    let consent = app.owner().get(begun.header("location")).await;
    let back = allow(app.owner(), &consent).await;
    for page in [&sign_in, &consent] {
        assert_has(page.is(200).header("content-security-policy"), "frame-ancestors 'none'");
        assert_eq!(page.header("x-frame-options"), "DENY");
    }
    for reply in [begun.is(303), &sign_in, &consent, back.is(303)] {
        assert!(!reply.header("content-security-policy").contains("form-action"));
        assert_eq!(reply.header("cross-origin-opener-policy"), "");
        assert_ne!(reply.header("referrer-policy"), "no-referrer");
        assert_eq!(reply.header("cache-control"), "no-store");
    }
}

#[tokio::test]
async fn allowing_twice_makes_one_connection_and_a_page_that_says_so() {
    let app = App::start().await;
    let (owner, assistant) = (app.owner(), Assistant::register(&app).await);
    let page = owner.visit(&assistant.authorize_url()).await;
    let mut replies: [Reply; 2] = tokio::join!(allow(owner, &page), allow(owner, &page)).into();
    replies.sort_by_key(|reply| reply.status);
    let code = code_in(&replies[1]);
    // After a double click the browser shows only the second reply, so that one must lead back too.
    assert_eq!(replies[0].is(200).says("Already connected").select(&format!("a[href*='{code}']")).len(), 1);
    assistant.exchange(&code).await.is(200);
    assert!(!allow(owner, &page).await.is(200).says("Already connected").body.contains(&code));
    assert_eq!(app.audit("connection.created").await.len(), 1);
}

#[tokio::test]
async fn denying_sends_back_error_state_and_iss_and_is_final() {
    let app = App::start().await;
    let page = app.owner().visit(&Assistant::register(&app).await.authorize_url()).await;
    let back = app.owner().submit(page.form("/oauth/consent").set("decision", "deny")).await;
    assert_eq!(error_in(&app, &back), "access_denied");
    allow(app.owner(), &page).await.is(200).says("was denied");
    assert!(app.audit("connection.created").await.is_empty());
}

#[tokio::test]
async fn state_is_echoed_exactly_or_not_at_all() {
    let app = App::start().await;
    let (assistant, long) = (Assistant::register(&app).await, "{\"é\":/+}".repeat(250));
    for state in [None, Some(""), Some(" a+b c%20&code=x#\r\n\0 "), Some(long.as_str())] {
        let page = app.owner().visit(&asking(&assistant, &[("state", state)])).await;
        assert_eq!(allow(app.owner(), &page).await.is(303).redirect_parameter("state").as_deref(), state);
        let refused = app.owner().get(&asking(&assistant, &[("state", state), ("response_type", Some("token"))])).await;
        assert_eq!(refused.is(303).redirect_parameter("state").as_deref(), state);
    }
}

#[tokio::test]
async fn unknown_scopes_are_dropped_and_the_reply_states_what_was_granted() {
    let app = App::start().await;
    let mut assistant = Assistant::register(&app).await;
    for (asked, granted, access) in [
        (None, BOTH, "operate"),
        (Some(""), BOTH, "operate"),
        (Some("openid offline_access"), BOTH, "operate"),
        (Some("mcp:operate"), BOTH, "operate"),
        (Some("openid  mcp:read mcp:admin"), READ, "read"),
    ] {
        assert_eq!(connect(&app, &mut assistant, &[("scope", asked)]).await["scope"], granted, "{asked:?}");
        assert_eq!(assistant.call("whoami", json!({})).await["access"], access);
        assert_eq!(assistant.refresh().await.is(200).json()["scope"], granted);
    }
    let narrowed = app.owner().consent(&asking(&assistant, &[("scope", Some(BOTH))]), "read", "low").await;
    assert_eq!(assistant.exchange(&code_in(&narrowed)).await.json()["scope"], READ);
}

#[tokio::test]
async fn resource_may_be_absent_or_spelled_another_way_but_not_be_another() {
    let app = App::start().await;
    let (mut assistant, own) = (Assistant::register(&app).await, format!("{}/mcp", app.url));
    let refresh = async |assistant: &Assistant, resource: &str| {
        let token = ("refresh_token", assistant.refresh_token.as_str());
        assistant.token(&[("grant_type", "refresh_token"), token, ("resource", resource)]).await
    };
    let spellings = [format!("{own}/"), own.to_uppercase(), app.url.clone(), own.replace("127.0.0.1", "localhost")];
    for resource in spellings.iter().map(|spelling| Some(spelling.as_str())).chain([None, Some("")]) {
        connect(&app, &mut assistant, &[("resource", resource)]).await;
        assistant.keep(&assistant.refresh().await);
        assistant.keep(&refresh(&assistant, &own).await);
        assistant.call("whoami", json!({})).await;
    }
    let code = code_in(&app.owner().consent(&assistant.authorize_url(), "read", "low").await);
    for other in ["https://elsewhere.example/mcp", &format!("{own}/other"), &format!("{own}#part"), "mcp"] {
        let back = app.owner().visit(&asking(&assistant, &[("resource", Some(other))])).await;
        assert_eq!(error_in(&app, &back), "invalid_target");
        let fields =
            [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", VERIFIER), ("resource", other)];
        for refused in [assistant.token(&fields).await, refresh(&assistant, other).await] {
            assert_eq!(refused.is(400).json()["error"], "invalid_target", "{other}");
        }
    }
    assistant.refresh().await.is(200);
    assistant.exchange(&code).await.is(200);
}

#[tokio::test]
async fn a_second_consent_makes_a_second_connection_and_the_first_lives_on() {
    let app = App::start().await;
    let first = app.owner().connect("read", "low").await;
    let mut second = first.clone();
    connect(&app, &mut second, &[]).await;
    assert_eq!(first.call("whoami", json!({})).await["access"], "read");
    assert_eq!(second.call("whoami", json!({})).await["access"], "operate");

    app.post("/oauth/revoke").fields(&[("token", &second.refresh_token)]).fetch().await.is(200);
    second.attempt("whoami", json!({})).await.is(401);
    first.refresh().await.is(200);
}

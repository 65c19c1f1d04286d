//! A workspace's own model endpoint.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};

use crate::support::model::{Model, Step};
use crate::support::*;

const PAGE: &str = "/settings/model";
const KEY: &str = "sk-the-workspaces-own-key";
const URL: &str = "https://models.example/v1";

/// Serves a model that takes only [`KEY`], and keeps each request's authorization.
async fn provider(internet: &Internet, host: &str) -> Arc<Mutex<Vec<String>>> {
    let heard = Arc::<Mutex<Vec<String>>>::default();
    let keys = heard.clone();
    let answer = async move |headers: HeaderMap, request: axum::Json<Value>| {
        let key = headers.get("authorization").map_or("", |key| key.to_str().unwrap());
        keys.lock().unwrap().push(key.into());
        let message = json!({"role": "assistant", "content": format!("From {}.", request["model"].str())});
        let reply = json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"total_tokens": 70}});
        (if key.ends_with(KEY) { StatusCode::OK } else { StatusCode::UNAUTHORIZED }, axum::Json(reply))
    };
    internet.serve(host, axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer))).await;
    heard
}

async fn save(app: &App, fields: &[(&str, &str)]) -> Reply {
    let form = app.owner().get(PAGE).await.form(PAGE);
    app.owner().submit(fields.iter().fold(form, |form, (name, value)| form.set(name, value))).await
}

async fn press(app: &App, action: &str) -> Reply {
    app.owner().follow(app.owner().submit(app.owner().get(PAGE).await.form(action)).await).await
}

#[tokio::test]
async fn prompts_go_to_it_alone_and_outside_the_allowance() {
    let (operators, internet) = (Model::start().await, Internet::default());
    let (endpoint, reach) = (operators.endpoint(), internet.reach());
    let app = App::with(move |settings| {
        (settings.domain.model, settings.domain.reach) = (Some(endpoint.clone()), reach.clone());
    });
    let app = app.await;
    let heard = provider(&internet, "models.example").await;
    let (_runner, assistant) = (app.owner().enroll("desk").await, app.owner().connect("operate", "low").await);
    let ask = async || assistant.finish(&assistant.prompt("desk", "Hello").await).await["text"].str().to_owned();
    app.admin("set-plan --workspace $W --monthly-tokens 0").succeeds().await;

    save(&app, &[("url", URL), ("model", "large")]).await.is(303);
    assert_has(&ask().await, "HTTP 401. An admin should check its key in Settings → Model");
    save(&app, &[("key", KEY)]).await.is(303);
    assert_eq!(ask().await, "From large.");
    assert_eq!(*heard.lock().unwrap(), ["", &format!("Bearer {KEY}")]);
    let counted = async || app.owner().get("/settings/usage").await.text().contains("70 on the workspace’s own model");
    eventually("the tokens are charted", counted).await;
    internet.take_down("models.example");
    press(&app, "/test").await.is(409).says("could not be reached").says("no such host");
    assert_eq!(operators.requests().len(), 0);

    press(&app, "/remove").await.says("The server’s model");
    assert_has(&assistant.refusal("send_prompt", json!({"device": "desk", "text": "Hello"})).await, "allowance");
    app.admin("set-plan --workspace $W --monthly-tokens 50").succeeds().await;
    operators.will([Step::Say("From the operator.")]);
    assert_eq!(ask().await, "From the operator.");
}

#[tokio::test]
async fn its_key_is_never_shown_and_goes_only_where_it_was_typed_for() {
    let (app, internet) = App::with_internet().await;
    let (_, elsewhere) = (provider(&internet, "models.example").await, provider(&internet, "other.example").await);
    let (assistant, outsider) = (app.owner().connect("operate", "low").await, app.outsider().await);
    let device = app.owner().enroll_by_hand("desk").await;
    for (url, key, cause) in [
        ("models.example", KEY, "should look like"),
        ("ftp://models.example/v1", KEY, "must begin with https://"),
        ("https://me:secret@models.example/v1", KEY, "no user name"),
        (URL, &format!("Bearer {KEY}"), "has a space"),
    ] {
        let refused = save(&app, &[("url", url), ("model", "large"), ("key", key)]).await;
        assert!(!refused.is(400).says(cause).body.contains(KEY));
        assert_eq!(refused.form(PAGE).get("url"), url);
    }

    let pasted = [
        ("url", " HTTPS://Models.example/v1/chat/completions/ "),
        ("model", "large"),
        ("key", &format!("\u{feff}{KEY}\r\n")),
    ];
    save(&app, &pasted).await.is(303);
    save(&app, &[("url", URL), ("model", "small")]).await.is(303);
    let page = press(&app, "/test").await;
    page.says("The model answered.");
    assert_eq!(assistant.call("whoami", json!({})).await["modelAvailable"], true);
    assert_eq!(outsider.connect("read", "none").await.call("whoami", json!({})).await["modelAvailable"], false);
    assert_eq!(
        app.owner().get(&format!("/sessions/new?device={}", device.id)).await.form("/sessions/new").get("mode"),
        "prompt"
    );
    let stored = sqlx::query_scalar("SELECT encode(encrypted_key, 'escape') FROM own_models");
    let stored: String = stored.fetch_one(app.core.db.pool()).await.unwrap();
    assert!(!format!("{} {stored} {:?}", page.body, app.audit("").await).contains(KEY));
    assert_eq!(app.audit("workspace.model_set").await.len(), 2);

    save(&app, &[("url", "https://other.example/v1")]).await.is(400).says("Type the key again");
    sqlx::query("UPDATE own_models SET url = 'https://other.example/v1'").execute(app.core.db.pool()).await.unwrap();
    press(&app, "/test").await.says("cannot be read");
    save(&app, &[("forget_key", "true")]).await.is(303);
    press(&app, "/test").await.says("HTTP 401");
    assert_eq!(*elsewhere.lock().unwrap(), [""]);
}

#[tokio::test]
async fn an_inside_address_is_not_called() {
    let internet = Internet::default();
    let reach = belayer::infra::outbound::Reach { networks: Vec::new(), ..internet.reach() };
    let app = App::with(move |settings| settings.domain.reach = reach.clone()).await;
    let heard = provider(&internet, "models.example").await;
    save(&app, &[("url", URL), ("model", "large"), ("key", KEY)]).await.is(303);
    press(&app, "/test").await.says("not a public address");
    assert_eq!(heard.lock().unwrap().len(), 0);
}

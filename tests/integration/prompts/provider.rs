//! The model proxy, and providers that fail or have their own ways.

use belayer::wire;

use super::*;
use crate::support::model::MODEL_KEY;

const STREAM: &str = "text/event-stream";

/// A whole answer in one event, with text before it.
macro_rules! hello_after {
    ($before:literal) => {
        concat!($before, r#"data: {"choices":[{"delta":{"content":"Hello."},"finish_reason":"stop"}]}"#, "\r\n\r\n")
    };
}

async fn outcome_of(assistant: &Assistant) -> Value {
    assistant.finish(&assistant.prompt(DESK, "Hello").await).await
}

#[tokio::test]
async fn a_providers_error_fails_the_turn_without_its_words() {
    let (_app, model, runner, assistant) = office().await;
    let in_stream = format!("data: {}\n\n", json!({"error": {"message": MODEL_KEY}})).leak();
    for (step, cause) in [(Step::Fail(401), "HTTP 401"), (Step::Raw(STREAM, in_stream), "reported an error")] {
        model.will([step]);
        let done = outcome_of(&assistant).await;
        assert_eq!(done["outcome"], "failed");
        assert_has(done["text"].str(), cause);
        assert!(!format!("{done}{}", runner.log()).contains(MODEL_KEY));
    }
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_passing_error_is_tried_again() {
    let (_app, model, _runner, assistant) = office().await;
    model.will([Step::Fail(429), Step::Raw("text/html", "<h1>Back soon</h1>"), Step::Say("Hello.")]);
    assert_includes(&outcome_of(&assistant).await, json!({"outcome": "completed", "text": "Hello."}));
}

#[tokio::test]
async fn a_lasting_error_fails_the_turn() {
    let (_app, model, _runner, assistant) = office().await;
    model.will(vec![Step::Fail(503); 5]);
    let done = outcome_of(&assistant).await;
    assert_eq!(done["outcome"], "failed");
    assert_has(done["text"].str(), "HTTP 503");
}

#[tokio::test]
async fn a_stalled_model_fails_the_turn_and_its_tokens_are_counted() {
    let model = Model::start().await;
    let endpoint = model.endpoint();
    let app = App::with(move |settings| {
        settings.domain.model = Some(endpoint.clone());
        settings.domain.model_limits.patience = std::time::Duration::from_secs(3);
    });
    let app = app.await;
    let (_runner, assistant) = (app.owner().enroll(DESK).await, app.owner().connect("operate", "low").await);
    model.will([Step::Stall("Let me think")]);
    let done = outcome_of(&assistant).await;
    assert_eq!(done["outcome"], "failed");
    assert_has(done["text"].str(), "did not answer in time");
    eventually("the tokens are counted", async || tokens_used(&app).await > 0).await;
}

#[tokio::test]
async fn a_reply_streams_and_cancelling_it_frees_the_session() {
    let (app, model, _runner, assistant) = office().await;
    model.will([Step::Stall("Let me think"), Step::Say("Hello.")]);
    let sent = assistant.prompt(DESK, "Hello").await;
    let thinking = assistant.wait_until(&sent, |seen| seen["text"] == "Let me think").await;
    assistant.call("cancel_session", session_of(&sent)).await;
    assert_eq!(assistant.finish(&thinking).await["outcome"], "cancelled");
    eventually("the cut stream is counted", async || tokens_used(&app).await > 0).await;
    let again = assistant.call("send_prompt", follow_up(&sent, "Hello?")).await;
    assert_eq!(assistant.finish(&again).await["text"], "Hello.");
}

#[tokio::test]
async fn sound_replies_are_read_in_each_of_their_forms() {
    let (_app, model, _runner, assistant) = office().await;
    let whole = r#"{"choices":[{"message":{"role":"assistant","content":"Hello."},"finish_reason":"stop"}]}"#;
    for (content_type, body) in [
        (STREAM, hello_after!("\u{feff}")),
        (STREAM, hello_after!(": still here\n\n")),
        (STREAM, hello_after!("data:\n\n")),
        (STREAM, hello_after!("event: ping\ndata: {}\n\n")),
        ("Text/Event-Stream; charset=utf-8", hello_after!("")),
        ("application/json", whole),
    ] {
        model.will([Step::Raw(content_type, body)]);
        let done = outcome_of(&assistant).await;
        assert_eq!((done["outcome"].str(), done["text"].str()), ("completed", "Hello."), "{content_type}: {body:?}");
    }
}

#[tokio::test]
async fn the_proxy_serves_only_a_devices_own_open_prompt_on_the_servers_terms() {
    let (app, model) = App::with_model().await;
    let (mut device, other) = (app.owner().enroll_by_hand(DESK).await, app.owner().enroll_by_hand("lab").await);
    let mut link = device.connect().await;
    let assistant = app.owner().connect("operate", "low").await;
    let sent = assistant.prompt(DESK, "Hello").await;
    let path = format!("{}/chat/completions", wire::model_base_path(link.take_prompt().await));
    let request = json!({"model": "dearer", "max_tokens": 1_000_000, "n": 50, "messages": []});
    let call = async |device: &Device| app.post(&path).bearer_auth(&device.credential).json(&request).fetch().await;

    model.will([Step::Say("Hello.")]);
    call(&device).await.is(200).says("Hello.");
    call(&other).await.is(404);
    sqlx::query("UPDATE turns SET model_calls = 100").execute(app.core.db.pool()).await.unwrap();
    call(&device).await.is(403).says("100 model calls");
    assistant.call("cancel_session", session_of(&sent)).await;
    call(&device).await.is(404);
    assert_eq!(model.requests(), [json!({"model": "scripted", "max_tokens": 8192, "messages": []})]);
}

//! A scripted OpenAI-compatible model.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use belayer::domain::model::Endpoint;
use futures_util::{StreamExt, stream};

use super::{Json, Value, json};

pub const MODEL_KEY: &str = "sk-the-key-of-the-scripted-model";
/// What each whole reply says that it used.
pub const TOKENS_PER_REPLY: i64 = 120;

/// The answer to one request.
#[derive(Clone)]
pub enum Step {
    Say(&'static str),
    Use(&'static str, Value),
    /// An HTTP error whose text quotes the key, as some providers' do.
    Fail(u16),
    /// Sends these words, and then nothing for ever.
    Stall(&'static str),
    /// A successful reply with this content type and body.
    Raw(&'static str, &'static str),
}

pub fn shell(command: &str) -> Step {
    Step::Use("shell", json!({"command": command}))
}

#[derive(Default)]
struct Script {
    steps: VecDeque<Step>,
    requests: Vec<Value>,
}

pub struct Model {
    url: String,
    script: Arc<Mutex<Script>>,
}

impl Model {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let model = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), script: Arc::default() };
        let router = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
        let router = router.layer(DefaultBodyLimit::disable()).with_state(model.script.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        model
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint { url: self.url.parse().unwrap(), model: "scripted".into(), key: Some(MODEL_KEY.into()) }
    }

    /// Adds to the script. A request beyond its end is refused.
    pub fn will(&self, steps: impl IntoIterator<Item = Step>) {
        self.script.lock().unwrap().steps.extend(steps);
    }

    pub fn requests(&self) -> Vec<Value> {
        self.script.lock().unwrap().requests.clone()
    }

    /// The last message of the last request.
    pub fn last_heard(&self) -> String {
        self.requests().last().unwrap()["messages"].list().last().unwrap()["content"].str().into()
    }
}

async fn answer(State(script): State<Arc<Mutex<Script>>>, headers: HeaderMap, request: axum::Json<Value>) -> Response {
    assert_eq!(headers["authorization"], format!("Bearer {MODEL_KEY}"));
    let mut script = script.lock().unwrap();
    script.requests.push(request.0);
    let chunk =
        |delta, finish: Option<&str>| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let words = |text: &str| text.split_inclusive(' ').map(|word| chunk(json!({"content": word}), None)).collect();
    let events = |chunks: Vec<Value>| {
        stream::iter(chunks).map(|chunk| Ok::<_, Infallible>(Event::default().data(chunk.to_string())))
    };

    let (mut chunks, finish) = match script.steps.pop_front().unwrap_or(Step::Fail(400)) {
        Step::Say(text) => (words(text), "stop"),
        Step::Use(name, arguments) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let call = json!({"index": 0, "id": format!("call_{}", script.requests.len()), "type": "function", "function": function});
            (vec![chunk(json!({"tool_calls": [call]}), None)], "tool_calls")
        }
        Step::Fail(status) => {
            let error = json!({"error": {"message": format!("Something is wrong with {MODEL_KEY}")}});
            return (StatusCode::from_u16(status).unwrap(), axum::Json(error)).into_response();
        }
        Step::Stall(text) => return Sse::new(events(words(text)).chain(stream::pending())).into_response(),
        Step::Raw(content_type, body) => return ([("content-type", content_type)], body).into_response(),
    };
    let usage =
        json!({"prompt_tokens": TOKENS_PER_REPLY - 20, "completion_tokens": 20, "total_tokens": TOKENS_PER_REPLY});
    chunks.extend([chunk(json!({}), Some(finish)), json!({"choices": [], "usage": usage})]);
    Sse::new(events(chunks).chain(stream::iter([Ok(Event::default().data("[DONE]"))]))).into_response()
}

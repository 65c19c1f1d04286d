//! Assembles a chat completion from its stream of chunks, or from one whole body.

use serde::Deserialize;
use serde_json::Value;

use super::{Call, Step};

const MAX_CALLS: usize = 64;

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON text; some providers send the object itself.
    arguments: Option<Value>,
}

#[derive(Debug, PartialEq)]
pub struct ModelError {
    pub message: String,
    pub code: String,
}

fn unusable(why: &str) -> ModelError {
    ModelError { message: format!("The model's reply {why}."), code: String::new() }
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub finish_reason: Option<String>,
    calls: Vec<PartialCall>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: Option<String>,
    name: String,
    arguments: String,
}

impl Reply {
    /// Takes one chunk or a whole completion, and returns the text that it adds.
    pub fn add(&mut self, json: &[u8]) -> Result<&str, ModelError> {
        let chunk: Chunk = serde_json::from_slice(json).map_err(|_| unusable("is not a chat completion"))?;
        if let Some(error) = chunk.error {
            let message = error["message"].as_str().or(error.as_str()).unwrap_or("The model reported an error.");
            return Err(ModelError {
                message: message.into(),
                code: error["code"].as_str().unwrap_or_default().into(),
            });
        }
        let start = self.text.len();
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            let whole = choice.delta.is_none() && choice.message.is_some();
            let reason = choice.finish_reason.filter(|reason| !reason.is_empty());
            self.finish_reason = reason.or(self.finish_reason.take()).or(whole.then(|| "stop".into()));
            let delta = choice.delta.or(choice.message).unwrap_or_default();
            self.text.extend([delta.content, delta.refusal].into_iter().flatten());
            for call in delta.tool_calls.into_iter().flatten() {
                self.add_call(call, whole)?;
            }
        }
        Ok(&self.text[start..])
    }

    fn add_call(&mut self, delta: CallDelta, whole: bool) -> Result<(), ModelError> {
        let id = delta.id.filter(|id| !id.is_empty());
        // Not every provider numbers its calls, so a new id also begins a new one.
        let continued = self.calls.iter().rposition(|call| {
            !whole && call.index == delta.index && (id.is_none() || call.id.is_none() || call.id == id)
        });
        let position = continued.unwrap_or(self.calls.len());
        if position == MAX_CALLS {
            return Err(unusable(&format!("has more than {MAX_CALLS} tool calls")));
        }
        if continued.is_none() {
            self.calls.push(PartialCall { index: delta.index, ..PartialCall::default() });
        }
        let (call, function) = (&mut self.calls[position], delta.function.unwrap_or_default());
        call.id = id.or(call.id.take());
        if call.name.is_empty() {
            call.name = function.name.unwrap_or_default();
        }
        match function.arguments {
            Some(Value::String(piece)) => call.arguments.push_str(&piece),
            Some(object) => call.arguments = object.to_string(),
            None => {}
        }
        Ok(())
    }

    pub fn into_step(self) -> Step {
        let mut calls: Vec<Call> = Vec::new();
        for partial in self.calls {
            let mut call =
                Call::new(if partial.name.is_empty() { "unnamed" } else { &partial.name }, partial.arguments);
            if let Some(id) = partial.id.filter(|id| calls.iter().all(|other| other.id != *id)) {
                call.id = id;
            }
            calls.push(call);
        }
        Step { text: self.text, calls }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn add(reply: &mut Reply, choice: Value) -> String {
        reply.add(json!({ "choices": [choice] }).to_string().as_bytes()).unwrap().into()
    }

    proptest! {
        #![proptest_config(crate::runner::seeded())]

        #[test]
        fn interleaved_pieces_make_the_same_step_as_a_whole_body(
            pieces in prop::collection::vec((0..4usize, "(?s).{0,6}"), 0..30),
        ) {
            let (mut streamed, mut shown) = (Reply::default(), String::new());
            let mut wholes = vec![String::new(); 4];
            for index in 0..3 {
                let call = json!({ "index": index, "id": format!("c{index}"), "function": { "name": "shell" } });
                add(&mut streamed, json!({ "delta": { "content": null, "tool_calls": [call] } }));
            }
            for (index, piece) in pieces {
                wholes[index] += &piece;
                let call = json!({ "index": index, "function": { "arguments": piece } });
                let delta = if index == 3 { json!({ "content": piece }) } else { json!({ "tool_calls": [call] }) };
                shown += &add(&mut streamed, json!({ "delta": delta, "finish_reason": null }));
            }
            prop_assert_eq!(&shown, &wholes[3]);
            prop_assert_eq!(&streamed.finish_reason, &None);

            let call = |n: usize| json!({ "id": format!("c{n}"), "function": { "name": "shell", "arguments": wholes[n] } });
            let mut whole = Reply::default();
            add(&mut whole, json!({ "message": { "content": shown, "tool_calls": [call(0), call(1), call(2)] } }));
            prop_assert!(whole.finish_reason.is_some());
            let step = streamed.into_step();
            prop_assert_eq!(step.calls.iter().map(|call| call.arguments.clone()).collect::<Vec<_>>(), &wholes[..3]);
            prop_assert_eq!(step, whole.into_step());
        }
    }

    #[test]
    fn calls_without_numbers_stay_apart() {
        let mut reply = Reply::default();
        for id in ["a", "b"] {
            let call = json!({ "id": id, "function": { "name": "shell", "arguments": { "command": id } } });
            add(&mut reply, json!({ "delta": { "tool_calls": [call] } }));
        }
        let arguments: Vec<_> = reply.into_step().calls.into_iter().map(|call| call.arguments).collect();
        assert_eq!(arguments, [r#"{"command":"a"}"#, r#"{"command":"b"}"#]);
    }

    #[test]
    fn errors_and_nonsense_are_errors_and_usage_is_not() {
        let mut reply = Reply::default();
        assert_eq!(reply.add(br#"{"choices":[],"usage":{}}"#), Ok(""));
        let error = reply.add(br#"{"error":{"message":"Stalled.","code":"stalled"}}"#).unwrap_err();
        assert_eq!(error, ModelError { message: "Stalled.".into(), code: "stalled".into() });
        assert!(reply.add(b"<html>").is_err());
    }
}

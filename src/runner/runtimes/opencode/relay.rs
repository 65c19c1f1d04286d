//! OpenCode's model calls, and the tool calls that come back.

use serde_json::{Value, json};

use super::door::{self, Answer};
use super::gate::Sealed;
use super::work::Work;
use super::{questions, tools};
use crate::runner::runtimes::model::{self, Call, Refusal, Step};
use crate::wire::{CONTEXT_TOO_LONG, Facts};

/// OpenCode is told its context's size once, at its start, so usage is reported as a share of this.
pub const NOMINAL_CONTEXT: usize = 200_000;

pub async fn complete(work: &Work<'_>, mut request: Value) -> Answer {
    // A call with no tools is OpenCode summarising for itself.
    let aloud = request["tools"].as_array().is_some_and(|tools| !tools.is_empty()) && request["tool_choice"] != "none";
    prepare(&mut request, &work.facts);
    let body = request.to_string();
    let share = body.len() / model::BYTES_PER_TOKEN * NOMINAL_CONTEXT / work.context_tokens.max(1);
    match work.turn.unless_stopped(model::complete(work.server, work.turn, body.into(), aloud)).await {
        Ok(Ok(step)) => door::answer("text/event-stream", reply(step, share)),
        Ok(Err(Refusal::TooLong)) => {
            door::refusal("This exceeds the model's maximum context length.", CONTEXT_TOO_LONG)
        }
        Ok(Err(Refusal::Failed(reason))) => door::refusal(&reason, "model_error"),
        Err(_) => door::refusal("The turn was cancelled.", "cancelled"),
    }
}

/// Offers our tools in place of OpenCode's, and shows the model its earlier calls as it made them.
fn prepare(request: &mut Value, facts: &Facts) {
    if let Some(offered) = request.get_mut("tools").and_then(Value::as_array_mut).filter(|tools| !tools.is_empty()) {
        offered.retain(|tool| tool["function"]["name"] == questions::TOOL);
        offered.extend(tools::definitions(facts));
    }
    let messages = request.get_mut("messages").and_then(Value::as_array_mut).into_iter().flatten();
    let calls = messages.filter_map(|message| message.get_mut("tool_calls")?.as_array_mut()).flatten();
    for function in calls.filter_map(|call| call.get_mut("function")).filter(|function| function["name"] == "shell") {
        let given: Value = serde_json::from_str(function["arguments"].as_str().unwrap_or_default()).unwrap_or_default();
        let Sealed { tool, arguments } = Sealed::from_command(given["command"].as_str().unwrap_or_default());
        *function = json!({"name": tool, "arguments": arguments.to_string()});
    }
}

/// The model's reply as the stream that OpenCode expects.
fn reply(step: Step, tokens: usize) -> String {
    let call = |(index, call): (usize, &Call)| {
        let (name, arguments) = for_opencode(call);
        json!({"index": index, "id": call.id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}})
    };
    let calls: Vec<Value> = step.calls.iter().enumerate().map(call).collect();
    let finish = if calls.is_empty() { "stop" } else { "tool_calls" };
    let chunk = json!({
        "choices": [{"index": 0, "delta": {"role": "assistant", "content": step.text, "tool_calls": calls}, "finish_reason": finish}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 0, "total_tokens": tokens},
    });
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}

/// A sound question is the only call that OpenCode carries out itself. Its configuration cannot hide all its other
/// tools, and several act or read without asking.
fn for_opencode(call: &Call) -> (&'static str, Value) {
    let arguments: Value = serde_json::from_str(&call.arguments).ok().filter(Value::is_object).unwrap_or(json!({}));
    if call.name == questions::TOOL && questions::check(&arguments).is_ok() {
        return (questions::TOOL, arguments);
    }
    // With no timeout of OpenCode's, a person has all the time that an approval allows.
    ("shell", json!({"command": Sealed { tool: call.name.clone(), arguments }.as_command(), "timeout": 0}))
}

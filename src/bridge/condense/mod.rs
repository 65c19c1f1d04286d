//! From what the Gateway's tools returned to the text that a caller gets.

mod calendar;
mod house;

use serde::Serialize;
use serde_json::Value;

use super::{file::ToolsFile, tool::Step};
use crate::infra::text;

/// Measured as JSON, and leaves room for a note and the envelope within 40,000 characters.
const MAX_RESULT_BYTES: usize = 39_000;
const MAX_REASON_CHARS: usize = 300;

#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condenser {
    HomeAssistantStatus,
    CalendarEvents,
}

/// What one step returned, known not to be a report of failure.
pub struct Output<'a> {
    step: &'a Step,
    value: Value,
}

impl<'a> Output<'a> {
    /// Many tools report a failure as `{error}` inside a success.
    pub fn new(step: &'a Step, value: Value) -> Result<Self, String> {
        let output = Self { step, value };
        match reported_failure(&output.value).or_else(|| reported_failure(&output.value["output"])) {
            Some(reason) => Err(output.failed(&reason)),
            None => Ok(output),
        }
    }

    fn failed(&self, reason: &str) -> String {
        format!("{} failed: {reason}", self.step.label.as_ref().unwrap_or(&self.step.tool))
    }

    /// The list under `key`, or the bare list. Any other shape is an error, since it must not read as an empty list.
    fn list(&self, key: &str, of: &str) -> Result<&[Value], String> {
        let list = self.value.get(key).unwrap_or(&self.value).as_array();
        let list = list.filter(|list| list.iter().all(Value::is_object));
        list.map(Vec::as_slice).ok_or_else(|| self.failed(&format!("the answer was not a list of {of}.")))
    }
}

fn reported_failure(value: &Value) -> Option<String> {
    let error = &value["error"];
    let has_error = !(error.is_null() || *error == false || *error == "");
    let says_so = value["ok"] == false || value["success"] == false || value["isError"] == true;
    (has_error || says_so).then(|| {
        let reason = [error, &error["message"], &value["message"]].into_iter().find_map(Value::as_str);
        text::label(&super::without_addresses(reason.unwrap_or("the tool gave no reason.")), MAX_REASON_CHARS)
    })
}

pub fn render(condenser: Option<Condenser>, outputs: &[Output], file: &ToolsFile) -> Result<String, String> {
    #[derive(Serialize)]
    struct Entry<'a> {
        tool: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        label: Option<&'a str>,
        output: &'a Value,
    }
    match condenser {
        Some(Condenser::HomeAssistantStatus) => house::status(outputs, &file.ignored_entities),
        Some(Condenser::CalendarEvents) => calendar::agenda(outputs, &file.zone),
        None => {
            let entries = outputs.iter().map(|Output { step, value }| Entry {
                tool: &step.tool,
                label: step.label.as_deref(),
                output: value,
            });
            serde_json::to_string(&entries.collect::<Vec<_>>()).map_err(|error| error.to_string())
        }
    }
}

/// Cuts a result that clients would refuse, and says so.
pub fn fit(result: String) -> String {
    let kept = text::fitting_json(&result, MAX_RESULT_BYTES);
    if kept.len() == result.len() {
        return result;
    }
    let left_out = result[kept.len()..].chars().count();
    format!("{kept}…\n[Cut short: {left_out} more characters did not fit. Ask for less, such as fewer days.]")
}

/// Someone else's text as part of one line. `None` if there is nothing to show.
fn phrase(value: &Value, max_chars: usize) -> Option<String> {
    let shown = match value {
        Value::String(words) => text::label(words, max_chars),
        Value::Number(number) => number.as_f64()?.to_string(),
        _ => return None,
    };
    Some(shown).filter(|shown| !shown.is_empty())
}

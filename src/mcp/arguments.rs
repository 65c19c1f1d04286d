//! A tool's arguments, parsed with errors that a model can act on.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, value::RawValue};

use super::{fault::shorten, input_schema, message::is_object};

/// serde quotes the offending value, which may be as long as the request.
const MAX_ERROR_CHARS: usize = 600;

pub fn parse_arguments<T: DeserializeOwned + JsonSchema>(arguments: &RawValue) -> Result<T, String> {
    if !is_object(arguments) {
        return Err("The arguments must be a JSON object.".into());
    }
    parse(arguments.get()).or_else(|error| parse(&unquoted(arguments, &input_schema::<T>()).ok_or(error)?))
}

/// Some clients send numbers, booleans and objects as strings, and an unset one as `""`. `None` if these have no such fault.
fn unquoted(arguments: &RawValue, schema: &Value) -> Option<String> {
    let mut members: Map<String, Value> = serde_json::from_str(arguments.get()).ok()?;
    let mut mended = false;
    for (name, value) in &mut members {
        let takes_no_text = schema["properties"][name]["type"].as_str().is_some_and(|kind| kind != "string");
        if let Some(text) = value.as_str().map(str::trim).filter(|_| takes_no_text)
            && let Ok(meant) = serde_json::from_str(if text.is_empty() { "null" } else { text })
        {
            (*value, mended) = (meant, true);
        }
    }
    mended.then(|| Value::Object(members).to_string())
}

fn parse<T: DeserializeOwned>(arguments: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(arguments)).map_err(|error| {
        let cause = without_position(error.inner());
        let message = match error.path().iter().next() {
            Some(_) => format!("Invalid argument `{}`: {cause}", error.path()),
            None => format!("Invalid arguments: {cause}"),
        };
        shorten(&message, MAX_ERROR_CHARS)
    })
}

/// A position within a fragment of the request would only mislead.
pub(super) fn without_position(error: &serde_json::Error) -> String {
    let position = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&position).to_owned()
}

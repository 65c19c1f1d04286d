//! A tool's arguments, parsed with errors that a model can act on.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{fault::shorten, message::is_object};

/// serde quotes the offending value, which may be as long as the request.
const MAX_ERROR_CHARS: usize = 600;

pub fn parse_arguments<T: DeserializeOwned>(arguments: &RawValue) -> Result<T, String> {
    if !is_object(arguments) {
        return Err("The arguments must be a JSON object.".into());
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(arguments.get())).map_err(|error| {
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

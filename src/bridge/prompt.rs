//! The prompt of an `ask`, in which a caller's words are quoted data.

use std::sync::LazyLock;

use anyhow::ensure;
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::params::{Arguments, Params, Type};
use crate::infra::text;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([A-Za-z]\w*)\}").expect("the pattern is a valid constant"));

/// Braces around a word with capitals are plain text, unless the word is a parameter's name.
pub fn check(template: &str, params: &Params) -> anyhow::Result<()> {
    for found in PLACEHOLDER.captures_iter(template) {
        let (name, lower) = (&found[1], found[1].to_lowercase());
        let is_plain_text = name != lower && !params.contains_key(&lower);
        ensure!(params.contains_key(name) || is_plain_text, "the placeholder {{{name}}} is not in `params`");
    }
    Ok(())
}

/// One pass, so that a placeholder inside a value stays as it is.
pub fn fill(template: &str, params: &Params, arguments: &Arguments) -> String {
    let prompt =
        PLACEHOLDER.replace_all(template, |found: &Captures| match (params.get(&found[1]), arguments.get(&found[1])) {
            (None, _) => found[0].to_owned(),
            (Some(_), None) => "(not given)".to_owned(),
            (Some(param), Some(value)) if param.kind == Type::String => quote(value),
            (Some(_), Some(value)) => value.clone(),
        });
    // OpenClaw runs a message that starts this way as a command.
    if text::trim(&prompt).starts_with(['/', '!']) { format!("Question: {prompt}") } else { prompt.into_owned() }
}

/// A JSON string on one line: JSON itself leaves Unicode's line breaks unescaped.
fn quote(value: &str) -> String {
    let json = Value::from(value).to_string();
    json.replace('\u{85}', r"\u0085").replace('\u{2028}', r"\u2028").replace('\u{2029}', r"\u2029")
}

//! A tool's parameters: the schema that clients see, and the check of what they send.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::dates;
use crate::{infra::text, words::words};

const DEFAULT_MAX_CHARS: usize = 500;
const MAX_MESSAGE_CHARS: usize = 1_000;

pub type Params = BTreeMap<String, Param>;
/// Checked values by name. An omitted parameter has no entry.
pub type Arguments = BTreeMap<String, String>;

words! {
    pub enum Type { Enum = "enum", Date = "date", String = "string" }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `type`")]
pub struct Param {
    #[serde(rename = "type")]
    pub kind: Type,
    #[serde(default)]
    pub values: Vec<String>,
    pub max_length: Option<usize>,
    pub description: Option<String>,
    #[serde(default)]
    pub optional: bool,
}

impl Param {
    pub fn new(kind: Type, description: &str) -> Self {
        Self { kind, values: Vec::new(), max_length: None, description: Some(description.into()), optional: false }
    }

    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(self.kind != Type::Enum || !self.values.is_empty(), "the enum is empty: list its `values`");
        ensure!(self.max_length != Some(0), "`maxLength` must be at least 1");
        Ok(())
    }

    fn max_chars(&self) -> usize {
        self.max_length.unwrap_or(DEFAULT_MAX_CHARS)
    }

    fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Type::Enum => json!({ "type": "string", "enum": self.values }),
            Type::Date => json!({ "type": "string", "format": "date", "pattern": r"^\d{4}-\d{2}-\d{2}$" }),
            Type::String => json!({ "type": "string", "minLength": 1, "maxLength": self.max_chars() }),
        };
        if let Some(description) = &self.description {
            schema["description"] = description.as_str().into();
        }
        schema
    }

    /// Never quotes the value: a caller may have put a phone number where a destination's name belongs.
    fn expected(&self) -> String {
        match self.kind {
            Type::Enum => format!("one of: {}", self.values.join(", ")),
            Type::Date => "a date that exists, written as YYYY-MM-DD".into(),
            Type::String => format!("text of 1 to {} characters", self.max_chars()),
        }
    }

    fn accept(&self, given: &str) -> Option<String> {
        match self.kind {
            Type::Enum => self.choice(given).cloned(),
            Type::Date => dates::parse(text::trim(given)).map(|date| date.to_string()),
            Type::String => {
                (!text::trim(given).is_empty() && given.chars().count() <= self.max_chars()).then(|| given.to_owned())
            }
        }
    }

    /// Letter case and stray spaces are forgiven only where that leaves one meaning.
    fn choice(&self, given: &str) -> Option<&String> {
        self.values.iter().find(|value| *value == given).or_else(|| {
            let folded = text::fold(given);
            let mut alike = self.values.iter().filter(|value| text::fold(value) == folded);
            alike.next().filter(|_| alike.next().is_none())
        })
    }
}

/// The parameters of a tool that sends.
pub fn for_sending(destinations: Vec<String>) -> Params {
    let to = Param { values: destinations, ..Param::new(Type::Enum, "The recipient. No one else can be reached.") };
    let message = Param { max_length: Some(MAX_MESSAGE_CHARS), ..Param::new(Type::String, "What they will read.") };
    [("to".into(), to), ("message".into(), message)].into()
}

pub fn schema(params: &Params) -> Value {
    let properties: Map<_, _> = params.iter().map(|(name, param)| (name.clone(), param.schema())).collect();
    let mut schema = json!({ "type": "object", "properties": properties });
    let required: Vec<_> = params.iter().filter(|(_, param)| !param.optional).map(|(name, _)| name).collect();
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

/// Arguments that the tool does not declare are dropped.
pub fn read(params: &Params, arguments: &RawValue) -> Result<Arguments, String> {
    let given: Map<String, Value> =
        serde_json::from_str(arguments.get()).map_err(|_| "The arguments must be a JSON object.")?;
    let mut accepted = Arguments::new();
    for (name, param) in params {
        let value = given.get(name).unwrap_or(&Value::Null);
        // Some clients send an unset parameter as "".
        let unset = value.is_null() || value.as_str().is_some_and(|value| text::trim(value).is_empty());
        match value.as_str().and_then(|value| param.accept(value)) {
            Some(value) => drop(accepted.insert(name.clone(), value)),
            None if unset && param.optional => {}
            None if unset => return Err(format!("Missing argument `{name}`: expected {}.", param.expected())),
            None => return Err(format!("Invalid argument `{name}`: expected {}.", param.expected())),
        }
    }
    Ok(accepted)
}

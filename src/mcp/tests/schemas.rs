use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

/// Not for the model.
#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
struct Order {
    title: String,
    /// How to answer.
    response: Option<Choice>,
    #[serde(default)]
    lines: Vec<Line>,
}

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
struct Line {
    count: u32,
    id: Option<uuid::Uuid>,
}

#[derive(Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Deny,
    /// This time only.
    Once,
}

#[derive(Deserialize, JsonSchema, Serialize)]
struct Entry {
    replies: Vec<Entry>,
    extra: Option<Value>,
    #[serde(flatten)]
    kind: Kind,
}

#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(tag = "kind")]
enum Kind {
    Said { text: String },
    Ran { code: i32 },
}

#[test]
fn options_enums_and_nested_types_come_out_flat() {
    let line = json!({
        "type": "object",
        "properties": { "count": { "type": "integer", "minimum": 0 }, "id": { "type": "string", "format": "uuid" } },
        "required": ["count"],
    });
    let mut expected = json!({
        "type": "object",
        "properties": {
            "title": { "type": "string" },
            "response": { "type": "string", "enum": ["deny", "once"], "description": "How to answer. `once`: This time only." },
            "lines": { "type": "array", "items": line, "default": [] },
        },
        "required": ["title"],
    });
    assert_eq!(input_schema::<Order>(), expected);
    expected["required"] = json!(["title", "lines"]);
    assert_eq!(output_schema::<Order>(), expected);
}

#[test]
fn tagged_enums_and_recursion_widen_into_one_object() {
    let schema = output_schema::<Entry>();
    assert_eq!(schema["properties"]["kind"], json!({ "type": "string", "enum": ["Said", "Ran"] }));
    assert_eq!(schema["properties"]["code"], json!({ "type": "integer" }));
    assert_eq!(schema["properties"]["extra"], json!({}));
    assert_eq!(schema["required"], json!(["replies", "kind"]));
    assert!(!["$ref", "$defs", "oneOf", "anyOf"].iter().any(|keyword| schema.to_string().contains(keyword)));
}

#[test]
fn a_tool_without_arguments_still_has_an_object_schema() {
    #[derive(JsonSchema)]
    struct Nothing {}
    assert_eq!(input_schema::<Nothing>(), json!({ "type": "object", "properties": {} }));
}

#[test]
fn argument_errors_name_the_field() {
    let parse = |json: &str| parse_arguments::<Order>(serde_json::from_str(json).unwrap());
    assert_eq!(parse(r#"{"title":"a","response":null}"#).unwrap().title, "a");
    assert_eq!(parse("{}").unwrap_err(), "Invalid arguments: missing field `title`");
    assert_eq!(parse(r#"["a"]"#).unwrap_err(), "The arguments must be a JSON object.");
    assert_eq!(
        parse(r#"{"title":"a","lines":[{"count":"2"}]}"#).unwrap_err(),
        r#"Invalid argument `lines[0].count`: invalid type: string "2", expected u32"#
    );
    assert!(parse(&json!({ "response": "x".repeat(9000) }).to_string()).unwrap_err().len() < 700);
}

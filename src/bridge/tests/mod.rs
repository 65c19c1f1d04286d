mod arguments;
mod calendar;
mod files;
mod house;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{
    condense::{self, Output},
    file::ToolsFile,
    tool::Action,
};

const EXAMPLE: &str = include_str!("../../../examples/bridge/tools.json");

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A file in Los Angeles whose only tool, `probe`, reads unless `tool` says otherwise.
fn file_with(tool: Value) -> Value {
    let tool = merged(json!({ "name": "probe", "description": "Probes.", "kind": "read" }), tool);
    json!({
        "name": "home", "agent": "external", "timezone": "America/Los_Angeles",
        "ignoreEntities": ["light.led_*"], "tools": [tool],
    })
}

fn load(file: &Value) -> Result<ToolsFile, String> {
    ToolsFile::parse(file.to_string().as_bytes()).map_err(|error| format!("{error:#}"))
}

/// What a caller reads when each step gets its answer.
fn condensed(condenser: Option<&str>, calls: Vec<(Value, Value)>) -> Result<String, String> {
    let (steps, answers): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
    let file = load(&file_with(json!({ "invoke": steps, "condense": condenser }))).unwrap();
    let Action::Invoke { steps, condenser, .. } = &file.tools[0].action else { panic!("the tool invokes") };
    let outputs = steps.iter().zip(answers).map(|(step, answer)| Output::new(step, answer));
    condense::render(*condenser, &outputs.collect::<Result<Vec<_>, _>>()?, &file)
}

#[test]
fn with_no_condenser_the_outputs_are_json() {
    let calls = vec![
        (json!({ "tool": "a", "label": "A" }), json!({ "n": 1, "error": null })),
        (json!({ "tool": "b" }), json!("plain")),
    ];
    let expected = r#"[{"tool":"a","label":"A","output":{"error":null,"n":1}},{"tool":"b","output":"plain"}]"#;
    assert_eq!(condensed(None, calls).unwrap(), expected);
}

#[test]
fn a_failure_inside_a_success_is_an_error_with_any_condenser() {
    for condenser in [None, Some("home-assistant-status"), Some("calendar-events")] {
        for answer in [
            json!({ "error": "HTTP 401 from\nhttps://example.com/secret.ics", "events": [], "output": [] }),
            json!({ "output": { "error": { "message": "HTTP 401 from https://example.com/secret.ics" } } }),
            json!({ "ok": false, "message": "HTTP 401 from webcal://example.com/secret.ics" }),
        ] {
            let calls = vec![(json!({ "tool": "a" }), json!([])), (json!({ "tool": "b", "label": "Work" }), answer)];
            assert_eq!(condensed(condenser, calls).unwrap_err(), "Work failed: HTTP 401 from (address)");
        }
    }
}

#[test]
fn an_answer_of_another_shape_never_reads_as_empty() {
    for condenser in ["home-assistant-status", "calendar-events"] {
        for answer in [json!(null), json!({}), json!("Bad gateway"), json!([1]), json!({ "output": 1, "events": "" })] {
            let error = condensed(Some(condenser), vec![(json!({ "tool": "a" }), answer)]).unwrap_err();
            assert!(error.starts_with("a failed: the answer was not a list"), "{error}");
        }
    }
}

#[test]
fn a_long_result_is_cut_and_says_so() {
    assert_eq!(condense::fit("x".repeat(38_000)).len(), 38_000);
    for unit in ["x", "\"", "é", "😀", "\u{1}"] {
        let result = condense::fit(unit.repeat(50_000));
        assert!(json!(result).to_string().len() < 39_500);
        assert!(result.starts_with(unit) && result.contains("[Cut short: "));
    }
}

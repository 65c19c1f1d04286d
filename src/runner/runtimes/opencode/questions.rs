//! OpenCode's forms, as questions for the operator.

use serde_json::{Map, Value, json};

use super::work::Work;
use crate::wire::{Question, check_questions};

pub const TOOL: &str = "question";

/// Says why the tool's arguments would make a form that cannot be put to a person, if they would.
pub fn check(arguments: &Value) -> Result<(), String> {
    let field = |(index, asked): (usize, &Value)| {
        let options = asked["options"].as_array().into_iter().flatten().map(|option| json!({"value": option["label"]}));
        question(
            &json!({"key": format!("q{index}"), "description": asked["question"], "options": Value::from_iter(options)}),
        )
    };
    check_questions(&arguments["questions"].as_array().into_iter().flatten().enumerate().map(field).collect::<Vec<_>>())
}

pub async fn answer(work: &Work<'_>, event: Value) -> anyhow::Result<()> {
    let form = &event["form"];
    let questions: Vec<Question> = form["fields"].as_array().into_iter().flatten().map(question).collect();
    check_questions(&questions).map_err(|why| anyhow::anyhow!("OpenCode's question cannot be asked. {why}"))?;
    let Ok(mut given) = work.turn.ask(questions.clone()).await else { return Ok(()) };
    let answer = |Question { id, multiple, .. }| {
        let values = given.remove(&id).unwrap_or_default();
        (id, if multiple { json!(values) } else { json!(values.concat()) })
    };
    let answers: Map<String, Value> = questions.into_iter().map(answer).collect();
    let path = work.path(&format!("form/{}/reply", form["id"].as_str().unwrap_or_default()));
    work.api.post(&path, json!({"answer": answers})).await.map(drop)
}

fn question(field: &Value) -> Question {
    let text = |value: &Value| value.as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
    Question {
        id: text(&field["key"]).unwrap_or_default(),
        text: text(&field["description"]).or_else(|| text(&field["title"])).unwrap_or_default(),
        options: field["options"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|option| text(&option["value"]))
            .collect(),
        multiple: field["type"] == "multiselect",
    }
}

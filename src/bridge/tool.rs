//! One tool of a `tools.json` file: as it is written, and as it is once checked.

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    condense::Condenser,
    dates,
    file::filled,
    params::{Params, Type},
    prompt,
};
use crate::words::words;

pub const PING: &str = "ping";

words! {
    pub enum Kind { Read = "read", Change = "change" }
}

#[derive(Debug)]
pub struct Tool {
    pub name: String,
    pub title: String,
    pub description: String,
    pub kind: Kind,
    pub agent: String,
    pub params: Params,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Invoke { steps: Vec<Step>, condenser: Option<Condenser>, date_range: bool },
    Ask { prompt: String },
    Send,
}

/// One call of a Gateway tool.
#[derive(Debug, Deserialize)]
#[serde(expecting = "an object with `tool`")]
pub struct Step {
    pub tool: String,
    pub args: Option<Map<String, Value>>,
    pub label: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `name`, `description` and `kind`")]
pub struct WrittenTool {
    pub name: String,
    title: Option<String>,
    description: String,
    kind: Kind,
    params: Option<Params>,
    invoke: Option<Vec<Step>>,
    condense: Option<Condenser>,
    date_range: Option<bool>,
    ask: Option<WrittenAsk>,
    send: Option<bool>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `prompt`")]
struct WrittenAsk {
    prompt: String,
    agent: Option<String>,
}

impl WrittenTool {
    pub fn check(self, default_agent: &str) -> anyhow::Result<Tool> {
        let Self { name, kind, condense: condenser, .. } = self;
        ensure!(is_name(&name), "`name` must be a lower-case letter, then up to 63 more, digits or underscores");
        ensure!(name != PING, "`ping` is built in: choose another name");
        let mut params = self.params.unwrap_or_default();
        for (name, param) in &params {
            param.check().with_context(|| format!("params.{name}"))?;
        }
        let date_range = self.date_range == Some(true);
        if self.invoke.is_none() && (date_range || condenser.is_some()) {
            tracing::warn!(tool = name, "`condense` and `dateRange` are ignored without `invoke`");
        }
        let mut agent = default_agent.to_owned();
        let action = match (self.invoke, self.ask, self.send == Some(true)) {
            (Some(mut steps), None, false) => {
                ensure!(!steps.is_empty(), "`invoke` is empty: list at least one call");
                for (index, step) in steps.iter_mut().enumerate() {
                    step.tool = filled(&format!("invoke[{index}].tool"), &step.tool)?;
                }
                if date_range {
                    params.extend(dates::params());
                }
                Action::Invoke { steps, condenser, date_range }
            }
            (None, Some(ask), false) => {
                let free_text = params.iter().find(|(_, param)| param.kind == Type::String);
                if let (Kind::Read, Some((param, _))) = (kind, free_text) {
                    bail!(
                        "a `read` tool cannot ask with the string parameter `{param}`, since free text can ask for \
                         a change: make it an enum or a date, or set `kind` to `change`"
                    );
                }
                filled("ask.prompt", &ask.prompt)?;
                prompt::check(&ask.prompt, &params).context("ask.prompt")?;
                if let Some(own) = ask.agent {
                    agent = filled("ask.agent", &own)?;
                }
                Action::Ask { prompt: ask.prompt }
            }
            (None, None, true) => {
                ensure!(kind == Kind::Change, "a `read` tool cannot send: set `kind` to `change`");
                Action::Send
            }
            _ => bail!("a tool needs exactly one of `invoke`, `ask` and `send`"),
        };
        let description = filled("description", &self.description)?;
        Ok(Tool { title: self.title.unwrap_or_else(|| name.clone()), name, description, kind, agent, params, action })
    }
}

fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
}

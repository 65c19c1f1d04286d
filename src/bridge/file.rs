//! A `tools.json` file: its top level, and the errors that stop it from loading.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use regex_lite::Regex;
use serde::{Deserialize, de::IgnoredAny};

use super::tool::{PING, Tool, WrittenTool};
use crate::infra::text;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub struct ToolsFile {
    pub name: String,
    pub instructions: String,
    pub zone: TimeZone,
    pub ignored_entities: Vec<Regex>,
    pub tools: Vec<Tool>,
    client_tools: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `name`, `agent` and `tools`")]
struct WrittenFile {
    name: String,
    agent: String,
    tools: Vec<WrittenTool>,
    instructions: Option<String>,
    timezone: Option<String>,
    ignore_entities: Option<Vec<String>>,
    client_tools: Option<BTreeMap<String, Vec<String>>>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

impl ToolsFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| anyhow!("cannot read the tools file {}: {error}", path.display()))?;
        Self::parse(&bytes).map_err(|error| anyhow!("{}: {error:#}", path.display()))
    }

    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let file = decode(bytes)?;
        let agent = filled("agent", &file.agent)?;
        let mut tools = Vec::<Tool>::new();
        for (index, written) in file.tools.into_iter().enumerate() {
            let place = format!("tools[{index}] ({})", text::label(&written.name, 64));
            let tool = written.check(&agent).context(place.clone())?;
            ensure!(tools.iter().all(|earlier| earlier.name != tool.name), "{place}: an earlier tool has this name");
            tools.push(tool);
        }
        // A misspelt `clientTools` would otherwise open every tool to every client without a word.
        for key in file.unknown.keys() {
            tracing::warn!(?key, "the tools file has an unknown key, which is ignored");
        }
        for (client, names) in file.client_tools.iter().flatten() {
            for name in names.iter().filter(|name| *name != PING && tools.iter().all(|tool| tool.name != **name)) {
                tracing::warn!(?client, ?name, "clientTools names a tool that the file does not define");
            }
        }
        Ok(Self {
            name: filled("name", &file.name)?,
            instructions: file.instructions.unwrap_or_default(),
            zone: file.timezone.as_deref().map_or(Ok(TimeZone::UTC), zone)?,
            ignored_entities: file.ignore_entities.iter().flatten().map(|text| glob(text)).collect::<Result<_, _>>()?,
            client_tools: file.client_tools,
            tools,
        })
    }

    pub fn allows(&self, client_id: &str, tool: &str) -> bool {
        let Some(clients) = &self.client_tools else { return true };
        clients.get(client_id).is_some_and(|names| names.iter().any(|name| name == tool))
    }
}

fn decode(bytes: &[u8]) -> anyhow::Result<WrittenFile> {
    ensure!(bytes.len() as u64 <= MAX_BYTES, "the file is larger than 1 MiB");
    let json = str::from_utf8(bytes).ok().filter(|json| !json.contains('\0'));
    let json = json.context("the file is not UTF-8 text (it may be UTF-16): save it as UTF-8")?;
    ensure!(!text::trim(json).is_empty(), "the file is empty");
    let json = json.trim_start_matches('\u{feff}');
    serde_json::from_str::<IgnoredAny>(json).context("the file is not valid JSON")?;
    match serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)) {
        Ok(file) => Ok(file),
        Err(error) => match error.path().iter().next() {
            Some(_) => bail!("{}: {}", place(json, error.path()), error.inner()),
            None => bail!("{}", error.inner()),
        },
    }
}

/// A path into the file, with the name of the tool that it leads through: people know their tools by name.
fn place(json: &str, path: &serde_path_to_error::Path) -> String {
    let tool_name = || {
        let serde_path_to_error::Segment::Seq { index } = path.iter().nth(1)? else { return None };
        let file: serde_json::Value = serde_json::from_str(json).ok()?;
        file["tools"][*index]["name"].as_str().map(|name| text::label(name, 64))
    };
    match tool_name().filter(|_| path.to_string().starts_with("tools[")) {
        Some(name) => format!("{path} ({name})"),
        None => path.to_string(),
    }
}

/// The trimmed value of a key that may not be blank.
pub fn filled(key: &str, value: &str) -> anyhow::Result<String> {
    let value = text::trim(value);
    ensure!(!value.is_empty(), "`{key}` is empty");
    Ok(value.to_owned())
}

fn zone(name: &str) -> anyhow::Result<TimeZone> {
    let zone = TimeZone::get(text::trim(name)).ok().filter(|zone| !zone.is_unknown());
    zone.with_context(|| format!("timezone: {name:?} is not an IANA time zone, such as Europe/Paris"))
}

fn glob(pattern: &str) -> anyhow::Result<Regex> {
    let body = regex_lite::escape(text::trim(pattern)).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?is)^{body}$")).with_context(|| format!("ignoreEntities: {pattern:?} cannot be used"))
}

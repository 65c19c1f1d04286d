//! An endpoint's tools as clients see them.

use super::{
    file::ToolsFile,
    params::{self, Params},
    tool::{Action, Kind, PING, Tool},
};
use crate::mcp;

pub fn describe(file: &ToolsFile) -> mcp::Description {
    let ping = mcp::Tool {
        name: PING.into(),
        title: "Ping".into(),
        description: "Tests the connection to this endpoint, and gives its time.".into(),
        input_schema: params::schema(&Params::new()),
        annotations: annotations(Kind::Read),
        ..mcp::Tool::default()
    };
    mcp::Description {
        name: file.name.clone(),
        title: file.name.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        instructions: file.instructions.clone(),
        tools: [ping].into_iter().chain(file.tools.iter().map(|tool| entry(file, tool))).collect(),
        resources: Vec::new(),
    }
}

fn entry(file: &ToolsFile, tool: &Tool) -> mcp::Tool {
    let mut input_schema = params::schema(&tool.params);
    // Results give local times with no offset, so the model is told here what they mean.
    if matches!(tool.action, Action::Invoke { date_range: true, .. }) {
        let range = &mut input_schema["properties"]["range"]["description"];
        let zone = file.zone.iana_name().unwrap_or("UTC");
        *range = format!("{} The time zone is {zone}.", range.as_str().unwrap_or_default()).into();
    }
    mcp::Tool {
        name: tool.name.clone(),
        title: tool.title.clone(),
        description: tool.description.clone(),
        input_schema,
        annotations: annotations(tool.kind),
        ..mcp::Tool::default()
    }
}

/// The file does not say whether a change can be undone, so none is promised to be harmless.
fn annotations(kind: Kind) -> mcp::Annotations {
    let reads = kind == Kind::Read;
    mcp::Annotations { read_only: reads, destructive: !reads, idempotent: reads, open_world: false }
}

//! The cards that MCP Apps hosts draw in the chat, and the `_meta` that ties them to tools.
//!
//! The `openai/` keys say the same things under ChatGPT's names.

use serde_json::{Map, Value, json};

use crate::mcp::{CARD_TYPE, Resource, ToolResult};

/// The tools that the cards' scripts call.
const CALLED_BY_CARDS: [&str; 3] = ["get_session_live", "respond_to_approval", "answer_question"];

const STYLE: &str = include_str!("../../../static/cards/cards.css");
const SHARED_SCRIPTS: [&str; 4] = [
    include_str!("../../../static/cards/bridge.js"),
    include_str!("../../../static/cards/elements.js"),
    include_str!("../../../static/cards/polling.js"),
    include_str!("../../../static/cards/requests.js"),
];

struct Card {
    name: &'static str,
    title: &'static str,
    /// Tells a model what its user already sees.
    description: &'static str,
    shown_by: &'static [&'static str],
    script: &'static str,
}

static CARDS: [Card; 3] = [
    Card {
        name: "live-session",
        title: "Live session",
        description: "Shows the device, the command and whether it is running, waiting or done. The user can decide an approval or answer a question in it. It shows only the last line of output.",
        shown_by: &["send_prompt", "run_command", "watch_session"],
        script: include_str!("../../../static/cards/live-session.js"),
    },
    Card {
        name: "approval-card",
        title: "Approvals",
        description: "Shows each pending approval's device, exact command and risk, with Allow and Deny.",
        shown_by: &["list_pending_approvals"],
        script: include_str!("../../../static/cards/approval-card.js"),
    },
    Card {
        name: "question-card",
        title: "Questions",
        description: "Shows the questions that devices' agents have for the user, who can answer them there.",
        shown_by: &["list_pending_questions"],
        script: include_str!("../../../static/cards/question-card.js"),
    },
];

impl Card {
    fn of(tool: &str) -> Option<&'static Self> {
        CARDS.iter().find(|card| card.shown_by.contains(&tool))
    }

    fn uri(&self) -> String {
        format!("ui://belayer/{}", self.name)
    }

    /// A card may load nothing, so its modules are joined into one and their imports of each other dropped.
    fn document(&self) -> String {
        let lines = SHARED_SCRIPTS.into_iter().chain([self.script]).flat_map(str::lines);
        let script = lines.filter(|line| !line.starts_with("import ")).collect::<Vec<_>>().join("\n");
        format!(
            r#"<!doctype html>
<html lang="en" data-version="{version}">
<head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"><title>{title}</title>
<style>{STYLE}</style></head>
<body><script type="module">{script}</script></body>
</html>"#,
            version = env!("CARGO_PKG_VERSION"),
            title = self.title,
        )
    }

    fn resource(&self) -> Resource {
        Resource {
            uri: self.uri(),
            name: self.name.into(),
            description: self.description.into(),
            mime_type: CARD_TYPE.into(),
            text: self.document(),
            // A card draws its own border, since a host's would stay around one that has nothing to show.
            meta: Map::from_iter([
                ("ui".into(), json!({"csp": {"connectDomains": [], "resourceDomains": []}, "prefersBorder": false})),
                ("openai/widgetCSP".into(), json!({"connect_domains": [], "resource_domains": []})),
                ("openai/widgetPrefersBorder".into(), false.into()),
                ("openai/widgetDescription".into(), self.description.into()),
            ]),
        }
    }
}

pub(super) fn resources() -> Vec<Resource> {
    CARDS.iter().map(Card::resource).collect()
}

pub(super) fn tool_meta(tool: &str) -> Map<String, Value> {
    let card = Card::of(tool);
    let for_cards = card.is_some() || CALLED_BY_CARDS.contains(&tool);
    let mut ui = json!({"visibility": if for_cards { &["model", "app"][..] } else { &["model"] }});
    let mut meta = Map::from_iter([("openai/widgetAccessible".into(), for_cards.into())]);
    if let Some(card) = card {
        ui["resourceUri"] = card.uri().into();
        // The flat key is the one that older MCP Apps hosts read.
        meta.extend(["ui/resourceUri", "openai/outputTemplate"].map(|key| (key.into(), card.uri().into())));
    }
    meta.insert("ui".into(), ui);
    meta
}

/// Names the tool's card in its result, if it has one.
pub(super) fn name_in(result: ToolResult, tool: &str) -> ToolResult {
    let Some(uri) = Card::of(tool).map(Card::uri) else { return result };
    result.with_meta("ui", json!({"resourceUri": uri})).with_meta("openai/outputTemplate", uri.into())
}

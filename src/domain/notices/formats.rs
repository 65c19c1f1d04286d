//! A notice as each kind of receiver wants it. Devices' and users' text goes only where it is not read as markup.

use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;

use super::content::{About, Notice};
use crate::infra::mail::Letter;
use crate::infra::text;
use crate::risk::Level;
use crate::words::words;

words! {
    pub enum Format { Slack = "slack", Discord = "discord", Ntfy = "ntfy", Json = "json" }
}

pub(super) struct Payload {
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Format {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Slack => "Slack",
            Self::Discord => "Discord",
            Self::Ntfy => "ntfy",
            Self::Json => "JSON",
        }
    }

    pub(super) fn render(self, notice: &Notice) -> Payload {
        let body = match self {
            Self::Slack => slack(notice),
            Self::Discord => discord(notice),
            Self::Json => event(notice),
            Self::Ntfy => return ntfy(notice),
        };
        Payload { headers: vec![("content-type", "application/json".into())], body: body.to_string() }
    }
}

/// The envelope that Standard Webhooks recommends.
fn event(notice: &Notice) -> Value {
    let kind = match notice.about {
        About::Approval { .. } => "approval.waiting",
        About::Question { .. } => "question.waiting",
        About::Summary { .. } => "requests.waiting",
        About::Test {} => "webhook.test",
    };
    let mut data = json!(notice.about);
    data["workspaceId"] = json!(notice.workspace_id);
    data["workspace"] = json!(notice.workspace);
    data["url"] = json!(notice.url);
    json!({"type": kind, "timestamp": notice.at.format(&Rfc3339).ok(), "data": data})
}

/// Slack reads `&`, `<` and `>` as control characters, and takes 3,000 characters in a block.
fn slack(notice: &Notice) -> Value {
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let heading = format!("*<{}|{}>*", escape(&notice.url), notice.headline());
    let details = escape(&notice.details());
    json!({
        "text": escape(&notice.title()),
        "mrkdwn": false,
        "unfurl_links": false,
        "blocks": [
            {"type": "section", "text": {"type": "mrkdwn", "text": heading, "verbatim": true}},
            {"type": "section", "text": {"type": "plain_text", "text": text::shorten(&details, 2_500), "emoji": false}},
        ],
    })
}

/// Only a backtick can end a code block, and nothing escapes one there. A message takes 2,000 characters.
fn discord(notice: &Notice) -> Value {
    const SUPPRESS_EMBEDS: u8 = 1 << 2;
    let details = notice.details().replace('`', "⟨U+0060⟩");
    json!({
        "content": format!("**{}**\n```\n{}\n```\n{}", notice.headline(), text::shorten(&details, 800), notice.url),
        "allowed_mentions": {"parse": []},
        "flags": SUPPRESS_EMBEDS,
    })
}

/// Posted to the topic's own URL, where the body is the message as plain text.
fn ntfy(notice: &Notice) -> Payload {
    let is_urgent = matches!(notice.about, About::Approval { risk: Level::High | Level::Critical, .. });
    let headers = vec![
        ("content-type", "text/plain; charset=utf-8".into()),
        ("x-title", notice.headline()),
        ("x-click", notice.url.clone()),
        ("x-priority", if is_urgent { "4" } else { "3" }.into()),
    ];
    Payload { headers, body: notice.details() }
}

pub(super) fn letter(notice: &Notice, to: String, settings_url: &str) -> Letter {
    let (headline, url, details) = (notice.headline(), &notice.url, notice.details());
    let body = format!("{headline}\n{url}\n\n{details}\n\n-- \nTo stop these emails: {settings_url}\n");
    Letter { to, subject: notice.title(), body }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn the_longest_and_worst_text_stays_within_each_service_s_limit() {
        for worst in ["&", "`", "😀"] {
            let (device_name, command) = (worst.repeat(100), Some(worst.repeat(500)));
            let (approval_id, machine_id) = (Uuid::nil(), Uuid::nil());
            let notice = Notice {
                workspace_id: Uuid::nil(),
                workspace: worst.repeat(100),
                at: time::OffsetDateTime::UNIX_EPOCH,
                url: format!("https://{}/approvals/{approval_id}", "a".repeat(253)),
                about: About::Approval { approval_id, machine_id, device_name, risk: Level::Critical, command },
            };
            let length = |text: &Value| text.as_str().unwrap().encode_utf16().count();
            assert!(length(&slack(&notice)["blocks"][1]["text"]["text"]) <= 3_000);
            assert!(length(&discord(&notice)["content"]) <= 2_000);
            assert!(ntfy(&notice).body.len() < 4_096);
        }
    }
}

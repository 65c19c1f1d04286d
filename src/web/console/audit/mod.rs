//! The audit log, with filters.

mod export;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use time::Date;
use time::macros::format_description;

use super::{Fields, Member, PageResult, page, show};
use crate::domain::access::Origin;
use crate::domain::audit::Event;
use crate::domain::audit::search::{Filter, Order, Search};
use crate::domain::{Error, Result};
use crate::infra::text;
use crate::web::App;
use crate::web::routes::Routes;

const PAGE: i64 = 50;
const KINDS: [(&str, &str); 11] = [
    ("approval.decided", "Decisions"),
    ("approval", "Approvals"),
    ("command", "Outcomes"),
    ("prompt", "Prompts"),
    ("question", "Answers"),
    ("endpoint", "Endpoint calls"),
    ("rule", "Rules"),
    ("connection", "Connections"),
    ("device", "Devices"),
    ("member", "Members"),
    ("workspace", "Settings"),
];

pub(super) fn routes() -> Routes {
    Routes::default().get("/audit", list).get("/audit/export", export::download)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Query {
    search: String,
    action: String,
    origin: Option<Origin>,
    from: String,
    to: String,
    through: Option<i64>,
}

impl Query {
    fn filter(&self) -> Result<Filter> {
        let day = |typed: &str| match typed.trim() {
            "" => Ok(None),
            day => Date::parse(day, format_description!("[year]-[month]-[day]"))
                .map(Some)
                .map_err(|_| Error::Invalid("Write a day like 2027-01-31.".into())),
        };
        let (action, text) = (Some(self.action.clone()), Some(self.search.clone()));
        Ok(Filter { action, origin: self.origin, text, from: day(&self.from)?, to: day(&self.to)? })
    }

    /// `path` with these filters, and one more field.
    fn link(&self, member: &Member, path: &str, more: &(&str, &str)) -> String {
        let (origin, workspace) = (self.origin.map_or("", |origin| origin.as_str()), member.workspace.to_string());
        let Self { search, action, from, to, .. } = self;
        let filters = [("search", &**search), ("action", action), ("origin", origin), ("from", from), ("to", to)];
        show::link(path, &[&filters[..], &[("workspace", &workspace), *more]].concat())
    }
}

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'a> {
    member: &'a Member,
    query: &'a Query,
    events: Vec<Event>,
    older: Option<String>,
}

async fn list(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    let permit = member.permit()?;
    let mut search = Search::begin(&app, &permit, &query.filter()?, query.through).await?;
    let events = search.step(&app, &permit, Order::NewestFirst, PAGE).await?;
    let older = search.newest_left().map(|seq| query.link(&member, "/audit", &("through", &seq.to_string())));
    page(&AuditPage { member: &member, query: &query, events, older })
}

/// Such as "Approval decided".
fn title(event: &Event) -> String {
    match (event.action.as_str(), event.text("response").as_str()) {
        ("approval.decided", "deny") => "Denied".into(),
        ("approval.decided", _) => "Allowed".into(),
        (action, _) => {
            let mut words = action.replace(['.', '_'], " ");
            words.get_mut(..1).map(str::make_ascii_uppercase);
            words
        }
    }
}

/// The detail that says most about it.
fn subject(event: &Event) -> String {
    let telling =
        ["command", "text", "answers", "deviceName", "member", "name", "outcome", "destination", "reason", "tool"];
    let found = telling.into_iter().map(|name| event.text(name)).find(|text| !text.is_empty());
    text::reveal(&text::shorten(&found.unwrap_or_default(), 200))
}

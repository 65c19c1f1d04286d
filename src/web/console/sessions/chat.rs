//! One session's page.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use uuid::Uuid;

use super::composer::{Composer, Draft, Mode};
use super::{markdown, path_of, terminal};
use crate::domain::Result;
use crate::domain::access::Response;
use crate::domain::paging::PageRequest;
use crate::domain::work::approvals::Status;
use crate::domain::work::chat::{self, Entry};
use crate::domain::work::pending::{self, Kinds, Pending, Within};
use crate::domain::work::starting::Target;
use crate::domain::work::transcript::Kind;
use crate::domain::work::{self, RunState, progress};
use crate::infra::text;
use crate::web::App;
use crate::web::console::{Fields, Id, Member, PageResult, see_other, show};

#[derive(Template)]
#[template(path = "sessions/chat.html")]
struct ChatPage<'a> {
    member: &'a Member,
    entries: Entries<'a>,
    now: Now<'a>,
    /// False on a page of earlier messages.
    is_latest: bool,
    composer: &'a Composer,
}

#[derive(Template)]
#[template(path = "sessions/entries.html")]
pub struct Entries<'a> {
    pub member: &'a Member,
    pub list: Vec<Entry>,
}

/// Where the session stands, and what waits for a person.
#[derive(Template)]
#[template(path = "sessions/now.html")]
pub struct Now<'a> {
    member: &'a Member,
    pub status: progress::Status,
    pending: Option<Pending>,
    path: String,
}

impl<'a> Now<'a> {
    pub async fn read(app: &App, member: &'a Member, id: Uuid) -> Result<Self> {
        let (permit, origin, first) = (member.permit()?, member.origin(), PageRequest::default());
        let status = progress::status(app, &permit, origin, id).await?;
        let pending = match status.run_state {
            RunState::Running | RunState::Idle => None,
            _ => Some(pending::list(app, &permit, origin, Kinds::Both, Within::session(id), &first).await?),
        };
        Ok(Self { member, status, pending, path: path_of(id) })
    }
}

#[derive(Deserialize)]
pub struct Query {
    before: Option<i64>,
}

pub async fn show(State(app): State<App>, member: Member, Id(id): Id, Fields(query): Fields<Query>) -> PageResult {
    let member = member.following(&app, id).await?;
    render(&app, &member, id, query.before, Composer::empty(&app, &member).await?).await
}

async fn render(app: &App, member: &Member, id: Uuid, before: Option<i64>, composer: Composer) -> PageResult {
    let now = Now::read(app, member, id).await?;
    let entries = Entries { member, list: chat::latest(app, &member.permit()?, &now.status.session, before).await? };
    composer.respond(&ChatPage { member, entries, now, is_latest: before.is_none(), composer: &composer })
}

pub async fn send(State(app): State<App>, member: Member, Id(id): Id, Fields(draft): Fields<Draft>) -> PageResult {
    let member = member.following(&app, id).await?;
    match draft.send(&app, &member, Target::Session(id, None)).await {
        Ok(_) => see_other(&path_of(id)),
        Err(error) => render(&app, &member, id, None, Composer::refused(&app, &member, draft, error).await?).await,
    }
}

pub async fn cancel(State(app): State<App>, member: Member, Id(id): Id) -> PageResult {
    let member = member.following(&app, id).await?;
    work::cancel(&app, &member.permit()?, id).await?;
    see_other(&path_of(id))
}

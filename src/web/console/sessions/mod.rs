//! Sessions: the list, a new one, and the chat.

mod chat;
mod composer;
mod markdown;
mod new;
mod stream;
mod terminal;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use uuid::Uuid;

use super::{Fields, Member, PageResult, page, show};
use crate::domain::devices::directory::{self, Device};
use crate::domain::paging::PageRequest;
use crate::domain::work::RunState;
use crate::domain::work::sessions::{self, Session};
use crate::web::App;
use crate::web::routes::Routes;

pub(super) const PATH: &str = "/sessions";

pub(super) fn routes() -> Routes {
    Routes::default()
        .get(PATH, list)
        .get("/sessions/new", new::show)
        .post("/sessions/new", new::start)
        .get("/sessions/{id}", chat::show)
        .post("/sessions/{id}", chat::send)
        .post("/sessions/{id}/cancel", chat::cancel)
        .get("/sessions/{id}/live", stream::follow)
}

fn path_of(session: Uuid) -> String {
    format!("{PATH}/{session}")
}

#[derive(Template)]
#[template(path = "sessions/list.html")]
struct ListPage<'a> {
    member: &'a Member,
    device: Option<Device>,
    sessions: Vec<Session>,
    next_page: Option<String>,
}

#[derive(Deserialize)]
struct Query {
    device: Option<String>,
    cursor: Option<String>,
}

async fn list(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    let (permit, named) = (member.permit()?, query.device.as_deref());
    let device = match named {
        Some(named) => Some(directory::find(&app, &permit, named).await?),
        None => None,
    };
    let found = sessions::list(&app, &permit, named, &PageRequest::after(query.cursor)).await?;
    let next_page =
        found.next_cursor.map(|cursor| show::link(PATH, &[("device", named.unwrap_or_default()), ("cursor", &cursor)]));
    page(&ListPage { member: &member, device, sessions: found.items, next_page })
}

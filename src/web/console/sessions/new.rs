//! Starting a session: choosing its device, then its first prompt or command.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::composer::{Composer, Draft, Mode};
use super::path_of;
use crate::domain::devices::directory::{self, Device, Filter};
use crate::domain::paging::PageRequest;
use crate::domain::work::starting::Target;
use crate::web::App;
use crate::web::console::fields::RawFields;
use crate::web::console::{Fields, Member, PageResult, page, see_other, show};

#[derive(Template)]
#[template(path = "sessions/choose.html")]
struct ChoosePage<'a> {
    member: &'a Member,
    search: &'a str,
    devices: Vec<Device>,
    next_page: Option<String>,
}

#[derive(Template)]
#[template(path = "sessions/new.html")]
struct NewPage<'a> {
    member: &'a Member,
    device: Device,
    composer: &'a Composer,
}

#[derive(Deserialize)]
pub struct Query {
    device: Option<String>,
    search: Option<String>,
    cursor: Option<String>,
}

pub async fn show(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    if let Some(named) = query.device {
        let device = directory::find(&app, &member.permit()?, &named).await?;
        return page(&NewPage { member: &member, device, composer: &Composer::empty(&app, &member).await? });
    }
    let filter = Filter { search: query.search, online: Some(true), ..Filter::default() };
    let found = directory::list(&app, &member.permit()?, &filter, &PageRequest::after(query.cursor)).await?;
    let search = filter.search.as_deref().unwrap_or_default();
    let next_page =
        found.next_cursor.map(|cursor| show::link(member.path(), &[("search", search), ("cursor", &cursor)]));
    page(&ChoosePage { member: &member, search, devices: found.items, next_page })
}

pub async fn start(
    State(app): State<App>,
    member: Member,
    fields: RawFields,
    Fields(draft): Fields<Draft>,
) -> PageResult {
    let named = fields.get("device").unwrap_or_default();
    match draft.send(&app, &member, Target::Device(&named)).await {
        Ok(started) => see_other(&path_of(started.session)),
        Err(error) => {
            let device = directory::find(&app, &member.permit()?, &named).await?;
            let composer = Composer::refused(&app, &member, draft, error).await?;
            composer.respond(&NewPage { member: &member, device, composer: &composer })
        }
    }
}

//! Settings → Members: who is in the workspace, and inviting more.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::member::{RightsForm, reach};
use super::render::page_refusing;
use super::{Fields, Id, Member, PageResult, done, page, show};
use crate::domain::access::Role;
use crate::domain::accounts::invitations::{self, Draft, Invitation, Issued};
use crate::domain::accounts::members;
use crate::domain::paging::PageRequest;
use crate::domain::{Error, Result};
use crate::web::App;
use crate::web::routes::Routes;

pub(super) const PATH: &str = "/settings/members";

pub(super) fn routes() -> Routes {
    Routes::default()
        .get(PATH, view)
        .post("/settings/members/invite", invite)
        .post("/settings/members/invitations/{id}/withdraw", withdraw)
}

#[derive(Template)]
#[template(path = "team/members.html")]
struct MembersPage<'a> {
    member: &'a Member,
    people: Vec<members::Member>,
    next_page: Option<String>,
    invitations: Vec<Invitation>,
    can_mail: bool,
    email: String,
    form: RightsForm,
    issued: Option<Issued>,
    error: Option<&'a Error>,
}

impl<'a> MembersPage<'a> {
    async fn load(app: &App, member: &'a Member, cursor: Option<String>) -> Result<Self> {
        let permit = member.permit()?;
        let people = members::list(app, &permit, &PageRequest::after(cursor)).await?;
        Ok(Self {
            member,
            people: people.items,
            next_page: people.next_cursor.map(|cursor| show::link(PATH, &[("cursor", &cursor)])),
            invitations: invitations::list(app, &permit).await?,
            can_mail: app.settings.mail.is_some(),
            email: String::new(),
            form: RightsForm { role: Role::Member, tags: String::new() },
            issued: None,
            error: None,
        })
    }
}

#[derive(Deserialize)]
struct Query {
    cursor: Option<String>,
}

async fn view(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    page(&MembersPage::load(&app, &member, query.cursor).await?)
}

#[derive(Deserialize)]
struct Invitee {
    email: String,
}

async fn invite(
    State(app): State<App>,
    member: Member,
    Fields(Invitee { email }): Fields<Invitee>,
    Fields(form): Fields<RightsForm>,
) -> PageResult {
    let draft = Draft { email: &email, role: form.role, tags: form.tags_in_effect() };
    let issued = invitations::invite(&app, &member.permit()?, draft).await;
    let shown = MembersPage::load(&app, &member, None).await?;
    match issued {
        Ok(issued) => page(&MembersPage { issued: Some(issued), ..shown }),
        Err(error) => page_refusing(&error, &MembersPage { email, form, error: Some(&error), ..shown }),
    }
}

async fn withdraw(State(app): State<App>, member: Member, Id(invitation): Id) -> PageResult {
    invitations::withdraw(&app, &member.permit()?, invitation).await?;
    done(PATH, "The invitation is withdrawn.")
}

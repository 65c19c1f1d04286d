//! Settings → Remote MCP: the URL to paste, the assistants that are connected, and the workspace's terms for them.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use uuid::Uuid;

use super::{Fields, Id, Member, PageResult, done, page, show};
use crate::domain::Error;
use crate::domain::connections::listing::{self, Connection, Life};
use crate::domain::connections::revocation::{self, Which};
use crate::domain::connections::terms::{self, Terms};
use crate::domain::connections::vendors::VENDORS;
use crate::domain::endpoints::{self, Mount};
use crate::domain::paging::PageRequest;
use crate::web::App;
use crate::web::origins::Origin;
use crate::web::routes::Routes;

const PATH: &str = "/settings/remote-mcp";

pub(super) fn routes() -> Routes {
    Routes::default()
        .get(PATH, list)
        .post("/settings/remote-mcp/{id}/revoke", revoke)
        .post("/settings/remote-mcp/revoke-all", revoke_all)
        .post("/settings/remote-mcp/terms", set_terms)
}

#[derive(Template)]
#[template(path = "remote_mcp.html")]
struct RemoteMcpPage<'a> {
    member: &'a Member,
    origin: &'a Origin,
    endpoints: Vec<&'a Mount>,
    connections: Vec<Connection>,
    next_page: Option<String>,
    ended: Vec<Connection>,
    more_ended: Option<String>,
    terms: Terms,
}

#[derive(Deserialize)]
struct Query {
    cursor: Option<String>,
    ended: Option<String>,
}

async fn list(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    let permit = member.permit()?;
    let live = listing::list(&app, &permit, Life::Live, &PageRequest::after(query.cursor)).await?;
    let ended =
        listing::list(&app, &permit, Life::Ended, &PageRequest { limit: Some(10), cursor: query.ended }).await?;
    page(&RemoteMcpPage {
        member: &member,
        origin: &member.visitor.browser.origin,
        endpoints: endpoints::usable(&app, &permit).await?,
        connections: live.items,
        next_page: live.next_cursor.map(|cursor| show::link(PATH, &[("cursor", &cursor)])),
        ended: ended.items,
        more_ended: ended.next_cursor.map(|cursor| show::link(PATH, &[("ended", &cursor)]) + "#ended"),
        terms: terms::get(&app, &permit).await?,
    })
}

async fn revoke(State(app): State<App>, member: Member, Id(connection): Id) -> PageResult {
    revocation::revoke(&app, &member.permit()?, connection).await?;
    done(PATH, "The connection is revoked, and its work has been stopped.")
}

#[derive(Deserialize)]
struct Whose {
    member: Option<Uuid>,
    client: Option<String>,
}

async fn revoke_all(State(app): State<App>, member: Member, Fields(whose): Fields<Whose>) -> PageResult {
    let permit = member.permit()?;
    let which = whose.member.map(Which::OfMember).xor(whose.client.as_deref().map(Which::OfClient));
    let which = which.ok_or_else(|| Error::Invalid("Choose a member or an app.".into()))?;
    let revoked = revocation::revoke_all(&app, &permit, which).await?;
    done(PATH, &format!("{} revoked.", show::count(revoked, "connection")))
}

#[derive(Deserialize)]
struct TermsForm {
    max_age_days: Option<String>,
    apps: Option<String>,
    #[serde(default)]
    vendor: Vec<String>,
    others: Option<String>,
}

async fn set_terms(State(app): State<App>, member: Member, Fields(form): Fields<TermsForm>) -> PageResult {
    let permit = member.permit()?;
    let days = form.max_age_days.as_deref().map(str::trim).filter(|days| !days.is_empty()).map(str::parse).transpose();
    let others = form.others.iter().flat_map(|others| others.split(['\n', ','])).map(str::to_owned);
    let terms = Terms {
        max_age_days: days.map_err(|_| Error::Invalid("The maximum age must be a whole number of days.".into()))?,
        allowed_apps: (form.apps.as_deref() == Some("chosen")).then(|| form.vendor.into_iter().chain(others).collect()),
    };
    match terms::set(&app, &permit, terms).await? {
        0 => done(PATH, "Saved."),
        ended => done(PATH, &format!("Saved. That ended {}.", show::count(ended, "connection"))),
    }
}

//! Settings → Remote MCP: the URL to paste, and the assistants that are connected.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::{Fields, Id, Member, PageResult, done, page, show};
use crate::domain::connections::listing::{self, Connection};
use crate::domain::connections::revocation;
use crate::domain::paging::PageRequest;
use crate::web::App;
use crate::web::origins::Origin;
use crate::web::routes::Routes;

const PATH: &str = "/settings/remote-mcp";

pub(super) fn routes() -> Routes {
    Routes::default().get(PATH, list).post("/settings/remote-mcp/{id}/revoke", revoke)
}

#[derive(Template)]
#[template(path = "remote_mcp.html")]
struct RemoteMcpPage<'a> {
    member: &'a Member,
    origin: &'a Origin,
    connections: Vec<Connection>,
    next_page: Option<String>,
}

#[derive(Deserialize)]
struct Query {
    cursor: Option<String>,
}

async fn list(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    let found = listing::list(&app, &member.permit()?, &PageRequest::after(query.cursor)).await?;
    let next_page = found.next_cursor.map(|cursor| show::link(PATH, &[("cursor", &cursor)]));
    page(&RemoteMcpPage {
        member: &member,
        origin: &member.visitor.browser.origin,
        connections: found.items,
        next_page,
    })
}

async fn revoke(State(app): State<App>, member: Member, Id(connection): Id) -> PageResult {
    revocation::revoke(&app, &member.permit()?, connection).await?;
    done(PATH, "The connection is revoked, and its work has been stopped.")
}

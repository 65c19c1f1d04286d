//! Settings → Workspace: its name, leaving it and deleting it.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::render::page_refusing;
use super::{Fields, Member, PageResult, done, new_workspace, page};
use crate::domain::Error;
use crate::domain::access::Role;
use crate::domain::accounts::{deletion, members, workspaces};
use crate::web::App;
use crate::web::routes::Routes;

const PATH: &str = "/settings/workspace";

pub(super) fn routes() -> Routes {
    Routes::default()
        .get(PATH, async |member: Member| page(&WorkspacePage::of(&member)))
        .post("/settings/workspace/rename", rename)
        .post("/settings/workspace/leave", leave)
        .post("/settings/workspace/delete", delete)
}

#[derive(Template)]
#[template(path = "team/workspace.html")]
struct WorkspacePage<'a> {
    member: &'a Member,
    name: &'a str,
    /// A confirmation that was refused.
    typed: Option<&'a str>,
    error: Option<&'a Error>,
}

impl<'a> WorkspacePage<'a> {
    fn of(member: &'a Member) -> Self {
        Self { member, name: member.workspace_name(), typed: None, error: None }
    }

    fn reach(&self) -> String {
        super::member::reach(&self.member.device_tags().map(<[_]>::to_vec))
    }
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

async fn rename(State(app): State<App>, member: Member, Fields(Named { name }): Fields<Named>) -> PageResult {
    match workspaces::rename(&app, &member.permit()?, &name).await {
        Ok(()) => done(PATH, "Saved."),
        Err(error) => {
            page_refusing(&error, &WorkspacePage { name: &name, error: Some(&error), ..WorkspacePage::of(&member) })
        }
    }
}

async fn leave(State(app): State<App>, member: Member) -> PageResult {
    match members::leave(&app, &member.permit()?).await {
        Ok(()) => done(elsewhere(&member), "You have left the workspace."),
        Err(error) => page_refusing(&error, &WorkspacePage { error: Some(&error), ..WorkspacePage::of(&member) }),
    }
}

async fn delete(State(app): State<App>, member: Member, Fields(Named { name }): Fields<Named>) -> PageResult {
    match deletion::delete_workspace(&app, &member.permit()?, &name).await {
        Ok(()) => done(elsewhere(&member), "The workspace is deleted."),
        Err(error) => page_refusing(
            &error,
            &WorkspacePage { typed: Some(&name), error: Some(&error), ..WorkspacePage::of(&member) },
        ),
    }
}

/// Where to go once this workspace is no longer theirs.
fn elsewhere(member: &Member) -> &'static str {
    if member.workspaces.len() > 1 { "/devices" } else { new_workspace::PATH }
}

//! Creating a workspace. It is also what someone who is in none sees.

use askama::Template;
use axum::extract::State;
use axum::response::IntoResponse;
use serde::Deserialize;
use uuid::Uuid;

use super::render::page_refusing;
use super::{Fields, PageError, PageResult, SignedIn, page, see_other};
use crate::domain::accounts::workspaces;
use crate::domain::{Error, Result};
use crate::web::App;
use crate::web::routes::Routes;

pub(super) const PATH: &str = "/workspaces/new";

pub(super) fn routes() -> Routes {
    Routes::default().get(PATH, view).post(PATH, create)
}

#[derive(Template)]
#[template(path = "team/new_workspace.html")]
struct NewWorkspacePage<'a> {
    visitor: &'a SignedIn,
    is_in_none: bool,
    obstacle: Option<String>,
    name: &'a str,
    error: Option<&'a Error>,
}

impl<'a> NewWorkspacePage<'a> {
    async fn load(app: &App, visitor: &'a SignedIn) -> Result<Self> {
        let is_in_none = workspaces::of_user(app, visitor.user.id).await?.is_empty();
        Ok(Self {
            visitor,
            is_in_none,
            obstacle: workspaces::obstacle(app, &visitor.user).await?,
            name: "",
            error: None,
        })
    }
}

/// Stands in for any page that needs a workspace.
pub(super) async fn in_none(app: &App, visitor: &SignedIn) -> PageError {
    match NewWorkspacePage::load(app, visitor).await {
        Ok(shown) => PageError::instead(page_refusing(&Error::Forbidden(String::new()), &shown).into_response()),
        Err(error) => error.into(),
    }
}

/// Opens the console in this workspace.
pub(super) fn enter(workspace: Uuid) -> PageResult {
    see_other(&format!("/switch?workspace={workspace}"))
}

async fn view(State(app): State<App>, visitor: SignedIn) -> PageResult {
    page(&NewWorkspacePage::load(&app, &visitor).await?)
}

#[derive(Deserialize)]
struct Form {
    name: String,
}

async fn create(State(app): State<App>, visitor: SignedIn, Fields(form): Fields<Form>) -> PageResult {
    match workspaces::create_own(&app, &form.name, &visitor.user).await {
        Ok(workspace) => enter(workspace),
        Err(error) => {
            let shown = NewWorkspacePage::load(&app, &visitor).await?;
            page_refusing(&error, &NewWorkspacePage { name: &form.name, error: Some(&error), ..shown })
        }
    }
}

//! The one-time page that makes the first user and workspace.

use askama::Template;
use axum::extract::State;
use secrecy::SecretString;
use serde::Deserialize;
use tower_sessions::Session;

use super::render::page_refusing;
use super::{Browser, Fields, PageResult, page, see_other, sign_in};
use crate::domain::Error;
use crate::domain::accounts::setup;
use crate::domain::accounts::sign_ins::Proof;
use crate::web::App;
use crate::web::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default().get("/setup", show).post("/setup", submit)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    token: String,
    email: String,
    password: SecretString,
    workspace: String,
}

#[derive(Template)]
#[template(path = "setup.html")]
struct SetupPage<'a> {
    browser: &'a Browser,
    form: &'a Form,
    error: Option<&'a Error>,
}

async fn show(State(app): State<App>, browser: Browser, Fields(form): Fields<Form>) -> PageResult {
    setup::check(&app, &form.token.as_str().into()).await?;
    page(&SetupPage { browser: &browser, form: &form, error: None })
}

async fn submit(State(app): State<App>, browser: Browser, session: Session, Fields(form): Fields<Form>) -> PageResult {
    match setup::complete(&app, &form.token.as_str().into(), &form.email, form.password.clone(), &form.workspace).await
    {
        Ok(user) => {
            sign_in::begin(&app, &session, &user, Proof::Password).await?;
            see_other("/settings/remote-mcp")
        }
        Err(error @ Error::Invalid(_)) => {
            page_refusing(&error, &SetupPage { browser: &browser, form: &form, error: Some(&error) })
        }
        Err(other) => Err(other.into()),
    }
}

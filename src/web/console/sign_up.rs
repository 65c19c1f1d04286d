//! Making an account without an invitation, where the operator allows it.

use askama::Template;
use axum::extract::State;
use secrecy::SecretString;
use serde::Deserialize;
use tower_sessions::Session;

use super::render::page_refusing;
use super::{Browser, Fields, PageResult, new_workspace, page, see_other, sign_in};
use crate::domain::accounts::addresses::Holder;
use crate::domain::accounts::sign_ins::Proof;
use crate::domain::accounts::{Email, sign_up};
use crate::domain::{Error, Result};
use crate::web::App;
use crate::web::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default()
        .get("/sign-up", view)
        .post("/sign-up", begin)
        .get("/sign-up/finish", view_link)
        .post("/sign-up/finish", finish)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    email: String,
    token: String,
    password: SecretString,
}

#[derive(Template)]
#[template(path = "team/sign_up.html")]
struct SignUpPage<'a> {
    browser: &'a Browser,
    email: &'a str,
    sent: bool,
    error: Option<&'a Error>,
}

async fn view(State(app): State<App>, browser: Browser) -> PageResult {
    sign_up::check_open(&app).await?;
    page(&SignUpPage { browser: &browser, email: "", sent: false, error: None })
}

async fn begin(State(app): State<App>, browser: Browser, Fields(form): Fields<Form>) -> PageResult {
    let shown = SignUpPage { browser: &browser, email: &form.email, sent: false, error: None };
    match sign_up::begin(&app, &form.email, browser.address).await {
        Ok(()) => page(&SignUpPage { sent: true, ..shown }),
        Err(closed @ Error::NotFound(_)) => Err(closed.into()),
        Err(error) => page_refusing(&error, &SignUpPage { error: Some(&error), ..shown }),
    }
}

#[derive(Template)]
#[template(path = "team/sign_up_finish.html")]
struct FinishPage<'a> {
    browser: &'a Browser,
    form: &'a Form,
    email: Email,
    displaces: bool,
    error: Option<&'a Error>,
}

impl<'a> FinishPage<'a> {
    async fn load(app: &App, browser: &'a Browser, form: &'a Form) -> Result<Self> {
        let (email, holder) = sign_up::address(app, &form.token.as_str().into()).await?;
        Ok(Self { browser, form, email, displaces: holder == Holder::Unconfirmed, error: None })
    }
}

async fn view_link(State(app): State<App>, browser: Browser, Fields(form): Fields<Form>) -> PageResult {
    page(&FinishPage::load(&app, &browser, &form).await?)
}

async fn finish(State(app): State<App>, browser: Browser, session: Session, Fields(form): Fields<Form>) -> PageResult {
    match sign_up::finish(&app, &form.token.as_str().into(), form.password.clone()).await {
        Ok(user) => {
            sign_in::begin(&app, &session, &user, Proof::Password).await?;
            see_other(new_workspace::PATH)
        }
        Err(error) => {
            let shown = FinishPage::load(&app, &browser, &form).await?;
            page_refusing(&error, &FinishPage { error: Some(&error), ..shown })
        }
    }
}

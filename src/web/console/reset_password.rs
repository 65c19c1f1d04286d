//! Asking for a link that resets a password, and following it.

use askama::Template;
use axum::extract::State;
use secrecy::SecretString;
use serde::Deserialize;

use super::render::page_refusing;
use super::{Browser, Fields, PageResult, done, page, show};
use crate::domain::Error;
use crate::domain::accounts::resets;
use crate::infra::secrets::Token;
use crate::web::App;
use crate::web::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default()
        .get("/forgot-password", show_request)
        .post("/forgot-password", request)
        .get("/reset-password", show_reset)
        .post("/reset-password", reset)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    email: String,
    token: String,
    password: SecretString,
}

#[derive(Template)]
#[template(path = "account/forgot.html")]
struct RequestPage<'a> {
    browser: &'a Browser,
    can_mail: bool,
    email: &'a str,
    error: Option<&'a Error>,
}

#[derive(Template)]
#[template(path = "account/reset.html")]
struct ResetPage<'a> {
    browser: &'a Browser,
    token: &'a str,
    email: &'a str,
    error: Option<&'a Error>,
}

async fn show_request(State(app): State<App>, browser: Browser) -> PageResult {
    page(&RequestPage { browser: &browser, can_mail: app.settings.mail.is_some(), email: "", error: None })
}

fn ask_again(app: &App, browser: &Browser, email: &str, error: &Error) -> PageResult {
    page_refusing(error, &RequestPage { browser, can_mail: app.settings.mail.is_some(), email, error: Some(error) })
}

async fn request(State(app): State<App>, browser: Browser, Fields(form): Fields<Form>) -> PageResult {
    match resets::request(app.core(), &form.email, browser.address).await {
        Ok(()) => {
            done("/sign-in", "If that address has an account, an email is on its way. Its link works for an hour.")
        }
        Err(error) => ask_again(&app, &browser, &form.email, &error),
    }
}

async fn show_reset(State(app): State<App>, browser: Browser, Fields(form): Fields<Form>) -> PageResult {
    offer(&app, &browser, &form.token, None).await
}

async fn offer(app: &App, browser: &Browser, token: &str, error: Option<&Error>) -> PageResult {
    match (resets::check(app, &Token::from(token)).await, error) {
        (Ok(user), None) => page(&ResetPage { browser, token, email: &user.email, error }),
        (Ok(user), Some(cause)) => page_refusing(cause, &ResetPage { browser, token, email: &user.email, error }),
        (Err(dead), _) => ask_again(app, browser, "", &dead),
    }
}

async fn reset(State(app): State<App>, browser: Browser, Fields(form): Fields<Form>) -> PageResult {
    match resets::complete(&app, &Token::from(&form.token), form.password, browser.address).await {
        Ok(user) => done(
            &show::link("/sign-in", &[("email", &user.email)]),
            "Your password is changed, and you are signed out everywhere. Sign in with the new one.",
        ),
        Err(error) => offer(&app, &browser, &form.token, Some(&error)).await,
    }
}

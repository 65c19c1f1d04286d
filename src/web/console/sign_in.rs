//! Signing in and out, and choosing a workspace.

use askama::Template;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Redirect};
use secrecy::SecretString;
use serde::Deserialize;
use tower_sessions::{Expiry, Session};

use super::browser::set_cookie;
use super::render::page_refusing;
use super::visitors::WORKSPACE_COOKIE;
use super::{Browser, Fields, Member, PageResult, SignedIn, local, page, see_other, show};
use crate::domain::accounts::setup;
use crate::domain::accounts::sign_ins::{self, Proof};
use crate::domain::accounts::users::{self, User};
use crate::domain::{Error, Result};
use crate::web::App;
use crate::web::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default().get("/sign-in", show).post("/sign-in", submit).post("/sign-out", sign_out).get("/switch", switch)
}

/// The sign-in page, which then leads to `next`.
pub(super) fn link(next: &str) -> String {
    show::link("/sign-in", &[("next", if next == "/" { "" } else { next })])
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    next: String,
    email: String,
    password: SecretString,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    browser: &'a Browser,
    form: &'a Form,
    error: Option<&'a Error>,
    awaits_setup: bool,
}

async fn show(State(app): State<App>, browser: Browser, Fields(form): Fields<Form>) -> PageResult {
    page(&SignInPage { browser: &browser, form: &form, error: None, awaits_setup: setup::token(&app).await?.is_some() })
}

async fn submit(State(app): State<App>, browser: Browser, session: Session, Fields(form): Fields<Form>) -> PageResult {
    match users::check_password(&app, &form.email, form.password.clone(), browser.address).await {
        Ok(user) => {
            begin(&app, &session, &user, Proof::Password).await?;
            see_other(local(&form.next))
        }
        Err(error) => page_refusing(
            &error,
            &SignInPage { browser: &browser, form: &form, error: Some(&error), awaits_setup: false },
        ),
    }
}

/// Signs the browser in under a new id, so that one planted beforehand is worthless.
pub(super) async fn begin(app: &App, session: &Session, user: &User, proof: Proof) -> Result<()> {
    session.cycle_id().await.map_err(store_failed)?;
    session.insert(sign_ins::USER_KEY, user.id).await.map_err(store_failed)?;
    session.insert(sign_ins::PROOF_KEY, proof).await.map_err(store_failed)?;
    session.set_expiry(Some(Expiry::AtDateTime(app.now() + sign_ins::LIFETIME)));
    session.save().await.map_err(store_failed)
}

fn store_failed(error: tower_sessions::session::Error) -> Error {
    tracing::error!(%error, "cannot store a sign-in");
    Error::Unavailable
}

async fn sign_out(
    State(app): State<App>,
    visitor: SignedIn,
    session: Session,
    Fields(form): Fields<Form>,
) -> PageResult {
    session.flush().await.map_err(store_failed)?;
    // Ends the streams of their open pages.
    app.db.wakeups.wake(&[visitor.user.id]);
    see_other(&link(local(&form.next)))
}

async fn switch(member: Member, Fields(form): Fields<Form>) -> PageResult {
    let remember = [(header::SET_COOKIE, set_cookie(WORKSPACE_COOKIE, &member.workspace.to_string()))];
    Ok((remember, Redirect::to(local(&form.next))).into_response())
}

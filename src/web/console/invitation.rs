//! The page that an invitation's link opens.

use askama::Template;
use axum::extract::State;
use secrecy::SecretString;
use serde::Deserialize;
use tower_sessions::Session;

use super::render::page_refusing;
use super::{Browser, Fields, PageError, PageResult, SignedIn, new_workspace, page, see_other, show, sign_in};
use crate::domain::Error;
use crate::domain::accounts::addresses::Holder;
use crate::domain::accounts::joining::{self, Newcomer, Offer};
use crate::domain::accounts::sign_ins::Proof;
use crate::infra::secrets::Token;
use crate::web::App;
use crate::web::routes::Routes;

const PATH: &str = "/invitations/accept";

pub(super) fn routes() -> Routes {
    Routes::default().get(PATH, view).post(PATH, accept).post("/invitations/sign-up", accept_as_newcomer)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    token: String,
    password: SecretString,
}

impl Form {
    fn link(&self) -> String {
        show::link(PATH, &[("token", &self.token)])
    }
}

/// The token, if `link` leads to an invitation.
pub(super) fn token_in(link: &str) -> Option<Token> {
    let form: Form = serde_html_form::from_str(link.strip_prefix(PATH)?.strip_prefix('?')?).ok()?;
    Some(form.token.into())
}

#[derive(Template)]
#[template(path = "team/invitation.html")]
struct InvitationPage<'a> {
    browser: &'a Browser,
    form: &'a Form,
    offer: &'a Offer,
    signed_in_as: Option<String>,
    error: Option<&'a Error>,
}

impl InvitationPage<'_> {
    fn sign_in_link(&self) -> String {
        sign_in::link(&self.form.link())
    }

    fn is_invitee(&self) -> bool {
        self.signed_in_as.as_ref() == Some(&self.offer.email)
    }

    fn displaces(&self) -> bool {
        self.offer.newcomer == Newcomer::Proven(Holder::Unconfirmed)
    }
}

async fn view(
    State(app): State<App>,
    browser: Browser,
    visitor: Result<SignedIn, PageError>,
    Fields(form): Fields<Form>,
) -> PageResult {
    let offer = joining::offer(&app, &form.token.as_str().into()).await?;
    let signed_in_as = visitor.ok().map(|visitor| visitor.user.email.clone());
    page(&InvitationPage { browser: &browser, form: &form, offer: &offer, signed_in_as, error: None })
}

async fn accept(
    State(app): State<App>,
    visitor: Result<SignedIn, PageError>,
    Fields(form): Fields<Form>,
) -> PageResult {
    let token = form.token.as_str().into();
    let offer = joining::offer(&app, &token).await?;
    let Ok(visitor) = visitor else { return see_other(&form.link()) };
    joining::accept(&app, &token, &visitor.user).await?;
    new_workspace::enter(offer.workspace)
}

async fn accept_as_newcomer(
    State(app): State<App>,
    browser: Browser,
    session: Session,
    Fields(form): Fields<Form>,
) -> PageResult {
    let token = form.token.as_str().into();
    let offer = joining::offer(&app, &token).await?;
    match joining::accept_as_newcomer(&app, &token, form.password.clone()).await {
        Ok(user) => {
            sign_in::begin(&app, &session, &user, Proof::Password).await?;
            new_workspace::enter(offer.workspace)
        }
        Err(error) => page_refusing(
            &error,
            &InvitationPage { browser: &browser, form: &form, offer: &offer, signed_in_as: None, error: Some(&error) },
        ),
    }
}

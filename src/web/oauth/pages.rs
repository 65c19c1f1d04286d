//! The authorization endpoint (RFC 6749 §3.1) and the consent page that it leads to.

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use uuid::Uuid;

use crate::domain::Error;
use crate::domain::access::{Access, Ceiling};
use crate::domain::accounts::workspaces::{self, Membership};
use crate::domain::connections::authorization::{self, Refusal};
use crate::domain::connections::consent::{self, Choice, Consent};
use crate::domain::connections::{documents, redirects, vendors};
use crate::web::App;
use crate::web::console::{Browser, Fields, PageError, PageResult, SignedIn, page, see_other};
use crate::web::routes::Routes;
use crate::words::words;

pub fn routes() -> Routes {
    Routes::default()
        .get("/oauth/authorize", authorize)
        // The default of MCP 2025-03-26.
        .get("/authorize", authorize)
        .get("/oauth/consent", show)
        .post("/oauth/consent", decide)
}

impl From<Refusal> for PageError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Show(error) => error.into(),
            Refusal::Redirect(uri) => Self::instead(Redirect::to(&uri).into_response()),
        }
    }
}

async fn authorize(State(app): State<App>, browser: Browser, RawQuery(query): RawQuery) -> PageResult {
    let (issuer, address) = (&browser.origin.url, browser.address);
    let request = authorization::begin(&app, issuer, &query.unwrap_or_default(), &browser.id, address).await?;
    see_other(&consent_link(request))
}

fn consent_link(request: Uuid) -> String {
    format!("/oauth/consent?request={request}")
}

#[derive(Template)]
#[template(path = "consent.html")]
struct ConsentPage<'a> {
    visitor: &'a SignedIn,
    id: Uuid,
    consent: &'a Consent,
    destination: String,
    /// Set if a known vendor's own document names the app.
    vendor: Option<&'static str>,
    /// The site whose document describes the app.
    publisher: Option<&'a str>,
    workspaces: Vec<Membership>,
}

#[derive(Deserialize)]
struct Which {
    request: Uuid,
}

async fn show(State(app): State<App>, visitor: SignedIn, Fields(Which { request }): Fields<Which>) -> PageResult {
    render(&app, &visitor, request).await
}

async fn render(app: &App, visitor: &SignedIn, id: Uuid) -> Result<Response, PageError> {
    let consent = consent::load(app, &visitor.user, id, &visitor.browser.id).await?;
    let workspaces = workspaces::of_user(app, visitor.user.id).await?;
    let destination = redirects::destination(&consent.request.reply_to.uri);
    let client_id = &consent.request.client.id;
    let vendor = vendors::of_document(client_id).map(|(vendor, _)| vendor.name);
    let publisher = client_id.split('/').nth(2).filter(|_| documents::is_document_url(client_id));
    page(&ConsentPage { visitor, id, consent: &consent, destination, vendor, publisher, workspaces })
}

words! {
    enum Decision { Allow = "allow", Deny = "deny" }
}

#[derive(Deserialize)]
struct Answer {
    request: Uuid,
    decision: Decision,
    workspace: Option<Uuid>,
    access: Option<Access>,
    approve: Option<Ceiling>,
}

async fn decide(State(app): State<App>, visitor: SignedIn, Fields(answer): Fields<Answer>) -> PageResult {
    let consent = consent::load(&app, &visitor.user, answer.request, &visitor.browser.id).await?;
    let onward = match (answer.decision, &consent.state) {
        (Decision::Deny, _) => consent.deny(&app, &visitor.user).await?,
        (Decision::Allow, consent::State::Open) => {
            let workspace = answer.workspace.ok_or_else(|| Error::Invalid("Choose a workspace.".into()))?;
            let member = visitor.enter(&app, workspace, &consent_link(answer.request)).await?;
            let choice = Choice { access: answer.access, ceiling: answer.approve.unwrap_or(Ceiling::Low) };
            consent.allow(&app, &member.permit()?, choice).await?
        }
        (Decision::Allow, _) => None,
    };
    match onward {
        Some(uri) => see_other(&uri),
        None => render(&app, &visitor, answer.request).await,
    }
}

//! The authorization endpoint (RFC 6749 §3.1) and the consent page that it leads to.

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use uuid::Uuid;

use crate::domain::Error;
use crate::domain::access::{Access, Ceiling, Role};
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
    /// Those that the connection could be for.
    workspaces: Vec<Membership>,
    /// Why this person may not use the endpoint that is asked for.
    obstacle: Option<String>,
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
    let mut workspaces = workspaces::of_user(app, visitor.user.id).await?;
    let mut obstacle = None;
    if let (Some(endpoint), consent::State::Open) = (&consent.request.endpoint, &consent.state) {
        workspaces.retain(|workspace| workspace.id == endpoint.workspace);
        obstacle = match endpoint.check_chosen(app, &visitor.user.email).await {
            Ok(()) => workspaces
                .is_empty()
                .then(|| "You are not in this endpoint’s workspace. Ask one of its admins to invite you.".into()),
            Err(Error::Forbidden(why)) => Some(why),
            Err(other) => return Err(other.into()),
        };
    }
    let status = if obstacle.is_some() { StatusCode::FORBIDDEN } else { StatusCode::OK };
    let destination = redirects::destination(&consent.request.reply_to.uri);
    let client_id = &consent.request.client.id;
    let vendor = vendors::of_document(client_id).map(|(vendor, _)| vendor.name);
    let publisher = client_id.split('/').nth(2).filter(|_| documents::is_document_url(client_id));
    let shown =
        page(&ConsentPage { visitor, id, consent: &consent, destination, vendor, publisher, workspaces, obstacle })?;
    Ok((status, shown).into_response())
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
            let fixed = consent.request.endpoint.as_ref().map(|endpoint| endpoint.workspace);
            let workspace = answer.workspace.or(fixed).ok_or_else(|| Error::Invalid("Choose a workspace.".into()))?;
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

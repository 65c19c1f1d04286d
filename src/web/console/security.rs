//! Settings → Security: how members must sign in, and the page for those who have not.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use uuid::Uuid;

use super::render::page_refusing;
use super::{Fields, Member, PageError, PageResult, SignedIn, done, local, page, show};
use crate::domain::Error;
use crate::domain::accounts::required_proof;
use crate::domain::accounts::sign_ins::Proof;
use crate::domain::accounts::workspaces::{self, Membership};
use crate::web::App;
use crate::web::routes::Routes;

const PATH: &str = "/settings/security";

pub(super) fn routes() -> Routes {
    Routes::default().get(PATH, show).post(PATH, save)
}

#[derive(Template)]
#[template(path = "account/security.html")]
struct SecurityPage<'a> {
    member: &'a Member,
    choices: Vec<Choice>,
    error: Option<&'a Error>,
}

struct Choice {
    proof: Proof,
    /// A number of connections.
    would_end: usize,
}

impl<'a> SecurityPage<'a> {
    async fn load(app: &App, member: &'a Member, error: Option<&'a Error>) -> Result<Self, PageError> {
        let (permit, mut choices) = (member.permit()?, Vec::new());
        for &proof in Proof::ALL {
            choices.push(Choice {
                proof,
                would_end: required_proof::connections_it_would_end(app, &permit, proof).await?,
            });
        }
        Ok(Self { member, choices, error })
    }
}

async fn show(State(app): State<App>, member: Member) -> PageResult {
    page(&SecurityPage::load(&app, &member, None).await?)
}

#[derive(Deserialize)]
struct Form {
    require: Proof,
}

async fn save(State(app): State<App>, member: Member, Fields(form): Fields<Form>) -> PageResult {
    match required_proof::set(&app, &member.permit()?, form.require).await {
        Ok(0) => done(PATH, "Saved."),
        Ok(ended) => done(PATH, &format!("Saved. This ended {}.", show::count(ended, "connection"))),
        Err(error) => page_refusing(&error, &SecurityPage::load(&app, &member, Some(&error)).await?),
    }
}

#[derive(Template)]
#[template(path = "account/turned_away.html")]
struct TurnedAwayPage<'a> {
    visitor: &'a SignedIn,
    error: &'a Error,
    required: Proof,
    next: &'a str,
    others: Vec<Membership>,
}

impl TurnedAwayPage<'_> {
    fn set_up_link(&self) -> String {
        show::link("/settings/account/second-factor", &[("next", self.next)])
    }
}

pub(super) async fn turn_away(
    app: &App,
    visitor: &SignedIn,
    error: &Error,
    required: Proof,
    workspace: Uuid,
    next: &str,
) -> PageResult {
    let mut others = workspaces::of_user(app, visitor.user.id).await?;
    others.retain(|other| other.id != workspace);
    page_refusing(error, &TurnedAwayPage { visitor, error, required, next: local(next), others })
}

//! The page where a person decides an approval.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use uuid::Uuid;

use super::render::page_refusing;
use super::{Fields, Id, Member, PageResult, done, inbox, local, page, see_other, show};
use crate::domain::Error;
use crate::domain::access::Response;
use crate::domain::paging::PageRequest;
use crate::domain::work;
use crate::domain::work::approvals::{self, Approval, Status};
use crate::domain::work::pending::{self, Kinds, Within};
use crate::infra::text;
use crate::web::App;
use crate::web::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default().get("/approvals/{id}", show).post("/approvals/{id}", decide)
}

#[derive(Template)]
#[template(path = "approval.html")]
struct ApprovalPage<'a> {
    member: &'a Member,
    approval: Approval,
    error: Option<&'a Error>,
}

async fn show(State(app): State<App>, member: Member, Id(id): Id) -> PageResult {
    let member = member.following(&app, id).await?;
    page(&ApprovalPage { approval: find(&app, &member, id).await?, member: &member, error: None })
}

async fn find(app: &App, member: &Member, id: Uuid) -> Result<Approval, Error> {
    approvals::get(app, &member.permit()?, member.origin(), id).await
}

#[derive(Deserialize)]
struct Decision {
    response: Response,
    message: Option<String>,
    /// Where to go afterwards, in place of the next request.
    next: Option<String>,
}

async fn decide(State(app): State<App>, member: Member, Id(id): Id, Fields(decision): Fields<Decision>) -> PageResult {
    let member = member.following(&app, id).await?;
    let approval = find(&app, &member, id).await?;
    match work::respond(&app, &member.permit()?, member.origin(), id, decision.response, decision.message.as_deref())
        .await
    {
        Ok(_) => match decision.next {
            Some(next) => see_other(local(&next)),
            None => {
                let verb = if decision.response == Response::Deny { "Denied" } else { "Allowed" };
                let (onward, more) = following(&app, &member, id).await?;
                done(
                    &onward,
                    &format!("{verb} on {}: {}{more}", approval.device_name, text::label(&approval.command, 60)),
                )
            }
        },
        Err(error) => page_refusing(&error, &ApprovalPage { member: &member, approval, error: Some(&error) }),
    }
}

/// The oldest request that they may allow, or else the inbox, or with nothing left the one that they decided.
async fn following(app: &App, member: &Member, decided: Uuid) -> Result<(String, &'static str), Error> {
    let first = PageRequest::default();
    let waiting =
        pending::list(app, &member.permit()?, member.origin(), Kinds::Both, Within::default(), &first).await?;
    Ok(match waiting.approvals.iter().find(|approval| approval.allowed_responses.contains(&Response::Once)) {
        Some(next) => (format!("/approvals/{}", next.approval_id), " — here is the next request."),
        None if waiting.approvals.is_empty() && waiting.questions.is_empty() => (format!("/approvals/{decided}"), ""),
        None => (show::link(inbox::PATH, &[("workspace", &member.workspace.to_string())]), ""),
    })
}

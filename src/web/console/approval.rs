//! The page where a person decides an approval.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use uuid::Uuid;

use super::render::page_refusing;
use super::{Fields, Id, Member, PageResult, page, see_other, show};
use crate::domain::Error;
use crate::domain::access::Response;
use crate::domain::work::approvals::{self, Approval, Status};
use crate::domain::work::{self};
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
}

async fn decide(State(app): State<App>, member: Member, Id(id): Id, Fields(decision): Fields<Decision>) -> PageResult {
    let member = member.following(&app, id).await?;
    let approval = find(&app, &member, id).await?;
    match work::respond(&app, &member.permit()?, member.origin(), id, decision.response, decision.message.as_deref())
        .await
    {
        Ok(_) => see_other(&format!("/approvals/{id}")),
        Err(error) => page_refusing(&error, &ApprovalPage { member: &member, approval, error: Some(&error) }),
    }
}

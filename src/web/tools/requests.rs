//! Approvals and questions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::output::{Eventually, Listed, open_page};
use super::{Context, paged_arguments, paged_result};
use crate::domain::Result;
use crate::domain::access::Response;
use crate::domain::paging::PageRequest;
use crate::domain::work::approvals::{self, Approval};
use crate::domain::work::pending::{self, Kinds, Pending, Totals, Within};
use crate::domain::work::questions::{self, Answered, Question};
use crate::domain::work::{self, Decided, Thing};

paged_arguments!(Narrowed {
    /// Only those on this device: a machine id, a hostname or a unique name.
    device: Option<String>,
    /// Only those in this session.
    session_id: Option<String>,
});
paged_result!(Approvals { approvals: Approval });
paged_result!(Questions { questions: Question });

async fn narrowed(cx: &Context<'_>, kinds: Kinds, arguments: &Narrowed) -> Result<Pending> {
    let within =
        Within::named(cx.core, &cx.permit()?, arguments.device.as_deref(), arguments.session_id.as_deref()).await?;
    list(cx, kinds, within, &arguments.page()).await
}

async fn list(cx: &Context<'_>, kinds: Kinds, within: Within, page: &PageRequest) -> Result<Pending> {
    pending::list(cx.core, &cx.permit()?, cx.origin, kinds, within, page).await
}

pub async fn list_approvals(cx: &Context<'_>, arguments: Narrowed) -> Result<Listed<Approvals>> {
    let Pending { approvals, next_cursor, .. } = narrowed(cx, Kinds::Approvals, &arguments).await?;
    Ok(Listed { empty: approvals.is_empty(), page: Approvals { approvals, next_cursor } })
}

pub async fn list_questions(cx: &Context<'_>, arguments: Narrowed) -> Result<Listed<Questions>> {
    let Pending { questions, next_cursor, .. } = narrowed(cx, Kinds::Questions, &arguments).await?;
    Ok(Listed { empty: questions.is_empty(), page: Questions { questions, next_cursor } })
}

paged_arguments!(Everywhere {});

#[derive(Serialize, JsonSchema)]
pub struct Everything {
    #[serde(flatten)]
    page: Pending,
    totals: Totals,
}

pub async fn list_all(cx: &Context<'_>, arguments: Everywhere) -> Result<Everything> {
    let page = list(cx, Kinds::Both, Within::default(), &arguments.page()).await?;
    Ok(Everything { page, totals: pending::totals(cx.core, &cx.permit()?).await? })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    approval_id: String,
    /// One of the approval's allowedResponses.
    response: Response,
    /// A note for the agent and the record, such as why it was denied.
    message: Option<String>,
}

pub async fn respond(cx: &Context<'_>, decision: Decision) -> Result<Eventually<Decided>> {
    let id = Thing::Approval.id(&decision.approval_id)?;
    if cx.call.resumed.as_ref().is_some_and(|resumed| resumed.accepted) {
        if let Some(decided) = work::progress::decision(cx.core, &cx.permit()?, cx.origin, id).await? {
            return Ok(Eventually::Now(decided));
        }
    } else if cx.call.can_elicit_url && decision.response != Response::Deny {
        let approval = approvals::get(cx.core, &cx.permit()?, cx.origin, id).await?;
        if let Some(page) = open_page(cx, &approval, id.to_string()) {
            return Ok(page);
        }
    }
    work::respond(cx.core, &cx.permit()?, cx.origin, id, decision.response, decision.message.as_deref())
        .await
        .map(Eventually::Now)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answers {
    request_id: String,
    /// Each question's id, with a list of the chosen options or free text.
    #[schemars(with = "BTreeMap<String, Vec<String>>")]
    answers: BTreeMap<String, Answer>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of strings")]
enum Answer {
    List(Vec<String>),
    Bare(String),
}

pub async fn answer(cx: &Context<'_>, Answers { request_id, answers }: Answers) -> Result<Answered> {
    let answers = answers.into_iter().map(|(id, answer)| match answer {
        Answer::List(values) => (id, values),
        Answer::Bare(value) => (id, vec![value]),
    });
    questions::answer(cx.core, &cx.permit()?, Thing::Question.id(&request_id)?, answers.collect()).await
}

//! Everything that waits for a person, and the answers to questions.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::fields::RawFields;
use super::{Fields, Id, Member, PageResult, done, local, page, see_other, show};
use crate::domain::paging::PageRequest;
use crate::domain::work::pending::{self, Kinds, Pending, Within};
use crate::domain::work::questions;
use crate::infra::text;
use crate::web::App;
use crate::web::routes::Routes;
use crate::wire::Answers;

pub(super) const PATH: &str = "/inbox";

pub(super) fn routes() -> Routes {
    Routes::default().get(PATH, list).post("/questions/{id}", answer)
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage<'a> {
    member: &'a Member,
    pending: Pending,
    next_page: Option<String>,
}

#[derive(Deserialize)]
struct Query {
    cursor: Option<String>,
}

async fn list(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    let from = PageRequest::after(query.cursor);
    let pending =
        pending::list(&app, &member.permit()?, member.origin(), Kinds::Both, Within::default(), &from).await?;
    let next_page = pending.next_cursor.as_ref().map(|cursor| show::link(PATH, &[("cursor", cursor)]));
    page(&InboxPage { member: &member, pending, next_page })
}

/// A question's options are the field `choice:ID`, and its free text is `text:ID`, or `more:ID` if it takes several answers.
async fn answer(State(app): State<App>, member: Member, Id(id): Id, fields: RawFields) -> PageResult {
    let mut answers = Answers::new();
    for (name, value) in fields.pairs().filter(|(_, value)| !text::trim(value).is_empty()) {
        if let Some((kind @ ("choice" | "text" | "more"), question)) = name.split_once(':') {
            let values = answers.entry(question.to_owned()).or_default();
            // Where only one answer is taken, typed words replace the option that a radio button cannot give up.
            if kind == "text" {
                values.clear();
            }
            values.push(value.into_owned());
        }
    }
    questions::answer(&app, &member.permit()?, id, answers).await?;
    match fields.get("next").filter(|next| next != PATH) {
        // A session's page shows the answer itself.
        Some(next) => see_other(local(&next)),
        None => done(PATH, "Your answer is sent."),
    }
}

//! One member: their role, caps and devices, and their removal.

use askama::Template;
use axum::extract::State;
use serde::Deserialize;

use super::members::PATH;
use super::render::page_refusing;
use super::{Fields, Id, Member, PageResult, done, page};
use crate::domain::Error;
use crate::domain::access::{Ceiling, Response, Role};
use crate::domain::accounts::members::{self, Change};
use crate::web::App;
use crate::web::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default()
        .get("/settings/members/{id}", view)
        .post("/settings/members/{id}", change)
        .post("/settings/members/{id}/hand-over", hand_over)
        .post("/settings/members/{id}/remove", remove)
}

/// The fields of `team/rights.html`.
#[derive(Deserialize)]
pub(super) struct RightsForm {
    pub role: Role,
    #[serde(default)]
    pub tags: String,
}

impl RightsForm {
    /// The field is hidden while admin or owner is chosen, but a browser still sends it.
    pub fn tags_in_effect(&self) -> &str {
        if self.role < Role::Admin { &self.tags } else { "" }
    }
}

#[derive(Deserialize)]
struct Caps {
    max_risk: Ceiling,
    max_response: Response,
}

/// Which devices someone can use, in words.
pub(super) fn reach(tags: &Option<Vec<String>>) -> String {
    tags.as_ref().map_or_else(|| "Every device".into(), |tags| format!("Devices tagged {}", tags.join(" or ")))
}

#[derive(Template)]
#[template(path = "team/member.html")]
struct MemberPage<'a> {
    member: &'a Member,
    person: &'a members::Member,
    form: RightsForm,
    caps: Caps,
    error: Option<&'a Error>,
}

impl<'a> MemberPage<'a> {
    fn of(member: &'a Member, person: &'a members::Member) -> Self {
        let tags = person.device_tags.as_deref().unwrap_or_default().join(", ");
        let caps = Caps { max_risk: person.max_risk, max_response: person.max_response };
        Self { member, person, form: RightsForm { role: person.role, tags }, caps, error: None }
    }

    fn is_self(&self) -> bool {
        self.member.user == Some(self.person.user_id)
    }
}

async fn view(State(app): State<App>, member: Member, Id(user): Id) -> PageResult {
    let person = members::get(&app, &member.permit()?, user).await?;
    page(&MemberPage::of(&member, &person))
}

async fn change(
    State(app): State<App>,
    member: Member,
    Id(user): Id,
    Fields(form): Fields<RightsForm>,
    Fields(caps): Fields<Caps>,
) -> PageResult {
    let permit = member.permit()?;
    let person = members::get(&app, &permit, user).await?;
    let shown = MemberPage::of(&member, &person);
    let change = Change {
        role: Some(form.role),
        max_risk: Some(caps.max_risk),
        max_response: Some(caps.max_response),
        tags: Some(form.tags_in_effect()),
    };
    match members::change(&app, &permit, user, change).await {
        Ok(()) if shown.is_self() && form.role < Role::Admin => done("/settings/workspace", "Saved."),
        Ok(()) => done(PATH, "Saved."),
        Err(error) => page_refusing(&error, &MemberPage { form, caps, error: Some(&error), ..shown }),
    }
}

async fn hand_over(State(app): State<App>, member: Member, Id(user): Id) -> PageResult {
    members::hand_over(&app, &member.permit()?, user).await?;
    done(PATH, "The workspace is handed over. You are now an admin.")
}

async fn remove(State(app): State<App>, member: Member, Id(user): Id) -> PageResult {
    members::remove(&app, &member.permit()?, user).await?;
    done(PATH, "They are removed, and their connections and work have ended.")
}

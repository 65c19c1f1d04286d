//! Permissions: trying a command, the rules, and the workspace's switches.

use std::num::NonZeroU16;

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use time::Duration;

use super::render::page_refusing;
use super::{Fields, Id, Member, PageResult, done, page, show};
use crate::domain::devices::directory::{self, Device, Filter};
use crate::domain::paging::PageRequest;
use crate::domain::policy::rules::{self, Draft, Effect, Matching, Rule};
use crate::domain::policy::switches::{self, Change, Switches};
use crate::domain::policy::{self, Trial};
use crate::domain::{Error, Result};
use crate::infra::text;
use crate::risk::Level;
use crate::web::App;
use crate::web::routes::Routes;
use crate::wire::Shell;

const PATH: &str = "/permissions";
/// Any other device can be typed.
const SUGGESTED_DEVICES: i64 = 100;

pub(super) fn routes() -> Routes {
    Routes::default()
        .get(PATH, view)
        .post("/permissions/try", try_out)
        .post("/permissions/rules", add_rule)
        .post("/permissions/rules/{id}/remove", remove_rule)
        .post("/permissions/switches", set_switches)
}

#[derive(Template)]
#[template(path = "permissions/page.html")]
struct PermissionsPage<'a> {
    member: &'a Member,
    rules: Vec<Rule>,
    next_page: Option<String>,
    switches: Switches,
    devices: Vec<Device>,
    tried: TrialForm,
    trial: Option<Trial>,
    trial_error: Option<&'a Error>,
    draft: RuleForm,
    draft_error: Option<&'a Error>,
}

impl<'a> PermissionsPage<'a> {
    async fn load(app: &App, member: &'a Member, cursor: Option<String>) -> Result<Self> {
        let permit = member.permit()?;
        let rules = rules::list(app, &permit, &PageRequest::after(cursor)).await?;
        let devices = directory::list(app, &permit, &Filter::default(), &PageRequest::first(SUGGESTED_DEVICES)).await?;
        Ok(Self {
            member,
            rules: rules.items,
            next_page: rules.next_cursor.map(|cursor| show::link(PATH, &[("cursor", &cursor)]) + "#rules"),
            switches: switches::get(app, &permit).await?,
            devices: devices.items,
            tried: TrialForm { command: String::new(), device: String::new(), shell: Shell::Bash },
            trial: None,
            trial_error: None,
            draft: RuleForm {
                effect: Effect::Allow,
                matching: Matching::Prefix,
                text: String::new(),
                device: String::new(),
                hours: None,
            },
            draft_error: None,
        })
    }
}

#[derive(Deserialize)]
struct Query {
    cursor: Option<String>,
}

async fn view(State(app): State<App>, member: Member, Fields(query): Fields<Query>) -> PageResult {
    page(&PermissionsPage::load(&app, &member, query.cursor).await?)
}

#[derive(Deserialize)]
struct TrialForm {
    command: String,
    #[serde(default)]
    device: String,
    shell: Shell,
}

/// A POST although it changes nothing: a command can hold a secret, and addresses end up in logs.
async fn try_out(State(app): State<App>, member: Member, Fields(tried): Fields<TrialForm>) -> PageResult {
    let command = as_typed(&tried.command);
    let trial = policy::try_out(&app, &member.permit()?, &command, Some(&tried.device), tried.shell).await;
    let shown = PermissionsPage { tried, ..PermissionsPage::load(&app, &member, None).await? };
    match trial.map_err(for_a_person) {
        Ok(trial) => page(&PermissionsPage { trial: Some(trial), ..shown }),
        Err(error) => page_refusing(&error, &PermissionsPage { trial_error: Some(&error), ..shown }),
    }
}

#[derive(Deserialize)]
struct RuleForm {
    effect: Effect,
    matching: Matching,
    text: String,
    #[serde(default)]
    device: String,
    hours: Option<NonZeroU16>,
}

impl RuleForm {
    fn hours(&self) -> String {
        self.hours.map(|hours| hours.to_string()).unwrap_or_default()
    }
}

async fn add_rule(State(app): State<App>, member: Member, Fields(form): Fields<RuleForm>) -> PageResult {
    let draft = Draft {
        effect: form.effect,
        matching: form.matching,
        text: &as_typed(&form.text),
        device: Some(&form.device),
        session: None,
        lasts: form.hours.map(|hours| Duration::hours(hours.get().into())),
    };
    match rules::add(&app, &member.permit()?, draft).await.map_err(for_a_person) {
        Ok(_) => done(PATH, "The rule is added."),
        Err(error) => {
            let shown = PermissionsPage::load(&app, &member, None).await?;
            page_refusing(&error, &PermissionsPage { draft: form, draft_error: Some(&error), ..shown })
        }
    }
}

async fn remove_rule(State(app): State<App>, member: Member, Id(rule): Id) -> PageResult {
    rules::remove(&app, &member.permit()?, rule).await?;
    done(PATH, "The rule is removed.")
}

async fn set_switches(State(app): State<App>, member: Member, Fields(change): Fields<Change>) -> PageResult {
    switches::change(&app, &member.permit()?, change).await?;
    done(PATH, "Saved.")
}

/// Browsers send each line break as CRLF, which a shell would read as part of a word.
fn as_typed(command: &str) -> String {
    text::trim(command).replace("\r\n", "\n")
}

/// A device is all that these forms look up, and the directory's advice is for an assistant.
fn for_a_person(error: Error) -> Error {
    match error {
        Error::NotFound(_) => Error::NotFound("No device has that name, hostname or machine id.".into()),
        other => other,
    }
}

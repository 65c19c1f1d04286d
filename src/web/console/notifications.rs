//! Settings → Notifications: one's own email, and for admins the workspace's webhooks.

use askama::Template;
use axum::extract::State;
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::render::page_refusing;
use super::{Fields, Id, Member, PageError, PageResult, done, page};
use crate::domain::Error;
use crate::domain::notices::Format;
use crate::domain::notices::subscriptions::{self, Subscription};
use crate::domain::notices::webhooks::{self, Draft, Webhook};
use crate::web::App;
use crate::web::routes::Routes;

const PATH: &str = "/settings/notifications";

pub(super) fn routes() -> Routes {
    Routes::default()
        .get(PATH, show)
        .post("/settings/notifications/email", subscribe)
        .post("/settings/notifications/webhooks", add)
        .post("/settings/notifications/webhooks/{id}/test", send_test)
        .post("/settings/notifications/webhooks/{id}/remove", remove)
}

#[derive(Template)]
#[template(path = "notifications.html")]
struct NotificationsPage<'a> {
    member: &'a Member,
    can_mail: bool,
    subscription: Subscription,
    webhooks: Vec<Webhook>,
    /// A webhook that was refused, as it was typed.
    draft: Draft,
    error: Option<String>,
    new_secret: Option<&'a str>,
}

impl<'a> NotificationsPage<'a> {
    async fn load(app: &App, member: &'a Member) -> Result<Self, PageError> {
        Ok(Self {
            member,
            can_mail: app.settings.mail.is_some(),
            subscription: subscriptions::get(app, &member.permit()?).await?,
            webhooks: if member.is_admin() { webhooks::list(app, &member.permit()?).await? } else { Vec::new() },
            draft: Draft { url: String::new(), format: Format::Slack, shows_commands: false },
            error: None,
            new_secret: None,
        })
    }

    fn refusing(self, error: &Error) -> PageResult {
        page_refusing(error, &Self { error: Some(error.to_string()), ..self })
    }
}

async fn show(State(app): State<App>, member: Member) -> PageResult {
    page(&NotificationsPage::load(&app, &member).await?)
}

#[derive(Deserialize)]
struct EmailForm {
    notices: Subscription,
}

async fn subscribe(State(app): State<App>, member: Member, Fields(form): Fields<EmailForm>) -> PageResult {
    match subscriptions::set(&app, &member.permit()?, form.notices).await {
        Ok(()) if form.notices == Subscription::Off => done(PATH, "Saved. You will not be emailed."),
        Ok(()) => done(PATH, "Saved. You will be emailed when a request waits."),
        Err(error) => NotificationsPage::load(&app, &member).await?.refusing(&error),
    }
}

async fn add(State(app): State<App>, member: Member, Fields(draft): Fields<Draft>) -> PageResult {
    match webhooks::add(&app, &member.permit()?, &draft).await {
        // Only a receiver of one's own can check a signature.
        Ok(secret) if draft.format == Format::Json => {
            let new_secret = Some(secret.expose_secret());
            page(&NotificationsPage { new_secret, ..NotificationsPage::load(&app, &member).await? })
        }
        Ok(_) => done(PATH, "The webhook is added. Send a test to check it."),
        Err(error) => NotificationsPage { draft, ..NotificationsPage::load(&app, &member).await? }.refusing(&error),
    }
}

async fn send_test(State(app): State<App>, member: Member, Id(id): Id) -> PageResult {
    match webhooks::send_test(&app, &member.permit()?, id).await {
        Ok(()) => done(PATH, "The test was delivered."),
        Err(error) => NotificationsPage::load(&app, &member).await?.refusing(&error),
    }
}

async fn remove(State(app): State<App>, member: Member, Id(id): Id) -> PageResult {
    webhooks::remove(&app, &member.permit()?, id).await?;
    done(PATH, "The webhook is removed.")
}

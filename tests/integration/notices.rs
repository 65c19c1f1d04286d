//! A request that waits for a person reaches one.

mod mail;
mod receiver;
mod retries;
mod webhooks;

use belayer::wire::{Action, Input, Report, Shell};
use uuid::Uuid;

use crate::support::*;

const PAGE: &str = "/settings/notifications";

/// A device whose agent is in mid-turn, and asks for whatever the test says.
struct Agent {
    link: Link,
    turn: Uuid,
    assistant: Assistant,
}

impl Agent {
    async fn on(app: &App, device: &str) -> Self {
        let mut link = app.owner().enroll_by_hand(device).await.connect().await;
        let assistant = app.owner().connect("operate", "low").await;
        assistant.prompt(device, "Tidy up").await;
        Self { turn: link.take_prompt().await, link, assistant }
    }

    /// Returns the approval, as far as `Person::decide` needs it.
    async fn wants(&mut self, command: &str) -> Value {
        let (approval, input) = (Uuid::new_v4(), Input::Shell { command: command.into() });
        let action = Action { shell: Shell::Bash, directory: "/home/service".into(), input };
        self.link.report(self.turn, Report::Request { approval, action, reason: None }).await;
        json!({"approvalId": approval})
    }

    async fn asks(&mut self, question: &str) {
        let questions = json!([{"id": "q", "text": question}]);
        self.link.report(self.turn, json!({"kind": "ask", "request": Uuid::new_v4(), "questions": questions})).await;
    }
}

async fn start() -> (App, Internet, Inbox) {
    let (model, internet, inbox) = (model::Model::start().await, Internet::default(), Inbox::start().await);
    let (endpoint, reach, mailer) = (model.endpoint(), internet.reach(), inbox.mailer());
    let app = App::with(move |settings| {
        settings.domain.model = Some(endpoint.clone());
        settings.domain.reach = reach.clone();
        settings.domain.mail = Some(mailer.clone());
    });
    (app.await, internet, inbox)
}

async fn add_webhook(admin: &Person, format: &str, url: &str, shows_commands: bool) -> Reply {
    let form = admin.get(PAGE).await.form("/webhooks").set("format", format).set("url", url);
    admin.submit(if shows_commands { form.set("shows_commands", "true") } else { form }).await
}

async fn count(app: &App, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(app.core.db.pool()).await.unwrap()
}

async fn queued(app: &App) -> i64 {
    count(app, "SELECT count(*) FROM outbox").await
}

async fn all_sent(app: &App) {
    eventually("the outbox to empty", async || queued(app).await == 0).await;
}

/// Hurries the clock until nothing is left to send.
async fn retry_all(app: &App) {
    eventually("the retries to end", async || {
        app.core.clock.advance(time::Duration::milliseconds(200));
        queued(app).await == 0
    })
    .await;
}

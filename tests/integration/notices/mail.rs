//! Notices by email, and other mail through the same queue.

use belayer::domain::accounts::Email;
use belayer::domain::notices::queue_mail;

use super::*;

async fn subscribe(person: &Person, choice: &str) {
    person.submit(person.get(PAGE).await.form("/email").set("notices", choice)).await.is(303);
}

#[tokio::test]
async fn members_who_ask_are_emailed_about_the_devices_that_they_may_see() {
    let (app, _, inbox) = start().await;
    let (owner, member, viewer) = (app.owner(), app.member("member").await, app.member("viewer").await);
    app.member("admin").await;
    for (person, choice) in [(owner, "brief"), (owner, "brief"), (&member, "full"), (&viewer, "full")] {
        subscribe(person, choice).await;
    }
    assert_eq!(json!(app.audit("member.mail_notices").await).each("notices"), ["brief", "full", "full"]);
    assert!(!member.get(PAGE).await.text().contains("Webhooks"));
    app.admin("set-member --workspace $W --email viewer@example.com --tags shop").succeeds().await;

    let mut agent = Agent::on(&app, "till").await;
    agent.wants("sh -c 'echo payroll'").await;
    let mail = inbox.next_for(&owner.email).await;
    assert_eq!(mail.header("Subject"), "Approval needed (high risk): till");
    assert!(!mail.body.contains("payroll"), "{mail:?}");
    owner.visit(mail.body.split_whitespace().last().unwrap()).await.says("Your email");
    owner.get(mail.link()).await.says("echo payroll");
    assert_has(&inbox.next_for(&member.email).await.body, "Command: sh -c 'echo payroll'");
    all_sent(&app).await;
    assert_eq!(inbox.unread(), 0);

    // Rights and wishes count as they are when the mail goes out.
    app.admin("set-device --workspace $W --device till --tags shop").succeeds().await;
    inbox.refuse_with(Some("451 Later"));
    agent.asks("Which ledger?").await;
    eventually("three refusals", async || inbox.refused() >= 3).await;
    subscribe(owner, "off").await;
    app.admin("remove-member --workspace $W --email member@example.com").succeeds().await;
    inbox.refuse_with(None);
    retry_all(&app).await;
    assert_has(&inbox.next_for(&viewer.email).await.body, "Question: Which ledger?");
    assert_eq!(inbox.unread(), 0);
}

#[tokio::test]
async fn a_letter_goes_once_its_transaction_commits_and_is_unreadable_meanwhile() {
    let (app, inbox) = App::with_mail().await;
    let to = Email::parse("new@example.com").unwrap();
    let write = async |subject: &str| {
        let mut tx = app.core.db.begin().await.unwrap();
        queue_mail(&app.core, &mut tx, &to, subject, "Grüße\n.\nyour-token").await.unwrap();
        tx
    };
    drop(write("Rolled back").await);
    inbox.refuse_with(Some("535 Wrong password"));
    write("Welcome\r\nBcc: other@example.com").await.commit().await.unwrap();
    eventually("a refusal", async || inbox.refused() > 0).await;
    let unreadable = "SELECT count(*) FROM outbox WHERE position('your-token' IN encrypted_letter) = 0";
    assert_eq!(count(&app, unreadable).await, 1);
    inbox.refuse_with(None);
    retry_all(&app).await;
    let mail = inbox.next_for("new@example.com").await;
    assert_eq!([mail.header("Subject"), mail.body.trim()], ["Welcome Bcc: other@example.com", "Grüße\n.\nyour-token"]);

    inbox.refuse_with(Some("550 No such mailbox"));
    write("Bounced").await.commit().await.unwrap();
    all_sent(&app).await;
    inbox.refuse_with(Some("451 Later"));
    write("Given up after a day").await.commit().await.unwrap();
    app.pass(time::Duration::hours(25)).await;
    eventually("the letter to be swept", async || {
        app.pass(time::Duration::ZERO).await;
        queued(&app).await == 0
    })
    .await;
    assert_eq!(inbox.unread(), 0);
}

#[tokio::test]
async fn without_an_smtp_server_people_are_told_what_to_set() {
    let app = App::start().await;
    app.owner().get(PAGE).await.says("BELAYER_SMTP_URL");
    app.owner().post("/settings/notifications/email", &[("notices", "brief")]).await.is(409).says("cannot send email");
    let half_set = app.admin("list-workspaces").env("BELAYER_MAIL_FROM", "belayer@example.com");
    assert_has(&half_set.fails().await, "set both BELAYER_SMTP_URL and BELAYER_MAIL_FROM");
}

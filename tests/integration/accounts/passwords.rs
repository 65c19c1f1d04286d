use time::Duration;

use super::{OWNER, SIGN_IN_COOKIE};
use crate::support::*;

const NEW: &str = "a newer password";

async fn forget(person: &Person, email: &str) -> Reply {
    person.submit(person.get("/forgot-password").await.form("/forgot-password").set("email", email)).await
}

#[tokio::test]
async fn changing_a_password_ends_every_other_sign_in_and_any_reset_link() {
    let (app, inbox) = App::with_mail().await;
    let (owner, laptop, copy) = (app.owner(), Person::signed_in(&app, OWNER, "").await, Person::anonymous(&app));
    copy.set_cookie(SIGN_IN_COOKIE, &owner.cookie(SIGN_IN_COOKIE).unwrap());
    forget(&copy, OWNER).await.is(303);
    let (mail, assistant) = (inbox.next_for(OWNER).await, owner.connect("read", "low").await);

    let form = owner.get("/settings/account").await.form("/password").set("current", PASSWORD).set("password", NEW);
    owner.submit(form.clone().set("current", "a guess")).await.is(400).says("not your current password");
    owner.submit(form.clone().set("password", "short")).await.is(400).says("too short");
    assert!(laptop.is_signed_in().await && copy.is_signed_in().await);

    let user = sqlx::query_scalar("SELECT id FROM users").fetch_one(app.core.db.pool()).await.unwrap();
    let open_page = app.core.db.wakeups.subscribe([user]);
    owner.follow(owner.submit(form).await).await.says("Your password is changed");
    tokio::time::timeout(PATIENCE, open_page.woken()).await.unwrap();
    assert!(owner.is_signed_in().await && !laptop.is_signed_in().await && !copy.is_signed_in().await);
    copy.get(mail.link()).await.is(404);
    laptop.sign_in(OWNER, PASSWORD).await.is(401);
    laptop.sign_in(OWNER, NEW).await.is(303);
    assistant.call("whoami", json!({})).await;
}

#[tokio::test]
async fn a_mailed_link_resets_a_password_once_within_an_hour() {
    let (app, inbox) = App::with_mail().await;
    let (person, assistant) = (Person::anonymous(&app), app.owner().connect("operate", "high").await);
    forget(&person, " Owner@Example.com").await.is(303);
    let late = inbox.next_for(OWNER).await;
    app.core.clock.advance(Duration::HOUR);
    person.get(late.link()).await.is(404).says("Ask for a new one");

    for _ in 0..10 {
        person.sign_in(OWNER, "was it this").await.is(401);
    }
    forget(&person, OWNER).await.is(303);
    let mail = inbox.next_for(OWNER).await;
    Person::anonymous(&app).get(mail.link()).await.is(200);
    let form = person.get(mail.link()).await.form("/reset-password");
    person.submit(form.clone().set("password", "short")).await.is(400).says("too short");
    assert!(app.owner().is_signed_in().await);

    let form = form.set("password", NEW);
    let (first, second) = tokio::join!(person.submit(form.clone()), person.submit(form.clone()));
    assert_eq!((first.status.min(second.status), first.status.max(second.status)), (303, 404));
    assert!(!app.owner().is_signed_in().await && !person.is_signed_in().await);
    assistant.attempt("whoami", json!({})).await.is(401);
    person.sign_in(OWNER, NEW).await.is(303);
}

#[tokio::test]
async fn asking_for_a_reset_does_not_reveal_who_has_an_account() {
    let (app, inbox) = App::with_mail().await;
    let person = Person::anonymous(&app);
    let form = person.get("/forgot-password").await.form("/forgot-password");

    // With the accounts out of reach, a reply cannot depend on them, and nor can the time that it takes.
    let mut locked = app.core.db.begin().await.unwrap();
    sqlx::query("LOCK TABLE users").execute(locked.conn()).await.unwrap();
    let known = person.submit(form.clone().set("email", OWNER)).await;
    let unknown = person.submit(form.clone().set("email", "nobody@example.com")).await;
    locked.commit().await.unwrap();
    for header in ["location", "set-cookie"] {
        assert_eq!(known.is(303).header(header), unknown.is(303).header(header));
    }
    person.follow(unknown).await.says("If that address has an account");

    for email in ["nobody@example.com", OWNER] {
        for status in [303, 303, 429] {
            forget(&person, email).await.is(status);
        }
    }
    inbox.next_for(OWNER).await;
    inbox.next_for(OWNER).await;
    assert!(inbox.unread() <= 1);
    forget(&person, "nonsense").await.is(400).says("not an email address");
}

#[tokio::test]
async fn an_account_with_only_single_sign_on_is_never_given_a_password() {
    let (app, inbox) = App::with_mail().await;
    sqlx::query("UPDATE users SET password_hash = NULL").execute(app.core.db.pool()).await.unwrap();
    forget(&Person::anonymous(&app), OWNER).await.is(303);
    assert_eq!(inbox.next_for(OWNER).await.link(), format!("{}/sign-in", app.url));
    assert_has(&app.admin("reset-password --email owner@example.com").fails().await, "only single sign-on");
    let refused = app.owner().post("/settings/account/password", &[("current", ""), ("password", NEW)]).await;
    refused.is(400).says("kept by its provider");
}

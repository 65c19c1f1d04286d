//! Setting up, and signing in and out.

mod admin;
mod authenticator;
mod passwords;
mod required_proof;
mod second_factor;
mod sign_ins;
mod stalls;

use belayer::domain::accounts::setup;
use futures_util::future::join_all;
use time::Duration;

use crate::support::*;

const OWNER: &str = "owner@example.com";
const SIGN_IN_COOKIE: &str = "belayer_sign_in";

async fn setup_link(app: &App) -> String {
    format!("/setup?token={}", setup::token(&app.core).await.unwrap().unwrap().expose())
}

async fn setup_form(person: &Person, link: &str, email: &str) -> Form {
    person.get(link).await.form("/setup").set("email", email).set("password", PASSWORD).set("workspace", "Acme")
}

/// The statuses of this many sign-ins, sent together from browsers of their own.
async fn sign_in_together(app: &App, browsers: usize, password: &str) -> Vec<u16> {
    let mut ready = Vec::new();
    for _ in 0..browsers {
        let person = Person::anonymous(app);
        let form = person.get("/sign-in").await.form("/sign-in").set("email", OWNER).set("password", password);
        ready.push(async move { person.submit(form).await.status });
    }
    join_all(ready).await
}

#[tokio::test]
async fn the_setup_link_works_once() {
    let app = App::before_setup(|_| {}).await;
    let (link, first, second) = (setup_link(&app).await, Person::anonymous(&app), Person::anonymous(&app));
    first.get("/sign-in").await.says("Open the setup link");
    for wrong in ["/setup", "/setup?token=", "/setup?token=%00", &link[..link.len() - 1]] {
        first.get(wrong).await.is(403).says("Copy the whole link");
    }
    let (form, late) = (setup_form(&first, &link, OWNER).await, setup_form(&second, &link, "late@example.com").await);
    first.submit(form.clone().force("token", "a guess")).await.is(403);

    first.follow(first.submit(form).await).await.is(200).says(&format!("{}/mcp", app.url));
    second.get(&link).await.is(404).says("already set up");
    second.submit(late).await.is(404).says("already set up");
    second.sign_in("late@example.com", PASSWORD).await.is(401);
}

#[tokio::test]
async fn a_mistake_at_setup_does_not_spend_the_link() {
    let app = App::before_setup(|_| {}).await;
    let person = Person::anonymous(&app);
    let form = setup_form(&person, &setup_link(&app).await, OWNER).await;
    for (field, value, cause) in [
        ("email", "owner", "not an email address"),
        ("email", "own\0er@example.com", "not an email address"),
        ("password", "short", "too short"),
        ("password", &"p".repeat(1025), "too long"),
        ("workspace", " \u{200b} ", "is empty"),
        ("workspace", "Ac\0me", "NUL"),
        ("workspace", &"w".repeat(101), "too long"),
    ] {
        let again = person.submit(form.clone().set(field, value)).await;
        assert_eq!(again.is(400).says(cause).form("/setup").get("token"), form.get("token"));
    }
    person.submit(form).await.is(303);
    assert!(person.is_signed_in().await);
}

#[tokio::test]
async fn two_people_racing_through_setup_make_one_workspace() {
    let app = App::before_setup(|_| {}).await;
    let (link, ada, ben) = (setup_link(&app).await, Person::anonymous(&app), Person::anonymous(&app));
    let forms = (setup_form(&ada, &link, "ada@example.com").await, setup_form(&ben, &link, "ben@example.com").await);
    tokio::join!(ada.submit(forms.0), ben.submit(forms.1));
    assert_ne!(ada.is_signed_in().await, ben.is_signed_in().await);
    assert_eq!(app.admin("list-workspaces").lines().await.each("name"), ["Acme"]);
}

#[tokio::test]
async fn an_address_is_taken_as_people_type_it_and_a_password_exactly() {
    let app = App::start().await;
    for typed in ["OWNER@Example.COM", "  owner@example.com\t", "\u{feff}owner@example.com\r\n"] {
        let person = Person::anonymous(&app);
        person.sign_in(typed, PASSWORD).await.is(303);
        assert!(person.is_signed_in().await, "{typed:?}");
    }

    let stranger = Person::anonymous(&app);
    for (email, password) in [
        (OWNER, PASSWORD.to_uppercase().as_str()),
        (OWNER, &format!("{PASSWORD} ")),
        (OWNER, &format!("{PASSWORD}\0")),
        (OWNER, ""),
        ("nobody@example.com", PASSWORD),
        ("owner\0@example.com", PASSWORD),
        ("\"><script>alert(1)</script>", PASSWORD),
    ] {
        let refused = stranger.sign_in(email, password).await;
        refused.is(401).says("do not match");
        assert!(!refused.body.contains(PASSWORD) && !refused.body.contains("<script>alert"), "{}", refused.body);
    }
    assert!(!stranger.is_signed_in().await);
}

#[tokio::test]
async fn guessing_is_throttled_on_every_node_whether_or_not_the_account_exists() {
    let app = App::start().await;
    let member = app.member("member").await;
    let guesser = Person::anonymous(&app);
    let elsewhere = guesser.on(&app.add_node().await);
    for email in [OWNER, "nobody@example.com"] {
        for _ in 0..5 {
            guesser.sign_in(email, "a wrong guess").await.is(401);
            elsewhere.sign_in(&format!(" {}", email.to_uppercase()), "a wrong guess").await.is(401);
        }
        let refused = guesser.sign_in(email, PASSWORD).await;
        let wait: u32 = refused.is(429).says("Too many attempts").header("retry-after").parse().unwrap();
        assert!((1..=901).contains(&wait), "{wait}");
    }
    assert!(app.owner().is_signed_in().await);
    Person::anonymous(&app).sign_in(&member.email, PASSWORD).await.is(303);

    app.pass(Duration::minutes(15)).await;
    guesser.sign_in(OWNER, PASSWORD).await.is(303);
}

#[tokio::test]
async fn guesses_sent_together_do_not_outrun_the_count() {
    let app = App::start().await;
    let statuses = sign_in_together(&app, 16, "a wrong guess").await;
    let checked = statuses.iter().filter(|status| **status == 401).count();
    // 503 is a busy machine turning a request away unread.
    assert!((1..=10).contains(&checked) && statuses.iter().all(|s| matches!(s, 401 | 429 | 503)), "{statuses:?}");
}

#[tokio::test]
async fn right_passwords_sent_together_are_not_taken_for_guesses() {
    let app = App::start().await;
    let statuses = sign_in_together(&app, 24, PASSWORD).await;
    assert!(statuses.contains(&303) && statuses.iter().all(|status| matches!(status, 303 | 503)), "{statuses:?}");
}

#[tokio::test]
async fn a_forged_form_changes_nothing() {
    let app = App::start().await;
    let (owner, member) = (app.owner(), app.member("member").await);
    let assistant = owner.connect("read", "low").await;
    let form = owner.get("/settings/remote-mcp").await.form("/revoke");
    let anothers = member.get("/devices").await.form("/sign-out");
    for proof in ["", "a guess", anothers.get("csrf")] {
        owner.submit(form.clone().force("csrf", proof)).await.is(403).says("reload the page");
    }
    for origin in ["https://elsewhere.example", "null", &format!("{}.elsewhere.example", app.url)] {
        owner.send(app.post(&form.action).header("origin", origin).fields(&form.fields)).await.is(403);
    }
    owner.get(&format!("{}?{}", form.action, encode(&form.fields))).await.is(405);
    assistant.call("whoami", json!({})).await;

    owner.send(app.post(&form.action).header("origin", &app.url).fields(&form.fields)).await.is(303);
    assistant.attempt("whoami", json!({})).await.is(401);
}

#[tokio::test]
async fn a_form_from_before_signing_in_does_not_speak_for_the_sign_in() {
    let app = App::start().await;
    let (person, other) = (Person::anonymous(&app), Person::anonymous(&app));
    let form = person.get("/sign-in").await.form("/sign-in").set("email", OWNER).set("password", PASSWORD);
    other.submit(form.clone()).await.is(403);
    assert!(!other.is_signed_in().await);

    person.submit(form.clone()).await.is(303);
    person.send(app.post("/devices/add").fields(&[("csrf", form.get("csrf"))])).await.is(403);
    assert!(app.audit("enrollment_token").await.is_empty());
    // The sign-in page, left open in a second tab, still works.
    person.submit(form).await.is(303);
}

#[tokio::test]
async fn signing_in_returns_to_the_page_asked_for_and_never_to_another_site() {
    let app = App::start().await;
    let person = Person::anonymous(&app);
    let form = person.visit("/settings/remote-mcp?cursor=").await.form("/sign-in");
    let form = form.set("email", OWNER).set("password", PASSWORD);
    assert_eq!(person.submit(form.clone()).await.is(303).header("location"), "/settings/remote-mcp?cursor=");

    for next in [
        "https://elsewhere.example/",
        "//elsewhere.example",
        "/\\elsewhere.example",
        "/\t/elsewhere.example",
        " //elsewhere.example",
        "javascript:alert(1)",
        "/devices\r\nset-cookie: a=b",
    ] {
        let signed_in = person.submit(form.clone().force("next", next)).await;
        let switched = person.get(&format!("/switch?{}", encode(&[("next", next)]))).await;
        let signed_out = person.post("/sign-out", &[("next", next)]).await;
        let locations = [&signed_in, &switched, &signed_out].map(|reply| reply.is(303).header("location"));
        assert_eq!(locations, ["/", "/", "/sign-in"], "{next:?}");
    }
}

#[tokio::test]
async fn signing_out_ends_that_sign_in_alone_even_for_a_copied_cookie() {
    let app = App::start().await;
    let (owner, copy) = (app.owner(), Person::anonymous(&app.add_node().await));
    let (laptop, assistant) = (Person::signed_in(&app, OWNER, "").await, owner.connect("read", "low").await);
    copy.set_cookie(SIGN_IN_COOKIE, &owner.cookie(SIGN_IN_COOKIE).unwrap());
    assert!(copy.is_signed_in().await);

    owner.submit(owner.get("/devices").await.form("/sign-out")).await.is(303);
    assert_eq!(owner.cookie(SIGN_IN_COOKIE), None);
    assert!(!copy.is_signed_in().await);
    assert!(laptop.is_signed_in().await);
    assistant.call("whoami", json!({})).await;
}

#[tokio::test]
async fn each_sign_in_has_a_new_guarded_cookie_and_lasts_two_weeks() {
    let app = App::start().await;
    let (planter, person) = (app.member("member").await, Person::anonymous(&app));
    person.set_cookie(SIGN_IN_COOKIE, &planter.cookie(SIGN_IN_COOKIE).unwrap());
    let signed_in = person.sign_in(OWNER, PASSWORD).await;
    for part in [SIGN_IN_COOKIE, "HttpOnly", "SameSite=Lax"] {
        assert_has(signed_in.is(303).header("set-cookie"), part);
    }
    assert!(!planter.is_signed_in().await);

    app.pass(Duration::days(13)).await;
    assert!(person.is_signed_in().await);
    app.pass(Duration::days(1)).await;
    assert!(!person.is_signed_in().await);
}

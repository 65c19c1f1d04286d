//! Single sign-on: who gets in, and what is refused.

mod issuer;
pub mod provider;

use belayer::domain::access;
use belayer::domain::accounts::required_proof;
use belayer::domain::accounts::sign_ins::Proof;
use belayer::domain::accounts::sign_up::SignUp;
use provider::{Idp, OIDC_PATH};
use time::Duration;

use crate::support::*;

async fn start() -> (App, Idp) {
    let idp = Idp::start().await;
    let settings = idp.clone();
    (App::with(move |all| all.domain.sso = Some(settings.settings())).await, idp)
}

fn identity(subject: &str, email: &str) -> Value {
    json!({"sub": subject, "email": email, "email_verified": true})
}

/// Presses the provider's button on the page at `path`.
async fn leave(person: &Person, path: &str) -> Reply {
    person.submit(person.get(path).await.form("/sso/start")).await
}

async fn arrive(person: &Person, idp: &Idp, claims: Value) -> Reply {
    person.get(&idp.vouch(&leave(person, "/sign-in").await, claims)).await
}

async fn change(person: &Person, action: &str, password: &str) -> Reply {
    person.submit(person.get("/sso").await.form(action).set("password", password)).await
}

async fn count(app: &App, table: &str) -> i64 {
    let query = sqlx::AssertSqlSafe(format!("SELECT count(*) FROM {table}"));
    sqlx::query_scalar(query).fetch_one(app.core.db.pool()).await.unwrap()
}

#[tokio::test]
async fn only_its_owner_joins_an_identity_to_an_account() {
    let (app, idp) = start().await;
    let (owner, laptop, theirs) = (app.owner(), Person::anonymous(&app), identity("one", "Owner@example.com"));
    arrive(&laptop, &idp, theirs.clone()).await.is(401).says("already has an account").says("Sign in and link");
    assert!(!laptop.is_signed_in().await);

    change(owner, "/sso/link", "a guess").await.is(400).says("password");
    owner.get(&idp.vouch(&change(owner, "/sso/link", PASSWORD).await, theirs.clone())).await.is(303);
    // The address decides nothing, either way.
    arrive(&laptop, &idp, identity("two", "owner@example.com")).await.is(401);
    arrive(&laptop, &idp, identity("one", "renamed@elsewhere.example")).await.is(303);
    laptop.get("/sso").await.says("For owner@example.com");

    let member = app.member("member").await;
    let back = idp.vouch(&change(&member, "/sso/link", PASSWORD).await, identity("one", "member@example.com"));
    member.get(&back).await.is(409).says("linked to another account");
    let back = idp.vouch(&change(&member, "/sso/link", PASSWORD).await, identity("four", "intruder@elsewhere.example"));
    member.get(&back).await.is(403).says("knows as member@example.com");
    let back = idp.vouch(&change(&member, "/sso/link", PASSWORD).await, identity("three", "member@example.com"));
    member.sign_in("owner@example.com", PASSWORD).await.is(303);
    member.get(&back).await.is(403).says("no longer signed in");

    let by_password = member;
    change(&by_password, "/sso/unlink", "a guess").await.is(400);
    change(&by_password, "/sso/unlink", PASSWORD).await.is(303);
    assert!(by_password.is_signed_in().await && !laptop.is_signed_in().await);
    arrive(&laptop, &idp, theirs).await.is(401);
    let trail = json!(app.audit("member.identity").await);
    assert_eq!(trail.each("action"), ["member.identity_linked", "member.identity_unlinked"]);
}

#[tokio::test]
async fn a_new_account_needs_a_verified_address_at_a_listed_domain() {
    let (app, idp) = start().await;
    let person = Person::anonymous(&app);
    let userinfo = |claims| idp.state().documents.insert("/userinfo", claims);
    for email in ["new@elsewhere.example", "new@notexample.com", "new@sub.example.com"] {
        arrive(&person, &idp, identity("new", email)).await.is(403).says("invitation");
    }
    // Nor does an unverified address learn whether it has an account.
    let unverified = json!({"sub": "new", "email": "owner@example.com", "email_verified": false});
    userinfo(unverified.clone());
    arrive(&person, &idp, unverified).await.is(403).says("verified");
    userinfo(identity("another", "new@example.com"));
    arrive(&person, &idp, json!({"sub": "new"})).await.is(403).says("someone else");
    assert_eq!(count(&app, "users").await, 1);

    userinfo(json!({"sub": "new", "email": "New@Example.com", "email_verified": "true"}));
    arrive(&person, &idp, json!({"sub": "new"})).await.is(303);
    person.get("/sso").await.says("For new@example.com");
    person.post("/sso/unlink", &[("password", "")]).await.is(409).says("only way in");
    assert_eq!((count(&app, "identities").await, count(&app, "memberships").await), (1, 1));

    // The operator's way back in, for when the identity is gone.
    let link = app.admin("reset-password --email new@example.com --replace-sso").succeeds().await;
    let path = &link["url"].str()[link["url"].str().find("/reset-password").unwrap()..];
    person.submit(person.get(path).await.form("/reset-password").set("password", PASSWORD)).await.is(303);
    arrive(&person, &idp, identity("new", "new@example.com")).await.is(401);
    person.sign_in("new@example.com", PASSWORD).await.is(303);
}

#[tokio::test]
async fn an_invitation_or_open_sign_up_admits_other_domains() {
    const GUEST: &str = "guest@elsewhere.example";
    let (app, idp) = start().await;
    let operator = access::operator(&app.core, app.workspace().parse().unwrap()).await.unwrap();
    let invite = app.owner().get("/settings/members").await.form("/invite").set("email", GUEST);
    let link = &app.owner().submit(invite).await.select(".copyable pre").remove(0);
    required_proof::set(&app.core, &operator.permit().unwrap(), Proof::SingleSignOn).await.unwrap();

    let (guest, late) = (Person::anonymous(&app), Person::anonymous(&app));
    let (first, second) = (leave(&guest, link).await, leave(&late, link).await);
    let other = idp.vouch(&leave(&guest, link).await, identity("other", "other@elsewhere.example"));
    guest.get(&other).await.is(403).says("This invitation is for guest@elsewhere.example");
    guest.follow(guest.get(&idp.vouch(&first, identity("guest", GUEST))).await).await.is(200).says("Acme");
    late.get(&idp.vouch(&second, identity("late", "late@elsewhere.example"))).await.is(404).says("has been used");
    assert_eq!((count(&app, "users").await, count(&app, "memberships").await), (2, 2));

    let settings = idp.settings();
    let open =
        App::with(move |all| (all.domain.sso, all.domain.sign_up) = (Some(settings.clone()), SignUp::Open)).await;
    let stranger = Person::anonymous(&open);
    stranger.get(&idp.vouch(&leave(&stranger, "/sign-up").await, identity("guest", GUEST))).await.is(303);
    assert!(stranger.is_signed_in().await);
}

#[tokio::test]
async fn a_reply_counts_once_in_the_browser_that_asked_on_any_node() {
    let (app, idp) = start().await;
    let (person, sound) = (Person::anonymous(&app), identity("new", "new@example.com"));
    for (name, value, cause) in [
        ("nonce", json!("another"), "(nonce)"),
        ("nonce", json!(null), "(nonce)"),
        ("iss", json!("https://other.example"), "(iss)"),
        ("aud", json!("another"), "(aud)"),
        ("azp", json!("another"), "(azp)"),
        ("exp", json!(1), "expired"),
        ("sub", json!("a\0b"), "(sub)"),
        ("sub", json!(""), "(sub)"),
    ] {
        let mut claims = sound.clone();
        claims[name] = value;
        arrive(&person, &idp, claims).await.is(403).says(cause);
    }

    let late = idp.vouch(&leave(&person, "/sign-in").await, sound.clone());
    app.pass(Duration::minutes(31)).await;
    person.get(&late).await.is(403).says("more than 30 minutes");

    let back = idp.vouch(&leave(&person, "/sign-in?next=/inbox").await, sound.clone());
    Person::anonymous(&app).get(&back).await.is(403).says("not started in this browser");
    person.get(&format!("{back}other")).await.is(403).says("(iss)");
    person.get(back.split_once("&iss").unwrap().0).await.is(403).says("(iss)");
    person.get(&format!("{back}&error=access_denied&error_description=<b>No")).await.says("access_denied: <b>No");
    let other_tab = idp.vouch(&leave(&person, "/sign-in?next=//elsewhere.example").await, sound);
    let swapped = format!("{}&{}", other_tab.split_once('&').unwrap().0, back.split_once('&').unwrap().1);
    person.get(&swapped).await.is(403).says("invalid_grant");
    idp.state().is_down = true;
    person.get(&back).await.is(503).says("Example ID is not available (it answered 502");
    assert_eq!((count(&app, "users").await, person.is_signed_in().await), (1, false));

    idp.state().is_down = false;
    assert_eq!(person.get(&other_tab).await.is(303).header("location"), "/");
    assert!(idp.state().token_request.0);
    // A new node reads the metadata afresh.
    idp.state().documents.get_mut(OIDC_PATH).unwrap()["token_endpoint_auth_methods_supported"] =
        json!(["client_secret_post"]);
    assert_eq!(person.on(&app.add_node().await).get(&back).await.is(303).header("location"), "/inbox");
    assert_has(&idp.state().token_request.1, "client_secret=secret");
    person.get(&back).await.is(403).says("used already");
}

#[tokio::test]
async fn the_first_account_comes_from_setup_and_bad_settings_are_named() {
    let idp = Idp::start().await;
    let settings = idp.settings();
    let app = App::before_setup(move |all| all.domain.sso = Some(settings.clone())).await;
    arrive(&Person::anonymous(&app), &idp, identity("new", "new@example.com")).await.is(403).says("setup link");

    for (name, value, cause) in [
        ("BELAYER_OIDC_ISSUER", "http://id.example", "https://"),
        ("BELAYER_OIDC_ISSUER", "https://id.example/?tenant=1", "no query"),
        ("BELAYER_OIDC_CLIENT_ID", " ", "set both"),
        ("BELAYER_OIDC_DOMAINS", "example.com, *.example.com", "expected a domain"),
        ("BELAYER_OIDC_AUTH_METHOD", "header", "client_secret_post"),
    ] {
        let sound = app.admin("list-workspaces").env("BELAYER_OIDC_ISSUER", &idp.issuer);
        let said = sound.env("BELAYER_OIDC_CLIENT_ID", "belayer").env(name, value).fails().await;
        [name, cause].iter().for_each(|part| assert_has(&said, part));
    }
}

use futures_util::future::join_all;
use time::Duration;

use super::OWNER;
use super::authenticator::*;
use crate::support::*;

const ACCOUNT: &str = "/settings/account";

#[tokio::test]
async fn turning_it_on_and_off_takes_the_password_and_ends_other_sign_ins() {
    let app = App::start().await;
    let (owner, laptop) = (app.owner(), Person::signed_in(&app, OWNER, "").await);
    let ask = owner.get(SET_UP).await.form(SET_UP);
    owner.submit(ask.clone().set("password", "a guess")).await.is(400).says("not your current password");
    let page = owner.submit(ask.set("password", PASSWORD)).await;
    let (phone, confirm) = (Authenticator::reading(owner, &page), page.form("/confirm"));

    let stolen = [("ticket", confirm.get("ticket")), ("code", &phone.next_code())];
    laptop.post(&confirm.action, &stolen).await.is(400).says("Start again");
    let again = owner.submit(confirm.set("code", "12345")).await;
    assert_eq!(again.is(400).says("not right").select("pre"), page.select("pre"));
    Person::signed_in(&app, OWNER, "").await;

    let code = phone.next_code();
    let codes = recovery_codes(&owner.submit(again.form("/confirm").set("code", &code)).await);
    assert!(owner.is_signed_in().await && !laptop.is_signed_in().await);
    let (other, form) = at_the_code(&app, OWNER, PASSWORD).await;
    other.submit(form.clone().set("code", &code)).await.is(400).says("has been used");

    let row = sqlx::query_scalar("SELECT u::text FROM users u").fetch_one(app.core.db.pool());
    let row: String = row.await.unwrap();
    for secret in [phone.secret.clone(), codes[0].clone().into(), codes[0].replace('-', "").into()] {
        assert!(!row.contains(&hex::encode(&secret)) && !row.contains(&*String::from_utf8_lossy(&secret)), "{row}");
    }

    let off = format!("{SET_UP}/off");
    owner.post(SET_UP, &[("password", PASSWORD)]).await.is(409).says("already have");
    owner.post(&off, &[("password", "a guess")]).await.is(400).says("Recovery codes left: 10");
    owner.follow(owner.post(&off, &[("password", PASSWORD)]).await).await.says("second factor is off");
    other.submit(form.set("code", &codes[0])).await.is(401).says("Sign in again");
    other.sign_in(OWNER, PASSWORD).await.is(303);
}

#[tokio::test]
async fn each_code_works_once_even_in_a_race() {
    let app = App::start().await;
    let (owner, phone) = (app.owner(), Authenticator::set_up(app.owner()).await);
    let (code, recovery) = (phone.next_code(), phone.recovery_codes[0].to_uppercase());
    for typed in [format!(" {} {}\r\n", &code[..3], &code[3..]), format!("\u{feff}{}", recovery.replace('-', " "))] {
        let racers = [at_the_code(&app, OWNER, PASSWORD).await, at_the_code(&app, OWNER, PASSWORD).await];
        let sent = racers.iter().map(|(person, form)| person.submit(form.clone().set("code", &typed)));
        let mut statuses: Vec<_> = join_all(sent).await.iter().map(|reply| reply.status).collect();
        statuses.sort();
        assert_eq!(statuses, [303, 400], "{typed:?}");
    }

    let renew = owner.get(ACCOUNT).await.says("Recovery codes left: 9").form("/recovery-codes");
    owner.submit(renew.clone().set("password", "a guess")).await.is(400);
    let fresh = recovery_codes(&owner.submit(renew.set("password", PASSWORD)).await);
    let (person, form) = at_the_code(&app, OWNER, PASSWORD).await;
    person.submit(form.clone().set("code", &phone.recovery_codes[1])).await.is(400);
    let elsewhere = [("ticket", form.get("ticket")), ("code", &fresh[0])];
    Person::anonymous(&app).post(&form.action, &elsewhere).await.is(401);
    person.submit(form.set("code", &fresh[0])).await.is(303);
    assert!(person.is_signed_in().await);
}

#[tokio::test]
async fn guessing_codes_is_throttled_however_often_the_password_is_given() {
    let app = App::start().await;
    let (phone, second_node) = (Authenticator::set_up(app.owner()).await, app.add_node().await);
    for guess in ["", "1234567", "a\0b", &"9".repeat(20_000), "aaaa-aaaa-aaaa-aaaa"] {
        let (guesser, form) = at_the_code(&second_node, OWNER, PASSWORD).await;
        guesser.submit(form.set("code", guess)).await.is(400).says("not right");
    }
    let (person, form) = at_the_code(&app, OWNER, PASSWORD).await;
    person.submit(form.clone().set("code", &phone.next_code())).await.is(429);

    app.pass(Duration::minutes(15)).await;
    person.submit(form.set("code", &phone.next_code())).await.is(401).says("took too long");
    let (person, form) = at_the_code(&app, OWNER, PASSWORD).await;
    person.submit(form.set("code", &phone.next_code())).await.is(303);
}

#[tokio::test]
async fn a_reset_leaves_the_second_factor_and_only_the_operator_can_clear_it() {
    let app = App::start().await;
    let phone = Authenticator::set_up(app.owner()).await;
    let (thief, half_way) = at_the_code(&app, OWNER, PASSWORD).await;
    let link = app.admin("reset-password --email Owner@example.com").succeeds().await;
    let (person, path) = (Person::anonymous(&app), link["url"].str().strip_prefix("http://127.0.0.1:8080").unwrap());
    person.submit(person.get(path).await.form("/reset-password").set("password", "a newer password")).await.is(303);
    assert!(!person.is_signed_in().await);
    thief.submit(half_way.set("code", &phone.next_code())).await.is(401);
    let (person, form) = at_the_code(&app, OWNER, "a newer password").await;
    person.submit(form.set("code", &phone.next_code())).await.is(303);

    app.admin("clear-second-factor --email owner@example.com").succeeds().await;
    assert!(!person.is_signed_in().await);
    person.sign_in(OWNER, "a newer password").await.is(303);
    assert_has(&app.admin("clear-second-factor --email owner@example.com").fails().await, "no second factor");
    assert!(person.is_signed_in().await);
}

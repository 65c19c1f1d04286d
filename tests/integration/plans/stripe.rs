//! Stripe's webhook. `tests/e2e/billing.test.mjs` checks the shapes and the signature against Stripe's library.

use aws_lc_rs::hmac;
use futures_util::future::join_all;
use uuid::Uuid;

use super::set_plan;
use crate::support::*;

const SECRET: &str = "whsec_for_tests";
const PLANS: &str = r#"
    default = "free"
    portal_link = "https://pay.example/portal"
    plans.free = { devices = 1 }
    plans.team = { payment_link = "https://pay.example/team?locale=en", stripe_prices = ["price_team"] }
    plans.firm = { stripe_prices = ["price_firm"] }
"#;

async fn selling(plans: String) -> App {
    App::with(move |settings| {
        settings.domain.plans = plans.parse().unwrap();
        settings.domain.stripe_secret = Some(SECRET.into());
    })
    .await
}

async fn reference(person: &Person) -> Option<String> {
    let page = person.get("/settings/plan").await;
    Some(page.is(200).body.split_once("client_reference_id=")?.1.split('"').next()?.into())
}

fn event(kind: &str, at: i64, object: Value) -> Value {
    json!({"id": Uuid::new_v4(), "type": kind, "created": at, "data": {"object": object}})
}

fn checkout(subscription: &str, reference: &str) -> Value {
    event("checkout.session.completed", 0, json!({"subscription": subscription, "client_reference_id": reference}))
}

/// `state` is a status and a plan, such as `active team`.
fn subscription(id: &str, kind: &str, at: i64, state: &str) -> Value {
    let (status, plan) = state.split_once(' ').unwrap();
    let items = json!({"data": [{"price": {"id": format!("price_{plan}")}}]});
    let object = json!({"id": id, "created": i32::from(id != "old"), "status": status, "items": items});
    event(&format!("customer.subscription.{kind}"), at, object)
}

fn update(id: &str, at: i64, from: &str, to: &str) -> Value {
    let mut event = subscription(id, "updated", at, to);
    event["data"]["previous_attributes"] = subscription(id, "updated", at, from)["data"]["object"].take();
    event
}

fn signature(secret: &str, at: i64, body: &str) -> String {
    let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), format!("{at}.{body}").as_bytes());
    format!("t={at},v1={}", hex::encode(mac))
}

async fn post(app: &App, signature: &str, body: &str) -> Reply {
    app.post("/webhooks/stripe").header("stripe-signature", signature).body(body.to_owned()).fetch().await
}

async fn deliver(app: &App, event: &Value) -> Reply {
    let body = event.to_string();
    let reply = post(app, &signature(SECRET, app.core.now().unix_timestamp(), &body), &body).await;
    reply.is(200);
    reply
}

async fn standing(app: &App) -> String {
    let standing =
        sqlx::query_scalar("SELECT billing || ' ' || coalesce(plan, 'free') FROM workspaces WHERE name = 'Acme'");
    standing.fetch_one(app.core.db.pool()).await.unwrap()
}

#[tokio::test]
async fn a_workspace_follows_its_subscription() {
    let app = selling(PLANS.into()).await;
    deliver(&app, &checkout("sub", &reference(app.owner()).await.unwrap())).await;
    for (at, (state, expected)) in (1..).zip([
        ("incomplete team", "active free"),
        ("trialing team", "active team"),
        ("paused team", "suspended team"),
        ("active firm", "active firm"),
        ("something_new firm", "active firm"),
        ("active unlisted", "active free"),
        ("past_due team", "past_due team"),
        ("unpaid team", "suspended team"),
        ("active team", "active team"),
    ]) {
        deliver(&app, &subscription("sub", "updated", at, state)).await;
        assert_eq!(standing(&app).await, expected, "after {state}");
    }
    assert_eq!(reference(app.owner()).await, None);
    let deletion = app.owner().get("/settings/workspace").await.form("/delete").set("name", "Acme");
    app.owner().submit(deletion).await.is(409).says("go on being charged");
    assert_includes(&app.audit("workspace.plan_changed").await[0], json!({"actor": "Stripe", "origin": "system"}));

    set_plan(&app, "--billing suspended").await;
    deliver(&app, &subscription("sub", "updated", 20, "active team")).await;
    assert_eq!(standing(&app).await, "suspended team");
    set_plan(&app, "--billing active").await;

    deliver(&app, &subscription("sub", "deleted", 30, "canceled team")).await;
    assert_eq!(standing(&app).await, "active free");
    assert!(reference(app.owner()).await.is_some());
}

#[tokio::test]
async fn with_no_free_plan_a_cancellation_suspends() {
    let app = selling(PLANS.replace(r#"default = "free""#, r#"default = "team""#)).await;
    deliver(&app, &checkout("sub", &reference(app.owner()).await.unwrap())).await;
    deliver(&app, &subscription("sub", "deleted", 1, "canceled firm")).await;
    assert_eq!(standing(&app).await, "suspended team");
}

#[tokio::test]
async fn neither_order_nor_repeats_change_the_result() {
    let app = selling(PLANS.into()).await;
    let ours = reference(app.owner()).await.unwrap();
    let same_second = vec![
        checkout("new", &ours),
        subscription("new", "created", 5, "incomplete team"),
        update("new", 5, "incomplete team", "active team"),
        update("new", 5, "active team", "active firm"),
        update("new", 5, "active firm", "past_due firm"),
    ];
    let replaced = vec![
        checkout("old", &ours),
        subscription("old", "created", 1, "active firm"),
        checkout("new", &ours),
        subscription("new", "created", 5, "active team"),
        subscription("old", "deleted", 9, "canceled firm"),
    ];
    let ended = vec![
        checkout("old", &ours),
        subscription("old", "deleted", 9, "canceled firm"),
        update("old", 9, "past_due firm", "active firm"),
    ];
    for (mut events, expected) in [(same_second, "past_due firm"), (replaced, "active team"), (ended, "active free")] {
        for round in 0..=2 * events.len() {
            let forget =
                "WITH gone AS (DELETE FROM subscriptions) UPDATE workspaces SET plan = NULL, billing = 'active'";
            sqlx::query(forget).execute(app.core.db.pool()).await.unwrap();
            if round == 0 {
                join_all(events.iter().map(|event| deliver(&app, event))).await;
            } else {
                if round == events.len() + 1 {
                    events.reverse()
                } else {
                    events.rotate_left(1)
                }
                for event in &events {
                    deliver(&app, event).await;
                }
            }
            assert_eq!(standing(&app).await, expected, "{events:?}");
        }
        let rows = app.audit("workspace.").await.len();
        join_all(events.iter().map(|event| deliver(&app, event))).await;
        assert_eq!((standing(&app).await.as_str(), app.audit("workspace.").await.len()), (expected, rows));
    }
}

#[tokio::test]
async fn only_a_present_owners_link_pays_for_a_workspace() {
    let app = selling(PLANS.into()).await;
    let (outsider, admin) = (app.outsider().await, app.member("admin").await);
    assert!(!admin.get("/settings/plan").await.is(200).body.contains("pay.example"));
    app.admin("set-member --workspace $W --email admin@example.com --role owner").lines().await;
    let former = reference(&admin).await.unwrap();
    app.admin("set-member --workspace $W --email admin@example.com --role admin").lines().await;
    let (ours, theirs) = (reference(app.owner()).await.unwrap(), reference(&outsider).await.unwrap());
    assert!(ours.len() <= 200 && ours.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)));

    deliver(&app, &subscription("sub", "created", 1, "unpaid team")).await.says("Kept until");
    let unsigned = ours.rsplit_once('_').unwrap().0;
    let borrowed = format!("{unsigned}_{}", theirs.rsplit_once('_').unwrap().1);
    for reference in ["", app.workspace(), unsigned, &borrowed, &former] {
        deliver(&app, &checkout("sub", reference)).await.says("Ignored");
    }
    deliver(&app, &checkout("sub", &theirs)).await;
    deliver(&app, &checkout("sub", &ours)).await;
    outsider.get("/devices").await.says("This workspace is suspended");
    assert_eq!(standing(&app).await, "active free");
}

#[tokio::test]
async fn a_forged_stale_or_malformed_event_changes_nothing() {
    let app = selling(PLANS.into()).await;
    deliver(&app, &checkout("sub", &reference(app.owner()).await.unwrap())).await;
    let (body, now) = (subscription("sub", "created", 1, "unpaid team").to_string(), app.core.now().unix_timestamp());
    let sound = signature(SECRET, now, &body);
    for (header, fault) in [
        (String::new(), "is missing"),
        (format!("t={now},v1="), "does not match"),
        (sound.replace("v1=", "v0="), "does not match"),
        (signature("whsec_other", now, &body), "does not match"),
        (signature(SECRET, now, "{}"), "does not match"),
        (
            signature(SECRET, now - 900, &body).replace(&format!("t={}", now - 900), &format!("t={now}")),
            "does not match",
        ),
        (signature(SECRET, now - 301, &body), "five minutes"),
        (signature(SECRET, i64::MAX, &body), "five minutes"),
    ] {
        post(&app, &header, &body).await.is(400).says(fault);
    }
    for broken in ["{", "[]", &body.replace("status", "state")] {
        post(&app, &signature(SECRET, now, broken), broken).await.is(400).says("malformed");
    }
    post(&app, &sound, &" ".repeat((1 << 20) + 1)).await.is(413).says("1024 KiB");
    deliver(&app, &event("invoice.paid", 1, json!({}))).await.says("Ignored");
    assert_eq!(standing(&app).await, "active free");

    // While a secret is being replaced, Stripe signs with both.
    post(&app, &sound.replace("v1=", "v1=00,v1="), &body).await.is(200);
    assert_eq!(standing(&app).await, "suspended team");
}

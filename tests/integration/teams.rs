//! Workspaces and the people in them. This file has what members may do to each other.

mod invitations;
mod sign_up;
mod workspaces;

use crate::support::*;

const MEMBERS: &str = "/settings/members";
const SLOW: &str = "sh -c 'echo slow'";

async fn value(app: &App, query: &str) -> String {
    let query = sqlx::AssertSqlSafe(format!("SELECT ({query})::text"));
    sqlx::query_scalar(query).fetch_one(app.core.db.pool()).await.unwrap()
}

async fn page_of(app: &App, email: &str) -> String {
    format!("{MEMBERS}/{}", value(app, &format!("SELECT id FROM users WHERE email = '{email}'")).await)
}

/// Saves a member's page with these fields changed, whether or not it offers them.
async fn edit(app: &App, editor: &Person, email: &str, fields: &[(&str, &str)]) -> Reply {
    let path = page_of(app, email).await;
    let form = editor.get(&path).await.form(&path);
    editor.submit(fields.iter().fold(form, |form, (name, value)| form.force(name, value))).await
}

async fn listed(app: &App, email: &str) -> Value {
    let members = app.admin("list-members --workspace $W").lines().await;
    members.list().iter().find(|member| member["email"] == email).cloned().unwrap_or_default()
}

#[tokio::test]
async fn only_members_and_viewers_take_tags_and_promotion_clears_them() {
    let app = App::start().await;
    let email = app.member("member").await.email;
    let set = |words: &str| app.admin(&format!("set-member --workspace $W --email {email} {words}"));
    set("--tags Yard,shop").succeeds().await;
    set("--role viewer").succeeds().await;
    assert_eq!(listed(&app, &email).await["deviceTags"], json!(["shop", "yard"]));
    assert_has(&set("--role admin --tags shop").fails().await, "Only members and viewers");
    let by_hand = sqlx::query("UPDATE memberships SET role = 'admin' WHERE role = 'viewer'");
    assert_has(&by_hand.execute(app.core.db.pool()).await.unwrap_err().to_string(), "check constraint");
    set("--role admin").succeeds().await;
    assert_includes(&listed(&app, &email).await, json!({"role": "admin", "deviceTags": null}));

    edit(&app, app.owner(), &email, &[("role", "member"), ("tags", " Shop ")]).await.is(303);
    app.owner().get(MEMBERS).await.says("Devices tagged shop");
    let refused = edit(&app, app.owner(), &email, &[("tags", "a!")]).await;
    assert_eq!(refused.is(400).says("at most 20 tags").form(&page_of(&app, &email).await).get("tags"), "a!");
    set("--tags=").succeeds().await;
    assert_includes(&listed(&app, &email).await, json!({"role": "member", "deviceTags": null}));
}

#[tokio::test]
async fn losing_a_device_ends_ones_work_on_it_and_no_other() {
    let app = App::start().await;
    let mut links = Vec::new();
    for name in ["shop", "yard", "office"] {
        links.push(app.owner().enroll_by_hand(name).await.connect().await);
        app.admin(&format!("set-device --workspace $W --device {name} --tags {name}")).succeeds().await;
    }
    let member = app.member("member").await;
    let (theirs, owners) = (member.connect("operate", "low").await, app.owner().connect("operate", "low").await);
    let (shop, yard, office) =
        (theirs.run("shop", SLOW).await, theirs.run("yard", SLOW).await, theirs.run("office", SLOW).await);
    let (approved, untouched) = (owners.run("office", SLOW).await, owners.run("yard", SLOW).await);
    member.decide(&approved["approval"], "once").await;

    edit(&app, app.owner(), &member.email, &[("tags", "shop, yard")]).await.is(303);
    for ended in [&office, &approved] {
        assert_has(owners.finish(ended).await["text"].str(), "member@example.com may no longer use this device");
    }
    assert_eq!(theirs.status(&yard).await["runState"], "awaiting_approval");

    let waiting = theirs.begin_wait(&untouched).await;
    app.admin("set-device --workspace $W --device yard --tags office").succeeds().await;
    assert_has(waiting.end().await.1["content"][0]["text"].str(), "was not found");
    assert_eq!(owners.status(&yard).await["outcome"], "cancelled");
    for open in [&shop, &untouched] {
        assert_eq!(owners.status(open).await["runState"], "awaiting_approval");
    }
}

#[tokio::test]
async fn nobody_gives_more_than_they_hold() {
    let app = App::start().await;
    let (admin, member, viewer) = (app.member("admin").await, app.member("member").await, app.member("viewer").await);
    edit(&app, app.owner(), &admin.email, &[("max_risk", "medium"), ("max_response", "once")]).await.is(303);
    for (email, field) in [
        (&admin.email, ("max_risk", "high")),
        (&admin.email, ("max_response", "session")),
        (&member.email, ("role", "admin")),
        (&viewer.email, ("role", "member")),
    ] {
        edit(&app, &admin, email, &[field]).await.is(403).says("more than your own caps");
    }
    edit(&app, &admin, &admin.email, &[("role", "owner")]).await.is(403);
    admin.post(&format!("{}/remove", page_of(&app, &app.owner().email).await), &[]).await.is(403);
    assert_eq!(app.audit("member.changed").await.len(), 1);

    // What someone has may stay, but once lowered it is not the admin's to give back.
    edit(&app, &admin, &member.email, &[("tags", "shop")]).await.is(303);
    edit(&app, &admin, &member.email, &[("max_risk", "low")]).await.is(303);
    edit(&app, &admin, &member.email, &[("max_risk", "high")]).await.is(403);
    edit(&app, &admin, &member.email, &[("max_risk", "medium")]).await.is(303);

    let link = invitations::invite(&admin, "second@example.com", "admin").await;
    invitations::join(&app, &link).await;
    assert_includes(&listed(&app, "second@example.com").await, json!({"maxRisk": "medium", "maxResponse": "once"}));
}

#[tokio::test]
async fn the_last_owner_can_leave_only_after_handing_over() {
    let app = App::start().await;
    let (owner, heir) = (app.owner(), app.member("viewer").await);
    let assistant = owner.connect("read", "none").await;
    let leave = owner.get("/settings/workspace").await.form("/leave");
    owner.submit(leave.clone()).await.is(409).says("last owner");

    owner.submit(owner.get(&page_of(&app, &heir.email).await).await.form("/hand-over")).await.is(303);
    assert_eq!(assistant.call("whoami", json!({})).await["role"], "admin");
    owner.follow(owner.submit(leave).await).await.says("You have left").says("not in any workspace");
    assistant.attempt("whoami", json!({})).await.is(401);
    assert_eq!(heir.get(MEMBERS).await.select("#members .badge"), ["owner"]);
    assert_eq!(app.audit("member.left").await[0]["actor"], owner.email);
}

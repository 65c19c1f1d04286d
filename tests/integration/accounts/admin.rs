//! `belayer admin`, and what membership means for a person's connections.

use super::OWNER;
use crate::support::*;

const CONNECTIONS: &str = "/settings/remote-mcp";

#[tokio::test]
async fn the_operator_makes_users_a_workspace_and_members() {
    let app = App::before_setup(|_| {}).await;
    let create = |email| app.belayer(&["admin", "create-user", "--email", email, "--password-stdin"]);
    let ada = create(" Ada@Example.com ").input(&format!("\u{feff}{PASSWORD}\r\n")).succeeds().await;
    let ben = create("ben@example.com").input(PASSWORD).succeeds().await;
    let created = app.admin("create-workspace --name Acme --owner ADA@example.com").succeeds().await;
    let workspace = created["workspaceId"].str();
    let admin = |words: &str| app.admin(&format!("{words} --workspace {workspace}"));
    admin("add-member --email Ben@example.com --role Viewer").succeeds().await;
    admin("set-member --email ben@example.com --role member --max-risk medium --max-response once").succeeds().await;

    let members = admin("list-members").lines().await;
    assert_includes(&members[0], json!({"userId": ada["userId"].str(), "email": "ada@example.com", "role": "owner"}));
    let capped = json!({"userId": ben["userId"].str(), "role": "member", "maxRisk": "medium", "maxResponse": "once"});
    assert_includes(&members[1], capped);
    let ada = Person::signed_in(&app, "ada@example.com", workspace).await;
    let identity = ada.connect("operate", "low").await.call("whoami", json!({})).await;
    assert_includes(&identity, json!({"workspace": "Acme", "role": "owner"}));
    ada.get("/setup").await.is(404);
}

#[tokio::test]
async fn a_failing_command_says_why_in_one_line() {
    let app = App::start().await;
    app.outsider().await;
    let nowhere = format!("list-members --workspace {}", uuid::Uuid::nil());
    for (words, cause) in [
        ("create-user --email OWNER@example.com --password-stdin", "already has an account"),
        ("create-user --email nonsense --password-stdin", "not an email address"),
        ("create-user --email new@example.com", "--password-stdin"),
        ("create-workspace --name New --owner nobody@example.com", "belayer admin create-user"),
        ("create-workspace --name= --owner owner@example.com", "is empty"),
        ("add-member --workspace $W --email owner@example.com --role admin", "already a member"),
        ("add-member --workspace $W --email outsider@example.com --role boss", "viewer"),
        ("set-member --workspace $W --email outsider@example.com --role admin", "not a member"),
        ("remove-member --workspace $W --email outsider@example.com", "not a member"),
        ("enrollment-token --workspace $W --uses 0", "between 1 and"),
        ("enrollment-token --workspace $W --expires-in 91d", "90 days"),
        ("remove-device --workspace $W --device nothing", "No device matches"),
        ("remove-connection --workspace $W --connection $W", "no such connection"),
        ("list-members --workspace Acme", "--workspace"),
        (&nowhere, "list-workspaces"),
    ] {
        assert_has(&app.admin(words).input(PASSWORD).fails().await, cause);
    }
    assert_has(&app.admin("create-user --email new@example.com --password-stdin").fails().await, "too short");
    assert_eq!(app.admin("list-members --workspace $W").lines().await.each("role"), ["owner"]);
}

#[tokio::test]
async fn a_workspace_always_keeps_an_owner() {
    let app = App::start().await;
    app.member("admin").await;
    let remove = |email| app.admin(&format!("remove-member --workspace $W --email {email}"));
    let demote = |email| app.admin(&format!("set-member --workspace $W --email {email} --role member"));
    assert_has(&remove(OWNER).fails().await, "last owner");
    assert_has(&demote(OWNER).fails().await, "last owner");

    app.admin("set-member --workspace $W --email admin@example.com --role owner").succeeds().await;
    let (removed, demoted) = tokio::join!(remove(OWNER).exit(), demote("admin@example.com").exit());
    assert_ne!(removed.code, demoted.code, "{removed:?} {demoted:?}");
    let members = app.admin("list-members --workspace $W").lines().await;
    assert_eq!(members.each("role").iter().filter(|role| **role == "owner").count(), 1);
}

#[tokio::test]
async fn a_change_of_role_or_caps_reaches_a_live_connection() {
    let app = App::start().await;
    let assistant = app.member("member").await.connect("operate", "high").await;
    let set = |words| app.admin(&format!("set-member --workspace $W --email member@example.com {words}")).succeeds();
    for (change, role, ceiling) in [
        ("--max-risk low", "member", "low"),
        ("--role admin", "admin", "low"),
        ("--max-risk critical", "admin", "high"),
        ("--role viewer", "viewer", "none"),
    ] {
        set(change).await;
        assert_includes(&assistant.call("whoami", json!({})).await, json!({"role": role, "approvalCeiling": ceiling}));
    }
}

#[tokio::test]
async fn what_a_removed_member_had_stays_dead_when_they_are_added_again() {
    let app = App::start().await;
    let _link = app.owner().enroll_by_hand("front-desk").await.connect().await;
    let (admin, owners) = (app.member("admin").await, app.owner().connect("operate", "low").await);
    let (assistant, token) = (admin.connect("operate", "low").await, admin.enrollment_token().await);
    let asked = assistant.run("front-desk", "sh -c 'echo hello'").await;
    let unfinished = Assistant::register(&app).await;
    let code = admin.consent(&unfinished.authorize_url(), "operate", "low").await.redirect_parameter("code").unwrap();

    app.admin("remove-member --workspace $W --email admin@example.com").succeeds().await;
    assistant.attempt("whoami", json!({})).await.is(401);
    admin.get("/devices").await.is(403).says("not in any workspace");
    assert_includes(&app.audit("member.removed").await[0], json!({"origin": "cli", "member": admin.email}));

    app.admin("add-member --workspace $W --email admin@example.com --role admin").succeeds().await;
    assistant.attempt("whoami", json!({})).await.is(401);
    assert_eq!(assistant.refresh().await.is(400).json()["error"], "invalid_grant");
    assert_eq!(unfinished.exchange(&code).await.is(400).json()["error"], "invalid_grant");
    let enrollment = json!({"token": token, "facts": facts("back-office")});
    app.post("/device/enroll").json(&enrollment).fetch().await.is(401).says("withdrawn");
    assert_includes(&owners.status(&asked).await, json!({"outcome": "cancelled", "approval": null}));
    admin.connect("operate", "low").await.call("whoami", json!({})).await;
}

#[tokio::test]
async fn members_see_and_revoke_their_own_connections_and_admins_everyones() {
    let app = App::start().await;
    let (admin, member, outsider) = (app.member("admin").await, app.member("member").await, app.outsider().await);
    let (members, owners) = (member.connect("read", "low").await, app.owner().connect("read", "low").await);
    outsider.connect("read", "low").await;
    let users_shown = async |person: &Person| {
        let rows = person.get(CONNECTIONS).await.select("li:has(form[action$='/revoke'])");
        rows.iter().flat_map(|row| row.split(' ').find(|word| word.contains('@'))).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(users_shown(&member).await, ["member@example.com"]);
    assert_eq!(users_shown(&admin).await, [OWNER, "member@example.com"]);
    assert_eq!(users_shown(&outsider).await, ["outsider@example.com"]);

    let revoke_owners = app.owner().get(CONNECTIONS).await.form("/revoke").action;
    member.post(&revoke_owners, &[]).await.is(404);
    outsider.post(&revoke_owners, &[("workspace", app.workspace())]).await.is(404);
    member.revoke().await;
    members.attempt("whoami", json!({})).await.is(401);
    owners.call("whoami", json!({})).await;
    admin.revoke().await;
    owners.attempt("whoami", json!({})).await.is(401);
}

#[tokio::test]
async fn the_operator_lists_and_removes_a_connection() {
    let app = App::start().await;
    let assistant = app.owner().connect("operate", "medium").await;
    let listed = app.admin("list-connections --workspace $W").succeeds().await;
    assert_includes(&listed, json!({"user": OWNER, "clientName": CLIENT_NAME, "approvalCeiling": "medium"}));
    let id = listed["connectionId"].str();
    app.admin(&format!("remove-connection --workspace $W --connection {id}")).succeeds().await;
    assistant.attempt("whoami", json!({})).await.is(401);
    assert_eq!(app.admin("list-connections --workspace $W").lines().await, json!([]));
}

#[tokio::test]
async fn a_wrong_secret_key_refuses_to_start() {
    let app = App::start().await;
    for arguments in [&["serve", "--listen", "127.0.0.1:0"][..], &["admin", "list-workspaces"]] {
        for (key, cause) in [("f".repeat(64), "another secret key"), (SECRET_KEY[1..].into(), "64 hex digits")] {
            let error = app.belayer(arguments).env("BELAYER_SECRET_KEY", &key).fails().await;
            assert_has(&error, cause);
            assert!(error.contains("BELAYER_SECRET_KEY") && !error.contains(&key), "{error}");
        }
    }
    let as_pasted = format!(" {}\r\n", SECRET_KEY.to_uppercase());
    assert_eq!(app.admin("list-workspaces").env("BELAYER_SECRET_KEY", as_pasted).succeeds().await["name"], "Acme");
}

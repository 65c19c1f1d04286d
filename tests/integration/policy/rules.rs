use time::Duration;

use super::*;

#[tokio::test]
async fn a_prefix_covers_plain_commands_and_its_decision_is_recorded() {
    let (app, mut link, assistant) = office().await;
    let rule = add_rule(&app, &["--effect", "Allow", "--prefix", " git  status "]).await;
    add_rule(&app, &["--effect", "allow", "--prefix", "ls"]).await;

    ask(&assistant, DESK.into(), "git status --short").await;
    let (_, approval) = link.take_command().await;
    assert!(link.claim(approval, Uuid::new_v4()).await);
    let decided = json!({
        "via": "rule", "ruleIds": [rule["ruleId"]], "response": "once", "command": "git status --short", "origin": "system",
        "approvalId": approval, "requestedBy": "owner@example.com",
    });
    assert_includes(&app.audit("approval.decided").await[0], decided);

    assert_eq!(fate(&assistant, DESK, "ls -l /tmp && git status").await, "runs");
    for disguised in ["ls; touch x", "ls > x", "ls $(touch x)", "lsof", "PAGER=x git status", "git stash", "ls | head"]
    {
        assert_eq!(fate(&assistant, DESK, disguised).await, "waits", "{disguised}");
    }
}

#[tokio::test]
async fn deny_beats_rules_ceilings_and_people() {
    let (app, mut link, assistant) = office().await;
    let pending = ask(&assistant, DESK.into(), "systemctl restart cups").await;
    let allowed = ask(&assistant, DESK.into(), "systemctl restart nginx").await;
    app.owner().decide(&allowed["approval"], "once").await;
    add_rule(&app, &["--effect", "allow", "--prefix", "systemctl"]).await;
    add_rule(&app, &["--effect", "deny", "--prefix", "systemctl restart"]).await;

    let trusted = app.owner().connect("operate", "high").await;
    let padded = format!("{}sh -c 'systemctl restart a'", "true; ".repeat(2_000));
    for command in [
        &*padded,
        "systemctl restart a",
        "sudo /bin/systemctl --now restart a",
        "sh -c 'systemctl restart a'",
        "echo $(systemctl restart a)",
    ] {
        assert_eq!(fate(&trusted, DESK, command).await, "denied", "{command}");
    }
    assert_eq!(fate(&assistant, DESK, "systemctl status cups").await, "runs");

    let page = format!("/approvals/{}", pending["approval"]["approvalId"].str());
    app.owner().post(&page, &[("response", "once")]).await.is(403).says("denied by the rule `systemctl restart`");
    assert!(!link.claim(allowed["approval"]["approvalId"].str().parse().unwrap(), Uuid::new_v4()).await);
    assert_eq!(assistant.status(&allowed).await["outcome"], "denied");
}

#[tokio::test]
async fn a_wider_response_allows_that_exact_text_as_far_as_it_says() {
    let (app, _link, assistant) = office().await;
    let _other = app.owner().enroll_by_hand("other").await.connect().await;
    for (response, expected) in [
        ("once", ["waits", "waits", "waits"]),
        ("session", ["runs", "waits", "waits"]),
        ("device", ["runs", "runs", "waits"]),
        ("workspace", ["runs", "runs", "runs"]),
    ] {
        let command = format!("{HIGH} {response}");
        let asked = ask(&assistant, DESK.into(), &command).await;
        app.owner().decide(&asked["approval"], response).await;
        assistant.call("cancel_session", session_of(&asked)).await;
        for (target, expected) in [session_of(&asked), DESK.into(), "other".into()].into_iter().zip(expected) {
            assert_eq!(fate(&assistant, target.clone(), &command).await, expected, "{response} at {target}");
        }
        assert_eq!(fate(&assistant, session_of(&asked), &format!("{command} more")).await, "waits");
    }
    assert_eq!(app.admin("list-rules --workspace $W").lines().await.each("scope"), ["workspace", "device", "session"]);
}

#[tokio::test]
async fn the_switch_for_low_a_lock_an_expiry_and_critical() {
    let (app, _link, assistant) = office().await;
    assert_eq!(fate(&assistant, DESK, LOW).await, "waits");
    app.admin("set-policy --workspace $W --run-low-unasked on").succeeds().await;
    add_rule(&app, &["--effect", "allow", "--exact", HIGH, "--device", "FRONT-DESK", "--expires-in", "1h"]).await;
    add_rule(&app, &["--effect", "allow", "--exact", CRITICAL]).await;
    let fates = async || {
        [fate(&assistant, DESK, LOW).await, fate(&assistant, DESK, HIGH).await, fate(&assistant, DESK, CRITICAL).await]
    };
    assert_eq!(fates().await, ["runs", "runs", "waits"]);

    app.admin("set-device --workspace $W --device front-desk --locked on").succeeds().await;
    assert_eq!(fates().await, ["waits"; 3]);
    let on_locked = ask(&assistant, DESK.into(), HIGH).await;
    let trusted = app.owner().connect("operate", "high").await;
    assert_eq!(trusted.status(&on_locked).await["approval"]["allowedResponses"], json!(["deny", "once"]));

    app.admin("set-device --workspace $W --device front-desk --locked off").succeeds().await;
    app.core.clock.advance(Duration::minutes(61));
    assert_eq!(fates().await, ["runs", "waits", "waits"]);
}

#[tokio::test]
async fn a_rule_ends_with_its_authors_right() {
    let (app, mut link, assistant) = office().await;
    let admin = app.member("admin").await;
    let theirs = admin.connect("operate", "high").await;
    let by_connection = ask(&assistant, DESK.into(), "./one.sh").await;
    theirs.respond(&by_connection["approval"], "session").await;
    admin.decide(&ask(&assistant, DESK.into(), "./two.sh").await["approval"], "workspace").await;

    admin.revoke().await;
    assert_eq!(fate(&assistant, session_of(&by_connection), "./one.sh").await, "waits");

    // Allowed by the rule, but not yet claimed when its author loses the right.
    ask(&assistant, DESK.into(), "./two.sh").await;
    let unclaimed = app.audit("approval.decided").await.pop().unwrap();
    assert_eq!(unclaimed["via"], "rule");
    app.admin("set-member --workspace $W --email admin@example.com --max-risk low").succeeds().await;
    assert!(!link.claim(unclaimed["approvalId"].str().parse().unwrap(), Uuid::new_v4()).await);
    assert_eq!(fate(&assistant, DESK, "./two.sh").await, "waits");
    app.admin("set-member --workspace $W --email admin@example.com --max-risk none").succeeds().await;
    admin.submit(admin.get("/permissions").await.form("/switches").set("run_low_unasked", "true")).await.is(403);

    app.admin("remove-member --workspace $W --email admin@example.com").succeeds().await;
    assert_eq!(app.admin("list-rules --workspace $W").lines().await, json!([]));
    assert_eq!(app.audit("rule.removed").await.len(), 2);
}

#[tokio::test]
async fn a_rule_that_would_not_mean_what_it_says_is_refused() {
    let app = App::start().await;
    for (prefix, cause) in
        [("ls | head", "one command"), ("git 'log", "quote"), ("git *", "needs no *"), (" ", "empty")]
    {
        let adding = app.belayer(&[
            "admin",
            "add-rule",
            "--workspace",
            app.workspace(),
            "--effect",
            "allow",
            "--prefix",
            prefix,
        ]);
        assert_has(&adding.fails().await, cause);
    }
    let rule = add_rule(&app, &["--effect", "deny", "--prefix", "ls"]).await;
    let removal = format!("remove-rule --workspace $W --rule {}", rule["ruleId"].str());
    app.admin(&removal).succeeds().await;
    assert_has(&app.admin(&removal).fails().await, "no such rule");
}

//! `run_command`, from the request to the outcome. This file has the deciding.

mod ending;
mod repeats;
mod revoking;
mod waiting;

use crate::support::*;

const DESK: &str = "front-desk";
/// Leaves a line in `runs` each time.
const COUNTED: &str = "sh -c 'echo ran >> runs; echo hello'";
/// As [`COUNTED`], and then waits for [`release`].
const HELD: &str = "sh -c 'echo ran >> runs; echo begun; until [ -e go ]; do sleep 0.05; done; echo ended'";

/// A real runner, and the owner's assistant with this ceiling.
async fn office(ceiling: &str) -> (App, Runner, Assistant) {
    let app = App::start().await;
    let (runner, assistant) = tokio::join!(app.owner().enroll(DESK), app.owner().connect("operate", ceiling));
    (app, runner, assistant)
}

/// Asks for a command above the assistant's ceiling, and has the owner allow it.
async fn allowed(app: &App, assistant: &Assistant, command: &str) -> Value {
    let asked = assistant.run(DESK, command).await;
    app.owner().decide(&asked["approval"], "once").await;
    asked
}

fn release(runner: &Runner) {
    std::fs::write(runner.path("go"), "").unwrap();
}

fn runs(runner: &Runner) -> usize {
    runner.file("runs").unwrap_or_default().lines().count()
}

fn response(asked: &Value, response: &str) -> Value {
    json!({"approvalId": asked["approval"]["approvalId"], "response": response})
}

/// Takes a later command all the way, so that an earlier one has had its chance to run.
async fn let_the_device_catch_up(app: &App) {
    let assistant = app.owner().connect("operate", "high").await;
    assert_eq!(assistant.finish(&assistant.run(DESK, "sh -c 'true'").await).await["outcome"], "completed");
}

#[tokio::test]
async fn nothing_runs_above_the_ceiling_until_a_person_allows_it() {
    let (app, runner, assistant) = office("low").await;
    let asked = assistant.call("run_command", json!({"device": DESK, "command": COUNTED, "reason": "To greet"})).await;
    let approval = &asked["approval"];
    assert_includes(&asked, json!({"runState": "awaiting_approval", "turnComplete": false, "outcome": null}));
    assert_includes(
        approval,
        json!({
            "command": COUNTED, "tool": "shell", "reason": "To greet", "machineId": runner.id, "deviceName": DESK,
            "requestedBy": "owner@example.com", "risk": {"level": "high"}, "allowedResponses": ["deny"],
        }),
    );
    let url = approval["url"].str();
    assert_has(asked["next"].str(), url);
    assert_has(&assistant.refusal("respond_to_approval", response(&asked, "once")).await, url);
    assert_eq!(assistant.call("list_pending_approvals", json!({})).await["approvals"], json!([approval]));
    let_the_device_catch_up(&app).await;
    assert_eq!(runs(&runner), 0);

    app.owner().decide(approval, "once").await;
    let done = assistant.finish(&asked).await;
    assert_includes(&done, json!({"runState": "idle", "outcome": "completed", "exitCode": 0, "approval": null}));
    assert_eq!(done["text"], "[belayer] Allowed once by owner@example.com.\nhello\n");
    assert_eq!(runs(&runner), 1);
    assert_includes(
        app.audit("approval.decided").await.last().unwrap(),
        json!({"approvalId": approval["approvalId"], "command": COUNTED, "origin": "console", "via": "person"}),
    );
    assert_eq!(assistant.run(DESK, COUNTED).await["runState"], "awaiting_approval", "once is once");
}

#[tokio::test]
async fn within_the_ceiling_it_runs_as_the_connections_decision_whatever_its_exit_code() {
    let (app, _runner, assistant) = office("high").await;
    let done = assistant.finish(&assistant.run(DESK, "sh -c 'echo out; echo err >&2; cat; exit 3'").await).await;
    assert_includes(&done, json!({"outcome": "completed", "exitCode": 3}));
    assert_has(done["text"].str(), "out\nerr\n");
    let decision = json!({"origin": "mcp", "via": "connection", "clientName": CLIENT_NAME, "response": "once"});
    assert_includes(&app.audit("approval.decided").await[0], decision);
    let transcript = assistant.call("read_transcript", session_of(&done)).await;
    assert_eq!(transcript["messages"].each("kind"), ["command", "decision", "output", "notice"]);
}

#[tokio::test]
async fn a_persons_own_cap_lowers_their_connections_ceiling() {
    let app = App::start().await;
    let _runner = app.owner().enroll(DESK).await;
    let assistant = app.member("member").await.connect("operate", "high").await;
    app.admin("set-member --workspace $W --email member@example.com --max-risk medium").succeeds().await;
    assert_eq!(assistant.run(DESK, COUNTED).await["approval"]["allowedResponses"], json!(["deny"]));
}

#[tokio::test]
async fn a_denial_can_be_repeated_but_not_taken_back() {
    let (app, runner, assistant) = office("low").await;
    let asked = assistant.run(DESK, COUNTED).await;
    let mut denial = response(&asked, "deny");
    denial["message"] = "Not today".into();
    for _ in 0..2 {
        let denied = assistant.call("respond_to_approval", denial.clone()).await;
        assert_includes(&denied, json!({"status": "denied", "runState": "idle"}));
    }
    let trusted = app.owner().connect("operate", "high").await;
    assert_has(&trusted.refusal("respond_to_approval", response(&asked, "once")).await, "already denied");

    let done = assistant.finish(&asked).await;
    assert_includes(&done, json!({"outcome": "denied", "exitCode": null}));
    assert_has(done["text"].str(), "Not today");
    assert_eq!(app.audit("approval.decided").await.len(), 1);
    let_the_device_catch_up(&app).await;
    assert_eq!(runs(&runner), 0);
}

#[tokio::test]
async fn allowing_many_times_runs_it_once_and_cannot_be_contradicted() {
    let (app, runner, assistant) = office("low").await;
    let trusted = app.member("member").await.connect("operate", "high").await;
    let asked = assistant.run(DESK, COUNTED).await;
    let responses = futures_util::future::join_all((0..4).map(|_| trusted.respond(&asked["approval"], "once"))).await;
    assert_eq!(json!(responses).each("status"), ["approved"; 4]);
    assert_has(&assistant.refusal("respond_to_approval", response(&asked, "deny")).await, "already approved");

    assert_eq!(assistant.finish(&asked).await["outcome"], "completed");
    assert_includes(&trusted.respond(&asked["approval"], "once").await, json!({"runState": "idle"}));
    let_the_device_catch_up(&app).await;
    assert_eq!(runs(&runner), 1);
}

#[tokio::test]
async fn a_busy_session_names_what_it_waits_for_and_any_member_continues_an_idle_one() {
    let (app, runner, assistant) = office("low").await;
    let colleague = app.member("member").await.connect("operate", "high").await;
    let asked = assistant.run(DESK, HELD).await;
    let next = json!({"sessionId": asked["sessionId"], "command": "sh -c 'echo second'"});
    assert_has(&colleague.refusal("run_command", next.clone()).await, "respond_to_approval");
    app.owner().decide(&asked["approval"], "once").await;
    assert_has(&colleague.refusal("run_command", next.clone()).await, "wait_for_messages");

    release(&runner);
    assistant.finish(&asked).await;
    let second = colleague.finish(&colleague.call("run_command", next).await).await;
    assert_eq!(second["sessionId"], asked["sessionId"]);
    assert!(second["text"].str().ends_with("second\n") && !second["text"].str().contains("ended"), "{second}");
}

#[tokio::test]
async fn an_offline_device_is_refused_with_when_it_was_last_seen() {
    let (_app, mut runner, assistant) = office("high").await;
    runner.kill().await;
    let refusal = assistant.refusal("run_command", json!({"device": DESK, "command": COUNTED})).await;
    assert_has(&refusal, "offline (lastSeenAt 2");
    assert_eq!(assistant.call("list_sessions", json!({})).await["sessions"], json!([]));
}

#[tokio::test]
async fn bad_arguments_are_named_and_start_nothing() {
    let (_app, _runner, assistant) = office("high").await;
    for (arguments, cause) in [
        (json!({"command": COUNTED}), "`device`"),
        (json!({"device": "back-office", "command": COUNTED}), "list_devices"),
        (json!({"sessionId": "yesterday's", "command": COUNTED}), "list_sessions"),
        (json!({"device": DESK, "command": " \n"}), "empty"),
        (json!({"device": DESK, "command": "echo \0"}), "NUL"),
        (json!({"device": DESK, "command": "x".repeat(16_001)}), "limit"),
        (json!({"device": DESK, "command": COUNTED, "reason": "x".repeat(1_001)}), "reason"),
        (json!({"device": DESK, "command": COUNTED, "idempotencyKey": "x".repeat(257)}), "key"),
    ] {
        assert_has(&assistant.refusal("run_command", arguments).await, cause);
    }
    assert_eq!(assistant.call("list_sessions", json!({})).await["sessions"], json!([]));
}

#[tokio::test]
async fn a_device_takes_no_more_than_a_thousand_busy_sessions() {
    const COPY_THE_SESSION_998_TIMES: &str = "
        WITH ids AS (SELECT gen_random_uuid() AS session, gen_random_uuid() AS turn FROM generate_series(1, 998)),
             copied AS (INSERT INTO sessions SELECT c.* FROM sessions s, ids,
                        jsonb_populate_record(s, jsonb_build_object('id', ids.session, 'latest_turn', ids.turn)) c)
        INSERT INTO turns SELECT c.* FROM turns t, ids,
        jsonb_populate_record(t, jsonb_build_object('id', ids.turn, 'session_id', ids.session)) c";
    let (app, _runner, assistant) = office("low").await;
    assistant.run(DESK, COUNTED).await;
    sqlx::query(COPY_THE_SESSION_998_TIMES).execute(app.core.db.pool()).await.unwrap();
    let last = assistant.run(DESK, HELD).await;

    let one_more = json!({"device": DESK, "command": "sh -c 'true'"});
    assert_has(&assistant.refusal("run_command", one_more.clone()).await, "1000 busy sessions");
    assistant.call("cancel_session", session_of(&last)).await;
    assert_eq!(assistant.call("run_command", one_more).await["runState"], "awaiting_approval");
}

//! Cancelling, timing out and expiring.

use belayer::wire::{ActionResult, Report};
use time::Duration;
use uuid::Uuid;

use super::*;

/// A shell that ignores SIGTERM, a child and an orphan. Their ids go into `pids`.
pub const FAMILY: &str = r#"sh -c 'trap "" TERM; sleep 300 & child=$!; (sleep 300 & echo $! > orphan)
    echo $$ $child $(cat orphan) > pids; wait'"#;

/// How many of [`FAMILY`] are running. A zombie is not.
pub async fn survivors(runner: &Runner) -> usize {
    let pids = runner.line_in("pids").await;
    let states = pids.split(' ').filter_map(|pid| std::fs::read_to_string(format!("/proc/{pid}/stat")).ok());
    states.filter(|state| !state.contains(") Z ")).count()
}

pub async fn the_family_dies(runner: &Runner) {
    eventually("the process tree dies", async || survivors(runner).await == 0).await;
}

/// A device that the test drives, which has been sent an approved command and has not claimed it.
async fn sent_by_hand(app: &App) -> (Assistant, Value, Link, Uuid, Uuid) {
    let mut link = app.owner().enroll_by_hand(DESK).await.connect().await;
    let assistant = app.owner().connect("operate", "low").await;
    let asked = allowed(app, &assistant, COUNTED).await;
    let (turn, approval) = link.take_command().await;
    (assistant, asked, link, turn, approval)
}

#[tokio::test]
async fn cancelling_kills_the_process_tree() {
    let (app, runner, assistant) = office("low").await;
    let asked = allowed(&app, &assistant, FAMILY).await;
    assert_eq!(survivors(&runner).await, 3);
    for _ in 0..2 {
        assert_eq!(assistant.call("cancel_session", session_of(&asked)).await["runState"], "idle");
    }
    the_family_dies(&runner).await;
    let done = assistant.finish(&asked).await;
    assert_includes(&done, json!({"outcome": "cancelled", "exitCode": null}));
    assert_eq!(done["text"].str().matches("Cancelled by owner@example.com").count(), 1);
}

#[tokio::test]
async fn a_cancellation_whose_wake_up_was_lost_still_stops_the_command() {
    const CANCEL_UNHEARD: &str = "WITH idle AS (UPDATE sessions SET run_state = 'idle')
                                  UPDATE turns SET ended_at = now(), outcome = 'cancelled'";
    let (app, runner, assistant) = office("low").await;
    allowed(&app, &assistant, FAMILY).await;
    assert_eq!(survivors(&runner).await, 3);
    sqlx::query(CANCEL_UNHEARD).execute(app.core.db.pool()).await.unwrap();
    app.pass(Duration::seconds(15)).await;
    the_family_dies(&runner).await;
}

#[tokio::test]
async fn cancelling_closes_a_pending_approval() {
    let (app, _runner, assistant) = office("low").await;
    let asked = assistant.run(DESK, COUNTED).await;
    assistant.call("cancel_session", session_of(&asked)).await;
    assert_includes(&assistant.status(&asked).await, json!({"outcome": "cancelled", "approval": null}));
    let trusted = app.owner().connect("operate", "high").await;
    assert_has(&trusted.refusal("respond_to_approval", response(&asked, "once")).await, "cancelled");
}

#[tokio::test]
async fn a_cancelled_turn_is_complete_only_after_its_last_output() {
    let app = App::start().await;
    let (assistant, asked, mut link, turn, approval) = sent_by_hand(&app).await;
    assert!(link.claim(approval, Uuid::new_v4()).await);
    assistant.call("cancel_session", session_of(&asked)).await;
    // So that the short wait for that output cannot run out on a slow machine.
    app.core.clock.advance(-Duration::MINUTE);
    let now = json!({"sessionId": asked["sessionId"], "timeoutSeconds": 0});
    let seen = assistant.call("wait_for_messages", now).await;
    assert_includes(&seen, json!({"outcome": "cancelled", "turnComplete": false}));

    let waiting = assistant.begin_wait(&seen).await;
    link.report(turn, Report::Output { approval, text: "last words".into() }).await;
    link.report(turn, Report::Finished { approval, result: ActionResult::Stopped }).await;
    assert_includes(&waiting.end().await.1["structuredContent"], json!({"text": "last words", "turnComplete": true}));
}

#[tokio::test]
async fn a_cancelled_turn_completes_though_its_device_says_nothing() {
    let app = App::start().await;
    let (assistant, asked, mut link, _, approval) = sent_by_hand(&app).await;
    assert!(link.claim(approval, Uuid::new_v4()).await);
    assistant.call("cancel_session", session_of(&asked)).await;
    let seen = assistant.call("wait_for_messages", after(&asked)).await;
    assert_includes(&seen, json!({"outcome": "cancelled", "turnComplete": true}));
}

#[tokio::test]
async fn a_timeout_kills_the_process_tree() {
    let app = App::with(|settings| settings.domain.command_timeout = std::time::Duration::from_secs(5)).await;
    let (runner, assistant) = (app.owner().enroll(DESK).await, app.owner().connect("operate", "high").await);
    let done = assistant.finish(&assistant.run(DESK, FAMILY).await).await;
    assert_includes(&done, json!({"outcome": "timed_out", "exitCode": null}));
    assert_has(done["text"].str(), "timed out");
    the_family_dies(&runner).await;
}

#[tokio::test]
async fn an_approval_expires_after_an_hour() {
    let (app, _runner, assistant) = office("low").await;
    let trusted = app.owner().connect("operate", "high").await;
    let asked = assistant.run(DESK, COUNTED).await;
    app.pass(Duration::minutes(55)).await;
    let waiting = assistant.begin_wait(&asked).await;

    app.core.clock.advance(Duration::minutes(5));
    assert_has(&trusted.refusal("respond_to_approval", response(&asked, "once")).await, "expired");
    app.pass(Duration::ZERO).await;
    let done = &waiting.end().await.1["structuredContent"];
    assert_includes(done, json!({"outcome": "expired", "turnComplete": true}));
    assert_has(done["text"].str(), "within an hour");
    assert_eq!(assistant.call("list_pending_approvals", json!({})).await["approvals"], json!([]));
}

#[tokio::test]
async fn what_is_allowed_while_the_device_is_away_waits_five_minutes() {
    let (app, mut runner, assistant) = office("low").await;
    let (stale, fresh) = (assistant.run(DESK, COUNTED).await, assistant.run(DESK, "sh -c 'echo fresh'").await);
    runner.stop().await;
    app.owner().decide(&stale["approval"], "once").await;
    app.pass(Duration::minutes(3)).await;
    app.owner().decide(&fresh["approval"], "once").await;
    app.pass(Duration::minutes(2)).await;

    runner.start().await;
    assert_has(assistant.finish(&fresh).await["text"].str(), "fresh\n");
    let expired = assistant.finish(&stale).await;
    assert_eq!(expired["outcome"], "expired");
    assert_has(expired["text"].str(), "five minutes");
    assert_eq!(runs(&runner), 0);
}

#[tokio::test]
async fn a_command_whose_device_stops_reporting_is_unknown() {
    let app = App::start().await;
    let (assistant, asked, mut link, _, approval) = sent_by_hand(&app).await;
    assert!(link.claim(approval, Uuid::new_v4()).await);
    app.pass(Duration::minutes(10)).await;
    assert_eq!(assistant.status(&asked).await["runState"], "running");
    app.pass(Duration::minutes(5)).await;
    let done = assistant.finish(&asked).await;
    assert_eq!(done["outcome"], "unknown");
    assert_has(done["text"].str(), "may have run");
}

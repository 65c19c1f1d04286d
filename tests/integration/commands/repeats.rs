//! A client that asks again does not get a second run.

use belayer::domain::{access, devices};
use futures_util::future::join_all;

use super::*;

fn keyed(device: &str, command: &str) -> Value {
    json!({"device": device, "command": command, "idempotencyKey": "first"})
}

#[tokio::test]
async fn a_key_gives_the_first_calls_state_to_its_connection_for_a_day() {
    let (app, runner, assistant) = office("high").await;
    let run = async |assistant: &Assistant| {
        assistant.finish(&assistant.call("run_command", keyed(DESK, COUNTED)).await).await
    };
    let nodes = [assistant.clone(), assistant.on(&app.add_node().await)];
    let results = join_all(nodes.iter().cycle().take(4).map(run)).await;
    let first = &results[0];
    assert!(results.iter().all(|result| result == first), "{results:?}");
    assert_has(&assistant.refusal("run_command", keyed(DESK, HELD)).await, "other arguments");

    let later = json!({"sessionId": first["sessionId"], "command": "sh -c 'exit 7'"});
    assistant.finish(&assistant.call("run_command", later).await).await;
    app.pass(time::Duration::hours(23)).await;
    assert_eq!(&run(&assistant).await, first);
    assert_eq!(runs(&runner), 1);

    run(&app.owner().connect("operate", "high").await).await;
    assert_eq!(runs(&runner), 2);
    app.pass(time::Duration::hours(1)).await;
    assert_ne!(run(&assistant).await["sessionId"], first["sessionId"]);
    assert_eq!(runs(&runner), 3);
}

#[tokio::test]
async fn a_key_holds_in_any_letter_case_and_after_the_name_has_passed_to_another_device() {
    let (app, _runner, assistant) = office("high").await;
    let first = assistant.finish(&assistant.call("run_command", keyed(DESK, COUNTED)).await).await;
    assert_eq!(assistant.call("run_command", keyed("Front-Desk", COUNTED)).await, first);

    let operator = access::operator(&app.core, app.workspace().parse().unwrap()).await.unwrap();
    devices::management::remove(&app.core, &operator.permit().unwrap(), DESK).await.unwrap();
    assert_eq!(assistant.call("run_command", keyed(DESK, COUNTED)).await, first);
    let replacement = app.owner().enroll(DESK).await;
    assert_eq!(assistant.call("run_command", keyed(DESK, COUNTED)).await, first);
    assert_eq!(runs(&replacement), 0);
}

#[tokio::test]
async fn with_no_key_an_identical_call_joins_only_an_unfinished_one() {
    let (app, runner, assistant) = office("low").await;
    let calls = join_all([DESK, DESK, "FRONT-DESK", &runner.id].map(|device| assistant.run(device, HELD))).await;
    let asked = &calls[0];
    assert!(calls.iter().all(|call| call == asked), "{calls:?}");

    app.owner().decide(&asked["approval"], "once").await;
    release(&runner);
    assistant.finish(asked).await;
    assert_eq!(runs(&runner), 1);
    assert_ne!(assistant.run(DESK, HELD).await["sessionId"], asked["sessionId"]);
}

#[tokio::test]
async fn a_change_of_rights_while_it_runs_does_not_fail_the_call() {
    let app = App::start().await;
    let runner = app.owner().enroll(DESK).await;
    let assistant = app.member("member").await.connect("operate", "high").await;
    let (seen, ()) = tokio::join!(assistant.run(DESK, HELD), async {
        runner.line_in("runs").await;
        app.admin("set-member --workspace $W --email member@example.com --max-risk low").succeeds().await;
        release(&runner);
    });
    assert_includes(&assistant.finish(&seen).await, json!({"outcome": "completed", "exitCode": 0}));
}

#[tokio::test]
async fn an_outage_while_it_runs_says_not_to_send_it_again() {
    let (app, runner, assistant) = office("high").await;
    let cut_off = assistant.on(&app.add_node().await);
    let (refusal, ()) = tokio::join!(cut_off.refusal("run_command", json!({"device": DESK, "command": HELD})), async {
        runner.line_in("runs").await;
        cut_off.node.core.db.close().await;
        release(&runner);
    });
    let session = &assistant.call("list_sessions", json!({})).await["sessions"][0];
    assert_has(&refusal, "Do not send it again");
    assert_has(&refusal, session["sessionId"].str());
    let seen = assistant.call("wait_for_messages", session_of(session)).await;
    assert_has(assistant.finish(&seen).await["text"].str(), "begun\nended\n");
}

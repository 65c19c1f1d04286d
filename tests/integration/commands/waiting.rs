//! Following a command with `wait_for_messages`.

use super::*;

#[tokio::test]
async fn cursors_give_each_piece_once_and_the_turn_completes_with_the_last() {
    let (app, runner, assistant) = office("low").await;
    let asked = allowed(&app, &assistant, HELD).await;
    let begun = assistant.wait_until(&asked, |seen| seen["text"].str().ends_with("begun\n")).await;
    assert_includes(&begun, json!({"runState": "running", "turnComplete": false, "outcome": null}));
    let live = assistant.call("get_session_live", session_of(&asked)).await;
    assert_includes(&live, json!({"runState": "running", "device": DESK, "command": HELD}));

    let mut briefly = after(&begun);
    briefly["timeoutSeconds"] = 0.05.into();
    let nothing = assistant.call("wait_for_messages", briefly).await;
    assert_includes(&nothing, json!({"text": "", "cursor": begun["cursor"], "turnComplete": false}));

    release(&runner);
    let rest = assistant.finish(&nothing).await;
    assert_eq!(rest["text"], "ended\n");
    let end = assistant.call("wait_for_messages", after(&rest)).await;
    assert_includes(&end, json!({"text": "", "turnComplete": true, "outcome": "completed"}));
    let whole = json!({"sessionId": asked["sessionId"], "timeoutSeconds": 9000});
    assert_eq!(assistant.call("wait_for_messages", whole).await["text"], format!("{}ended\n", begun["text"].str()));
}

#[tokio::test]
async fn a_cursor_from_elsewhere_is_refused() {
    let (_app, _runner, assistant) = office("low").await;
    let (one, other) = (assistant.run(DESK, COUNTED).await, assistant.run(DESK, HELD).await);
    for cursor in [other["cursor"].str(), "the start"] {
        let arguments = json!({"sessionId": one["sessionId"], "cursor": cursor});
        assert_has(&assistant.refusal("wait_for_messages", arguments).await, "cursor");
    }
}

#[tokio::test]
async fn a_wait_on_another_node_blocks_past_a_pending_request_and_wakes_on_the_decision() {
    let (app, runner, assistant) = office("low").await;
    let assistant = assistant.on(&app.add_node().await);
    let asked = assistant.run(DESK, HELD).await;
    let waiting = assistant.begin_wait(&asked).await;
    app.owner().decide(&asked["approval"], "once").await;
    let (notifications, result) = waiting.end().await;
    assert_includes(&notifications[0]["params"], json!({"progressToken": "wait", "message": "Waiting on you"}));
    let decided = &result["structuredContent"];
    assert_has(decided["text"].str(), "Allowed once");

    release(&runner);
    assert_has(assistant.finish(decided).await["text"].str(), "begun\nended\n");
}

#[tokio::test]
async fn work_decided_on_another_node_reaches_the_device() {
    let (app, runner, assistant) = office("high").await;
    let assistant = assistant.on(&app.add_node().await);
    assert_has(assistant.finish(&assistant.run(DESK, COUNTED).await).await["text"].str(), "hello\n");
    assert_eq!(runs(&runner), 1);
}

#[tokio::test]
async fn big_output_keeps_both_ends_and_marks_the_gap() {
    const END: usize = 512 << 10;
    let (_app, _runner, assistant) = office("high").await;
    let done = assistant.finish(&assistant.run(DESK, "sh -c 'seq 300000'").await).await;
    let printed: String = (1..=300_000).map(|number| format!("{number}\n")).collect();
    let (head, gap, tail) = (&printed[..END], printed.len() - 2 * END, &printed[printed.len() - END..]);
    let (_decision, output) = done["text"].str().split_once('\n').unwrap();
    assert!(output == format!("{head}\n[... {gap} bytes left out ...]\n{tail}"), "got {} bytes", output.len());
    let transcript = assistant.call("read_transcript", session_of(&done)).await;
    assert!(transcript["nextCursor"].is_string());
}

#[tokio::test]
async fn output_that_is_not_text_is_still_delivered() {
    let (_app, _runner, assistant) = office("high").await;
    let command = r#"sh -c 'printf "caf\303\251 \377"; head -c 30000 /dev/zero | tr "\0" "\1"; printf "\0end"'"#;
    let done = assistant.finish(&assistant.run(DESK, command).await).await;
    let text = done["text"].str();
    assert_has(text, "café \u{fffd}");
    assert_eq!((text.matches('\u{1}').count(), text.ends_with("end")), (30_000, true));
}

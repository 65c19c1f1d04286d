//! `send_prompt`: the real runner's agent, with a scripted model.

mod provider;

use crate::support::model::{Model, Step, TOKENS_PER_REPLY, shell};
use crate::support::*;

const DESK: &str = "front-desk";
const COMMAND: &str = "sh -c 'echo ran >> runs; echo 3 jobs queued'";

/// The assistant may approve what the agent asks for.
async fn office() -> (App, Model, Runner, Assistant) {
    let (app, model) = App::with_model().await;
    let (runner, assistant) = tokio::join!(app.owner().enroll(DESK), app.owner().connect("operate", "high"));
    (app, model, runner, assistant)
}

fn which_printer() -> Step {
    let question = json!({"id": "printer", "text": "Which printer?", "options": ["Lobby", "Office"]});
    Step::Use("ask_operator", json!({"questions": [question]}))
}

fn answers(asked: &Value, answers: Value) -> Value {
    json!({"requestId": asked["question"]["requestId"], "answers": answers})
}

fn follow_up(earlier: &Value, text: &str) -> Value {
    json!({"sessionId": earlier["sessionId"], "text": text})
}

async fn tokens_used(app: &App) -> i64 {
    let total = sqlx::query_scalar("SELECT coalesce(sum(tokens), 0)::bigint FROM model_usage");
    total.fetch_one(app.core.db.pool()).await.unwrap()
}

#[tokio::test]
async fn with_no_model_a_prompt_names_run_command_and_the_setting() {
    let app = App::start().await;
    let (_runner, assistant) = (app.owner().enroll(DESK).await, app.owner().connect("operate", "high").await);
    assert_eq!(assistant.call("whoami", json!({})).await["modelAvailable"], false);
    let refusal = assistant.refusal("send_prompt", json!({"device": DESK, "text": "Hello"})).await;
    assert_has(&refusal, "run_command");
    assert_has(&refusal, "BELAYER_MODEL_URL");
    assert_eq!(assistant.call("list_sessions", json!({})).await["sessions"], json!([]));
}

#[tokio::test]
async fn the_agent_asks_requests_a_command_and_reports() {
    let (app, model, runner, assistant) = office().await;
    model.will([which_printer(), shell(COMMAND), Step::Say("Three jobs are stuck.")]);
    let asked = assistant.reach(&assistant.prompt(DESK, "Why will it not print?").await, "awaiting_question").await;
    let question =
        json!({"id": "printer", "text": "Which printer?", "options": ["Lobby", "Office"], "multiple": false});
    assert_includes(&asked["question"], json!({"machineId": runner.id, "questions": [question]}));
    let pending = assistant.call("list_org_pending", json!({})).await;
    assert_includes(&pending, json!({"questions": [asked["question"]], "totals": {"approvals": 0, "questions": 1}}));
    assert_has(&assistant.refusal("send_prompt", follow_up(&asked, "Well?")).await, "answer_question");

    assistant.call("answer_question", answers(&asked, json!({"printer": "Lobby"}))).await;
    // The ceiling covers this command, but only a command that the assistant wrote runs with no response.
    let requested = assistant.reach(&asked, "awaiting_approval").await;
    assert_has(&model.last_heard(), "Lobby");
    assert_includes(&requested["approval"], json!({"command": COMMAND, "requestedBy": "owner@example.com"}));
    assert_eq!(runner.file("runs"), None);

    assistant.respond(&requested["approval"], "once").await;
    let done = assistant.finish(&requested).await;
    assert_eq!(done["outcome"], "completed");
    assert_has(done["text"].str(), "3 jobs queued\nThree jobs are stuck.");
    assert_has(&model.last_heard(), "3 jobs queued");
    assert_eq!(runner.file("runs").unwrap(), "ran\n");
    let transcript = assistant.call("read_transcript", session_of(&done)).await;
    let kinds = ["prompt", "question", "answer", "command", "decision", "output", "text"];
    assert_eq!(transcript["messages"].each("kind"), kinds);
    eventually("the tokens are counted", async || tokens_used(&app).await == 3 * TOKENS_PER_REPLY).await;
}

#[tokio::test]
async fn an_answer_must_fit_its_question_and_the_first_one_stands() {
    let (_app, model, _runner, assistant) = office().await;
    model.will([which_printer(), Step::Say("Thanks.")]);
    let asked = assistant.reach(&assistant.prompt(DESK, "Print it").await, "awaiting_question").await;
    for (given, cause) in [
        (json!({}), "no answer"),
        (json!({"printer": " "}), "no answer"),
        (json!({"scanner": "Lobby"}), "The ids are: printer"),
        (json!({"printer": ["Lobby", "Office"]}), "one answer"),
    ] {
        assert_has(&assistant.refusal("answer_question", answers(&asked, given)).await, cause);
    }
    for same in [json!("The one upstairs"), json!(["The one upstairs"])] {
        assistant.call("answer_question", answers(&asked, json!({"printer": same}))).await;
    }
    let other = answers(&asked, json!({"printer": "Lobby"}));
    assert_has(&assistant.refusal("answer_question", other).await, "already answered");
    assistant.finish(&asked).await;
    assert_has(&model.last_heard(), "The one upstairs");
}

#[tokio::test]
async fn the_agent_hears_why_its_command_was_denied_and_goes_on() {
    let (_app, model, runner, assistant) = office().await;
    model.will([shell(COMMAND), Step::Say("I left it alone.")]);
    let asked = assistant.reach(&assistant.prompt(DESK, "Look at the queue").await, "awaiting_approval").await;
    let denial =
        json!({"approvalId": asked["approval"]["approvalId"], "response": "deny", "message": "Not before noon"});
    assistant.call("respond_to_approval", denial).await;
    let done = assistant.finish(&asked).await;
    assert_eq!(done["outcome"], "completed");
    assert_has(&model.last_heard(), "Not before noon");
    assert_eq!(runner.file("runs"), None);
}

#[tokio::test]
async fn a_write_shows_its_diff_and_happens_only_to_the_file_that_was_shown() {
    let (app, model, runner, assistant) = office().await;
    let write = Step::Use("write_file", json!({"path": "printer.conf", "content": "name=Lobby\npaper=A4\n"}));
    model.will([write.clone(), write, Step::Say("Changed.")]);
    std::fs::write(runner.path("printer.conf"), "name=Lobby\npaper=Letter\n").unwrap();
    let first = assistant.reach(&assistant.prompt(DESK, "Use A4").await, "awaiting_approval").await;
    assert_eq!(first["approval"]["tool"], "write_file");
    assert_has(first["approval"]["diff"].str(), " name=Lobby\n-paper=Letter\n+paper=A4\n");
    app.owner().get(first["approval"]["url"].str()).await.says("-paper=Letter").says("+paper=A4");

    std::fs::write(runner.path("printer.conf"), "paper=Legal\n").unwrap();
    app.owner().decide(&first["approval"], "once").await;
    let is_new = |seen: &Value| seen["approval"].is_object() && seen["approval"] != first["approval"];
    let second = assistant.wait_until(&first, is_new).await;
    assert_has(&model.last_heard(), "has changed");
    assert_has(second["approval"]["diff"].str(), "-paper=Legal\n");
    assert_eq!(runner.file("printer.conf").unwrap(), "paper=Legal\n");

    app.owner().decide(&second["approval"], "once").await;
    assert_eq!(assistant.finish(&second).await["outcome"], "completed");
    assert_eq!(runner.file("printer.conf").unwrap(), "name=Lobby\npaper=A4\n");
}

#[tokio::test]
async fn asking_to_write_a_secret_is_no_way_to_read_it() {
    let (app, model, runner, _) = office().await;
    let assistant = app.owner().connect("operate", "low").await;
    std::fs::write(runner.path(".env"), "PASSWORD=swordfish\n").unwrap();
    model.will([Step::Use("write_file", json!({"path": ".env", "content": "PASSWORD=\n"}))]);
    let asked = assistant.reach(&assistant.prompt(DESK, "Clear it").await, "awaiting_approval").await;
    assert_has(asked["approval"]["diff"].str(), "+PASSWORD=\n");
    let transcript = assistant.call("read_transcript", session_of(&asked)).await;
    assert!(!format!("{asked}{transcript}").contains("swordfish"));
}

#[tokio::test]
async fn a_session_remembers_its_prompts_and_commands_across_a_restart() {
    let (_app, model, mut runner, assistant) = office().await;
    model.will([Step::Say("Noted."), Step::Say("Still three.")]);
    let first = assistant.finish(&assistant.prompt(DESK, "The lobby printer is slow").await).await;
    let command = json!({"sessionId": first["sessionId"], "command": "sh -c 'echo $((40 + 2)) pages'"});
    assistant.finish(&assistant.call("run_command", command).await).await;
    runner.stop().await;
    runner.start().await;

    let second = assistant.finish(&assistant.call("send_prompt", follow_up(&first, "And now?")).await).await;
    assert_eq!(second["text"], "Still three.");
    for remembered in ["The lobby printer is slow", "Noted.", "42 pages"] {
        assert_has(&model.requests()[1]["messages"].to_string(), remembered);
    }
}

#[tokio::test]
async fn a_repeated_prompt_reaches_the_model_once() {
    let (_app, model, _runner, assistant) = office().await;
    model.will([which_printer(), Step::Say("Done.")]);
    let keyed = json!({"device": DESK, "text": "Print it", "idempotencyKey": "first"});
    let asked = assistant.reach(&assistant.call("send_prompt", keyed.clone()).await, "awaiting_question").await;
    assert_eq!(assistant.prompt(DESK, "Print it").await, asked);
    assistant.call("answer_question", answers(&asked, json!({"printer": "Lobby"}))).await;
    let done = assistant.finish(&asked).await;
    assert_eq!(assistant.call("send_prompt", keyed).await, done);
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_question_expires_after_an_hour_and_the_session_can_go_on() {
    let (app, model, _runner, assistant) = office().await;
    model.will([which_printer(), Step::Say("Here again.")]);
    let asked = assistant.reach(&assistant.prompt(DESK, "Print it").await, "awaiting_question").await;
    app.pass(time::Duration::HOUR).await;
    assert_eq!(assistant.finish(&asked).await["outcome"], "expired");
    assert_has(&assistant.refusal("answer_question", answers(&asked, json!({"printer": "Lobby"}))).await, "expired");
    let again = assistant.call("send_prompt", follow_up(&asked, "Hello?")).await;
    assert_eq!(assistant.finish(&again).await["text"], "Here again.");
}

#[tokio::test]
async fn a_prompt_that_the_device_never_takes_expires() {
    let (app, _model) = App::with_model().await;
    let _link = app.owner().enroll_by_hand(DESK).await.connect().await;
    let assistant = app.owner().connect("operate", "low").await;
    let sent = assistant.prompt(DESK, "Hello").await;
    assert_includes(&sent, json!({"runState": "running", "turnComplete": false}));
    app.pass(time::Duration::minutes(5)).await;
    let done = assistant.finish(&sent).await;
    assert_eq!(done["outcome"], "expired");
    assert_has(done["text"].str(), "five minutes");
}

#[tokio::test]
async fn revoking_withdraws_the_agents_question() {
    let (app, model, _runner, bystander) = office().await;
    let member = app.member("member").await;
    let assistant = member.connect("operate", "low").await;
    model.will([which_printer()]);
    let asked = assistant.reach(&assistant.prompt(DESK, "Print it").await, "awaiting_question").await;
    member.revoke().await;
    assert_eq!(bystander.finish(&asked).await["outcome"], "cancelled");
    assert_eq!(bystander.call("list_pending_questions", json!({})).await["questions"], json!([]));
}

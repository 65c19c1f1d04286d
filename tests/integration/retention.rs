//! Removing old transcripts.

use sqlx::AssertSqlSafe;
use time::Duration;

use crate::support::model::{Step, shell};
use crate::support::*;

const PAGE: &str = "/settings/retention";
const LINE: &str = "removed by this workspace's retention setting";

async fn choose(app: &App, days: &str) -> Reply {
    app.owner().submit(app.owner().get(PAGE).await.form(PAGE).set("days", days)).await
}

async fn confirm(app: &App, asked: &Reply) {
    app.owner().submit(asked.form(PAGE).set("confirmed", "true")).await.is(303);
}

/// An app whose tokens outlast the days that pass.
async fn lasting(tweak: impl Fn(&mut Settings) + 'static) -> App {
    App::with(move |settings| {
        settings.domain.access_token_ttl = Duration::days(20).unsigned_abs();
        tweak(settings);
    })
    .await
}

async fn tables_holding(app: &App, word: &str) -> Vec<String> {
    let tables =
        "SELECT string_agg(format('SELECT %L AS name, t::text AS row FROM %I t', tablename, tablename), ' UNION ALL ')
                  FROM pg_tables WHERE schemaname = 'public'";
    let everything: String = sqlx::query_scalar(tables).fetch_one(app.core.db.pool()).await.unwrap();
    let holding = format!("SELECT DISTINCT name FROM ({everything}) rows WHERE strpos(row, $1) > 0 ORDER BY name");
    sqlx::query_scalar(AssertSqlSafe(holding)).bind(word).fetch_all(app.core.db.pool()).await.unwrap()
}

#[tokio::test]
async fn old_turns_leave_only_a_line_and_the_audit_trail() {
    let model = model::Model::start().await;
    let endpoint = model.endpoint();
    let app = lasting(move |settings| settings.domain.model = Some(endpoint.clone())).await;
    let (_runner, assistant) = (app.owner().enroll("desk").await, app.owner().connect("operate", "high").await);
    let outsider = app.outsider().await;
    let (_theirs, other) = (outsider.enroll("lab").await, outsider.connect("operate", "high").await);
    other.finish(&other.run("lab", "echo elsewhere").await).await;

    let question = json!({"questions": [{"id": "which", "text": "Which payroll?"}]});
    model.will([Step::Use("ask_operator", question), shell("sh -c 'echo payroll'"), Step::Say("The payroll is fine.")]);
    let sent = assistant.prompt("desk", "Check the payroll").await;
    let asked = assistant.reach(&sent, "awaiting_question").await;
    let answer = json!({"requestId": asked["question"]["requestId"], "answers": {"which": "The May payroll"}});
    assistant.call("answer_question", answer).await;
    assistant.respond(&assistant.reach(&asked, "awaiting_approval").await["approval"], "session").await;
    assistant.finish(&sent).await;
    let everywhere = ["approvals", "audit_events", "questions", "rules", "sessions", "transcript", "turns"];
    app.pass(Duration::days(3)).await;
    let again = json!({"sessionId": sent["sessionId"], "command": "echo recent", "idempotencyKey": "once"});
    assistant.finish(&assistant.call("run_command", again.clone()).await).await;

    for days in ["0", "-1", "1.5", "3651"] {
        choose(&app, days).await.is(400).says("from 1 to 3650");
    }
    let asked = choose(&app, " 2 ").await;
    asked.is(200).says("1 turn from 1 session").says("audit trail is kept");
    app.pass(Duration::ZERO).await;
    assert_eq!(tables_holding(&app, "payroll").await, everywhere);
    confirm(&app, &asked).await;
    app.pass(Duration::ZERO).await;
    assert_eq!(tables_holding(&app, "payroll").await, ["audit_events"]);
    assert!(tables_holding(&app, "echo elsewhere").await.contains(&"transcript".into()));

    let text = assistant.call("wait_for_messages", after(&sent)).await["text"].take();
    assert!(text.str().contains(LINE) && text.str().contains("recent\n"), "{text}");
    assert_includes(&assistant.call("run_command", again).await, json!({"turnComplete": true, "exitCode": 0}));
    assert_eq!(app.audit("command.finished").await.len(), 2);
    let chat = app.owner().get(&format!("/sessions/{}", sent["sessionId"].str())).await;
    assert!(chat.says(LINE).says("echo recent").select("#earlier").is_empty());

    app.pass(Duration::days(3)).await;
    let left = assistant.call("read_transcript", session_of(&sent)).await;
    assert_eq!((left["messages"].each("kind"), &left["nextCursor"]), (vec!["notice"], &Value::Null));
    let waited = assistant.call("wait_for_messages", session_of(&sent)).await;
    assert_includes(&waited, json!({"turnComplete": true, "outcome": "completed"}));
    assert_has(waited["text"].str(), LINE);

    choose(&app, "30").await.is(303);
    choose(&app, "").await.is(303);
    assert_eq!(app.audit("workspace.retention_changed").await.len(), 3);
}

#[tokio::test]
async fn an_open_turn_stays_and_a_long_or_late_transcript_goes() {
    let endpoint = model::Model::start().await.endpoint();
    let app = lasting(move |settings| settings.domain.model = Some(endpoint.clone())).await;
    let mut device = app.owner().enroll_by_hand("desk").await;
    let (mut link, assistant) = (device.connect().await, app.owner().connect("operate", "low").await);
    confirm(&app, choose(&app, "1").await.says("Nothing is that old yet")).await;

    let first = assistant.prompt("desk", "Check the payroll").await;
    let turn = link.take_prompt().await;
    let lengthen = "WITH s AS (UPDATE sessions SET last_seq = last_seq + 12000 RETURNING *) INSERT INTO transcript
        SELECT workspace_id, id, last_seq - n, latest_turn, 'text', NULL, true, 'payroll', updated_at FROM s, generate_series(0, 11999) n";
    sqlx::query(lengthen).execute(app.core.db.pool()).await.unwrap();
    assistant.call("cancel_session", session_of(&first)).await;
    assistant.call("send_prompt", json!({"sessionId": first["sessionId"], "text": "Still at work"})).await;
    link.take_prompt().await;
    let late = json!({"kind": "text", "text": "More of the payroll"});
    link.report(turn, late.clone()).await;

    // The sweep alone, or the open turn would be ended as silent.
    app.core.clock.advance(Duration::days(2));
    belayer::domain::upkeep::sweep(&app.core).await.unwrap();
    link.report(turn, late).await;
    assert_eq!(tables_holding(&app, "payroll").await, ["audit_events"]);
    let page = assistant.call("read_transcript", session_of(&first)).await;
    assert_eq!(page["messages"].each("text")[1..], ["Still at work"]);
    let rest = json!({"sessionId": first["sessionId"], "cursor": page["nextCursor"]});
    assert_includes(&assistant.call("read_transcript", rest).await, json!({"messages": [], "nextCursor": null}));
    assert_eq!(assistant.status(&first).await["runState"], "running");

    app.pass(Duration::ZERO).await;
    assert_eq!(assistant.finish(&first).await["outcome"], "failed");
}

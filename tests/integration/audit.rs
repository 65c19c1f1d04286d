//! What the audit trail records, and what someone who can write to the database cannot hide.

use belayer::domain::access;
use belayer::domain::audit::{self, Head};
use belayer::domain::devices::enrollment;
use futures_util::future::join_all;
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use crate::support::*;

const EXPORT: &str = "audit-export --workspace $W";
const VERIFY: &str = "audit-verify --workspace $W";
const BACK_UP: &str = "CREATE TABLE kept_events AS TABLE audit_events; CREATE TABLE kept_heads AS TABLE audit_heads";
const RESTORE: &str = "DELETE FROM audit_heads; INSERT INTO audit_heads TABLE kept_heads; DELETE FROM audit_events;
                       INSERT INTO audit_events OVERRIDING SYSTEM VALUE TABLE kept_events";

async fn sql(app: &App, statements: &str) {
    sqlx::raw_sql(AssertSqlSafe(statements)).execute(app.core.db.pool()).await.unwrap();
}

async fn unsealed(app: &App) -> i64 {
    let count = sqlx::query_scalar("SELECT count(*) FROM audit_events WHERE seq IS NULL");
    count.fetch_one(app.core.db.pool()).await.unwrap()
}

async fn operator(app: &App) -> access::Caller {
    access::operator(&app.core, app.workspace().parse().unwrap()).await.unwrap()
}

async fn verify(app: &App) -> Result<Head, String> {
    audit::verify(&app.core, &operator(app).await.permit().unwrap(), None).await.map_err(|error| error.to_string())
}

/// Records `count` events through this node.
async fn write(app: &App, node: &Node, count: usize) {
    let operator = operator(app).await;
    for _ in 0..count {
        enrollment::issue(&node.core, &operator.permit().unwrap(), Default::default()).await.unwrap();
    }
}

#[tokio::test]
async fn the_export_says_who_did_what_after_they_are_gone() {
    let (app, _model) = App::with_model().await;
    let admin = app.member("admin").await;
    let mut device = admin.enroll_by_hand("front-desk").await;
    let mut link = device.connect().await;
    let assistant = admin.connect("operate", "high").await;
    let connection = app.admin("list-connections --workspace $W").succeeds().await["connectionId"].take();

    assistant.prompt(&device.id, "Close the books").await;
    let (turn, question) = (link.take_prompt().await, Uuid::new_v4());
    let questions = json!([{"id": "which", "text": "Which ledger?"}]);
    link.report(turn, json!({"kind": "ask", "request": question, "questions": questions})).await;
    assistant.call("answer_question", json!({"requestId": question, "answers": {"which": "Sales"}})).await;

    let careful = admin.connect("operate", "none").await;
    let (first, second) = (careful.run(&device.id, "./one").await, careful.run(&device.id, "./two").await);
    admin.decide(&first["approval"], "deny").await;
    assistant.respond(&second["approval"], "session").await;
    let rule = app.admin("add-rule --workspace $W --effect deny --exact ./three").succeeds().await;
    careful.run(&device.id, "./three").await;
    app.admin("set-member --workspace $W --email admin@example.com --role member").succeeds().await;
    app.admin("remove-member --workspace $W --email admin@example.com").succeeds().await;
    sql(&app, "UPDATE users SET email = 'gone@example.com' WHERE email = 'admin@example.com'").await;
    app.outsider().await;

    let events = app.admin(EXPORT).lines().await;
    let recorded = |action: &str, index: usize| {
        events.list().iter().filter(|event| event["action"] == action).nth(index).expect(action)
    };
    let person = json!({"origin": "console", "actor": admin.email});
    let operator = json!({"origin": "cli", "actor": "operator"});
    let client = json!({"clientName": CLIENT_NAME, "clientId": assistant.client_id, "connectionId": connection});
    let connected = json!({"origin": "mcp", "actor": admin.email});
    let system = json!({"origin": "system", "actor": "system"});
    for (action, index, who, what) in [
        ("member.added", 1, &operator, json!({"member": admin.email, "role": "admin"})),
        ("enrollment_token.created", 0, &person, json!({"uses": 1})),
        ("device.enrolled", 0, &json!({"origin": "device"}), json!({"machineId": device.id, "invitedBy": admin.email})),
        ("connection.created", 0, &person, client.clone()),
        ("prompt.sent", 0, &connected, json!({"text": "Close the books", "machineId": device.id})),
        ("question.answered", 0, &connected, json!({"requestId": question, "answers": {"which": ["Sales"]}})),
        ("approval.decided", 0, &person, json!({"command": "./one", "response": "deny", "via": "person"})),
        ("approval.decided", 1, &connected, json!({"command": "./two", "response": "session", "via": "connection"})),
        ("approval.decided", 2, &system, json!({"command": "./three", "response": "deny", "via": "rule"})),
        ("rule.added", 0, &connected, json!({"effect": "allow", "command": "./two"})),
        ("rule.added", 1, &operator, json!({"effect": "deny", "ruleId": rule["ruleId"].str()})),
        ("member.changed", 0, &operator, json!({"member": admin.email, "role": "member"})),
        ("rule.removed", 0, &operator, json!({"command": "./two"})),
        ("connection.revoked", 1, &operator, json!({"member": admin.email, "clientName": CLIENT_NAME})),
        ("member.removed", 0, &operator, json!({"member": admin.email})),
    ] {
        let event = recorded(action, index);
        assert_includes(event, who.clone());
        assert_includes(event, what);
        if who == &connected {
            assert_includes(event, client.clone());
        }
    }
    for index in 0..3 {
        let asked = &recorded("approval.requested", index)["approvalId"];
        let request =
            json!({"approvalId": asked.str(), "machineId": device.id, "risk": "high", "requestedBy": admin.email});
        assert_includes(recorded("approval.decided", index), request);
    }
    assert!(!events.to_string().contains("Elsewhere"));
    let last = events.list().last().unwrap();
    let head = format!("{}:{}", last["seq"], last["hash"].str());
    assert_eq!(app.admin(VERIFY).succeeds().await, json!({"events": events.list().len(), "head": head}));
}

#[tokio::test]
async fn tampering_shows_and_later_events_do_not_cover_it() {
    let app = App::start().await;
    write(&app, &app, 4).await;
    let head = verify(&app).await.unwrap();
    assert_eq!(head.seq, 6);
    // With no sealer of its own running, nothing changes under the tampering.
    app.stop().await;
    sql(&app, BACK_UP).await;
    let edit = |change| format!("UPDATE audit_events SET {change} WHERE seq = 3");
    let copy = |seq| {
        format!(
            "INSERT INTO audit_events (workspace_id, id, at, action, origin, actor, detail, mac, seq)
             SELECT workspace_id, gen_random_uuid(), at, action, origin, actor, detail, mac, {seq} FROM audit_events WHERE seq = 3"
        )
    };
    let cut = "DELETE FROM audit_events WHERE seq > 4";
    for (tampering, first_break) in [
        (edit("at = at + interval '1 microsecond'"), 3),
        (edit("at = 'infinity'"), 3),
        (edit("action = 'member.added'"), 3),
        (edit("origin = 'nowhere'"), 3),
        (edit("actor = 'someone'"), 3),
        (edit("origin = 'clio', actor = 'perator'"), 3),
        (edit("detail = replace(detail, '\"uses\":1', '\"uses\":2')"), 3),
        (edit("detail = 'not JSON'"), 3),
        (edit("mac = sha256(mac)"), 3),
        (edit("seq = NULL"), 3),
        (edit("seq = -3"), -3),
        ("UPDATE audit_events SET seq = 7 - seq WHERE seq IN (3, 4)".into(), 3),
        ("DELETE FROM audit_events WHERE seq = 1".into(), 1),
        ("DELETE FROM audit_events WHERE seq = 3; UPDATE audit_events SET seq = seq - 1 WHERE seq > 3".into(), 3),
        (cut.into(), 5),
        (format!("{cut}; UPDATE audit_heads SET seq = 4, mac = (SELECT mac FROM audit_events WHERE seq = 4)"), 5),
        ("DELETE FROM audit_events; DELETE FROM audit_heads".into(), 1),
        ("UPDATE audit_heads SET mac = sha256(mac)".into(), 7),
        (copy("3"), 3),
        (copy("7"), 7),
        (copy("NULL"), 7),
    ] {
        sql(&app, &tampering).await;
        let expected = format!("breaks at event {first_break}:");
        assert_has(&verify(&app).await.expect_err(&tampering), &expected);
        write(&app, &app, 1).await;
        assert_has(&verify(&app).await.expect_err(&tampering), &expected);
        assert!(!json!(app.audit("").await).list().is_empty());
        sql(&app, RESTORE).await;
        assert_eq!(verify(&app).await, Ok(head));
    }
}

#[tokio::test]
async fn with_no_server_commands_seal_their_events_and_an_edit_before_sealing_shows() {
    let app = App::start().await;
    app.stop().await;
    app.admin("enrollment-token --workspace $W").succeeds().await;
    eventually("all is sealed", async || unsealed(&app).await == 0).await;
    write(&app, &app, 1).await;
    sql(&app, "UPDATE audit_events SET actor = 'someone' WHERE arrival = 4").await;
    assert_has(&app.admin(VERIFY).fails().await, "breaks at event 4: it was changed");
    assert_eq!(app.admin(EXPORT).lines().await[3]["actor"], "someone");
}

#[tokio::test]
async fn an_earlier_head_exposes_a_return_to_a_backup() {
    let app = App::start().await;
    app.stop().await;
    let expecting =
        |head: &str| app.belayer(&["admin", "audit-verify", "--workspace", app.workspace(), "--expect", head]);
    let first = app.admin(VERIFY).succeeds().await;
    sql(&app, BACK_UP).await;
    write(&app, &app, 2).await;
    let second = expecting(&format!("\u{feff}{first}\r\n")).succeeds().await;
    assert_eq!(expecting(&second["head"].str().to_uppercase()).succeeds().await, second);

    sql(&app, RESTORE).await;
    assert_eq!(app.admin(VERIFY).succeeds().await, first);
    assert_has(&expecting(second["head"].str()).fails().await, "event 3: it is missing");
    write(&app, &app, 3).await;
    assert_has(&expecting(second["head"].str()).fails().await, "event 4: it is not the expected head");
    assert_has(&expecting("4").fails().await, "64 hex digits");
}

#[tokio::test]
async fn writers_on_two_nodes_make_one_gapless_chain_while_it_is_verified() {
    let app = App::start().await;
    let other = app.add_node().await;
    let writers = join_all([&*app, &other].repeat(3).into_iter().map(|node| write(&app, node, 170)));
    let checking = async {
        loop {
            audit::seal_all(&other.core).await.unwrap();
            verify(&app).await.unwrap();
        }
    };
    tokio::select! { _ = writers => {}, () = checking => {} }
    write(&app, &other, 1).await;
    eventually("the nodes seal by themselves", async || unsealed(&app).await == 0).await;
    let events = app.admin(EXPORT).lines().await;
    assert!(events.list().iter().map(|event| event["seq"].as_i64().unwrap()).eq(1..=1023));
    assert_eq!(verify(&app).await.unwrap().seq, 1023);

    let between_pages = "INSERT INTO audit_events (workspace_id, id, at, action, origin, actor, detail, mac, seq)
        SELECT workspace_id, gen_random_uuid(), at, action, origin, actor, detail, mac, seq FROM audit_events WHERE seq = 1000";
    sql(&app, between_pages).await;
    assert_has(&verify(&app).await.unwrap_err(), "breaks at event 1000:");
}

#[tokio::test]
async fn writers_do_not_wait_for_the_chain_and_a_late_commit_takes_a_later_place() {
    let app = App::start().await;
    verify(&app).await.unwrap();
    let mut sealer = app.core.db.begin().await.unwrap();
    let hold = "SET LOCAL idle_in_transaction_session_timeout = 0; SELECT FROM audit_heads FOR UPDATE";
    sqlx::raw_sql(hold).execute(sealer.conn()).await.unwrap();
    write(&app, &app, 2).await;
    audit::seal_all(&app.core).await.unwrap();
    assert_eq!(unsealed(&app).await, 2);

    // Taking the earlier row away and putting it back is how a slow transaction looks to everyone else.
    sql(
        &app,
        "CREATE TABLE slow AS SELECT * FROM audit_events WHERE arrival = 3; DELETE FROM audit_events WHERE arrival = 3",
    )
    .await;
    sealer.commit().await.unwrap();
    assert_eq!(verify(&app).await.unwrap().seq, 3);
    sql(&app, "INSERT INTO audit_events OVERRIDING SYSTEM VALUE TABLE slow").await;
    assert_eq!(verify(&app).await.unwrap().seq, 4);
    let order = sqlx::query_scalar::<_, i64>("SELECT arrival FROM audit_events ORDER BY seq");
    assert_eq!(order.fetch_all(app.core.db.pool()).await.unwrap(), [1, 2, 4, 3]);
}

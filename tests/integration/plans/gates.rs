//! Each limit, at every door that leads to it.

use futures_util::future::join_all;

use super::{gauges, send_from_console, set_plan};
use crate::support::model::{Step, TOKENS_PER_REPLY, shell};
use crate::support::*;

#[tokio::test]
async fn of_twenty_enrollments_one_takes_the_last_seat_and_the_rest_keep_their_tokens() {
    let app = App::start().await;
    let nodes = [(*app).clone(), app.add_node().await];
    app.owner().enroll_by_hand("first").await;
    set_plan(&app, "--max-devices 2").await;
    let tokens = join_all((0..20).map(|_| app.owner().enrollment_token())).await;
    let race = || {
        join_all(tokens.iter().zip(nodes.iter().cycle()).map(|(token, node)| {
            node.post("/device/enroll").json(&json!({"token": token, "facts": facts("pc")})).fetch()
        }))
    };

    let (won, lost): (Vec<_>, Vec<_>) = race().await.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(won.len(), 1);
    for reply in lost {
        reply.is(403).says("limit of 2 devices. Remove a device");
    }
    assert_eq!(gauges(app.owner()).await[0], "Devices At the limit 2 of 2");

    app.admin("remove-device --workspace $W --device first").lines().await;
    set_plan(&app, "--max-devices 20").await;
    assert_eq!(race().await.iter().filter(|reply| reply.status == 200).count(), 19);
}

#[tokio::test]
async fn members_and_connections_stop_at_their_limits() {
    let app = App::start().await;
    let outsider = app.outsider().await;
    set_plan(&app, "--max-members 1 --max-connections 1").await;
    let add = || app.admin("add-member --workspace $W --email outsider@example.com --role viewer");
    assert_has(&add().fails().await, "limit of 1 member.");

    // A double click on the last seat still reaches the app.
    let mut first = Assistant::register(&app).await;
    let form = app.owner().visit(&first.authorize_url()).await.form("/oauth/consent").set("decision", "allow");
    let clicks = join_all((0..4).map(|_| app.owner().submit(form.clone()))).await;
    let (won, repeats): (Vec<_>, Vec<_>) = clicks.iter().partition(|click| click.status == 303);
    for repeat in repeats {
        repeat.is(200).says("Already connected");
    }
    first.keep(&first.exchange(&won[0].redirect_parameter("code").unwrap()).await);

    let second = Assistant::register(&app).await.authorize_url();
    app.owner().consent(&second, "read", "none").await.is(403).says("limit of 1 connection. Revoke one");
    first.refresh().await.is(200);
    outsider.connect("read", "none").await;
    app.owner().revoke().await;
    app.owner().consent(&second, "read", "none").await.is(303);

    // That consent's code is never collected, which frees its seat.
    app.core.clock.advance(time::Duration::minutes(30));
    app.owner().connect("read", "none").await;
    set_plan(&app, "--max-members 2").await;
    add().lines().await;
}

#[tokio::test]
async fn mcp_and_the_console_share_the_limit_on_sessions_at_work() {
    let (app, _model) = App::with_model().await;
    let mut device = app.owner().enroll_by_hand("pc").await;
    let _link = device.connect().await;
    let assistant = app.owner().connect("operate", "none").await;
    set_plan(&app, "--max-turns 1").await;

    let command = |nth| json!({"device": "pc", "command": format!("echo {nth}")});
    let replies = join_all((0..10).map(|nth| assistant.attempt("run_command", command(nth)))).await;
    let won: Vec<_> = replies.iter().map(Reply::json).filter(|reply| reply["result"]["isError"] != true).collect();
    assert_eq!(won.len(), 1);
    let waiting = &won[0]["result"]["structuredContent"];

    let full = "limit of 1 session at work at once";
    assert_has(&assistant.refusal("run_command", command(10)).await, full);
    assert_has(&assistant.refusal("send_prompt", json!({"device": "pc", "text": "Hello"})).await, full);
    for mode in ["command", "prompt"] {
        send_from_console(app.owner(), &device.id, mode, "hostname").await.is(403).says(full);
    }
    // Neither a repeat nor the busy session itself is told about the plan.
    assert_eq!(assistant.run("pc", waiting["approval"]["command"].str()).await["sessionId"], waiting["sessionId"]);
    let busy = json!({"sessionId": waiting["sessionId"], "command": "id"});
    assert_has(&assistant.refusal("run_command", busy).await, "respond_to_approval");
    assert_eq!(assistant.call("list_sessions", json!({})).await["sessions"].list().len(), 1);

    assistant.call("cancel_session", session_of(waiting)).await;
    send_from_console(app.owner(), &device.id, "command", "hostname").await.is(303);
    assert_has(&assistant.refusal("run_command", command(10)).await, full);
}

#[tokio::test]
async fn a_turn_that_runs_out_of_tokens_says_so_and_only_prompts_wait_for_next_month() {
    let (app, model) = App::with_model().await;
    let runner = app.owner().enroll("pc").await;
    let assistant = app.owner().connect("operate", "low").await;
    set_plan(&app, &format!("--monthly-tokens {TOKENS_PER_REPLY}")).await;
    model.will([shell("expr 6000 + 7"), Step::Say("Hello again")]);

    let asked = assistant.reach(&assistant.prompt("pc", "Add up").await, "awaiting_approval").await;
    eventually("the call is counted", async || gauges(app.owner()).await[4].ends_with("120 of 120")).await;
    app.owner().decide(&asked["approval"], "once").await;
    let ended = assistant.finish(&asked).await;
    assert_eq!(ended["outcome"], "failed");
    assert_has(ended["text"].str(), "6007");
    let transcript = assistant.call("read_transcript", session_of(&ended)).await;
    let last = *transcript["messages"].each("text").last().unwrap();
    let spent = "This workspace has reached its plan's limit of 120 model tokens a month.";
    assert!(last.starts_with(&format!("Stopped. {spent}")), "{last}");
    assert_eq!(model.requests().len(), 1);

    assert_has(&assistant.refusal("send_prompt", json!({"device": "pc", "text": "Go on"})).await, spent);
    send_from_console(app.owner(), &runner.id, "prompt", "Go on").await.is(403).says(spent);
    assert_eq!(assistant.finish(&assistant.run("pc", "pwd").await).await["outcome"], "completed");
    send_from_console(app.owner(), &runner.id, "command", "pwd").await.is(303);

    let last_month = "UPDATE model_usage SET day = date_trunc('month', day)::date - 1";
    sqlx::query(last_month).execute(app.core.db.pool()).await.unwrap();
    assert_has(assistant.finish(&assistant.prompt("pc", "Go on").await).await["text"].str(), "Hello again");
}

#[tokio::test]
async fn a_device_cannot_outrun_the_allowance_with_parallel_calls() {
    let (app, model) = App::with_model().await;
    set_plan(&app, "--monthly-tokens 1").await;
    model.will(std::iter::repeat_n(Step::Say("Hello"), 10));
    let mut device = app.owner().enroll_by_hand("pc").await;
    let mut link = device.connect().await;
    app.owner().connect("operate", "none").await.prompt("pc", "Hello").await;
    let path = format!("/device/turns/{}/v1/chat/completions", link.take_prompt().await);
    let call = || app.post(&path).bearer_auth(&device.credential).json(&json!({"messages": []})).fetch();
    let replies = join_all((0..10).map(|_| call())).await;
    assert_eq!((replies.iter().filter(|reply| reply.status == 200).count(), model.requests().len()), (1, 1));
}

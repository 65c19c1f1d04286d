//! Secrets stay on the device. They are put together at run time, so that no scanner takes this file for a leak.

use std::fs;

use belayer::infra::secrets::{base64url, sha256};
use belayer::wire::{MAX_WRITE_BYTES, OUTPUT_END_BYTES};

use crate::support::model::{Step, shell};
use crate::support::*;

const DESK: &str = "front-desk";

fn secret(seed: &str) -> String {
    base64url(sha256(seed)).replace(['-', '_'], "x")
}

/// Approves each request of a turn. Gives the turn's text and the requests.
async fn approve_all(app: &App, assistant: &Assistant, mut latest: Value) -> (String, Vec<Value>) {
    let mut approvals = Vec::new();
    loop {
        let is_new = |seen: &Value| seen["approval"].is_object() && !approvals.contains(&seen["approval"]);
        latest = assistant.wait_until(&latest, |seen| seen["turnComplete"] == true || is_new(seen)).await;
        if latest["turnComplete"] == true {
            return (latest["text"].str().into(), approvals);
        }
        app.owner().decide(&latest["approval"], "once").await;
        approvals.push(latest["approval"].clone());
    }
}

#[tokio::test]
async fn secrets_reach_neither_the_model_nor_the_transcript_and_are_not_written_over() {
    let (app, model) = App::with_model().await;
    let (runner, assistant) = tokio::join!(app.owner().enroll(DESK), app.owner().connect("operate", "high"));
    let [token, password, key, new] = ["token", "password", "key", "new"].map(secret);
    let armour = |edge: &str| format!("-----{edge} PRIVATE KEY-----");
    let settings = format!("paper=A4\ntoken=ghp_{token}\nurl=postgres://app:{password}@db\n");
    fs::write(runner.path("app.conf"), &settings).unwrap();
    let account = json!({"key": format!("{}\n{key}\n{}\n", armour("BEGIN"), armour("END"))});
    fs::write(runner.path("account.json"), account.to_string()).unwrap();
    // The read ends between this password and its `@`.
    let long = format!("\nurl=postgres://app:{password}");
    fs::write(runner.path("long.txt"), " ".repeat(MAX_WRITE_BYTES - long.len()) + &long + "@db\n").unwrap();

    let masked = "token=ghp_[redacted by Belayer: GitHub token]\n";
    let read = |path: &str| Step::Use("read_file", json!({"path": path}));
    let write = |content: &str| Step::Use("write_file", json!({"path": "app.conf", "content": content}));
    model.will([
        shell("head -c 25 app.conf; sleep 0.2; tail -c +26 app.conf; cat account.json"),
        read("app.conf"),
        read("long.txt"),
        write(&format!("paper=Letter\n{masked}")),
        shell(&format!("echo '{masked}' > app.conf")),
        Step::Say("I cannot rewrite it."),
    ]);
    let prompted = assistant.prompt(DESK, "Use Letter").await;
    let (text, approvals) = approve_all(&app, &assistant, prompted).await;
    assert_eq!((text.matches(masked).count(), approvals.len()), (2, 3));
    assert_has(&text, "[redacted by Belayer: private key]");
    assert_has(&model.requests()[4].to_string(), "The content contains a mask");
    assert_has(&model.last_heard(), "The command contains a mask");
    let direct = json!({"device": DESK, "command": format!("echo '{masked}' > app.conf")});
    assert_has(&assistant.refusal("run_command", direct).await, "contains a mask");
    assert_eq!(runner.file("app.conf").unwrap(), settings);

    let replacement = format!("token=ghp_{new}\n");
    model.will([write(&replacement), Step::Say("Replaced.")]);
    let (_, approvals) = approve_all(&app, &assistant, assistant.prompt(DESK, "Replace the token").await).await;
    assert_has(approvals[0]["diff"].str(), &format!("-{masked}"));
    assert_has(approvals[0]["diff"].str(), &format!("+{replacement}"));
    assert_eq!(runner.file("app.conf").unwrap(), replacement);

    let mut everything = format!("{text}{}{}{}", json!(approvals), json!(model.requests()), runner.log());
    let mut state = std::process::Command::new("find");
    state.arg(runner.state_dir()).args(["-type", "f", "-exec", "cat", "{}", "+"]);
    everything += &String::from_utf8_lossy(&state.output().unwrap().stdout);
    for secret in [token, password, key] {
        assert!(!everything.contains(&secret[..6]) && !everything.contains(&secret[30..]), "{secret} got out");
    }
}

#[tokio::test]
async fn a_secret_at_either_edge_of_the_gap_is_masked() {
    let app = App::start().await;
    let (runner, assistant) = tokio::join!(app.owner().enroll(DESK), app.owner().connect("operate", "high"));
    let (token, spaces) = (secret("token"), |count| " ".repeat(count));
    let edge = spaces(OUTPUT_END_BYTES - 16);
    fs::write(runner.path("flood"), format!("{edge}ghp_{token}{}ghp_{token}{edge}", spaces(1_000))).unwrap();
    let done = assistant.finish(&assistant.run(DESK, "cat flood").await).await;
    let words = done["text"].str().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "ghp_[redacted by [...");
    assert_has(&words, "left out ...] r: GitHub token]");
}

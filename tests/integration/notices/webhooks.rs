//! What webhooks are told, and how admins manage them.

use super::receiver::Receiver;
use super::*;

#[tokio::test]
async fn a_webhook_hears_only_of_what_waits_and_by_default_not_the_command() {
    let (app, internet, _) = start().await;
    let (ours, theirs) = (Receiver::at(&internet, "ours.example").await, Receiver::at(&internet, "b.example").await);
    add_webhook(app.owner(), "json", &format!(" {}\r\n", ours.url), false).await.is(200).says("whsec_");
    add_webhook(&app.outsider().await, "json", &theirs.url, true).await.is(200);
    let mut agent = Agent::on(&app, "till").await;
    app.admin("add-rule --workspace $W --effect allow --prefix uptime").succeeds().await;
    app.admin("add-rule --workspace $W --effect deny --prefix hostname").succeeds().await;

    agent.wants("uptime").await;
    agent.wants("hostname").await;
    let approval = agent.wants("sh -c 'echo payroll'").await;
    let (event, id) = (ours.post(0).await.json(), approval["approvalId"].str());
    let data = json!({
        "approvalId": id, "deviceName": "till", "risk": "high", "workspace": "Acme", "command": null,
        "url": format!("{}/approvals/{id}", app.url),
    });
    assert_includes(&event, json!({"type": "approval.waiting", "data": data}));

    agent.asks("Which payroll?").await;
    let event = ours.post(1).await.json();
    assert_includes(&event, json!({"type": "question.waiting", "data": {"deviceName": "till"}}));
    app.owner().get(event["data"]["url"].str()).await.says("Which payroll?");

    let asked = agent.assistant.run("till", "sh -c 'echo payroll again'").await;
    assert_eq!(ours.post(2).await.json()["data"]["approvalId"], asked["approval"]["approvalId"]);
    all_sent(&app).await;
    assert_eq!((ours.posts().len(), theirs.posts().len()), (3, 0));
    assert!(ours.posts().iter().all(|post| !post.body.contains("payroll")));
}

#[tokio::test]
async fn a_device_s_text_is_neither_markup_nor_a_mention_in_any_format() {
    let (app, internet, _) = start().await;
    let mut receivers = Vec::new();
    for format in ["slack", "discord", "ntfy"] {
        let receiver = Receiver::at(&internet, &format!("{format}.example")).await;
        add_webhook(app.owner(), format, &receiver.url, true).await.is(303);
        receivers.push(receiver);
    }
    let approval = Agent::on(&app, "<!here> *é*").await.wants("sh -c 'echo ``` @everyone' &\necho \u{202e}").await;
    let url = format!("{}/approvals/{}", app.url, approval["approvalId"].str());
    let headline = "Approval needed (high risk)";
    let details = "Device: <!here> *é*\nWorkspace: Acme\nCommand: sh -c 'echo ``` @everyone' &⏎echo ⟨U+202E⟩";

    let slack = receivers[0].post(0).await.json();
    assert_includes(&slack, json!({"text": format!("{headline}: &lt;!here&gt; *é*"), "mrkdwn": false}));
    assert_eq!(slack["blocks"][0]["text"]["text"], format!("*<{url}|{headline}>*"));
    let escaped = details.replace(" &", " &amp;").replace("<!here>", "&lt;!here&gt;");
    assert_eq!(slack["blocks"][1]["text"], json!({"type": "plain_text", "text": escaped, "emoji": false}));

    let content = format!("**{headline}**\n```\n{}\n```\n{url}", details.replace('`', "⟨U+0060⟩"));
    let discord = json!({"content": content, "allowed_mentions": {"parse": []}, "flags": 4});
    assert_eq!(receivers[1].post(0).await.json(), discord);

    let ntfy = receivers[2].post(0).await;
    assert_eq!([ntfy.header("x-title"), ntfy.header("x-click"), &ntfy.body], [headline, &url, details]);
}

#[tokio::test]
async fn an_admin_adds_tests_and_removes_a_webhook_whose_url_stays_secret() {
    let (app, internet, _) = start().await;
    let (owner, receiver) = (app.owner(), Receiver::at(&internet, "hooks.example").await);
    add_webhook(owner, "slack", &receiver.url, false).await.is(303);
    for (format, url, cause) in [
        ("json", "hooks.example/x", "it should look like"),
        ("json", "ftp://hooks.example/x", "must begin with https://"),
        ("ntfy", "https://hooks.example", "must end in the topic"),
        ("json", &receiver.url, "already has that URL"),
    ] {
        let form = add_webhook(owner, format, url, true).await.says(cause).form("/webhooks");
        assert_eq!([form.get("format"), form.get("url"), form.get("shows_commands")], [format, url, "true"]);
    }

    let test = owner.get(PAGE).await.form("/test");
    receiver.answer_with(Some(404));
    owner.submit(test.clone()).await.is(409).says("The test failed. Nothing is at that address (HTTP 404).");
    assert_has(&owner.get(PAGE).await.select(".fault").concat(), "Last failed just now. Nothing is at that address");
    receiver.answer_with(Some(200));
    let page = owner.follow(owner.submit(test).await).await;
    assert!(page.says("The test was delivered.").says("last delivered just now").select(".fault").is_empty());
    assert!(!page.body.contains("private-path"));
    let in_the_clear = "SELECT count(*) FROM webhooks w WHERE position('private-path' IN encrypted_url) > 0 OR w::text LIKE '%private%'";
    assert_eq!(count(&app, in_the_clear).await, 0);

    owner.follow(owner.submit(page.form("/remove")).await).await.says("No webhook yet");
    let trail = json!(app.audit("webhook.").await);
    assert_eq!(trail.each("action"), ["webhook.added", "webhook.tested", "webhook.tested", "webhook.removed"]);
    assert!(trail[0]["host"] == "hooks.example" && !trail.to_string().contains("private-path"), "{trail}");

    for number in 0..10 {
        add_webhook(owner, "slack", &format!("https://hooks.example/{number}"), false).await.is(303);
    }
    add_webhook(owner, "slack", &receiver.url, false).await.is(409).says("can have 10 webhooks");
}

#[tokio::test]
async fn a_webhook_cannot_lead_inside_a_network_that_the_operator_has_not_opened() {
    let internet = Internet::default();
    let receiver = Receiver::at(&internet, "inside.example").await;
    let reach = belayer::infra::outbound::Reach { networks: Vec::new(), ..internet.reach() };
    let app = App::with(move |settings| settings.domain.reach = reach.clone()).await;
    let owner = app.owner();
    add_webhook(owner, "json", &app.url.replace("http:", "https:"), false).await.is(400).says("not a public address");
    add_webhook(owner, "slack", &receiver.url, false).await.is(303);
    owner.submit(owner.get(PAGE).await.form("/test")).await.says("could not reach it: it is not a public address.");
    assert!(receiver.posts().is_empty());
}

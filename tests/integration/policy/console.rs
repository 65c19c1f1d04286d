//! The Permissions page, with no JavaScript.

use super::*;

async fn tried(person: &Person, command: &str, device: &str) -> Reply {
    let form = person.get("/permissions").await.form("/permissions/try");
    person.submit(form.set("command", command).set("device", device)).await
}

#[tokio::test]
async fn rules_and_switches_made_on_the_page_do_what_the_trial_says() {
    let (app, _link, assistant) = office().await;
    let (owner, member) = (app.owner(), app.member("member").await);
    let page = owner.get("/permissions").await;
    let blank = page.form("/permissions/rules");
    tried(&member, LOW, "").await.says("No rule covers it");
    tried(&member, CRITICAL, DESK).await.says("Waits for an admin");
    tried(&member, LOW, "nowhere").await.is(404).says("No device has that name");

    let deny = blank.clone().set("effect", "deny").set("text", "df").set("hours", "1");
    let refused = owner.submit(deny.set("device", "nowhere")).await;
    let again = refused.is(404).says("No device has that name").form("/permissions/rules");
    let listed = owner.follow(owner.submit(again.set("device", "Front-Desk")).await).await;
    listed.says("Deny df Starts with this · on front-desk · expires in 1 hour Added by owner@example.com");
    tried(&member, LOW, DESK).await.says("Denied by the rule df (owner@example.com)");
    assert_eq!(fate(&assistant, DESK, LOW).await, "denied");
    assert_eq!(member.get("/permissions").await.select("main button"), ["Try it"]);
    owner.submit(listed.form("/remove")).await.is(303);
    assert_eq!(fate(&assistant, DESK, LOW).await, "waits");

    owner.submit(blank.set("matching", "exact").set("text", "./one\r\n./two\r\n")).await.is(303);
    tried(&member, "./one\r\n./two", "").await.says("Runs without asking");
    assert_eq!(fate(&assistant, DESK, "./one\n./two").await, "runs");

    let switches = page.form("/switches").set("run_low_unasked", "true").set("connection_max_risk", "low");
    let saved = owner.follow(owner.submit(switches.clone()).await).await.form("/switches");
    for name in ["run_low_unasked", "connection_max_risk", "connection_max_response"] {
        assert_eq!(saved.get(name), switches.get(name));
    }
    tried(&member, LOW, DESK).await.says("the workspace's rule for low risk");
    assert_eq!(fate(&assistant, DESK, LOW).await, "runs");

    app.admin("set-device --workspace $W --device front-desk --locked on").succeeds().await;
    tried(&member, LOW, DESK).await.says("The device is locked");
}

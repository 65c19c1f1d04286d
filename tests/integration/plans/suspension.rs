//! `past_due` and `suspended`.

use uuid::Uuid;

use super::{send_from_console, set_plan};
use crate::outsiders::{Door, Effect, ROUTES, TOOLS, request_at};
use crate::support::*;

const SUSPENDED: &str = "This workspace is suspended";

#[tokio::test]
async fn every_page_has_the_banner_and_reading_always_works() {
    let scene = Scene::set().await;
    let (app, outsider) = (&scene.app, scene.app.outsider().await);
    for (billing, banner) in [("past_due", "A payment is past due"), ("suspended", SUSPENDED)] {
        set_plan(app, &format!("--billing {billing}")).await;
        let mut pages = 0;
        for &(route, door, sample) in ROUTES {
            if route.starts_with("GET") && matches!(door, Door::Role(_)) {
                let reply = request_at(&scene, route, door, sample).send(app.owner(), None).await;
                assert!(reply.status < 400, "{route}: {}", reply.text());
                if !reply.select("nav[aria-label=Main]").is_empty() {
                    assert_has(&reply.select("#billing").concat(), banner);
                    pages += 1;
                }
            }
        }
        assert!(pages > 10);
        for (tool, _, sample) in TOOLS.iter().filter(|(_, effect, _)| *effect == Effect::Reads) {
            scene.assistant.call(tool, scene.arguments(sample)).await;
        }
    }
    app.member("viewer").await.get("/devices").await.says("An owner can settle it");
    assert!(outsider.get("/devices").await.is(200).select("#billing").is_empty());
    set_plan(app, "--billing active").await;
    assert!(app.owner().get("/devices").await.is(200).select("#billing").is_empty());
}

#[tokio::test]
async fn suspension_refuses_new_work_but_never_denying_cancelling_or_revoking() {
    let (app, _model) = App::with_model().await;
    let (owner, mut device) = (app.owner(), app.owner().enroll_by_hand("pc").await);
    let _link = device.connect().await;
    let assistant = owner.connect("operate", "low").await;
    set_plan(&app, "--billing past_due").await;
    let mut waiting = Vec::new();
    for nth in 0..4 {
        waiting.push(assistant.run("pc", &format!("sh -c 'echo {nth}'")).await);
    }

    set_plan(&app, "--billing suspended").await;
    let approval = &waiting[0]["approval"]["approvalId"];
    for (tool, arguments) in [
        ("run_command", json!({"device": "pc", "command": "pwd"})),
        ("send_prompt", json!({"device": "pc", "text": "Hello"})),
        ("respond_to_approval", json!({"approvalId": approval, "response": "once"})),
    ] {
        assert_has(&assistant.refusal(tool, arguments).await, SUSPENDED);
    }
    for mode in ["command", "prompt"] {
        send_from_console(owner, &device.id, mode, "pwd").await.is(403).says("so it takes no new work");
    }
    let allowed = owner.post(&format!("/approvals/{}", approval.str()), &[("response", "once")]).await;
    allowed.is(403).says("so it takes no new work");

    assistant.respond(&waiting[0]["approval"], "deny").await;
    owner.decide(&waiting[1]["approval"], "deny").await;
    assistant.call("cancel_session", session_of(&waiting[2])).await;
    owner.post(&format!("/sessions/{}/cancel", waiting[3]["sessionId"].str()), &[]).await.is(303);
    for (session, outcome) in waiting.iter().zip(["denied", "denied", "cancelled", "cancelled"]) {
        assert_eq!(assistant.status(session).await["outcome"], outcome);
    }
    owner.get("/audit/export?format=csv").await.is(200).says("workspace.plan_changed");
    owner.revoke().await;
    assistant.attempt("whoami", json!({})).await.is(401);

    set_plan(&app, "--billing active").await;
    send_from_console(owner, &device.id, "command", "pwd").await.is(303);
}

#[tokio::test]
async fn work_from_before_a_suspension_gets_no_claim_and_no_model_call() {
    let (app, model) = App::with_model().await;
    let mut device = app.owner().enroll_by_hand("pc").await;
    let mut link = device.connect().await;
    let assistant = app.owner().connect("operate", "none").await;
    let prompted = assistant.prompt("pc", "Hello").await;
    let turn = link.take_prompt().await;
    let approved = assistant.run("pc", "pwd").await;
    app.owner().decide(&approved["approval"], "once").await;
    let (_, approval) = link.take_command().await;

    set_plan(&app, "--billing suspended").await;
    assert!(!link.claim(approval, Uuid::new_v4()).await);
    let ended = assistant.finish(&approved).await;
    assert_eq!(ended["outcome"], "cancelled");
    assert_has(ended["text"].str(), &format!("Not run. {SUSPENDED}"));

    let call = app.post(&format!("/device/turns/{turn}/v1/chat/completions")).bearer_auth(&device.credential);
    call.json(&json!({"messages": []})).fetch().await.is(403).says(SUSPENDED);
    link.report(turn, belayer::wire::Report::Ended { failure: Some("HTTP 403".into()) }).await;
    assert_has(assistant.finish(&prompted).await["text"].str(), &format!("Stopped. {SUSPENDED}"));
    assert!(model.requests().is_empty());
}

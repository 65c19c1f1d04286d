//! Receivers that fail or hang, several nodes, and floods.

use std::collections::HashSet;

use super::receiver::Receiver;
use super::*;

const WAITS: &str = "sh -c 'echo hello'";

#[tokio::test]
async fn a_failed_notice_is_repeated_by_any_node_for_as_long_as_its_request_waits() {
    let (app, internet, _) = start().await;
    let receiver = Receiver::at(&internet, "hooks.example").await;
    add_webhook(app.owner(), "json", &receiver.url, false).await.is(200);
    let mut agent = Agent::on(&app, "till").await;
    receiver.answer_with(Some(503));
    let (decided, waiting) = (agent.wants(WAITS).await, agent.wants(WAITS).await);
    receiver.post(1).await;
    app.owner().decide(&decided, "deny").await;
    app.stop().await;

    let failed = receiver.posts();
    receiver.answer_with(Some(200));
    let second = app.add_node().await;
    retry_all(&app).await;
    let [repeat] = &receiver.posts()[failed.len()..] else { panic!("expected one repeat") };
    assert_includes(&repeat.json()["data"], waiting);
    let first = failed.iter().find(|post| post.body == repeat.body).unwrap();
    assert_eq!(first.header("webhook-id"), repeat.header("webhook-id"));
    assert_ne!(first.header("webhook-timestamp"), repeat.header("webhook-timestamp"));
    app.owner().on(&second).get(PAGE).await.says("last delivered").says("Its server had a fault (HTTP 503)");
}

#[tokio::test]
async fn receivers_that_hang_hold_up_neither_the_others_nor_the_database() {
    let (app, internet, _) = start().await;
    let (slow, quick) = (Receiver::at(&internet, "slow.example").await, Receiver::at(&internet, "b.example").await);
    slow.answer_with(None);
    // More of them than the node has database connections.
    for number in 0..9 {
        add_webhook(app.owner(), "json", &format!("{}?{number}", slow.url), false).await.is(200);
    }
    add_webhook(app.owner(), "json", &quick.url, false).await.is(200);
    let mut agent = Agent::on(&app, "till").await;
    agent.wants(WAITS).await;
    slow.post(8).await;
    agent.wants(WAITS).await;
    quick.post(1).await;
    assert_eq!(slow.posts().len(), 9, "each is sent one notice at a time");
    slow.answer_with(Some(200));
    slow.post(17).await;
}

#[tokio::test]
async fn two_nodes_send_each_notice_once_and_take_over_a_lapsed_lease() {
    let (app, internet, _) = start().await;
    let (_second, receiver) = (app.add_node().await, Receiver::at(&internet, "hooks.example").await);
    add_webhook(app.owner(), "json", &receiver.url, false).await.is(200);
    let mut agent = Agent::on(&app, "till").await;
    for _ in 0..8 {
        agent.wants(WAITS).await;
    }
    all_sent(&app).await;
    let distinct: HashSet<_> = receiver.posts().into_iter().map(|post| post.body).collect();
    assert_eq!((receiver.posts().len(), distinct.len()), (8, 8));

    receiver.answer_with(None);
    agent.wants(WAITS).await;
    let stuck = receiver.post(8).await;
    app.core.clock.advance(time::Duration::seconds(61));
    assert_eq!(receiver.post(9).await.header("webhook-id"), stuck.header("webhook-id"));
    receiver.answer_with(Some(200));
}

#[tokio::test]
async fn a_flood_becomes_one_summary() {
    let (app, internet, _) = start().await;
    let receiver = Receiver::at(&internet, "hooks.example").await;
    add_webhook(app.owner(), "json", &receiver.url, false).await.is(200);
    for device in ["one", "two", "three", "four"] {
        let mut agent = Agent::on(&app, device).await;
        for _ in 0..8 {
            agent.wants(WAITS).await;
        }
    }
    eventually("only the summary to be left", async || {
        count(&app, "SELECT count(*) FROM outbox WHERE request_id IS NOT NULL").await == 0
    })
    .await;
    // The allowance grows a little while a slow machine works.
    let notices = receiver.posts().len();
    assert!((20..32).contains(&notices) && queued(&app).await == 1, "{notices}");
    app.core.clock.advance(time::Duration::MINUTE);
    assert_includes(&receiver.post(notices).await.json(), json!({"type": "requests.waiting", "data": {"waiting": 32}}));
}

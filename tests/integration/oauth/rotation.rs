//! Codes and refresh tokens that come more than once.

use futures_util::future::join_all;

use super::*;

/// Runs each story with all requests on one node, and again with the repeats reaching a second.
macro_rules! on_one_node_and_two {
    ($($story:ident),+) => {$(
        mod $story {
            use super::App;

            #[tokio::test]
            async fn on_one_node() {
                let app = App::start().await;
                super::$story(&app, &app).await;
            }

            #[tokio::test]
            async fn on_two_nodes() {
                let app = App::start().await;
                super::$story(&app, &app.add_node().await).await;
            }
        }
    )+};
}

on_one_node_and_two!(
    a_code_used_twice_revokes_its_connection,
    five_refreshes_at_once_get_one_successor,
    a_rotated_token_gets_the_current_one_within_grace_and_revokes_after,
    a_lost_reply_can_be_asked_for_again_until_its_tokens_are_used
);

async fn a_code_used_twice_revokes_its_connection(app: &App, other: &Node) {
    let mut assistant = Assistant::register(app).await;
    let code = code_for(app.owner(), &assistant).await;
    assistant.keep(&assistant.exchange(&code).await);

    // Someone who only saw the code cannot end the connection with it.
    let guess = [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", "a guess")];
    assert_refused(&assistant.on(other).token(&guess).await, "invalid_grant", "code_verifier");
    whoami(&assistant).await.is(200);

    assert_refused(&assistant.on(other).exchange(&code).await, "invalid_grant", "already used");
    whoami(&assistant).await.is(401);
    assert_refused(&assistant.refresh().await, "invalid_grant", "has ended");
    owners_page(app).await.says("Its authorization code was used twice");

    let (code, twin) = (code_for(app.owner(), &assistant).await, assistant.on(other));
    let mut replies = join_all([assistant.exchange(&code), twin.exchange(&code)]).await;
    replies.sort_by_key(|reply| reply.status);
    assistant.keep(&replies[0]);
    assert_refused(&replies[1], "invalid_grant", "already used");
    whoami(&assistant).await.is(401);
}

async fn five_refreshes_at_once_get_one_successor(app: &App, other: &Node) {
    let first = app.owner().connect("operate", "low").await;
    let mut current = first.clone();
    for _ in 0..4 {
        let racers = [&**app, other, app, other, app].map(|node| current.on(node));
        let winners = join_all(racers.iter().map(refreshed)).await;
        for winner in &winners {
            assert_eq!(winner.refresh_token, winners[0].refresh_token);
            whoami(winner).await.is(200);
        }
        assert_ne!(winners[0].refresh_token, current.refresh_token);
        current = winners[0].clone();
    }
    whoami(&first).await.is(200);
    assert!(app.audit("connection.revoked").await.is_empty());
}

async fn a_rotated_token_gets_the_current_one_within_grace_and_revokes_after(app: &App, other: &Node) {
    let first = app.owner().connect("operate", "low").await;
    let third = refreshed(&refreshed(&first).await).await;
    whoami(&third).await.is(200);
    app.pass(2.minutes()).await;
    assert_eq!(refreshed(&first.on(other)).await.refresh_token, third.refresh_token);

    // The repeat did not start the grace time again.
    app.pass(3.minutes()).await;
    assert_refused(&first.on(other).refresh().await, "invalid_grant", "already used");
    whoami(&third).await.is(401);
    assert_refused(&third.refresh().await, "invalid_grant", "has ended");
    owners_page(app).await.says("An old refresh token was used after its replacement");
    assert_includes(&app.audit("connection.revoked").await[0], json!({"origin": "system"}));
}

async fn a_lost_reply_can_be_asked_for_again_until_its_tokens_are_used(app: &App, other: &Node) {
    let first = app.owner().connect("operate", "low").await;
    let lost = refreshed(&first).await;
    // The earlier access token was not issued by that rotation.
    whoami(&first).await.is(200);
    app.pass(20.days()).await;
    assert_eq!(refreshed(&first.on(other)).await.refresh_token, lost.refresh_token);
    // Asking again is a refresh too, so the connection has not been idle for 40 days.
    app.pass(20.days()).await;
    let found = refreshed(&first.on(other)).await;
    assert_eq!(found.refresh_token, lost.refresh_token);

    whoami(&found.on(app)).await.is(200);
    assert_refused(&first.on(other).refresh().await, "invalid_grant", "already used");
    whoami(&found).await.is(401);
}

#[tokio::test]
async fn a_grant_serves_only_its_client_resource_and_scope_and_survives_being_refused() {
    let app = App::start().await;
    let (mut assistant, stranger) = (Assistant::register(&app).await, Assistant::register(&app).await);
    let late = code_for(app.owner(), &assistant).await;
    app.pass(5.minutes()).await;
    assert_refused(&assistant.exchange(&late).await, "invalid_grant", "expired");

    let code = code_for(app.owner(), &assistant).await;
    assert_refused(&stranger.exchange(&code).await, "invalid_grant", "another client");
    assistant.keep(&assistant.exchange(&code).await);

    let grant = [("grant_type", "refresh_token"), ("refresh_token", &assistant.refresh_token)];
    let asking = async |name, value| assistant.token(&[grant[0], grant[1], (name, value)]).await;
    assert_refused(&stranger.token(&grant).await, "invalid_grant", "another client");
    let revocation = [("client_id", &stranger.client_id), ("token", &assistant.access_token)];
    assert_refused(&app.post("/oauth/revoke").fields(&revocation).fetch().await, "invalid_grant", "another client");
    assert_refused(&asking("resource", "https://other.example/mcp").await, "invalid_target", "only for");

    let mut reader = assistant.clone();
    reader.keep(&asking("scope", "mcp:read").await);
    assert_eq!(reader.call("whoami", json!({})).await["access"], "read");
    assert_eq!(refreshed(&reader).await.call("whoami", json!({})).await["access"], "operate");

    let reader = app.owner().connect("read", "none").await;
    let more = [("grant_type", "refresh_token"), ("refresh_token", &reader.refresh_token), ("scope", "mcp:operate")];
    for _first_and_repeated in 0..2 {
        assert_eq!(reader.token(&more).await.is(200).json()["scope"], "mcp:read");
    }
}

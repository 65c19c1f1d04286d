//! Connections that lapse, and what is swept afterwards.

use sqlx::AssertSqlSafe;

use super::*;

async fn set_maximum_age(app: &App, days: &str) -> Reply {
    let form = owners_page(app).await.form("/terms").set("max_age_days", days);
    app.owner().follow(app.owner().submit(form).await).await
}

async fn rows(app: &App, table: &str) -> i64 {
    let count = sqlx::query_scalar(AssertSqlSafe(format!("SELECT count(*) FROM {table}")));
    count.fetch_one(app.core.db.begin().await.unwrap().conn()).await.unwrap()
}

#[tokio::test]
async fn a_connection_ends_after_thirty_days_without_a_call_or_a_refresh() {
    let app = App::start().await;
    let connect = async || app.owner().connect("operate", "low").await;
    let (idle, calling, refreshing) = (connect().await, connect().await, connect().await);
    app.pass(1.days()).await;
    whoami(&calling).await.is(200);
    let refreshing = refreshed(&refreshing).await;

    // It holds before any sweep has run.
    app.core.clock.advance(29.days());
    assert_refused(&idle.refresh().await, "invalid_grant", "has ended");
    app.pass(1.hours()).await;
    for active in [calling, refreshing] {
        whoami(&refreshed(&active).await).await.is(200);
    }
    owners_page(&app).await.says("The connection was not used for 30 days.");
    assert_eq!(app.audit("connection.revoked").await.len(), 1);
}

#[tokio::test]
async fn a_maximum_age_ends_even_a_busy_connection_and_lifting_it_revives_none() {
    let app = App::start().await;
    let old = app.owner().connect("operate", "low").await;
    app.pass(4.days()).await;
    let (old, young) = (refreshed(&old).await, app.owner().connect("operate", "low").await);
    for (typed, cause) in [("0", "from 1 to 3650"), ("3651", "from 1 to 3650"), ("soon", "whole number")] {
        set_maximum_age(&app, typed).await.is(400).says(cause);
    }
    set_maximum_age(&app, " 3 ").await.says("That ended 1 connection.");
    whoami(&old).await.is(401);

    app.pass(2.days()).await;
    let (young, newest) = (refreshed(&young).await, app.owner().connect("operate", "low").await);
    owners_page(&app).await.says("ends in 3 days");
    app.core.clock.advance(1.days());
    whoami(&young).await.is(401);
    set_maximum_age(&app, "").await.says("Saved.");
    assert_refused(&young.refresh().await, "invalid_grant", "has ended");

    app.pass(5.days()).await;
    whoami(&refreshed(&newest).await).await.is(200);
    let reasons = owners_page(&app).await.select("#ended li p:not(.hint)");
    assert_eq!(reasons, ["The connection reached the workspace's maximum age."; 2]);
}

#[tokio::test]
async fn sweeps_on_two_nodes_leave_only_live_grants_and_clients_that_had_a_consent() {
    let app = App::start().await;
    let second = app.add_node().await;
    let (mut kept, revoked) =
        (app.owner().connect("operate", "low").await, app.owner().connect("operate", "low").await);
    app.owner().revoke().await;
    whoami(&revoked).await.is(401);
    let (never_allowed, never_collected) = (Assistant::register(&app).await, Assistant::register(&app).await);
    code_for(app.owner(), &never_collected).await;
    // More than two batches.
    let crowd = "INSERT INTO clients (id, name, redirect_uris, public, expires_at)
                 SELECT n, 'Unused', '{}', true, now() + interval '1 day' FROM generate_series(1, 10001) n";
    let mut tx = app.core.db.begin().await.unwrap();
    sqlx::query(crowd).execute(tx.conn()).await.unwrap();
    tx.commit().await.unwrap();

    app.pass(1.hours()).await;
    owners_page(&app).await.says("The app never collected its tokens after consent.");
    app.owner().visit(&never_allowed.authorize_url()).await.says("Connect Test Assistant?");
    app.pass(7.days()).await;
    assert_eq!(rows(&app, "clients").await, 3);
    app.owner().visit(&never_allowed.authorize_url()).await.is(400).says("does not know this app");

    for _ in 0..3 {
        kept = refreshed(&kept).await;
        app.core.clock.advance(22.days());
        let sweep = belayer::domain::upkeep::sweep;
        tokio::try_join!(sweep(&app.core), sweep(&second.core)).unwrap();
    }
    let left = [
        ("connections", 1),
        ("refresh_tokens", 2),
        ("access_tokens", 0),
        ("authorizations", 0),
        ("connection_events", 0),
    ];
    for (table, expected) in left {
        assert_eq!(rows(&app, table).await, expected, "{table}");
    }
    whoami(&refreshed(&kept).await).await.is(200);
    assert!(owners_page(&app).await.select("#ended").is_empty());
    whoami(&connected(app.owner(), revoked).await).await.is(200);
}

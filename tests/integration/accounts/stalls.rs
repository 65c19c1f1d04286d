//! Changing rights while something else holds the workspace's lock.

use belayer::infra::db::{LockSpace, Tx};

use crate::support::*;

async fn work_in_progress(app: &App) -> Tx {
    let mut tx = app.core.db.begin().await.unwrap();
    tx.lock_shared(LockSpace::Workspace, app.workspace().parse().unwrap()).await.unwrap();
    tx
}

#[tokio::test]
async fn a_frozen_node_does_not_block_a_revocation() {
    let app = App::start().await;
    let assistant = app.owner().connect("operate", "low").await;
    let frozen = work_in_progress(&app).await;

    app.owner().revoke().await;
    assistant.attempt("whoami", json!({})).await.is(401);
    assert!(frozen.commit().await.is_err(), "work begun before the revocation was committed after it");
}

#[tokio::test]
async fn a_lock_that_is_never_released_gives_an_error_and_not_a_hang() {
    let app = App::start().await;
    let assistant = app.owner().connect("operate", "low").await;
    let mut stuck = work_in_progress(&app).await;
    sqlx::query("SET LOCAL idle_in_transaction_session_timeout = 0").execute(stuck.conn()).await.unwrap();

    let form = app.owner().get("/settings/remote-mcp").await.form("/revoke");
    app.owner().submit(form.clone()).await.is(503).says("Try again");
    assistant.call("whoami", json!({})).await;

    stuck.commit().await.unwrap();
    app.owner().submit(form).await.is(303);
    assistant.attempt("whoami", json!({})).await.is(401);
}

//! A workspace that requires a second factor or single sign-on.

use super::OWNER;
use super::authenticator::*;
use crate::outsiders::{Door, ROUTES, request_at};
use crate::support::*;

const SECURITY: &str = "/settings/security";

async fn require(admin: &Person, proof: &str) -> Reply {
    admin.follow(admin.submit(admin.get(SECURITY).await.form(SECURITY).set("require", proof)).await).await
}

#[tokio::test]
async fn it_ends_weaker_connections_and_never_locks_out_whoever_sets_it() {
    let app = App::start().await;
    let (owner, outsider) = (app.owner(), app.outsider().await);
    let (weak, theirs) = (owner.connect("read", "low").await, outsider.connect("read", "low").await);
    require(owner, "second_factor").await.is(409).says("lock you out");
    Authenticator::set_up(owner).await;
    require(owner, "single_sign_on").await.is(409).says("lock you out");
    let strong = owner.connect("read", "low").await;
    weak.call("whoami", json!({})).await;

    owner.get(SECURITY).await.says("Ends 1 connection");
    require(owner, "second_factor").await.is(200).says("This ended 1 connection");
    weak.attempt("whoami", json!({})).await.is(401);
    weak.refresh().await.is(400);
    strong.call("whoami", json!({})).await;
    theirs.call("whoami", json!({})).await;
    assert_includes(&app.audit("workspace.sign_in").await[0], json!({"actor": OWNER, "requires": "second_factor"}));

    let set = app.admin("set-sign-in --workspace $W --require single_sign_on").succeeds().await;
    assert_eq!(set["connectionsEnded"], 1);
    owner.get("/devices").await.is(403).says("Acme requires single sign-on. You signed in with a second factor.");
    app.admin("set-sign-in --workspace $W --require second_factor").succeeds().await;
    owner.get("/devices").await.is(200);
    owner.post(&format!("{SET_UP}/off"), &[("password", PASSWORD)]).await.is(303);
    owner.get("/devices").await.is(403).says("Set up a second factor");
}

#[tokio::test]
async fn no_route_of_the_workspace_serves_too_weak_a_sign_in() {
    let mut scene = Scene::set().await;
    scene.app.admin("set-sign-in --workspace $W --require second_factor").succeeds().await;
    scene.settle().await;
    for &(route, door, sample) in ROUTES {
        // The consent page shows only one's own workspaces' names. It is allowing that is refused.
        if matches!(door, Door::Role(_) | Door::Personal) && route != "GET /oauth/consent" {
            let reply = request_at(&scene, route, door, sample).send(scene.app.owner(), None).await;
            reply.is(403).says("Acme requires a second factor or single sign-on");
        }
    }
    assert_eq!(scene.changes().await, [""; 0]);
    scene.app.owner().get("/settings/account").await.is(200);
}

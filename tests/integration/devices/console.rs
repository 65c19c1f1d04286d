//! The device pages, with no JavaScript.

use time::Duration;

use crate::support::*;

async fn listed(person: &Person, query: &str) -> String {
    person.get(&format!("/devices?{query}")).await.is(200).select(".row-link").join(" ")
}

#[tokio::test]
async fn an_admin_labels_finds_locks_and_removes_a_device() {
    let app = App::start().await;
    let (owner, viewer) = (app.owner(), app.member("viewer").await);
    let (mut desk, till) = (owner.enroll_by_hand("desk").await, owner.enroll_by_hand("till").await);
    let _link = desk.connect().await;
    let path = format!("/devices/{}", desk.id);

    let form = owner.get(&path).await.form("/label").set("name", " <b>Front</b> ");
    let refused = owner.submit(form.clone().set("tags", "a&b")).await;
    assert_eq!(refused.is(400).says("at most 20 tags").form("/label").get("tags"), "a&b");
    let saved = owner.follow(owner.submit(form.set("tags", "Shop, floor-1")).await).await;
    assert_eq!(saved.select("h1, .tag"), ["<b>Front</b>", "floor-1", "shop"]);
    owner
        .submit(owner.get(&format!("/devices/{}", till.id)).await.form("/label").set("tags", "workshop"))
        .await
        .is(303);

    assert_eq!(listed(&viewer, "search=+SHOP").await, "<b>Front</b> till");
    assert_eq!(listed(&viewer, "tag=Shop").await, "<b>Front</b>");
    assert_eq!(listed(&viewer, "search=shop&online=false").await, "till");
    viewer.get("/devices?tag=workshop&online=true").await.says("No device matches");
    assert_eq!(viewer.get(&path).await.is(200).select("main form, main .button"), [""; 0]);

    owner.submit(saved.form("/lock").set("locked", "true")).await.is(303);
    // The earlier page's form must not undo the lock.
    let cleared = owner.follow(owner.submit(saved.form("/label").set("tags", "")).await).await;
    assert_eq!(cleared.select("#summary .badge"), ["Locked"]);

    let confirmation = owner.get(&format!("{path}/remove")).await;
    assert_eq!(listed(owner, "").await, "<b>Front</b> till");
    owner.follow(owner.submit(confirmation.form("/remove")).await).await.says("<b>Front</b> is removed");
    assert_eq!(listed(owner, "").await, "till");
    owner.get(&path).await.is(404).says("may have been removed");
}

#[tokio::test]
async fn adding_a_device_follows_only_its_own_token() {
    let app = App::start().await;
    let owner = app.owner();
    let added = owner.submit(owner.get("/devices/add").await.form("/devices/add")).await;
    let progress = added.body.split("data-live=\"").nth(1).unwrap().split('"').next().unwrap();

    owner.enroll_by_hand("another").await;
    let waiting = owner.get(progress).await;
    assert!(!waiting.says("Waiting for the device").body.contains("--token"));
    app.pass(Duration::minutes(61)).await;
    owner.get(progress).await.says("has expired");
}

use belayer::domain::accounts::workspaces;
use belayer::domain::audit;
use futures_util::future::join_all;

use super::*;

const PAGE: &str = "/settings/workspace";

async fn delete(owner: &Person, typed: &str) -> Reply {
    owner.submit(owner.get(PAGE).await.form("/delete").set("name", typed)).await
}

#[tokio::test]
async fn owners_create_workspaces_up_to_a_limit_and_admins_rename_them() {
    let app = App::start().await;
    let (owner, admin) = (app.owner(), app.member("admin").await);
    admin.post("/workspaces/new", &[("name", "Mine")]).await.is(403).says("only an owner");
    let rename = admin.get(PAGE).await.form("/rename");
    admin.submit(rename.clone().set("name", " ")).await.is(400).says("is empty");
    admin.follow(admin.submit(rename.set("name", "<b>Summit</b>")).await).await.says("<b>Summit</b>");
    assert_eq!(app.audit("workspace.renamed").await[0]["formerName"], "Acme");

    let form = owner.get("/workspaces/new").await.form("/workspaces/new").set("name", "Branch");
    let replies = join_all((0..6).map(|_| owner.submit(form.clone()))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 303).count(), 3);
    owner.get("/workspaces/new").await.says("as many workspaces as one person may");
}

#[tokio::test]
async fn deleting_a_workspace_ends_its_links_waits_and_tokens_and_leaves_no_row() {
    let scene = Scene::set().await;
    let (app, assistant, outsider) = (&scene.app, &scene.assistant, scene.app.outsider().await);
    let mut runner = app.owner().enroll("front-desk").await;
    let busy = json!({"device": "front-desk", "idempotencyKey": "k", "command": "sh -c 'echo $$ > pid; while echo on; do sleep 0.01; done'"});
    app.owner().decide(&assistant.call("run_command", busy).await["approval"], "once").await;
    let process = format!("/proc/{}/cwd", runner.line_in("pid").await);
    let quiet = assistant.run("front-desk", SLOW).await;
    let waiting = assistant.on(&app.add_node().await).begin_wait(&quiet).await;

    delete(app.owner(), "Elsewhere").await.is(400).says("nothing was deleted");
    let (deleted, sealed) = tokio::join!(delete(app.owner(), " acme"), audit::seal_all(&app.core));
    sealed.unwrap();
    app.owner().follow(deleted).await.says("The workspace is deleted").says("not in any workspace");

    assert_eq!(waiting.end().await.1["isError"], true);
    assistant.attempt("whoami", json!({})).await.is(401);
    assistant.refresh().await.is(400);
    assert_eq!(runner.exit_code().await, Some(belayer::runner::EXIT_DISMISSED.into()));
    eventually("its command dies", async || std::fs::read_link(&process).is_err()).await;

    // An app's registration, a consent not yet given, and a person's account belong to no workspace.
    let ours = scene.ids.iter().filter(|(name, _)| !["$client", "$consent", "$colleague"].contains(name));
    let ours: Vec<&str> = ours.map(|(_, id)| id.as_str()).chain([&*runner.id, quiet["sessionId"].str()]).collect();
    let left = format!(
        "SELECT coalesce(string_agg(name, ' '), '') FROM ({}) rows WHERE row::text ~ '{}' OR name = 'idempotency_keys'",
        every_row(app).await,
        ours.join("|")
    );
    assert_eq!(value(app, &left).await, "");
    app.admin(&format!("audit-verify --workspace {}", outsider.workspace)).succeeds().await;

    // Neither an older workspace nor a newer one inherits the server's own computer.
    app.admin("create-workspace --name Customer --owner outsider@example.com").succeeds().await;
    assert_eq!(workspaces::first(&app.core).await.unwrap(), None);
}

#[tokio::test]
async fn whoever_deletes_the_only_workspace_can_start_again() {
    let app = App::start().await;
    let owner = app.owner();
    assert_eq!(workspaces::first(&app.core).await.unwrap(), app.workspace().parse().ok());
    delete(owner, "Acme").await.is(303);
    let form = owner.get("/devices").await.is(403).form("/workspaces/new").set("name", "Afresh");
    owner.follow(owner.submit(form).await).await.is(200).says("Afresh");
}

#[tokio::test]
async fn deleting_and_creating_again_escapes_no_suspension() {
    let app = App::with(|settings| settings.domain.workspaces_per_person = 1).await;
    let owner = app.owner();
    let create = async || owner.post("/workspaces/new", &[("name", "Branch")]).await;
    owner.follow(create().await).await.is(200);
    let branch = app.admin("list-workspaces").lines().await[1]["workspaceId"].str().to_owned();
    app.admin(&format!("set-plan --workspace {branch} --billing suspended")).succeeds().await;
    create().await.is(403).says("suspended");
    let deletion = owner.get(&format!("{PAGE}?workspace={branch}")).await.form("/delete");
    owner.submit(deletion.set("name", "Branch")).await.is(303);
    create().await.is(403).says("as many workspaces");
}

//! Curated endpoints inside the console.

mod calls;
mod file;

use crate::support::*;

const SETTINGS: &str = "/settings/remote-mcp";

fn url_of(node: &Node, name: &str) -> String {
    format!("{}/mcp/{name}", node.core.settings.public_url)
}

/// A new client, and the authorization URL with which it asks for an endpoint.
async fn asking_for(node: &Node, name: &str) -> (Assistant, String) {
    let assistant = Assistant::register(node).await.at(&format!("/mcp/{name}"));
    let url = format!("{}&{}", assistant.authorize_url(), encode(&[("resource", url_of(node, name))]));
    (assistant, url)
}

async fn connect(person: &Person, name: &str, access: &str) -> Assistant {
    let (mut assistant, url) = asking_for(&person.node, name).await;
    let form = person.visit(&url).await.form("/oauth/consent").set("decision", "allow");
    let back = person.submit(form.force("access", access).force("approve", "high")).await;
    assistant.keep(&assistant.exchange(&back.is(303).redirect_parameter("code").unwrap()).await);
    assistant
}

/// The text of a call that must succeed.
async fn text_of(assistant: &Assistant, tool: &str, arguments: Value) -> String {
    let reply = assistant.attempt(tool, arguments).await.is(200).json();
    assert_eq!(reply["result"]["isError"], false, "{reply}");
    reply["result"]["content"][0]["text"].str().into()
}

async fn ping(assistant: &Assistant) -> Reply {
    assistant.attempt("ping", json!({})).await
}

#[tokio::test]
async fn a_chosen_member_connects_and_the_token_opens_that_endpoint_alone() {
    let app = App::start().await;
    let files = EndpointFiles::new(app.workspace(), &[" Owner@Example.com"], UNUSED_GATEWAY);
    let node = app.add_node_with(|settings| files.mount(settings)).await;
    let owner = app.owner().on(&node);

    let (stranger, authorize) = asking_for(&node, "home").await;
    let metadata = "/.well-known/oauth-protected-resource/mcp/home";
    let challenge = format!("resource_metadata=\"{}{metadata}\"", app.url);
    assert_has(ping(&stranger).await.is(401).header("www-authenticate"), &challenge);
    assert_includes(
        &node.get(metadata).fetch().await.is(200).json(),
        json!({"resource": url_of(&node, "home"), "authorization_servers": [app.url]}),
    );
    ping(&stranger.at("/mcp/attic")).await.is(404).says("no endpoint at this address");
    node.get(&metadata.replace("home", "attic")).fetch().await.is(404);
    for wrong in [authorize.replace("home", "attic"), authorize.replace("127.0.0.1", "elsewhere.example")] {
        assert_eq!(owner.get(&wrong).await.redirect_parameter("error").as_deref(), Some("invalid_target"));
    }

    let page = owner.visit(&authorize).await;
    page.is(200).says("Connect Test Assistant to home?").says("in Acme");
    assert_eq!(page.select("select, [name=approve]"), [""; 0]);

    let mut home = connect(&owner, "home", "operate").await;
    assert_eq!(json!(home.tools().await).each("name"), ["ping"]);
    for path in ["/mcp/home", "/mcp/home/", "/mcp/Home"] {
        assert_has(&text_of(&home.at(path), "ping", json!({})).await, "pong");
    }
    for path in ["/mcp", "/", "/mcp/shed"] {
        ping(&home.at(path)).await.is(401).says("issued for another address");
    }
    ping(&owner.connect("operate", "high").await.at("/mcp/home")).await.is(401).says("issued for another address");
    for other in [format!("{}/mcp", app.url), url_of(&node, "shed")] {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", &*home.refresh_token), ("resource", &*other)];
        assert_eq!(home.token(&grant).await.is(400).json()["error"], "invalid_target");
    }
    home.keep(&home.refresh().await);
    ping(&home).await.is(200);
    ping(&home.at("/mcp")).await.is(401);

    assert_includes(&app.audit("connection.created").await[0], json!({"endpoint": "home", "approvalCeiling": "none"}));
    let settings = owner.get(SETTINGS).await;
    assert_eq!(settings.select("#endpoints pre"), [url_of(&node, "home"), url_of(&node, "shed")]);
    assert_eq!(settings.select(".rows .badge"), ["operate", "ceiling: high", "operate", "endpoint: home"]);
    owner.revoke().await;
    owner.revoke().await;
    ping(&home).await.is(401).says("connection has ended");
}

#[tokio::test]
async fn only_chosen_members_with_a_confirmed_address_get_in_or_stay_in() {
    let app = App::start().await;
    let (member, outsider) = (app.member("member").await, app.outsider().await);
    let files = EndpointFiles::new(app.workspace(), &[member.email.as_str(), &outsider.email], UNUSED_GATEWAY);
    let node = app.add_node_with(|settings| files.mount(settings)).await;
    let (member, outsider, owner) = (member.on(&node), outsider.on(&node), app.owner().on(&node));

    let turned_away = async |person: &Person, page_says: &str, form_says: &str| {
        let page = person.visit(&asking_for(&node, "home").await.1).await;
        let form = page.is(403).says(page_says).form("/oauth/consent");
        assert!(!form.offers("decision", "allow") && !page.body.contains("Acme"));
        let forced = form.clone().force("decision", "allow").force("workspace", &person.workspace);
        person.submit(forced).await.is(403).says(form_says);
        let denied = person.submit(form.set("decision", "deny")).await;
        assert_eq!(denied.redirect_parameter("error").as_deref(), Some("access_denied"));
        assert_eq!(person.get(SETTINGS).await.is(200).select("#endpoints"), [""; 0]);
    };
    turned_away(&owner, "only for chosen members", "only for chosen members").await;
    turned_away(&outsider, "not in this endpoint’s workspace", "belongs to another workspace").await;
    assert!(app.audit("connection.created").await.is_empty());

    let assistant = connect(&member, "home", "operate").await;
    sqlx::query("UPDATE users SET email_confirmed = false").execute(app.core.db.pool()).await.unwrap();
    ping(&assistant).await.is(403).says("is not confirmed");
    turned_away(&member, "is not confirmed", "is not confirmed").await;
    app.admin("confirm-email --email member@example.com").succeeds().await;

    let sound = files.read("endpoints.toml");
    for (old, new, why) in [
        (member.email.as_str(), "other@example.com", "only for chosen members"),
        (app.workspace(), &outsider.workspace, "belongs to another workspace"),
    ] {
        files.write("endpoints.toml", &sound.replace(old, new));
        let restarted = app.add_node_with(|settings| files.mount(settings)).await;
        assistant.on(&restarted).rpc("tools/list", json!({})).fetch().await.is(403).says(why);
        member.get(SETTINGS).await.says(why);
    }
    assert!(app.audit("endpoint").await.is_empty());
    ping(&assistant).await.is(200);
    app.admin("remove-member --workspace $W --email member@example.com").succeeds().await;
    ping(&assistant).await.is(401);
}

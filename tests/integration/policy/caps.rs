use belayer::domain::access::{self, Caller};
use belayer::domain::accounts::sign_ins::Proof;
use belayer::risk::Level;

use super::*;

fn row(who: &str, caller: &Caller) -> String {
    let widest =
        |level: &Level| caller.limits().allowed_responses(*level, false).last().map_or("-", |widest| widest.as_str());
    let cells: String = Level::ALL.iter().map(|level| format!("{:10}", widest(level))).collect();
    format!("{who:44}{}\n", cells.trim_end())
}

/// A change of rights is a change to this table.
#[tokio::test]
async fn who_may_answer_what() {
    let app = App::start().await;
    let audience = format!("{}/mcp", app.url);
    let through = async |assistant: &Assistant| {
        access::authenticate(&app.core, &(&assistant.access_token).into(), &audience).await.unwrap()
    };
    let in_person = async |assistant: &Assistant| {
        let caller = through(assistant).await;
        access::member(&app.core, caller.user.unwrap(), Proof::Password, caller.workspace).await.unwrap()
    };
    let mut table = format!("{:44}low       medium    high      critical\n", "The widest response of");
    let mut assistants = Vec::new();
    for role in ["viewer", "member", "admin", "owner"] {
        let person = if role == "owner" { app.owner().clone() } else { app.member(role).await };
        let assistant = person.connect("operate", "high").await;
        table += &row(role, &in_person(&assistant).await);
        table += &row(&format!("{role}'s connection, ceiling high"), &through(&assistant).await);
        assistants.push(assistant);
    }
    for (access, ceiling) in [("operate", "medium"), ("operate", "low"), ("operate", "none"), ("read", "high")] {
        let assistant = app.owner().connect(access, ceiling).await;
        table += &row(&format!("owner's connection, {access}, ceiling {ceiling}"), &through(&assistant).await);
    }
    app.admin("set-member --workspace $W --email admin@example.com --max-risk medium --max-response once")
        .succeeds()
        .await;
    table += &row("admin capped at medium, once", &in_person(&assistants[2]).await);
    table += &row("  their connection", &through(&assistants[2]).await);
    app.admin("set-policy --workspace $W --connection-max-risk low --connection-max-response workspace")
        .succeeds()
        .await;
    table += &row("workspace cap low, workspace: member's", &through(&assistants[1]).await);
    table += &row("  owner's connection", &through(&assistants[3]).await);
    table += &row("  owner", &in_person(&assistants[3]).await);
    insta::assert_snapshot!(table, @r"
    The widest response of                      low       medium    high      critical
    viewer                                      -         -         -         -
    viewer's connection, ceiling high           -         -         -         -
    member                                      session   session   session   deny
    member's connection, ceiling high           session   session   session   deny
    admin                                       workspace workspace workspace once
    admin's connection, ceiling high            session   session   session   deny
    owner                                       workspace workspace workspace once
    owner's connection, ceiling high            session   session   session   deny
    owner's connection, operate, ceiling medium session   session   deny      deny
    owner's connection, operate, ceiling low    session   deny      deny      deny
    owner's connection, operate, ceiling none   deny      deny      deny      deny
    owner's connection, read, ceiling high      -         -         -         -
    admin capped at medium, once                once      once      deny      deny
      their connection                          once      once      deny      deny
    workspace cap low, workspace: member's      session   deny      deny      deny
      owner's connection                        workspace deny      deny      deny
      owner                                     workspace workspace workspace once
    ");
}

#[tokio::test]
async fn a_response_above_the_limit_is_refused_with_the_page() {
    let (app, _link, assistant) = office().await;
    let trusted = app.owner().connect("operate", "high").await;
    let (high, critical) = (ask(&assistant, DESK.into(), HIGH).await, ask(&trusted, DESK.into(), CRITICAL).await);
    for (asked, response) in [(&high, "device"), (&critical, "once")] {
        let arguments = json!({"approvalId": asked["approval"]["approvalId"], "response": response});
        assert_has(&trusted.refusal("respond_to_approval", arguments).await, asked["approval"]["url"].str());
    }
    let page = format!("/approvals/{}", critical["approval"]["approvalId"].str());
    app.member("member").await.post(&page, &[("response", "once")]).await.is(403);
    app.owner().post(&page, &[("response", "session")]).await.is(403);
    assert_eq!(app.audit("approval.decided").await, [] as [Value; 0]);
    app.owner().decide(&critical["approval"], "once").await;
    assert_includes(&app.audit("approval.decided").await[0], json!({"risk": "critical", "via": "person"}));
}

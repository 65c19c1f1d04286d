use super::*;

const ROUNDS: usize = 15;

#[tokio::test]
async fn of_two_deciders_on_two_nodes_exactly_one_wins() {
    let (app, mut link, assistant) = office().await;
    let here = app.owner().connect("operate", "high").await;
    let there = app.member("admin").await.connect("operate", "high").await.on(&app.add_node().await);
    for round in 0..ROUNDS {
        let id = ask(&assistant, DESK.into(), HIGH).await["approval"]["approvalId"].take();
        let says = async |decider: &Assistant, response| {
            let reply = decider.attempt("respond_to_approval", json!({"approvalId": id, "response": response})).await;
            reply.is(200).json()["result"]["isError"] != true
        };
        let (allower, denier) = if round % 2 == 0 { (&here, &there) } else { (&there, &here) };
        let (allowed, denied) = tokio::join!(says(allower, "session"), says(denier, "deny"));
        assert_ne!(allowed, denied);
        assert_eq!(link.claim(id.str().parse().unwrap(), Uuid::new_v4()).await, allowed);
    }
    let decisions = app.audit("approval.decided").await;
    assert_eq!(decisions.len(), ROUNDS);
    assert_eq!(
        app.audit("rule.added").await.len(),
        decisions.iter().filter(|row| row["response"] == "session").count()
    );
}

#[tokio::test]
async fn a_decision_that_races_its_own_revocation_leaves_nothing_behind() {
    let (app, mut link, assistant) = office().await;
    for round in 0..ROUNDS {
        let decider = app.owner().connect("operate", "high").await;
        let asked = ask(&assistant, DESK.into(), HIGH).await;
        let id = &asked["approval"]["approvalId"];
        let revoke = app.owner().get("/settings/remote-mcp").await.form("/revoke");
        let decide = async {
            tokio::time::sleep(std::time::Duration::from_millis(round as u64)).await;
            decider.attempt("respond_to_approval", json!({"approvalId": id, "response": "session"})).await
        };
        let (revoked, _) = tokio::join!(app.owner().submit(revoke), decide);
        revoked.is(303);
        assert!(!link.claim(id.str().parse().unwrap(), Uuid::new_v4()).await);
        assert_eq!(fate(&assistant, session_of(&asked), HIGH).await, "waits");
    }
}

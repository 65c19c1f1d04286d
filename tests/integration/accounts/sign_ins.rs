use super::OWNER;
use crate::support::*;

const ACCOUNT: &str = "/settings/account";
const EDGE: &str = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 Edg/140.0.0.0";

async fn signed_in_with(app: &App, user_agent: &str) -> Person {
    let person = Person::anonymous(app);
    let form = person.get("/sign-in").await.form("/sign-in").set("email", OWNER).set("password", PASSWORD);
    person.send(app.post("/sign-in").header("user-agent", user_agent).fields(&form.fields)).await.is(303);
    person
}

#[tokio::test]
async fn people_see_and_end_their_own_sign_ins_and_nobody_elses() {
    let app = App::start().await;
    let (owner, member) = (app.owner(), app.member("member").await);
    let (script, desktop) = (signed_in_with(&app, "<b>script</b>").await, signed_in_with(&app, EDGE).await);
    let page = owner.get(ACCOUNT).await;
    assert_eq!(page.select("#sign-ins strong"), ["Unknown browser", "Edge on Windows", "<b>script</b>"]);
    assert_has(
        &page.select("#sign-ins li")[1],
        "Signed in just now with a password. Last used just now from 127.0.0.1.",
    );

    let end = page.form("/end");
    member.post(&end.action, &[]).await.is(303);
    member.post(&format!("{ACCOUNT}/sign-ins/end-others"), &[]).await.is(303);
    assert!(desktop.is_signed_in().await);
    owner.submit(end).await.is(303);
    assert!(!desktop.is_signed_in().await && script.is_signed_in().await);
    owner.submit(page.form("/end-others")).await.is(303);
    assert!(!script.is_signed_in().await && owner.is_signed_in().await && member.is_signed_in().await);

    app.admin("remove-member --workspace $W --email member@example.com").succeeds().await;
    member.get(ACCOUNT).await.is(200).says("This browser");
}

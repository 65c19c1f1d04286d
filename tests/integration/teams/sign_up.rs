use belayer::domain::accounts::sign_up::SignUp;
use time::Duration;

use super::*;

const ADA: &str = "ada@example.com";

fn open(inbox: &Inbox) -> impl Fn(&mut Settings) + 'static {
    let mailer = inbox.mailer();
    move |settings| (settings.domain.mail, settings.domain.sign_up) = (Some(mailer.clone()), SignUp::Open)
}

#[tokio::test]
async fn an_account_exists_only_once_its_mailed_link_is_used() {
    let inbox = Inbox::start().await;
    let app = App::with(open(&inbox)).await;
    let (ada, owner) = (Person::anonymous(&app), &app.owner().email);
    let ask = async |email: &str| ada.submit(ada.get("/sign-up").await.form("/sign-up").set("email", email)).await;
    assert_eq!(ask(owner).await.is(200).text().replace(owner, ADA), ask(ADA).await.is(200).text());
    assert_eq!(inbox.next_for(owner).await.link(), format!("{}/sign-in", app.url));
    ask("nobody").await.is(400).says("not an email address");

    let late = inbox.next_for(ADA).await;
    app.pass(Duration::HOUR).await;
    ada.get(late.link()).await.is(404).says("has expired");
    for status in [200, 200, 200, 429] {
        ask(ADA).await.is(status);
    }
    let form = ada.get(inbox.next_for(ADA).await.link()).await.form("/finish").set("password", PASSWORD);
    assert_eq!(value(&app, "SELECT count(*) FROM users").await, "1");

    let welcome = ada.follow(ada.submit(form.clone()).await).await;
    ada.follow(ada.submit(welcome.form("/workspaces/new").set("name", "Ada’s")).await).await.is(200).says("Ada’s");
    ada.submit(form).await.is(404).says("has been used");
    ada.get(inbox.next_for(ADA).await.link()).await.is(404);
}

#[tokio::test]
async fn sign_up_needs_mail_and_waits_for_the_operators_own_account() {
    let app = App::before_setup(open(&Inbox::start().await)).await;
    Person::anonymous(&app).post("/sign-up", &[("email", ADA)]).await.is(404);
    let serve = app.belayer(&["serve", "--listen", "127.0.0.1:0"]).env("BELAYER_SIGN_UP", " Open");
    assert_has(&serve.fails().await, "BELAYER_SMTP_URL");
}

use time::Duration;

use super::*;

const ADA: &str = "ada@example.com";
const NOTICES: &str = "/settings/notifications/email";

async fn try_inviting(inviter: &Person, email: &str, role: &str) -> Reply {
    inviter.submit(inviter.get(MEMBERS).await.form("/invite").set("email", email).force("role", role)).await
}

/// The link that the inviter can copy.
pub async fn invite(inviter: &Person, email: &str, role: &str) -> String {
    try_inviting(inviter, email, role).await.is(200).select(".copyable pre").remove(0)
}

/// Chooses a password for a link, whether or not its page offers that.
async fn try_joining(person: &Person, link: &str) -> Reply {
    person.post("/invitations/sign-up", &[("token", link.rsplit('=').next().unwrap()), ("password", PASSWORD)]).await
}

pub async fn join(app: &App, link: &str) -> Person {
    let person = Person::anonymous(app);
    let form = person.get(link).await.form("/invitations/sign-up").set("password", PASSWORD);
    person.follow(person.submit(form).await).await.is(200).says("Devices");
    person
}

#[tokio::test]
async fn only_the_mailed_link_makes_an_account_and_no_reply_says_who_has_one() {
    let (app, inbox) = App::with_mail().await;
    let (outsider, stranger) = (app.outsider().await, Person::anonymous(&app));
    let form = app.owner().get(MEMBERS).await.form("/invite").set("email", " Ada@Example.com").set("tags", "shop");
    let copied = app.owner().submit(form).await.is(200).select(".copyable pre").remove(0);
    let known = invite(app.owner(), &outsider.email, "member").await;
    let as_for_ada = |reply: Reply| (reply.status, reply.text().replace(&outsider.email, ADA));
    assert_eq!(as_for_ada(stranger.get(&known).await), as_for_ada(stranger.get(&copied).await));
    let refused = as_for_ada(try_joining(&stranger, &copied).await);
    assert_eq!((refused.0, &refused), (403, &as_for_ada(try_joining(&stranger, &known).await)));

    let accept = outsider.get(&known).await.form("/invitations/accept");
    let for_ada = accept.clone().force("token", copied.rsplit('=').next().unwrap());
    outsider.submit(for_ada).await.is(403).says("is for ada@example.com");
    assert_has(&outsider.follow(outsider.submit(accept).await).await.select("summary")[0], "Acme");

    let mail = inbox.next_for(ADA).await;
    let short = stranger.get(mail.link()).await.form("/invitations/sign-up").set("password", "short");
    stranger.submit(short).await.is(400).says("too short");
    join(&app, mail.link()).await.post(NOTICES, &[("notices", "brief")]).await.is(303);
    assert_includes(
        &listed(&app, ADA).await,
        json!({"role": "member", "deviceTags": ["shop"], "emailConfirmed": true}),
    );
    for spent in [mail.link(), &copied, &known] {
        stranger.get(spent).await.is(404).says("has been used");
    }
    try_inviting(app.owner(), ADA, "admin").await.is(409).says("already a member");
    assert_includes(&app.audit("invitation.accepted").await[1], json!({"actor": ADA, "invitedBy": app.owner().email}));
}

#[tokio::test]
async fn an_address_claimed_by_a_copied_link_gets_nothing_and_yields_to_its_owner() {
    let inbox = Inbox::start().await;
    let mailer = std::rc::Rc::new(std::cell::RefCell::new(None));
    let setting = mailer.clone();
    let app = App::with(move |settings| settings.domain.mail = setting.borrow().clone()).await;
    let outsider = app.outsider().await;
    let elsewhere = invite(&outsider, ADA, "member").await;
    try_joining(&Person::anonymous(&app), &elsewhere).await.is(403).says("operator");

    let squatter = join(&app, &invite(app.owner(), ADA, "owner").await).await;
    let honest = join(&app, &invite(app.owner(), "bo@example.com", "member").await).await;
    app.owner().get(MEMBERS).await.says("address not confirmed");
    squatter.post("/workspaces/new", &[("name", "Mine")]).await.is(403).says("confirmed email");
    let add =
        |email: &str| app.admin(&format!("add-member --workspace {} --email {email} --role admin", outsider.workspace));
    assert_has(&add(ADA).fails().await, "not confirmed");

    // The operator sets mail up.
    mailer.replace(Some(inbox.mailer()));
    let (node, passing) = (app.add_node().await, app.add_node().await);
    Person::anonymous(&passing).post("/forgot-password", &[("email", ADA)]).await.is(303);
    passing.stop().await;
    assert_eq!(value(&app, "SELECT count(*) FROM password_resets").await, "0");
    squatter.on(&node).post(NOTICES, &[("notices", "full")]).await.is(403).says("not confirmed");
    invite(&outsider.on(&node), ADA, "member").await;
    let link = inbox.next_for(ADA).await.link().to_owned();
    Person::anonymous(&app).get(&link).await.says("without having confirmed it");
    let ada = join(&app, &link).await;
    assert!(!ada.get("/devices").await.says("Elsewhere").text().contains("Acme"));
    assert!(!squatter.get("/devices").await.says("@unconfirmed.invalid").text().contains("Elsewhere"));
    assert_eq!(app.audit("member.address_released").await[0]["address"], ADA);

    invite(&outsider.on(&node), "bo@example.com", "member").await;
    let accept = honest.get(inbox.next_for("bo@example.com").await.link()).await.form("/invitations/accept");
    honest.submit(accept).await.is(303);
    honest.on(&node).post(NOTICES, &[("notices", "full")]).await.is(303);
    assert_has(&app.admin("release-email --email bo@example.com").fails().await, "is confirmed");

    for email in ["cy@example.com", "di@example.com"] {
        join(&app, &invite(app.owner(), email, "viewer").await).await;
    }
    app.admin("confirm-email --email cy@example.com").succeeds().await;
    add("cy@example.com").succeeds().await;
    app.admin("release-email --email di@example.com").succeeds().await;
    app.admin("create-user --email di@example.com --password-stdin").input(PASSWORD).succeeds().await;
}

#[tokio::test]
async fn an_invitation_dies_with_time_or_its_inviters_right() {
    let app = App::start().await;
    let (owner, admin, stranger) = (app.owner(), app.member("admin").await, Person::anonymous(&app));
    let is_open = async |link: &str| stranger.get(link).await.status == 200;
    let set_role = async |role| edit(&app, owner, &admin.email, &[("role", role)]).await.is(303).status;
    try_inviting(&admin, ADA, "owner").await.is(403);

    set_role("owner").await;
    let (as_owner, as_admin) = (invite(&admin, ADA, "owner").await, invite(&admin, "bo@example.com", "admin").await);
    set_role("admin").await;
    assert!(!is_open(&as_owner).await && is_open(&as_admin).await);
    set_role("member").await;
    set_role("admin").await;
    assert!(!is_open(&as_admin).await);
    let of_removed = invite(&admin, ADA, "viewer").await;
    owner.submit(owner.get(&page_of(&app, &admin.email).await).await.form("/remove")).await.is(303);
    assert!(!is_open(&of_removed).await);

    let (replaced, withdrawn) = (invite(owner, ADA, "admin").await, invite(owner, ADA, "viewer").await);
    assert!(!is_open(&replaced).await && is_open(&withdrawn).await);
    owner.submit(owner.get(MEMBERS).await.form("/withdraw")).await.is(303);
    try_joining(&stranger, &withdrawn).await.is(404);
    assert_eq!(app.audit("invitation.withdrawn").await.len(), 4);

    let late = invite(owner, ADA, "viewer").await;
    app.pass(Duration::days(7)).await;
    try_joining(&stranger, &late).await.is(404).says("has expired");
    assert_eq!(value(&app, "SELECT count(*) FROM users").await, "2");
}

#[tokio::test]
async fn two_who_race_for_the_last_seat_leave_one_account_and_one_invitation() {
    let app = App::start().await;
    app.admin("set-plan --workspace $W --max-members 2").succeeds().await;
    let links = [invite(app.owner(), ADA, "member").await, invite(app.owner(), "bo@example.com", "member").await];
    let (ada, bo) = (Person::anonymous(&app), Person::anonymous(&app));
    let (first, second) = tokio::join!(try_joining(&ada, &links[0]), try_joining(&bo, &links[1]));
    let (won, lost, link) = if first.status == 303 { (first, second, &links[1]) } else { (second, first, &links[0]) };
    won.is(303);
    lost.is(403).says("limit of 2 members");
    assert_eq!(value(&app, "SELECT count(*) FROM users").await, "2");
    try_inviting(app.owner(), "cy@example.com", "viewer").await.is(403).says("limit of 2 members");

    app.admin("set-plan --workspace $W --max-members 3").succeeds().await;
    join(&app, link).await;
}

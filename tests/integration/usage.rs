//! Settings → Usage.

use crate::support::*;

#[tokio::test]
async fn admins_see_everyones_tokens_and_members_their_own() {
    let app = App::start().await;
    let (member, outsider) = (app.member("member").await, app.outsider().await);
    app.owner().get("/settings/usage").await.says("No tokens in this month").says("No limit");
    app.admin("set-plan --workspace $W --monthly-tokens 2000000").succeeds().await;
    let spend = "INSERT INTO model_usage (workspace_id, day, person, client, own_model, tokens) VALUES
        ($1::uuid, '2024-01-31', 'owner@example.com', 'Console', false, 7),
        ($1::uuid, '2024-02-01', 'owner@example.com', '<b>App</b>', false, 1200000),
        ($1::uuid, '2024-02-29', 'owner@example.com', 'Console', true, 500),
        ($1::uuid, '2024-02-29', 'member@example.com', 'Console', false, 3000),
        ($1::uuid, '2024-03-01', 'member@example.com', 'Console', false, 9)";
    sqlx::query(spend).bind(app.workspace()).execute(app.core.db.pool()).await.unwrap();

    let february = "/settings/usage?month=2024-02";
    let page = app.owner().get(february).await;
    page.says("Usage in February 2024").says("1,203,500").says("1,203,000 of 2,000,000").says("Month before");
    assert_eq!(page.select("#days tbody tr > *"), ["1 February", "1,200,000", "0", "29 February", "3,000", "500"]);
    assert_eq!(page.select("svg title"), ["1 February: 1,200,000", "29 February: 3,500"]);
    assert_eq!(page.select("rect.plan[height='120'], rect.own[height='1']").len(), 2);
    assert_eq!(page.select("#people tbody th"), ["owner@example.com", "member@example.com"]);
    assert_eq!(page.select("#clients tbody tr > *"), ["<b>App</b>", "1,200,000", "0", "Console", "3,000", "500"]);

    let page = member.get(february).await;
    assert_eq!(page.select("tbody tr > *"), ["29 February", "3,000", "Console", "3,000"]);
    assert_eq!(page.select("[aria-label=Months] a[href*='month=2024-03'], [rel=prev]"), ["Month after"]);
    outsider.get(february).await.says("No tokens in this month");
    for month in ["2024-13", "February", "-9999-01"] {
        member.get(&format!("/settings/usage?month={month}")).await.is(400).says("written like");
    }
    member.get("/settings/usage?month=9999-12").await.is(200);
}

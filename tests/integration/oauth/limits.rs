//! Whom each rate limit counts against.

use std::hash::Hash;
use std::net::IpAddr;

use belayer::infra::rate_limit::RateLimit;
use uuid::Uuid;

use super::*;

/// The refusal that `request` gets while others keep the allowance of `key` used up.
async fn crowded_out(limit: &RateLimit, key: impl Hash, request: impl AsyncFn() -> Reply) -> Reply {
    let crowd = async {
        loop {
            while limit.check(&key).is_ok() {}
            tokio::task::yield_now().await;
        }
    };
    let refusal = async {
        let mut last = None;
        eventually("the request is limited", async || last.insert(request().await).status == 429).await;
        last.unwrap()
    };
    tokio::select! { reply = refusal => reply, never = crowd => never }
}

fn address(text: &str) -> IpAddr {
    text.parse().unwrap()
}

async fn register_via(node: &Node, hops: &str) -> Reply {
    let request = node.post("/oauth/register").header("x-forwarded-for", hops);
    request.json(&json!({"redirect_uris": [REDIRECT_URI]})).fetch().await
}

async fn metadata_via(node: &Node) -> Reply {
    node.get("/.well-known/oauth-authorization-server").header("x-forwarded-host", "other.example").fetch().await
}

#[tokio::test]
async fn a_busy_connection_is_slowed_without_losing_its_tokens_or_slowing_its_neighbour() {
    let app = App::start().await;
    let busy = app.owner().connect("operate", "low").await;
    let id: Uuid = app.admin("list-connections --workspace $W").lines().await[0]["connectionId"].str().parse().unwrap();
    let neighbour = connected(app.owner(), busy.clone()).await;

    let slowed = crowded_out(&app.core.rates.grants_by_connection, id, async || busy.refresh().await).await;
    assert_eq!(slowed.json()["error"], "temporarily_unavailable");
    assert_eq!(slowed.header("retry-after"), "1");
    neighbour.refresh().await.is(200);
    let slowed = crowded_out(&app.core.rates.calls_by_connection, id, async || whoami(&busy).await).await;
    assert_eq!((slowed.header("retry-after"), slowed.header("www-authenticate")), ("1", ""));
    whoami(&neighbour).await.is(200);
    owners_page(&app).await.says("A call was refused. The app sent too many requests.");

    app.pass(1.hours()).await;
    eventually("the refresh goes through", async || busy.refresh().await.status == 200).await;
}

#[tokio::test]
async fn forwarded_headers_are_ignored_from_anyone_but_a_proxy() {
    let app = App::start().await;
    let (rates, peer, assistant) = (&app.core.rates, address("127.0.0.1"), Assistant::register(&app).await);
    assert_eq!(metadata_via(&app).await.is(200).json()["issuer"], app.url);
    crowded_out(&rates.registrations_by_address, peer, async || register_via(&app, "198.51.100.7").await).await;
    let authorize =
        async || app.get(&assistant.authorize_url()).header("x-forwarded-for", "198.51.100.7").fetch().await;
    crowded_out(&rates.authorizations_by_address, peer, authorize).await.says("Try again in");
}

#[tokio::test]
async fn behind_a_proxy_the_limit_follows_the_address_that_the_proxy_saw() {
    let app = App::with(|settings| settings.web.trusted_proxies = vec!["127.0.0.1/32".parse().unwrap()]).await;
    metadata_via(&app).await.is(403).says("other.example");
    for (key, hops) in [("198.51.100.7", "192.0.2.1, 198.51.100.7"), ("2001:db8::", "2001:db8::5")] {
        let limit = &app.core.rates.registrations_by_address;
        crowded_out(limit, address(key), async || {
            register_via(&app, &format!("{key}, 203.0.113.9")).await.is(201);
            register_via(&app, hops).await
        })
        .await;
    }
}

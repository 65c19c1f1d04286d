//! Finding an issuer's keys, and keeping up with them.

use belayer::infra::clock::Clock;
use belayer::infra::issuer::{Fault, Issuer};
use belayer::infra::jwt::Fault::UnknownKey;
use futures_util::future::join_all;
use time::Duration;

use super::provider::{CLIENT_ID, Idp, OIDC_PATH};
use crate::support::*;

/// Checks a token this many seconds into the test.
fn checker(issuer: Issuer) -> impl AsyncFn(&str, i64) -> Result<(), Fault> {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let start = Clock::default().now();
    async move |token, at| issuer.verify(&http, token, &[CLIENT_ID], start + Duration::seconds(at)).await.map(drop)
}

#[tokio::test]
async fn keys_are_fetched_seldom_follow_a_rotation_and_outlast_an_outage() {
    let idp = Idp::start().await;
    let check = checker(idp.settings().issuer);
    let fetches = || idp.state().visits.iter().filter(|path| *path == "/keys").count();
    let rotated = || {
        idp.rotate();
        idp.token(&json!({}))
    };

    for expected in 1..=2 {
        let token = rotated();
        assert!(join_all((0..20).map(|_| check(&token, 0))).await.iter().all(Result::is_ok));
        assert_eq!(fetches(), expected);
    }
    let third = rotated();
    assert_eq!((check(&third, 29).await, fetches()), (Err(UnknownKey.into()), 2));
    assert_eq!((check(&third, 30).await, fetches()), (Ok(()), 3));

    idp.state().is_down = true;
    assert_eq!((check(&third, 3600).await, check(&third, 3629).await, fetches()), (Ok(()), Ok(()), 4));
    assert!(matches!(check(&rotated(), 3629).await, Err(Fault::Unreachable(_))));
    assert_eq!(check(&third, 3629).await, Ok(()));

    // A withdrawn key stops working even if no token ever names its successor.
    idp.state().is_down = false;
    assert_eq!(check(&third, 3660).await, Err(UnknownKey.into()));
}

#[tokio::test]
async fn keys_are_found_by_either_kind_of_metadata_or_by_their_own_url() {
    const OAUTH_PATH: &str = "/.well-known/oauth-authorization-server/tenant";
    let idp = Idp::start().await;
    let token = idp.token(&json!({}));
    let with = async |name: &str, keys: Option<&str>| checker(Issuer::new(name, keys).unwrap())(&token, 0).await;
    assert_eq!(with(&format!("\u{feff} {}.well-known/openid-configuration\r\n", idp.issuer), None).await, Ok(()));

    let metadata = idp.state().documents.remove(OIDC_PATH).unwrap();
    assert_has(&with(&idp.issuer, None).await.unwrap_err().to_string(), "404");
    assert_eq!(with(&idp.issuer, metadata["jwks_uri"].as_str()).await, Ok(()));
    idp.state().documents.insert(OAUTH_PATH, metadata.clone());
    assert_eq!(with(&idp.issuer, None).await, Ok(()));

    for (name, value, cause) in
        [("issuer", "https://other.example", "another issuer"), ("jwks_uri", "keys", "https://")]
    {
        let mut spoiled = metadata.clone();
        spoiled[name] = value.into();
        idp.state().documents.insert(OAUTH_PATH, spoiled);
        assert_has(&with(&idp.issuer, None).await.unwrap_err().to_string(), cause);
    }
}

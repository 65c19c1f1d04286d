//! Which of an issuer's tokens get in.

use belayer::infra::clock::Clock;
use belayer::infra::secrets::base64url;
use jsonwebtoken::{Algorithm, EncodingKey};

use super::home::{Home, RESOURCE};
use super::{ISSUER_METADATA, RESOURCE_METADATA, announce};
use crate::sso::provider::OIDC_PATH;
use crate::support::*;

#[tokio::test]
async fn each_kind_of_bad_token_is_challenged_before_the_body_is_read() {
    let home = Home::new().await;
    let bridge = home.serve(&[]).await;
    let now = Clock::default().now().unix_timestamp();
    let sound = json!({"iss": home.idp.issuer, "aud": RESOURCE, "sub": "ada", "exp": now + 3600});
    let unsigned = format!("{}.{}.", base64url(r#"{"alg":"none"}"#), base64url(sound.to_string()));
    let (ada, stranger) = (home.token(json!({})), home.token(json!({"sub": "stranger"})));
    let altered = format!("{}.{}", ada.rsplit_once('.').unwrap().0, stranger.rsplit_once('.').unwrap().1);
    for (token, cause) in [
        ("opaque".into(), "not a signed JWT"),
        (unsigned, "not a signed JWT"),
        (home.token(json!({"padding": "x".repeat(20_000)})), "not a signed JWT"),
        (Key::of(Algorithm::HS256, EncodingKey::from_secret(b"secret").unwrap()).sign(&sound), "private key"),
        (Key::new().sign(&sound), "none of the issuer's keys"),
        (altered, "none of the issuer's keys"),
        (home.token(json!({"iss": home.idp.issuer.trim_end_matches('/')})), "(iss)"),
        (home.token(json!({"iss": null})), "(iss)"),
        (home.token(json!({"aud": "https://home.example.com"})), "(aud)"),
        (home.token(json!({"aud": format!("{RESOURCE}/other")})), "(aud)"),
        (home.token(json!({"aud": null})), "(aud)"),
        (home.token(json!({"exp": now - 120})), "expired"),
        (home.token(json!({"exp": null})), "(exp)"),
        (home.token(json!({"nbf": now + 3600})), "(nbf)"),
        (home.token(json!({"sub": null})), "(sub)"),
        (home.token(json!({"sub": ""})), "(sub)"),
    ] {
        let refused = bridge.call(&token, "ping").await;
        assert_has(refused.is(401).says(cause).header("www-authenticate"), "error=\"invalid_token\"");
        assert_has(&announce(&bridge, &token).await.0, "401");
    }
    bridge.call(&home.token(json!({"aud": ["another", RESOURCE]})), "ping").await.is(200).says("pong");
}

#[tokio::test]
async fn only_listed_subjects_get_in_and_an_empty_list_is_nobody() {
    let home = Home::new().await;
    let bridge = home.serve(&[]).await;
    bridge.call(&home.token(json!({"sub": "grace"})), "ping").await.is(200).says("pong");
    for subject in ["Ada", "ada ", "ada, grace", "stranger\nforged line"] {
        let token = home.token(json!({"sub": subject}));
        let refused = bridge.call(&token, "ping").await;
        assert_eq!(refused.is(403).says("MCP_BRIDGE_ALLOWED_SUBJECTS").header("www-authenticate"), "");
        assert_has(&announce(&bridge, &token).await.0, "403");
    }
    bridge.logs("stranger forged line").await;

    let closed = home.serve(&[("ALLOWED_SUBJECTS", " , ")]).await;
    closed.logs("nobody gets in").await;
    closed.call(&home.token(json!({})), "ping").await.is(403);
}

#[tokio::test]
async fn an_issuer_that_is_down_does_not_sign_anyone_out() {
    let home = Home::new().await;
    home.idp.state().is_down = true;
    let (bridge, token) = (home.serve(&[]).await, home.token(json!({})));
    let refused = bridge.call(&token, "ping").await;
    assert_eq!((refused.is(503).header("retry-after"), refused.header("www-authenticate")), ("5", ""));
    bridge.logs("502").await;
    bridge.get(ISSUER_METADATA).fetch().await.is(503);
    bridge.get(RESOURCE_METADATA).fetch().await.is(200).says(&home.idp.issuer);

    home.idp.state().is_down = false;
    eventually("the keys are fetched", async || bridge.call(&token, "ping").await.status == 200).await;
    home.idp.state().is_down = true;
    bridge.call(&token, "ping").await.is(200);
}

#[tokio::test]
async fn keys_at_their_own_url_need_no_metadata_and_follow_a_rotation() {
    let home = Home::new().await;
    let metadata = home.idp.state().documents.remove(OIDC_PATH).unwrap();
    let (bridge, old) = (home.serve(&[("JWKS_URL", metadata["jwks_uri"].str())]).await, home.token(json!({})));
    bridge.call(&old, "ping").await.is(200);
    home.idp.rotate();
    bridge.call(&home.token(json!({})), "ping").await.is(200);
    bridge.call(&old, "ping").await.is(401);
    bridge.get(RESOURCE_METADATA).fetch().await.is(200).says(&home.idp.issuer);
    assert!(home.idp.state().visits.iter().all(|path| path == "/keys"));
}

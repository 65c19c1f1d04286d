//! `belayer bridge` alone, as a resource server for an outside issuer.

mod home;
mod settings;
mod tokens;

use home::{Bridge, Home, RESOURCE, call};
use reqwest::Method;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::sso::provider::OIDC_PATH;
use crate::support::*;

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
const ISSUER_METADATA: &str = "/.well-known/oauth-authorization-server";

/// Sends a call's headers without its body, and returns the first line of the answer.
async fn announce(bridge: &Bridge, token: &str) -> (String, BufReader<TcpStream>) {
    let mut stream = BufReader::new(TcpStream::connect(&bridge.address).await.unwrap());
    let length = call("ping").to_string().len();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nHost: home.example.com\r\nAuthorization: Bearer {token}\r\n\
         Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut status = String::new();
    tokio::time::timeout(PATIENCE, stream.read_line(&mut status)).await.expect("no answer").unwrap();
    (status, stream)
}

fn names(tools: &Value) -> Vec<&str> {
    let mut names = tools.each("name");
    names.sort_unstable();
    names
}

#[tokio::test]
async fn a_client_finds_the_issuer_from_the_mcp_url() {
    let home = Home::new().await;
    let mut with_pkce = home.idp.state().documents[OIDC_PATH].clone();
    with_pkce["code_challenge_methods_supported"] = json!(["S256"]);
    home.idp.state().documents.insert("/.well-known/oauth-authorization-server/tenant", with_pkce.clone());
    let bridge = home.serve(&[("ISSUER", home.idp.issuer.trim_end_matches('/'))]).await;
    assert!(bridge.address.starts_with("127.0.0.1:"), "{}", bridge.address);

    let challenged = bridge.request(Method::POST, "/mcp").header("origin", "https://claude.ai").fetch().await;
    let challenge = format!("Bearer resource_metadata=\"https://home.example.com{RESOURCE_METADATA}/mcp\"");
    assert_eq!(challenged.is(401).header("www-authenticate"), challenge);
    assert_eq!(challenged.header("access-control-allow-origin"), "https://claude.ai");
    assert_has(challenged.header("access-control-expose-headers"), "WWW-Authenticate");

    for suffix in ["", "/mcp", "/mcp/"] {
        let found = bridge.get(&format!("{RESOURCE_METADATA}{suffix}")).fetch().await;
        assert_includes(
            &found.is(200).json(),
            json!({"resource": RESOURCE, "authorization_servers": [home.idp.issuer]}),
        );
        assert_eq!(found.header("access-control-allow-origin"), "*");
    }
    assert_eq!(bridge.get(ISSUER_METADATA).fetch().await.is(200).json(), with_pkce);
    for path in ["/mcp", RESOURCE_METADATA, ISSUER_METADATA] {
        let asking = bridge.request(Method::OPTIONS, path).header("origin", "https://claude.ai");
        let allowed = asking.header("access-control-request-headers", "authorization").fetch().await;
        assert_eq!(allowed.is(204).header("access-control-allow-headers"), "authorization");
    }
    bridge.get(&format!("{RESOURCE_METADATA}/other")).fetch().await.is(404);
    bridge.get("/").fetch().await.is(404).says(RESOURCE);
}

#[tokio::test]
async fn it_answers_only_under_its_own_names_and_paths() {
    let home = Home::new().await;
    let token = home.token(json!({}));
    let ping =
        |bridge: &Bridge, header, value| bridge.post("/mcp", &token, &call("ping")).header(header, value).fetch();
    let bridge = home.serve(&[]).await;
    for host in ["home.example.com", "HOME.example.com.:443", "localhost:18793", "[::1]"] {
        ping(&bridge, "host", host).await.is(200);
    }
    for host in ["other.example", "home.example.com.other.example", "other.example@home.example.com"] {
        ping(&bridge, "host", host).await.is(403).says("MCP_BRIDGE_ALLOWED_HOSTS");
        bridge.get(RESOURCE_METADATA).header("host", host).fetch().await.is(403);
    }
    ping(&bridge, "origin", "https://other.example").await.is(403);

    let resource = "https://Home.example.com:443/house/mcp";
    let bridge = home.serve(&[("ALLOWED_HOSTS", "127.0.0.1:18793, Inner.example,"), ("RESOURCE", resource)]).await;
    ping(&bridge, "host", "home.example.com").await.is(403);
    let refused = ping(&bridge, "host", "inner.example").await;
    assert_has(refused.is(401).header("www-authenticate"), &format!("{RESOURCE_METADATA}/house/mcp\""));
    bridge.get(&format!("{RESOURCE_METADATA}/house/mcp")).fetch().await.is(200).says(resource);
    for (path, audience) in [("/house/mcp", resource), ("/mcp/", "https://home.example.com/house/mcp")] {
        bridge.post(path, &home.token(json!({"aud": audience})), &call("ping")).fetch().await.is(200).says("pong");
    }
}

#[tokio::test]
async fn only_ping_is_offered_until_it_is_paired_and_then_each_client_gets_its_own_tools() {
    let home = Home::new().await;
    let mut file = Home::tools();
    file["clientTools"] = json!({"chat": ["lights", "goodnight"], "watch": ["lights"]});
    home.write("tools.json", &file.to_string(), 0o644);
    let chat = home.token(json!({}));

    let unpaired = home.serve(&[]).await;
    unpaired.logs("belayer bridge pair").await;
    assert_eq!(names(&unpaired.tools(&chat).await), ["ping"]);
    unpaired.call(&chat, "ping").await.is(200).says("pong 2");
    unpaired.call(&chat, "lights").await.says("There is no tool");

    home.pair().await;
    let bridge = home.serve(&[]).await;
    assert_eq!(names(&bridge.tools(&chat).await), ["goodnight", "lights", "ping"]);
    bridge.call(&chat, "goodnight").await.is(200).says("porter ran goodnight");
    for (claims, offered) in [
        (json!({"client_id": "watch"}), &["lights", "ping"][..]),
        (json!({"client_id": null, "azp": "watch"}), &["lights", "ping"]),
        (json!({"client_id": "unlisted", "azp": "chat"}), &["ping"]),
        (json!({"client_id": null}), &["ping"]),
    ] {
        let token = home.token(claims);
        assert_eq!(names(&bridge.tools(&token).await), offered);
        bridge.call(&token, "goodnight").await.says("There is no tool");
    }
    assert!(!bridge.logs("goodnight").await.contains(&chat));
}

#[tokio::test]
async fn a_flood_of_changes_is_slowed_and_holds_up_nothing_else() {
    let home = Home::new().await;
    home.pair().await;
    let (bridge, ada) = (home.serve(&[]).await, home.token(json!({})));
    let mut served = 0;
    let refused = loop {
        let reply = bridge.call(&ada, "goodnight").await;
        if reply.status != 200 || served == 500 {
            break reply;
        }
        served += 1;
    };
    assert!(served >= 60 && refused.is(429).header("retry-after").parse::<u8>().is_ok(), "{served}");
    bridge.call(&ada, "lights").await.is(200).says("porter ran lights");
    bridge.call(&home.token(json!({"sub": "grace"})), "goodnight").await.is(200).says("porter ran goodnight");
}

#[tokio::test]
async fn a_call_in_flight_is_answered_before_it_stops() {
    let home = Home::new().await;
    let bridge = home.serve(&[]).await;
    let (status, mut stream) = announce(&bridge, &home.token(json!({}))).await;
    assert_has(&status, "100 Continue");
    bridge.terminate();
    bridge.logs("stopping").await;
    stream.write_all(call("ping").to_string().as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    assert_has(&answer, "pong");
    assert_eq!(bridge.exit_code().await, Some(0));
}

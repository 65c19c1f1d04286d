//! The variables and files, and what is said when they are wrong.

use std::fs;

use super::home::{Home, SHARED_TOKEN};
use super::names;
use crate::support::*;

#[tokio::test]
async fn it_refuses_to_start_and_names_the_setting() {
    let home = Home::new().await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (name, value, cause) in [
        ("TOOLS", "", "required"),
        ("RESOURCE", "", "required"),
        ("ISSUER", " ", "required"),
        ("RESOURCE", "home.example.com/mcp", "such as https://"),
        ("RESOURCE", "http://home.example.com/mcp", "must be https"),
        ("RESOURCE", "https://home.example.com/mcp#tools", "fragment"),
        ("ISSUER", "http://id.example.com", "https://"),
        ("JWKS_URL", "http://id.example.com/keys", "https://"),
        ("ALLOWED_HOSTS", "localhost,https://home.example.com", "no scheme"),
        ("ALLOWED_HOSTS", "*", "wildcard"),
        ("PORT", "70000", "too large"),
        ("PORT", &port, "cannot listen"),
    ] {
        let name = format!("MCP_BRIDGE_{name}");
        let said = home.program(&["serve"]).env(&name, value).fails().await;
        assert_has(&said, &name);
        assert_has(&said, cause);
    }
    assert_has(&home.program(&["pair"]).fails().await, "OPENCLAW_GATEWAY_TOKEN");
}

#[tokio::test]
async fn check_prints_what_a_client_is_given() {
    let home = Home::new().await;
    let mut file = Home::tools();
    file["clientTools"] = json!({"chat": ["lights", "goodnight"], "watch": ["lights"]});
    home.write("tools.json", &format!("\u{feff}{file:#}\n").replace('\n', "\r\n"), 0o644);
    let check = async |arguments: &[&str]| {
        let exit = home.program(arguments).env("MCP_BRIDGE_ISSUER", "").env("MCP_BRIDGE_RESOURCE", "").exit().await;
        assert_eq!(exit.code, Some(0), "{exit:?}");
        (serde_json::from_str::<Value>(&exit.stdout).unwrap(), exit.stderr)
    };
    let (printed, warning) = check(&["check"]).await;
    assert_eq!(names(&printed["tools"]), ["ping"]);
    assert_has(&warning, "belayer bridge pair");

    home.pair().await;
    let (bridge, (printed, warning)) = (home.serve(&[]).await, check(&["check"]).await);
    assert_eq!((names(&printed["tools"]), warning.as_str()), (vec!["goodnight", "lights", "ping"], ""));
    assert_has(printed["instructions"].str(), "Be brief.");
    assert_eq!(printed["tools"], bridge.tools(&home.token(json!({}))).await);
    let (printed, _) = check(&["check", "--client", "watch"]).await;
    assert_eq!(printed["tools"], bridge.tools(&home.token(json!({"client_id": "watch"}))).await);
}

#[tokio::test]
async fn a_broken_file_stops_check_and_serve_alike() {
    let home = Home::new().await;
    let refused = async |parts: &[&str]| {
        for command in ["check", "serve"] {
            let said = home.program(&[command]).fails().await;
            parts.iter().for_each(|part| assert_has(&said, part));
            assert!(!said.contains("+15555550100"), "{said}");
        }
    };
    fs::remove_file(home.path("tools.json")).unwrap();
    refused(&["tools.json", "No such file"]).await;
    home.write("tools.json", "{\n\"name\": }", 0o644);
    refused(&["tools.json", "line 2"]).await;
    let mut file = Home::tools();
    file["tools"][0]["condense"] = "weather".into();
    home.write("tools.json", &file.to_string(), 0o644);
    refused(&["tools.json", "weather"]).await;

    home.write("tools.json", &Home::tools().to_string(), 0o644);
    home.pair().await;
    home.write("device/destinations.json", r#"{"ada": "+15555550100"}"#, 0o644);
    refused(&["destinations.json", "chmod 600"]).await;
    home.write("device/destinations.json", r#"{"ada": {"to": ["+15555550100"]}}"#, 0o600);
    refused(&["destinations.json", "ada"]).await;
}

#[tokio::test]
async fn the_pairing_is_kept_where_mcp_bridge_keeps_it_without_the_shared_token() {
    let home = Home::new().await;
    let usual = |command| home.program(&[command]).env("MCP_BRIDGE_DEVICE_DIR", "");
    let exit = usual("pair").env("OPENCLAW_GATEWAY_TOKEN", format!("{SHARED_TOKEN}\r\n")).exit().await;
    assert_eq!(exit.code, Some(0), "{exit:?}");
    let files = fs::read_dir(home.path(".openclaw/secrets/mcp-bridge")).unwrap();
    let kept: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert_has(&kept, "the-device-token");
    assert!(![kept, exit.stdout, exit.stderr].concat().contains(SHARED_TOKEN));
    assert_has(&usual("check").exit().await.stdout, "goodnight");
}

//! The endpoints file.

use crate::support::*;

const WORKSPACE: &str = "00000000-0000-4000-8000-000000000001";

#[tokio::test]
async fn a_broken_file_stops_start_up_with_its_line_and_cause() {
    let files = EndpointFiles::new(WORKSPACE, &["ada@example.com"], UNUSED_GATEWAY);
    let serve = |file: &str| {
        let serve = Program::new(env!("CARGO_BIN_EXE_belayer"), &["serve", "--listen", "127.0.0.1:0"]);
        serve.env("BELAYER_DATA_DIR", files.path("data")).env("BELAYER_ENDPOINTS", files.path(file))
    };
    assert_has(&serve("absent.toml").fails().await, "No such file");
    let whole = files.read("endpoints.toml");
    for (sound, broken, fault) in [
        ("endpoints.shed", "endpoints.Server-Card", "line 7: \"Server-Card\" is reserved"),
        ("endpoints.shed", "endpoints.\"a/b\"", "line 7: \"a/b\" cannot name an endpoint"),
        ("endpoints.shed", "endpoints.HOME", "two endpoints are called home"),
        ("endpoints.shed", "endpoints.home", "line 7: duplicate key"),
        ("endpoints.shed", "endpoint.shed", "line 7: unknown field `endpoint`"),
        ("members", "member", "line 6: unknown field `member`"),
        ("device_dir = \"shed\"", "", "line 7: missing field `device_dir`"),
        ("ada@example.com", "ada", "line 6: \"ada\" is not an email address"),
        (WORKSPACE, "Acme", "line 5: \"Acme\" is not a workspace's id"),
        ("tools.json", "lost.json", "line 1: endpoint home: "),
        ("tools.json", "lost.json", "lost.json"),
        (UNUSED_GATEWAY, "gateway", "line 1: endpoint home: "),
        (&whole, &"#".repeat(2 << 20), "the limit is 1 MiB"),
    ] {
        files.write("endpoints.toml", &format!("\u{feff}{}", whole.replace(sound, broken).replace('\n', " \r\n")));
        let said = serve("endpoints.toml").fails().await;
        assert_has(&said, "endpoints.toml");
        assert_has(&said, fault);
    }
    assert!(!files.path("data").exists());
}

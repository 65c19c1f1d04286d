//! The plans file, and `admin set-plan`.

use crate::support::*;

const PLANS: &str = "default = \"Free\"\n\n[plans.free]\ndevices = 3\n\n[plans.Team]\nmonthly_tokens = 1_000\n";

#[tokio::test]
async fn the_operator_moves_a_workspace_between_plans_and_sets_its_own_limits() {
    let (app, file) = (App::start().await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, format!("\u{feff}{}", PLANS.replace('\n', " \r\n"))).unwrap();
    let set = |flags: &str| app.admin(&format!("set-plan --workspace $W {flags}")).env("BELAYER_PLANS", file.path());

    let own = set("--max-members 4").succeeds().await;
    assert_includes(&own, json!({"plan": "free", "billing": "active", "limits": {"devices": 3, "members": 4}}));
    assert_includes(&set("--max-devices Unlimited").succeeds().await, json!({"limits": {"devices": null}}));
    let moved = set("--plan TEAM --max-members plan").succeeds().await;
    assert_includes(&moved, json!({"plan": "Team", "limits": {"members": null, "monthly_tokens": 1000}}));
    assert_has(&set("--plan gold --billing suspended").fails().await, "which has: free, Team");
    assert_eq!(set("--plan team").succeeds().await, moved);
    assert_eq!(app.audit("workspace.plan_changed").await.len(), 3);
}

#[tokio::test]
async fn a_broken_file_stops_start_up_with_its_line_and_cause() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("plans.toml");
    let serve = || {
        let serve = Program::new(env!("CARGO_BIN_EXE_belayer"), &["serve", "--listen", "127.0.0.1:0"]);
        serve.env("BELAYER_DATA_DIR", home.path().join("data"))
    };
    assert_has(&serve().env("BELAYER_PLANS", &path).fails().await, "No such file");
    assert_has(&serve().env("BELAYER_STRIPE_WEBHOOK_SECRET", "sk_test_1").fails().await, "begins with whsec_");
    for (sound, broken, fault) in [
        ("devices = 3", "device = 3", "line 4: unknown field `device`"),
        ("devices = 3", "devices = -3", "line 4: expected a whole number"),
        ("devices = 3", "devices = \"3\"", "line 4: expected a whole number"),
        ("devices = 3", "devices = 3\ndevices = 4", "line 5: duplicate key"),
        ("devices = 3", "payment_link = \"javascript:pay()\"", "line 4: expected an https://"),
        ("devices = 3", "stripe_prices = [\"p\", \"p \"]", "line 3: the price p  is listed twice"),
        ("[plans.free]", "[plans.free", "line 3: unclosed table"),
        ("plans.Team", "plans.FREE", "two plans are called free"),
        ("\"Free\"", "\"gold\"", "line 1: `default` must name a plan"),
        (PLANS, "", "line 1: `default` must name a plan"),
        (PLANS, &"#".repeat(2 << 20), "the limit is 1 MiB"),
    ] {
        std::fs::write(&path, PLANS.replace(sound, broken).replace('\n', "\r\n")).unwrap();
        let said = serve().env("BELAYER_PLANS", &path).fails().await;
        assert_has(&said, "plans.toml");
        assert_has(&said, fault);
    }
    assert!(!home.path().join("data").exists());
}

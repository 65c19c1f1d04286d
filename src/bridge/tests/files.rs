use serde_json::value::RawValue;
use time::macros::datetime;

use super::*;
use crate::bridge::{Endpoint, listing};

#[test]
fn the_example_lists_honest_tools_however_it_is_saved() {
    for text in [EXAMPLE.to_owned(), format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"))] {
        let description = listing::describe(&ToolsFile::parse(text.as_bytes()).unwrap());
        let listed: Vec<_> = description.tools.iter().map(|tool| (&*tool.name, tool.annotations.read_only)).collect();
        let reads = [("ping", true), ("house_status", true), ("calendar", true)];
        assert_eq!(listed, [&reads[..], &[("control_house", false), ("send_message", false)]].concat());
        assert!(description.tools.iter().all(|tool| tool.annotations.destructive != tool.annotations.read_only));
        assert!(description.instructions.starts_with("These tools reach one household."));
        assert!(description.tools[2].input_schema.to_string().contains("The time zone is Europe/London."));
        assert_eq!(description.tools[3].input_schema["required"], json!(["request"]));
    }
}

#[test]
fn a_broken_tool_is_named_with_the_cause() {
    let call = json!([{ "tool": "t" }]);
    let asks = |param: Value| json!({ "ask": { "prompt": "{p}" }, "params": { "p": param } });
    for (tool, cause) in [
        (json!({}), "exactly one of"),
        (json!({ "invoke": call, "ask": { "prompt": "Hi" } }), "exactly one of"),
        (json!({ "send": true }), "a `read` tool cannot send"),
        (json!({ "invoke": [] }), "`invoke` is empty"),
        (json!({ "invoke": [{ "tool": " " }] }), "`invoke[0].tool` is empty"),
        (json!({ "invoke": [{ "tool": "t", "args": [] }] }), "invoke[0].args"),
        (json!({ "invoke": call, "condense": "weather" }), "unknown variant `weather`"),
        (json!({ "invoke": call, "kind": "write" }), "expected one of: read, change"),
        (json!({ "invoke": call, "description": "" }), "`description` is empty"),
        (json!({ "invoke": call, "name": "probe-2" }), "`name` must be"),
        (json!({ "ask": { "prompt": "Is {room} warm?" } }), "ask.prompt: the placeholder {room}"),
        (json!({ "ask": { "prompt": "{Day}" }, "params": { "day": { "type": "date" } } }), "the placeholder {Day}"),
        (asks(json!({ "type": "string" })), "cannot ask with the string parameter `p`"),
        (asks(json!({ "type": "enum", "values": [] })), "params.p: the enum is empty"),
        (asks(json!({ "type": "number" })), "params.p.type"),
        (asks(json!({ "type": "string", "maxLength": 0 })), "`maxLength` must be at least 1"),
    ] {
        let error = load(&file_with(tool)).unwrap_err();
        assert!(error.starts_with("tools[0]") && error.contains("(probe") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_broken_file_names_the_cause() {
    let good = file_with(json!({ "invoke": [{ "tool": "t" }] }));
    let tool = &good["tools"][0];
    let changed = |more| merged(good.clone(), more).to_string().into_bytes();
    for (bytes, cause) in [
        (b" \n".to_vec(), "is empty"),
        (b"{\n\"name\": 1,}".to_vec(), "not valid JSON: key must be a string at line 2"),
        (b"{} {}".to_vec(), "trailing characters"),
        (b"[]".to_vec(), "expected an object with `name`"),
        (b"{\"name\":\"a\",\"tools\":[]}".to_vec(), "missing field `agent`"),
        (EXAMPLE.encode_utf16().flat_map(u16::to_le_bytes).collect(), "save it as UTF-8"),
        (vec![b' '; (1 << 20) + 1], "larger than 1 MiB"),
        (changed(json!({ "timezone": "Mars/Olympus" })), "timezone: \"Mars/Olympus\""),
        (changed(json!({ "clientTools": { "app": "probe" } })), "clientTools.app: invalid type"),
        (changed(json!({ "tools": [tool, tool] })), "tools[1] (probe): an earlier tool"),
        (changed(json!({ "tools": [merged(tool.clone(), json!({ "name": "ping" }))] })), "built in"),
    ] {
        let error = format!("{:#}", ToolsFile::parse(&bytes).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn client_tools_leave_an_unlisted_client_nothing() {
    let file = file_with(json!({ "invoke": [{ "tool": "t" }], "note": "unknown keys are ignored" }));
    assert!(load(&file).unwrap().allows("anyone", "probe"));
    let file = load(&merged(file, json!({ "$schema": "x", "clientTools": { "a": ["probe"], "b": [] } }))).unwrap();
    assert_eq!(["a", "b", "c", ""].map(|client| file.allows(client, "probe")), [true, false, false, false]);
}

#[tokio::test]
async fn unpaired_there_is_only_ping_and_the_file_is_still_checked() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("tools.json");
    let open = || Endpoint::load(&path, &dir.path().join("device"), "ws://127.0.0.1:1");
    assert!(open().err().unwrap().to_string().starts_with("cannot read the tools file"));
    std::fs::write(&path, file_with(json!({ "send": true })).to_string()).unwrap();
    assert!(open().err().unwrap().to_string().contains("tools.json: tools[0] (probe): a `read` tool cannot send"));

    std::fs::write(&path, EXAMPLE).unwrap();
    let endpoint = open().unwrap();
    assert_eq!(endpoint.description().tools.len(), 1);
    assert!(endpoint.offers("app", "ping") && !endpoint.offers("app", "calendar"));
    let (none, now) = (RawValue::from_string("{}".into()).unwrap(), datetime!(2026-10-26 06:00 UTC));
    assert!(format!("{:?}", endpoint.call("me", "ping", &none, now).await).contains("pong 2026-10-26T06:00:00Z"));
    assert!(endpoint.call("me", "calendar", &none, now).await.is_error());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_file_that_was_cut_off_is_refused_with_a_position(length in 1..EXAMPLE.trim_end().len()) {
        let error = format!("{:#}", ToolsFile::parse(&EXAMPLE.as_bytes()[..length]).unwrap_err());
        prop_assert!(error.contains(" at line "), "{}", error);
    }
}

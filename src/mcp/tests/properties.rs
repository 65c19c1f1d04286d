use axum::http::HeaderValue;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use serde::de::IgnoredAny;

use super::*;

const HEADERS: &[&str] =
    &["accept", "authorization", "content-type", "origin", "mcp-protocol-version", "mcp-method", "mcp-name"];
const HEADER_VALUES: &[&str] =
    &[MODERN, "2025-06-18", "tools/call", "=?base64?=", "text/event-stream", "*/*;q=", "Bearer reader", "http://[::1]"];
const METHODS: &[&str] = &["initialize", "ping", "server/discover", "tools/list", "tools/call", "resources/read"];
const PARAMS: &[&str] = &["name", "arguments", "uri", "cursor", "requestState", "inputResponses", "_meta"];

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "(?s).{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec(("open_url|action|progressToken|.", inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// A valid request of either era, with its headers, and with some parameters replaced by anything at all.
fn near_request() -> impl Strategy<Value = (Value, Vec<(&'static str, &'static str)>)> {
    let tool = select(&["echo", "write", "steps", "page"][..]);
    (select(METHODS), tool, any::<bool>(), vec((select(PARAMS), any_json()), 0..3)).prop_map(
        |(method, tool, modern, changes)| {
            let mut params = json!({ "name": tool, "_meta": { "progressToken": 1 } });
            let mut headers = Vec::new();
            if modern {
                params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
                params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({ "elicitation": { "url": {} } });
                headers = vec![("mcp-protocol-version", MODERN), ("mcp-method", method), ("mcp-name", tool)];
            }
            changes.into_iter().for_each(|(name, value)| params[name] = value);
            (rpc(method, params), headers)
        },
    )
}

fn any_request() -> impl Strategy<Value = (Vec<u8>, Vec<(&'static str, &'static str)>)> {
    let damaged = (near_request(), any::<Index>(), any::<u8>()).prop_map(|((message, headers), place, byte)| {
        let mut body = message.to_string().into_bytes();
        *place.get_mut(&mut body) = byte;
        (body, headers)
    });
    let member = prop_oneof![near_request().prop_map(|(message, _)| message), any_json()];
    prop_oneof![
        4 => near_request().prop_map(|(message, headers)| (format!("{message:#}").into(), headers)),
        2 => damaged,
        1 => vec(member, 0..4).prop_map(|batch| (json!(batch).to_string().into(), Vec::new())),
        1 => vec(any::<u8>(), 0..40).prop_map(|body| (body, Vec::new())),
    ]
}

fn any_header() -> impl Strategy<Value = (&'static str, HeaderValue)> {
    let noise = vec(prop_oneof![0x20..0x7f_u8, 0x80..=0xff_u8], 0..12).prop_map(|bytes| bytes.try_into().unwrap());
    (select(HEADERS), prop_oneof![select(HEADER_VALUES).prop_map(HeaderValue::from_static), noise])
}

fn seeded() -> Config {
    Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_request_gets_well_formed_json_and_no_server_error(
        (body, headers) in any_request(),
        odd_headers in vec((any_header(), any::<bool>()), 0..2),
    ) {
        let mut request = request("POST", &headers, body);
        for ((name, value), replaces) in odd_headers {
            if replaces {
                request.headers_mut().remove(name);
            }
            request.headers_mut().append(name, value);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let answer = runtime.block_on(Endpoint::new().send(request));
        prop_assert!(answer.status < 500);
        match answer.header("content-type") {
            "text/event-stream" => prop_assert!(answer.events().last().unwrap().get("method").is_none()),
            "application/json" => {
                prop_assert!(serde_json::from_str::<IgnoredAny>(&answer.text).is_ok());
                let length = answer.header("content-length");
                prop_assert!(length.is_empty() || length == answer.text.len().to_string());
            }
            _ => prop_assert_eq!((answer.status, &*answer.text), (202, "")),
        }
    }
}

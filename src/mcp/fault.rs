//! JSON-RPC errors, each with the HTTP status that carries it.

use axum::http::StatusCode;
use serde::Serialize;
use serde_json::{Value, json};

use super::revision::Revision;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const RESOURCE_NOT_FOUND: i32 = -32002;
const HEADER_MISMATCH: i32 = -32020;
const UNSUPPORTED_VERSION: i32 = -32022;

const MAX_QUOTED_CHARS: usize = 100;

#[derive(Debug, Serialize)]
pub(super) struct Fault {
    #[serde(skip)]
    pub status: StatusCode,
    code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

impl Fault {
    fn new(status: StatusCode, code: i32, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), data: None }
    }

    /// The HTTP request is unacceptable, whatever message it holds.
    pub fn http(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, INVALID_REQUEST, message)
    }

    pub fn not_json(cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, PARSE_ERROR, format!("The request body is not valid JSON: {cause}."))
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::http(StatusCode::BAD_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(StatusCode::OK, INVALID_PARAMS, message)
    }

    /// `params` or its `_meta` is too broken to tell which revision applies.
    pub fn invalid_envelope(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, INVALID_PARAMS, message)
    }

    pub fn header_mismatch(message: String) -> Self {
        Self::new(StatusCode::BAD_REQUEST, HEADER_MISMATCH, message)
    }

    pub fn unsupported_version(requested: &str) -> Self {
        let supported = Revision::names();
        let message = format!("Protocol version {} is not one of {}.", quote(requested), supported.join(", "));
        let data = Some(json!({ "supported": supported, "requested": requested }));
        Self { data, ..Self::new(StatusCode::BAD_REQUEST, UNSUPPORTED_VERSION, message) }
    }

    /// Before 2026-07-28 a 404 meant that the session had ended.
    pub fn unknown_method(revision: Revision, method: &str) -> Self {
        let status = if revision.is_modern() { StatusCode::NOT_FOUND } else { StatusCode::OK };
        Self::new(status, METHOD_NOT_FOUND, format!("There is no method {}.", quote(method)))
    }

    pub fn unknown_resource(revision: Revision, uri: &str) -> Self {
        let code = if revision.is_modern() { INVALID_PARAMS } else { RESOURCE_NOT_FOUND };
        let message = format!("There is no resource {}.", quote(uri));
        Self { data: Some(json!({ "uri": uri })), ..Self::new(StatusCode::OK, code, message) }
    }

    /// Clients probe for optional methods on every connect, so those refusals explain nothing.
    pub fn is_routine(&self) -> bool {
        self.code == METHOD_NOT_FOUND
    }
}

/// A client's text, made fit for a log line: short, and with control characters escaped.
pub(super) fn quote(text: &str) -> String {
    format!("{:?}", shorten(text, MAX_QUOTED_CHARS))
}

pub(super) fn shorten(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

//! JSON-RPC replies as bytes, and the HTTP responses that carry them.

use std::convert::Infallible;

use axum::{
    body::Body,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde_json::{json, value::RawValue};

use super::{fault::Fault, transport::Accepts};

/// JSON text in pieces, so that a constant result is sent from where it lies.
pub(super) struct Reply {
    status: StatusCode,
    pieces: Vec<Bytes>,
}

impl Reply {
    pub fn result(id: Option<&RawValue>, result: Bytes) -> Self {
        Self::new(StatusCode::OK, id, "result", result)
    }

    pub fn error(id: Option<&RawValue>, fault: &Fault) -> Self {
        Self::new(fault.status, id, "error", json!(fault).to_string().into())
    }

    /// MCP's schema has no null id: one that could not be read is left out.
    fn new(status: StatusCode, id: Option<&RawValue>, member: &str, value: Bytes) -> Self {
        let head = match id {
            Some(id) => format!(r#"{{"jsonrpc":"2.0","id":{id},"{member}":"#),
            None => format!(r#"{{"jsonrpc":"2.0","{member}":"#),
        };
        Self { status, pieces: vec![head.into(), value, Bytes::from_static(b"}")] }
    }

    /// `None` when there are no replies: JSON-RPC never answers with an empty array.
    pub fn batch(replies: impl Iterator<Item = Self>) -> Option<Self> {
        let mut pieces = Vec::new();
        for reply in replies {
            pieces.push(Bytes::from_static(if pieces.is_empty() { b"[" } else { b"," }));
            pieces.extend(reply.pieces);
        }
        pieces.first()?;
        pieces.push(Bytes::from_static(b"]"));
        Some(Self { status: StatusCode::OK, pieces })
    }

    pub fn into_event(self) -> Bytes {
        event(&self.pieces)
    }

    pub fn send(self, accepts: Accepts) -> Response {
        if accepts == Accepts::Events && self.status == StatusCode::OK {
            return event_stream(stream::iter([self.into_event()]));
        }
        let length: usize = self.pieces.iter().map(Bytes::len).sum();
        let headers = [
            (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (header::CONTENT_LENGTH, length.into()),
        ];
        (self.status, headers, body(stream::iter(self.pieces))).into_response()
    }
}

/// One server-sent event. A line break in JSON is only ever spacing, and here it would end the data.
pub(super) fn event(json: &[Bytes]) -> Bytes {
    let mut event = b"event: message\ndata: ".to_vec();
    event.extend(json.iter().flatten().filter(|byte| !matches!(byte, b'\n' | b'\r')));
    event.extend_from_slice(b"\n\n");
    event.into()
}

pub(super) fn event_stream(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    ([("content-type", "text/event-stream"), ("x-accel-buffering", "no")], body(events)).into_response()
}

fn body(pieces: impl Stream<Item = Bytes> + Send + 'static) -> Body {
    Body::from_stream(pieces.map(Ok::<_, Infallible>))
}

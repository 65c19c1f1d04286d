//! The HTTP side of a POST: which media types it sends and accepts, and its body, within limits.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use futures_util::StreamExt;

use super::fault::{Fault, quote};

pub const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Accepts {
    Json,
    Events,
    Both,
}

impl Accepts {
    /// Clients must name both types, but probes and scripts send `*/*` or nothing. Those get JSON.
    pub fn of(headers: &HeaderMap) -> Result<Self, Fault> {
        let (mut any, mut json, mut events) = (false, false, false);
        let lines = headers.get_all(header::ACCEPT).iter().filter_map(|line| line.to_str().ok());
        for range in lines.flat_map(|line| line.split(',')).filter(|range| !range.trim().is_empty()) {
            any = true;
            if !has_zero_weight(range) {
                json |= is_one_of(range, &["application/json", "application/*", "*/*"]);
                events |= is_one_of(range, &["text/event-stream", "text/*"]);
            }
        }
        match (json || !any, events) {
            (true, true) => Ok(Self::Both),
            (true, false) => Ok(Self::Json),
            (false, true) => Ok(Self::Events),
            (false, false) => Err(Fault::http(
                StatusCode::NOT_ACCEPTABLE,
                "The Accept header must allow application/json or text/event-stream.",
            )),
        }
    }
}

fn is_one_of(media_type: &str, types: &[&str]) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    types.iter().any(|candidate| candidate.eq_ignore_ascii_case(essence))
}

/// RFC 9110 §12.4.2: `q=0` means "not acceptable".
fn has_zero_weight(range: &str) -> bool {
    let mut parameters = range.split(';').filter_map(|parameter| parameter.trim().split_once('='));
    parameters.any(|(name, value)| name.eq_ignore_ascii_case("q") && value.parse() == Ok(0.0_f32))
}

pub(super) async fn read_body(headers: &HeaderMap, body: Body) -> Result<Vec<u8>, Fault> {
    check_content(headers, header::CONTENT_TYPE, "application/json")?;
    check_content(headers, header::CONTENT_ENCODING, "identity")?;
    tokio::time::timeout(BODY_TIMEOUT, collect(body)).await.map_err(|_| {
        let message = format!("The request body did not arrive within {} seconds.", BODY_TIMEOUT.as_secs());
        Fault::http(StatusCode::REQUEST_TIMEOUT, message)
    })?
}

fn check_content(headers: &HeaderMap, name: header::HeaderName, expected: &str) -> Result<(), Fault> {
    match headers.get(&name).map(|value| String::from_utf8_lossy(value.as_bytes())) {
        Some(value) if !is_one_of(&value, &[expected]) => Err(Fault::http(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("The {name} header must be {expected}, not {}.", quote(&value)),
        )),
        _ => Ok(()),
    }
}

async fn collect(body: Body) -> Result<Vec<u8>, Fault> {
    let too_large = || {
        let message = format!("The request body is over the limit of {MAX_BODY_BYTES} bytes.");
        Fault::http(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Fault::invalid_request("The request body was cut short."))?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

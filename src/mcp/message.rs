//! JSON-RPC messages, borrowed from the request body.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{arguments::without_position, fault::Fault};

/// Messages in one batch. They run at once, on one token check.
pub const MAX_BATCH: usize = 20;
/// Ids and progress tokens are echoed, the latter many times.
const MAX_ID_BYTES: usize = 1024;

pub(super) enum Payload<'a> {
    Single(&'a str),
    Batch(Vec<&'a RawValue>),
}

pub(super) struct Message<'a> {
    /// Kept apart so that the error for an invalid message can still name it.
    pub id: Option<&'a RawValue>,
    /// `None` for a notification or a response, which need no answer.
    pub request: Result<Option<Request<'a>>, Fault>,
}

pub(super) struct Request<'a> {
    pub method: Cow<'a, str>,
    pub params: Params<'a>,
    pub meta: Meta<'a>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// The parameters of every method that is served, so that one pass finds them all.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params<'a> {
    #[serde(borrow)]
    pub name: Option<&'a RawValue>,
    pub arguments: Option<&'a RawValue>,
    pub uri: Option<&'a RawValue>,
    pub cursor: Option<&'a RawValue>,
    pub protocol_version: Option<&'a RawValue>,
    pub request_state: Option<&'a RawValue>,
    pub input_responses: Option<&'a RawValue>,
    #[serde(rename = "_meta")]
    meta: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub(super) struct Meta<'a> {
    #[serde(borrow, rename = "io.modelcontextprotocol/protocolVersion")]
    pub version: Option<&'a RawValue>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<&'a RawValue>,
    #[serde(rename = "progressToken")]
    progress_token: Option<&'a RawValue>,
}

impl<'a> Payload<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Fault> {
        // RFC 8259 §8.1 lets a parser ignore a byte order mark, and PowerShell writes one.
        let text = str::from_utf8(body).map_err(Fault::not_json)?.trim_start_matches('\u{feff}');
        if !text.trim_start().starts_with('[') {
            return Ok(Self::Single(text));
        }
        let messages: Vec<&RawValue> = serde_json::from_str(text).map_err(Fault::not_json)?;
        if !(1..=MAX_BATCH).contains(&messages.len()) {
            return Err(Fault::invalid_request(format!("A batch must hold 1 to {MAX_BATCH} messages.")));
        }
        Ok(Self::Batch(messages))
    }
}

impl<'a> Message<'a> {
    pub fn parse(text: &'a str) -> Self {
        match Envelope::parse(text) {
            Ok(envelope) => Self { id: envelope.id.filter(|id| is_id(id)), request: envelope.into_request() },
            Err(fault) => Self { id: None, request: Err(fault) },
        }
    }
}

impl<'a> Envelope<'a> {
    fn parse(text: &'a str) -> Result<Self, Fault> {
        if !text.trim_start().starts_with('{') {
            serde_json::from_str::<&RawValue>(text).map_err(Fault::not_json)?;
            return Err(Fault::invalid_request("A JSON-RPC message must be an object."));
        }
        serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => Fault::invalid_request(format!("The message is not valid JSON-RPC: {error}.")),
            false => Fault::not_json(error),
        })
    }

    fn into_request(self) -> Result<Option<Request<'a>>, Fault> {
        if string(self.jsonrpc).as_deref() != Some("2.0") {
            return Err(Fault::invalid_request("`jsonrpc` must be \"2.0\"."));
        }
        if self.method.is_none() && (self.result.is_some() || self.error.is_some()) {
            return Ok(None);
        }
        let method = string(self.method).ok_or_else(|| Fault::invalid_request("`method` must be a string."))?;
        let Some(id) = self.id else { return Ok(None) };
        if !is_id(id) {
            let message = format!("`id` must be a string or a number, of at most {MAX_ID_BYTES} bytes.");
            return Err(Fault::invalid_request(message));
        }
        let params: Params = object("params", self.params).map_err(Fault::invalid_envelope)?;
        let meta = object("_meta", params.meta).map_err(Fault::invalid_envelope)?;
        Ok(Some(Request { method, params, meta }))
    }
}

impl<'a> Meta<'a> {
    /// Progress is optional, so a token that cannot be echoed is ignored.
    pub fn progress_token(&self) -> Option<&'a RawValue> {
        self.progress_token.filter(|token| is_id(token))
    }
}

/// The value if it is a string, borrowed unless it holds escapes.
pub(super) fn string(value: Option<&RawValue>) -> Option<Cow<'_, str>> {
    let json = value?.get();
    serde_json::from_str(json).map(Cow::Borrowed).or_else(|_| serde_json::from_str(json).map(Cow::Owned)).ok()
}

/// Parses an optional object. serde alone would also fill a struct from an array.
pub(super) fn object<'a, T: Deserialize<'a> + Default>(name: &str, value: Option<&'a RawValue>) -> Result<T, String> {
    match value {
        None => Ok(T::default()),
        Some(value) if is_object(value) => serde_json::from_str(value.get())
            .map_err(|error| format!("`{name}` is not valid: {}.", without_position(&error))),
        Some(_) => Err(format!("`{name}` must be an object.")),
    }
}

pub(super) fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

fn is_id(value: &RawValue) -> bool {
    value.get().len() <= MAX_ID_BYTES && value.get().starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit())
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

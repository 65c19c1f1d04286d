//! Which revision of the protocol a request speaks, and the header checks that follow from it.

use std::borrow::Cow;

use axum::http::HeaderMap;
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    fault::{Fault, quote},
    message::{Request, is_object, string},
};

const VERSION_HEADER: &str = "MCP-Protocol-Version";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Revision(&'static str);

impl Revision {
    /// No handshake: each request carries its version and the client's capabilities.
    const MODERN: Self = Self("2026-07-28");
    const NEWEST_WITH_HANDSHAKE: Self = Self("2025-11-25");
    /// The only revision with batches, and the only one without the version header.
    const OLDEST: Self = Self("2025-03-26");
    const ALL: [Self; 4] = [Self::MODERN, Self::NEWEST_WITH_HANDSHAKE, Self("2025-06-18"), Self::OLDEST];

    pub fn names() -> [&'static str; 4] {
        Self::ALL.map(Self::name)
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    pub fn is_modern(self) -> bool {
        self == Self::MODERN
    }

    fn find(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.0 == name)
    }

    fn named(name: Option<&str>) -> Result<Self, Fault> {
        name.map_or(Ok(Self::OLDEST), |name| Self::find(name).ok_or_else(|| Fault::unsupported_version(name)))
    }

    /// For messages that name no version themselves.
    pub fn of_headers(headers: &HeaderMap) -> Result<Self, Fault> {
        Self::named(header(headers, VERSION_HEADER)?)
    }

    pub fn check_batch(headers: &HeaderMap) -> Result<(), Fault> {
        match Self::of_headers(headers)? {
            Self::OLDEST => Ok(()),
            Self(name) => {
                Err(Fault::invalid_request(format!("Protocol version {name} has no batches: send one message a POST.")))
            }
        }
    }

    /// For `initialize` this is the negotiated revision.
    pub fn of_request(headers: &HeaderMap, request: &Request) -> Result<Self, Fault> {
        let in_header = header(headers, VERSION_HEADER)?;
        let Some(in_body) = string(request.meta.version) else {
            if request.method == "initialize" {
                let wanted = string(request.params.protocol_version).and_then(|name| Self::find(&name));
                return Ok(wanted.filter(|wanted| !wanted.is_modern()).unwrap_or(Self::NEWEST_WITH_HANDSHAKE));
            }
            return match Self::named(in_header)? {
                Self::MODERN => Err(missing_meta("protocolVersion", "a string")),
                revision => Ok(revision),
            };
        };
        if in_header.is_some() || in_body != Self::OLDEST.0 {
            check_mirror(VERSION_HEADER, in_header, &in_body)?;
        }
        let revision = Self::named(in_header)?;
        if revision.is_modern() {
            check_modern(headers, request)?;
        }
        Ok(revision)
    }
}

/// Streamable HTTP, "Server Validation": a proxy that routes on the headers must see what will really run.
fn check_modern(headers: &HeaderMap, request: &Request) -> Result<(), Fault> {
    if !request.meta.capabilities.is_some_and(is_object) {
        return Err(missing_meta("clientCapabilities", "an object"));
    }
    check_mirror("Mcp-Method", header(headers, "Mcp-Method")?, &request.method)?;
    let name = match &*request.method {
        "tools/call" | "prompts/get" => string(request.params.name),
        "resources/read" => string(request.params.uri),
        _ => None,
    };
    let Some(name) = name else { return Ok(()) };
    let in_header = header(headers, "Mcp-Name")?.map(decode_name).transpose()?;
    check_mirror("Mcp-Name", in_header.as_deref(), &name)
}

fn check_mirror(name: &str, in_header: Option<&str>, in_body: &str) -> Result<(), Fault> {
    let problem = match in_header {
        Some(value) if value == in_body => return Ok(()),
        Some(value) => format!("says {}", quote(value)),
        None => "is missing (a proxy may have removed it)".into(),
    };
    Err(Fault::header_mismatch(format!("The {name} header {problem}, but the body says {}.", quote(in_body))))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Fault> {
    let mut values = headers.get_all(name).iter();
    let Some(first) = values.next() else { return Ok(None) };
    if values.any(|other| other != first) {
        return Err(Fault::header_mismatch(format!("The {name} header is repeated with different values.")));
    }
    let text = first.to_str().map_err(|_| Fault::header_mismatch(format!("The {name} header is not plain ASCII.")))?;
    Ok(Some(text.trim()))
}

fn decode_name(value: &str) -> Result<Cow<'_, str>, Fault> {
    let Some(encoded) = value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) else {
        return Ok(value.into());
    };
    let decoded = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.map(Cow::Owned).ok_or_else(|| Fault::header_mismatch("The Mcp-Name header is not Base64 of UTF-8.".into()))
}

fn missing_meta(key: &str, kind: &str) -> Fault {
    Fault::invalid_envelope(format!("`params._meta` must hold `io.modelcontextprotocol/{key}`, as {kind}."))
}

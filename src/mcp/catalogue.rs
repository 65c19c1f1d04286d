//! What an endpoint supplies: a description of itself, a token check and its tools.

use axum::http::request::Parts;
use serde_json::{Map, Value, value::RawValue};

use super::{Progress, Refusal, ToolResult};

pub trait Catalogue: Send + Sync + 'static {
    type Caller: Send + Sync + 'static;

    /// Runs once for each HTTP request, before its body is read.
    fn authenticate(&self, request: &Parts) -> impl Future<Output = Result<Self::Caller, Refusal>> + Send;

    /// Runs a listed and offered tool. The future is dropped if the client hangs up, and the client may then retry.
    fn call(&self, caller: &Self::Caller, call: Call<'_>) -> impl Future<Output = Result<ToolResult, Refusal>> + Send;

    /// A tool that is not offered is absent from `tools/list` and unknown to `tools/call`.
    fn offers(&self, _caller: &Self::Caller, _tool: &str) -> bool {
        true
    }

    /// Reads a resource that the description does not list.
    fn read(&self, _caller: &Self::Caller, _uri: &str) -> Option<Contents> {
        None
    }

    /// Hears of each request that the protocol refused. The client's own words in `reason` are short and escaped.
    fn refused(&self, _caller: &Self::Caller, _reason: &str) {}
}

#[derive(Clone, Debug, Default)]
pub struct Description {
    pub name: String,
    pub title: String,
    pub version: String,
    /// For the model. The public server card does not repeat it.
    pub instructions: String,
    pub tools: Vec<Tool>,
    pub resources: Vec<Resource>,
}

#[derive(Clone, Debug, Default)]
pub struct Tool {
    pub name: String,
    pub title: String,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Option<Value>,
    pub annotations: Annotations,
    /// Advertised as `securitySchemes`. Enforcing them is up to [`Catalogue::call`].
    pub scopes: Vec<String>,
    pub meta: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Annotations {
    pub read_only: bool,
    pub destructive: bool,
    pub idempotent: bool,
    pub open_world: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub uri: String,
    pub name: String,
    pub description: String,
    pub mime_type: String,
    pub text: String,
    pub meta: Map<String, Value>,
}

#[derive(Clone, Debug)]
pub enum Contents {
    Text { mime_type: String, text: String },
    Blob { mime_type: String, bytes: Vec<u8> },
}

pub struct Call<'a> {
    pub name: &'a str,
    /// `{}` when absent or null.
    pub arguments: &'a RawValue,
    pub progress: Progress,
    /// Whether the client can act on [`ToolResult::open_url`].
    pub can_elicit_url: bool,
    /// Set when this call is the client's retry after [`ToolResult::open_url`].
    pub resumed: Option<Resumed>,
}

/// Both fields are the client's word: check `state` like any argument, and never take `accepted` for an approval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resumed {
    pub state: String,
    /// The user agreed to open the page.
    pub accepted: bool,
}

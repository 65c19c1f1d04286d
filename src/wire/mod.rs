//! What the server and a runner say to each other. Runners lag behind servers, so a change here is
//! either optional (a new field with a default) or comes with a new [`PROTOCOL_VERSION`].

mod action;
mod events;
mod frames;

use std::time::Duration;

pub use action::*;
pub use events::events;
pub use frames::*;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub const PROTOCOL_VERSION: u32 = 1;

/// `POST` an [`EnrollRequest`]; the reply is an [`Enrolled`] or a [`Problem`].
pub const ENROLL_PATH: &str = "/device/enroll";
/// A WebSocket of JSON text frames, opened with the device's credential as a bearer token.
/// 401 means that the device was removed or never existed.
pub const LINK_PATH: &str = "/device/link";

/// The OpenAI-compatible base path for one open turn, called with the device's credential.
pub fn model_base_path(turn: Uuid) -> String {
    format!("/device/turns/{turn}/v1")
}

pub const MAX_FRAME_BYTES: usize = 2 << 20;
pub const MAX_MODEL_REQUEST_BYTES: usize = 4 << 20;
/// The most text in one [`Report::Text`] or [`Report::Output`].
pub const MAX_CHUNK_BYTES: usize = 64 << 10;
/// Output keeps this much of its start and of its end.
pub const OUTPUT_END_BYTES: usize = 512 << 10;

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(25);
/// Either side drops a link on which it has heard nothing for this long.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(70);

#[derive(Serialize, Deserialize)]
pub struct EnrollRequest {
    pub token: String,
    pub name: Option<String>,
    pub facts: Facts,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolled {
    pub machine_id: Uuid,
    pub credential: String,
}

/// The body of every refusal under `/device`, in OpenAI's shape so that any model client shows it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    pub error: ProblemDetail,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProblemDetail {
    pub message: String,
    /// [`CONTEXT_TOO_LONG`], or another word that only a log needs.
    pub code: String,
}

/// The model refused a request as too long: shorten the conversation and try again.
pub const CONTEXT_TOO_LONG: &str = "context_length_exceeded";

/// What a device says about itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    pub hostname: Option<String>,
    pub os: String,
    pub shell: Shell,
    /// Where commands start.
    pub directory: String,
    /// Where the runner keeps its credential and journal.
    pub state_directory: String,
    /// The account that commands run as.
    pub runs_as: String,
    /// The last person who signed in at the device; never a service account.
    pub last_user: Option<String>,
    /// `native` or `opencode`.
    pub runtime: String,
    /// Why the agent cannot answer prompts just now.
    #[serde(default)]
    pub problem: Option<String>,
    pub runner_version: String,
}

/// The length of `value` as JSON, which is how limits on text that assistants read are measured.
pub fn json_len<T: Serialize + ?Sized>(value: &T) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

//! The OpenAI-compatible endpoint that a device's agent calls.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::json;
use uuid::Uuid;

use super::{Device, Refused};
use crate::domain::model::{self, Failure, Reply};
use crate::web::{App, read_body};
use crate::wire::MAX_MODEL_REQUEST_BYTES;

pub(super) async fn complete(
    State(app): State<App>,
    Device(device): Device,
    turn: Result<Path<Uuid>, PathRejection>,
    body: Body,
) -> Result<Response, Refused> {
    // A malformed id is "not found", like a foreign one.
    let turn = turn.map_or(Uuid::nil(), |Path(turn)| turn);
    let reply = match read_body(body, MAX_MODEL_REQUEST_BYTES).await {
        Ok(body) => model::complete(app.core(), &device, turn, &body).await,
        Err((StatusCode::PAYLOAD_TOO_LARGE, _)) => Err(Failure::TooLong),
        Err(other) => return Err(other.into()),
    };
    let failure = match reply {
        Ok(Reply::Whole(json)) => return Ok(([(header::CONTENT_TYPE, "application/json")], json).into_response()),
        Ok(Reply::Events(events)) => {
            let events = events.map(|data| data.unwrap_or_else(|failure| json!(failure.problem()).to_string()));
            let events = Sse::new(events.map(|data| Ok::<_, Infallible>(Event::default().data(data))));
            return Ok(([("x-accel-buffering", "no")], events.keep_alive(KeepAlive::default())).into_response());
        }
        Err(failure) => failure,
    };
    // Runners try again after a 502, but not after a 504 or a 4xx.
    let status = match failure {
        Failure::Refused(error) => return Err(error.into()),
        Failure::TooLong | Failure::Rejected { .. } => StatusCode::BAD_REQUEST,
        Failure::Stalled => StatusCode::GATEWAY_TIMEOUT,
        Failure::Unreachable { .. } | Failure::Busy(_) | Failure::Broken => StatusCode::BAD_GATEWAY,
    };
    Ok((status, Json(failure.problem())).into_response())
}

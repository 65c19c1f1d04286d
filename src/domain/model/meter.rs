//! Counts a model call's tokens when it is dropped, so that a cut stream is counted too.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::Failure;
use super::queue::Place;
use crate::domain::Core;
use crate::domain::plans::usage::{self, Spender};
use crate::wire::json_len;

/// The estimate where a provider reports no usage.
const BYTES_PER_TOKEN: usize = 4;

pub(super) struct Meter {
    core: Arc<Core>,
    spender: Spender,
    bytes: usize,
    reported: Option<u32>,
    place: Option<Place>,
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Value>>,
    usage: Option<Usage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    total_tokens: Option<u32>,
}

impl Meter {
    pub fn new(core: Arc<Core>, spender: Spender) -> Self {
        Self { core, spender, bytes: 0, reported: None, place: None }
    }

    /// The place is given up once the tokens are counted.
    pub fn holding(mut self, place: Place) -> Self {
        self.place = Some(place);
        self
    }

    pub fn sent(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    pub fn nothing_was_used(&mut self) {
        self.bytes = 0;
    }

    /// Reads a completion or one chunk of it. Anything else, such as an error, must not be passed on.
    pub fn received(&mut self, json: &[u8]) -> Result<(), Failure> {
        let chunk: Chunk = serde_json::from_slice(json).map_err(|_| Failure::Broken)?;
        let choices = chunk.choices.as_deref().unwrap_or_default();
        if chunk.error.is_some()
            || (chunk.choices.is_none() && chunk.usage.is_none())
            || choices.iter().any(|choice| !choice["error"].is_null())
        {
            return Err(Failure::Broken);
        }
        self.bytes += choices
            .iter()
            .filter_map(|choice| choice.get("delta").or(choice.get("message")))
            .map(json_len)
            .sum::<usize>();
        if let Some(usage) = chunk.usage {
            let sum = usage.prompt_tokens.unwrap_or(0).saturating_add(usage.completion_tokens.unwrap_or(0));
            self.reported = Some(usage.total_tokens.unwrap_or(sum)).filter(|tokens| *tokens > 0).or(self.reported);
        }
        Ok(())
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let tokens = self.reported.map_or(self.bytes.div_ceil(BYTES_PER_TOKEN) as i64, i64::from);
        if tokens > 0 {
            let (core, spender, place) = (self.core.clone(), self.spender.clone(), self.place.take());
            self.core.background.spawn(async move {
                let _place = place;
                usage::count_tokens(&core, &spender, tokens).await
            });
        }
    }
}

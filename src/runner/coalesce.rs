//! Turns a trickle of text into few reports: the first at once, the rest in batches.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::turns::Turn;
use crate::wire::{MAX_CHUNK_BYTES, Report};

const INTERVAL: Duration = Duration::from_millis(30);

/// Reports what is left when dropped, so that a stopped turn loses none of its text.
pub struct Coalescer<'a> {
    turn: &'a Turn,
    report: Box<dyn Fn(String) -> Report + Send + Sync>,
    pending: String,
    next: Instant,
    muted: bool,
}

impl<'a> Coalescer<'a> {
    pub fn new(turn: &'a Turn, report: impl Fn(String) -> Report + Send + Sync + 'static) -> Self {
        Self { turn, report: Box::new(report), pending: String::new(), next: Instant::now(), muted: false }
    }

    pub fn muted(mut self, muted: bool) -> Self {
        self.muted = muted;
        self
    }

    pub fn push(&mut self, text: &str) {
        self.pending.push_str(if self.muted { "" } else { text });
        if !self.pending.is_empty() && Instant::now() >= self.next {
            self.flush();
        }
    }

    /// Waits for `more`, and meanwhile reports pending text when it falls due.
    pub async fn during<T>(&mut self, more: impl Future<Output = T>) -> T {
        let mut more = std::pin::pin!(more);
        loop {
            tokio::select! {
                value = &mut more => return value,
                () = sleep_until(self.next), if !self.pending.is_empty() => self.flush(),
            }
        }
    }

    fn flush(&mut self) {
        let mut rest = self.pending.as_str();
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.floor_char_boundary(MAX_CHUNK_BYTES));
            self.turn.report((self.report)(chunk.into()));
            rest = after;
        }
        self.pending.clear();
        self.next = Instant::now() + INTERVAL;
    }
}

impl Drop for Coalescer<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

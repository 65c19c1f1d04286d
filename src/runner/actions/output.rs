//! An action's output on its way to the transcript and the model: decoded, masked, cut to size, then reported.

use uuid::Uuid;

use crate::runner::coalesce::Coalescer;
use crate::runner::redaction::Masker;
use crate::runner::turns::Turn;
use crate::wire::{OUTPUT_END_BYTES, Report};

pub fn gap_marker(bytes: usize) -> String {
    format!("\n[... {bytes} bytes left out ...]\n")
}

pub struct Output<'a> {
    decoder: Decoder,
    /// Before the cut, which could part a secret from what gives it away.
    masker: Masker,
    ends: Ends,
    reports: Coalescer<'a>,
}

impl<'a> Output<'a> {
    pub fn new(turn: &'a Turn, approval: Uuid) -> Self {
        let reports = Coalescer::new(turn, move |text| Report::Output { approval, text });
        Self { decoder: Decoder::default(), masker: Masker::default(), ends: Ends::new(OUTPUT_END_BYTES), reports }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let text = self.masker.push(&self.decoder.push(bytes));
        self.reports.push(self.ends.push(&text));
    }

    pub async fn during<T>(&mut self, more: impl Future<Output = T>) -> T {
        self.reports.during(more).await
    }

    /// Reports the rest, and returns all that was reported.
    pub fn finish(mut self) -> String {
        let text = self.masker.push(&self.decoder.finish()) + &self.masker.finish();
        self.reports.push(self.ends.push(&text));
        let rest = self.ends.rest();
        self.reports.push(&rest);
        self.ends.head + &rest
    }
}

/// Lossy UTF-8 that holds back a character split between two reads.
#[derive(Default)]
struct Decoder {
    held: Vec<u8>,
}

impl Decoder {
    fn push(&mut self, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        let unfinished = self.held.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let held = self.held.split_off(self.held.len() - unfinished);
        String::from_utf8_lossy(&std::mem::replace(&mut self.held, held)).into()
    }

    fn finish(&self) -> String {
        String::from_utf8_lossy(&self.held).into()
    }
}

/// Keeps the first and last `limit` bytes of a text of any length.
struct Ends {
    limit: usize,
    head: String,
    tail: String,
    dropped: usize,
}

impl Ends {
    fn new(limit: usize) -> Self {
        Self { limit, head: String::new(), tail: String::new(), dropped: 0 }
    }

    /// Returns the part that belongs to the start, which can be shown at once.
    fn push<'t>(&mut self, text: &'t str) -> &'t str {
        let room = if self.tail.is_empty() && self.dropped == 0 { self.limit - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        self.tail.push_str(tail);
        if self.tail.len() > 2 * self.limit {
            self.trim_tail();
        }
        head
    }

    fn trim_tail(&mut self) {
        let excess = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(self.limit));
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    fn rest(&mut self) -> String {
        self.trim_tail();
        if self.dropped == 0 { self.tail.clone() } else { gap_marker(self.dropped) + &self.tail }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::runner::seeded())]

        #[test]
        fn decoding_does_not_depend_on_where_reads_end(
            parts in prop::collection::vec((".{0,4}", prop::collection::vec(any::<u8>(), 0..3)), 0..20),
            size in 1..6usize,
        ) {
            let bytes: Vec<u8> = parts.into_iter().flat_map(|(text, noise)| [text.into_bytes(), noise].concat()).collect();
            let mut decoder = Decoder::default();
            let text: String = bytes.chunks(size).map(|chunk| decoder.push(chunk)).collect();
            prop_assert_eq!(text + &decoder.finish(), String::from_utf8_lossy(&bytes));
        }

        #[test]
        fn both_ends_are_kept_and_the_gap_is_counted(parts in prop::collection::vec(".{0,12}", 0..12), limit in 4..40usize) {
            let mut ends = Ends::new(limit);
            let mut shown = String::new();
            for part in &parts {
                shown += ends.push(part);
                prop_assert!(ends.tail.len() <= 2 * limit);
            }
            let whole = parts.concat();
            let (head, rest) = whole.split_at(whole.floor_char_boundary(limit));
            let (gap, tail) = rest.split_at(rest.ceil_char_boundary(rest.len().saturating_sub(limit)));
            let marker = if gap.is_empty() { String::new() } else { gap_marker(gap.len()) };
            prop_assert_eq!(shown + &ends.rest(), format!("{head}{marker}{tail}"));
        }
    }
}

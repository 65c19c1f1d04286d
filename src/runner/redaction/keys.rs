//! Masks the base64 after a private key's first line, run by run. What lies between the runs is kept, so a key may be
//! indented, numbered, quoted or cut off, and a first line that stands alone hides nothing.

use super::formats::{BASE64, Class};
use super::marker;

/// With the backslash, a key in a JSON string is one run.
const ENCODED: Class = Class(br"+/=\");
/// Longer than most paths, which a search for keys prints between their first lines.
const FULL_LINE: usize = 40;
const SHORT_LINE: usize = 16;
/// How much other text ends a key: before its first run, where headers stand, and after.
const HEADER_BYTES: usize = 600;
const MARGIN_BYTES: usize = 200;
const CLOSINGS: [&str; 3] = ["-----END", "---- END", "Private-MAC"];
const NAME: &str = "private key";

#[derive(Default)]
pub struct Keys {
    /// How much more text may pass without a run. Zero outside a key.
    patience: usize,
    masked_any: bool,
    /// Only spaces and dashes have passed since the first line or the last run.
    adjacent: bool,
    in_run: bool,
    held: String,
}

impl Keys {
    pub fn begin(&mut self, shown: &mut String) {
        self.flush(shown);
        *self = Self { patience: HEADER_BYTES, adjacent: true, ..Self::default() };
    }

    pub fn end(&mut self, shown: &mut String) {
        self.flush(shown);
        *self = Self::default();
        mask_headless(shown);
    }

    pub fn push(&mut self, text: &str, shown: &mut String) {
        if self.patience == 0 { shown.push_str(text) } else { self.advance(text, false, shown) }
    }

    pub fn flush(&mut self, shown: &mut String) {
        self.advance("", true, shown);
    }

    fn advance(&mut self, text: &str, last: bool, shown: &mut String) {
        let text = std::mem::take(&mut self.held) + text;
        let mut rest = text.as_str();
        while self.patience > 0 && !rest.is_empty() {
            let (run, after) = rest.split_at(ENCODED.run(rest));
            if self.in_run {
                (self.in_run, rest) = (after.is_empty(), after);
                continue;
            }
            match self.is_key(run, after, last) {
                None => return self.held = rest.into(),
                Some(true) => {
                    shown.push_str(&marker(NAME));
                    (self.patience, self.masked_any, self.adjacent, self.in_run) = (MARGIN_BYTES, true, true, true);
                }
                Some(false) => {
                    let (plain, after) = rest.split_at(rest.ceil_char_boundary(run.len().max(1)));
                    shown.push_str(plain);
                    self.patience = self.patience.saturating_sub(plain.len());
                    self.adjacent &= plain == "-" || plain.trim_ascii().is_empty();
                    rest = after;
                }
            }
        }
        shown.push_str(rest);
    }

    /// `None` if that depends on text still to come.
    fn is_key(&self, run: &str, after: &str, last: bool) -> Option<bool> {
        let expected = self.masked_any || (self.adjacent && !run.starts_with('/'));
        if run.len() >= if expected { SHORT_LINE } else { FULL_LINE } {
            return Some(true);
        }
        if after.is_empty() && !last {
            return None;
        }
        if run.is_empty() || !self.masked_any {
            return Some(false);
        }
        // A short last line is known by its padding, or by the closing line after it.
        if run.ends_with('=') {
            return Some(true);
        }
        let next = &after[after.bytes().take(MARGIN_BYTES).take_while(u8::is_ascii_whitespace).count()..];
        let may_close = self.adjacent && CLOSINGS.iter().any(|closing| closing.starts_with(next));
        let closes = self.adjacent && CLOSINGS.iter().any(|closing| next.starts_with(closing));
        (closes || !may_close || last).then_some(closes)
    }
}

/// `shown` ends in a key's closing line. Masks the base64 lines just above it, which is what `tail` leaves of a key.
fn mask_headless(shown: &mut String) {
    let Some(closing) = shown.bytes().rev().take(MARGIN_BYTES).position(|byte| byte == b'\n') else { return };
    let end = shown.len() - closing;
    let lines: Vec<&str> = (shown[..end].split_inclusive('\n').rev())
        .take_while(|line| (1..=BASE64.run(line.trim_ascii())).contains(&line.trim_ascii().len()))
        .collect();
    if lines.iter().any(|line| line.len() >= FULL_LINE) {
        let start = end - lines.iter().map(|line| line.len()).sum::<usize>();
        let masked: String = lines.iter().rev().map(|line| line.replace(line.trim_ascii(), &marker(NAME))).collect();
        shown.replace_range(start..end, &masked);
    }
}

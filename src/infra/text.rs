//! Keeping other people's text harmless.

use std::borrow::Cow;
use std::fmt::Write;

pub use crate::risk::is_hidden;

/// Trims spaces and the byte-order mark that Windows editors add.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// The form in which names are compared.
pub fn fold(text: &str) -> String {
    trim(text).to_lowercase()
}

/// A label: one line of at most `max_chars` characters, with nothing hidden in it.
pub fn label(text: &str, max_chars: usize) -> String {
    let shown: String = text.chars().filter(|c| c.is_whitespace() || !is_hidden(*c)).take(max_chars * 4).collect();
    shorten(&shown.split_whitespace().collect::<Vec<_>>().join(" "), max_chars).into_owned()
}

pub fn shorten(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return text.into();
    }
    text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect::<String>().into()
}

/// The longest start of `text` that takes at most `max_bytes` as a JSON string.
pub fn fitting_json(text: &str, max_bytes: usize) -> &str {
    let mut spent = 2;
    let too_far = text.char_indices().find(|(_, c)| {
        spent += match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => 6,
            _ => c.len_utf8(),
        };
        spent > max_bytes
    });
    &text[..too_far.map_or(text.len(), |(at, _)| at)]
}

/// Spells hidden characters out, so that a person sees exactly what they approve.
pub fn reveal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) && c != '\n' && c != '\t' {
            let _ = write!(shown, "⟨U+{:04X}⟩", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The number of the line that holds this byte, counted from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Postgres refuses NUL in text, and command output contains it.
pub fn storable(text: &str) -> String {
    text.replace('\0', "␀")
}

/// A `LIKE` pattern for values that contain `text`.
pub fn containing(text: &str) -> String {
    format!("%{}%", fold(text).replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_"))
}

/// Such as "1,200,000".
pub fn thousands(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_one_short_visible_line() {
        assert_eq!(label(" Chat\u{202e}GPT\r\n  (official)\0", 80), "ChatGPT (official)");
        assert_eq!(label("abcdef", 4), "abc…");
    }

    #[test]
    fn hidden_characters_are_spelled_out() {
        assert_eq!(reveal("ls\u{202e}\r\n\tx"), "ls⟨U+202E⟩⟨U+000D⟩\n\tx");
    }
}

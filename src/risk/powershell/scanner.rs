//! The position in the text, and what has been found before it.

use crate::risk::line::{Line, Word};
use crate::risk::{Level, quote};

const MAX_DEPTH: usize = 16;
const MAX_FINDINGS: usize = 8;

pub(super) struct Scanner<'a> {
    pub rest: &'a str,
    pub line: Line,
    /// The same syntax, with placeholders for literals and without comments or redirects.
    pub outline: String,
    /// Offsets in `outline`.
    pub command_starts: Vec<usize>,
    /// Those that stand in expressions.
    pub strings: Vec<Word>,
    pub depth: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(rest: &'a str) -> Self {
        let (line, outline, command_starts, strings) = Default::default();
        Self { rest, line, outline, command_starts, strings, depth: 0 }
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    pub fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    /// Eats it, and copies it to the outline.
    pub fn keep(&mut self, start: &str) -> bool {
        let found = self.eat(start);
        self.outline.push_str(if found { start } else { "" });
        found
    }

    pub fn take_while(&mut self, fits: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !fits(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Enough of the next word to tell a keyword or an operator.
    pub fn next_word(&self) -> &'a str {
        const LONGEST: usize = 12;
        let end = self.rest.char_indices().find(|(at, c)| *at > LONGEST || ends_word(*c));
        end.map_or(self.rest, |(at, _)| &self.rest[..at])
    }

    pub fn take_through(&mut self, end: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or_else(|| {
            self.unclosed();
            (self.rest, "")
        });
        self.rest = rest;
        taken
    }

    /// What has been read since `rest` was `earlier`.
    pub fn since(&self, earlier: &'a str) -> &'a str {
        &earlier[..earlier.len() - self.rest.len()]
    }

    pub fn raise(&mut self, reason: impl Into<String>) {
        if self.line.findings.len() < MAX_FINDINGS {
            self.line.findings.push(Level::High.because(reason));
        }
    }

    pub fn unreadable(&mut self, from: &str) {
        self.raise(format!("Belayer cannot be sure how PowerShell reads {}.", quote(from)));
    }

    pub fn unclosed(&mut self) {
        self.raise("A quote, bracket or comment is not closed.");
    }

    /// Skips spaces, comments and continued lines, and says whether there were any.
    pub fn blanks(&mut self) -> bool {
        let before = self.rest.len();
        loop {
            self.take_while(|c| c == ' ' || c == '\t');
            if self.eat("<#") {
                self.take_through("#>");
            } else if self.eat("#") {
                if self.take_while(|c| c != '\n').to_ascii_lowercase().starts_with("requires") {
                    self.raise("`#requires` can load other code.");
                }
            } else if !self.eat("`\n") {
                return self.rest.len() < before;
            }
        }
    }

    pub fn blank_lines(&mut self) {
        while self.blanks() || self.eat("\n") {}
    }

    /// Reads what lies in brackets. Past the limit, it is read as if it stood outside them.
    pub fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            return self.raise("It is too deeply nested to analyse.");
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }
}

pub(super) fn is_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Whether a bare word ends before this character.
pub(super) fn ends_word(c: char) -> bool {
    " \t\n;|&(){},".contains(c)
}

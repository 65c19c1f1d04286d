//! Puts tokens together into commands and redirects.

use super::input;
use super::tokens::{Class, Flat, Token};
use super::word::{self, expand};
use crate::risk::line::{Command, Kind, Line, Word};
use crate::risk::{Level, quote};

const RESERVED: &[&str] =
    &["!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "function", "coproc"];
/// What follows these is not a command.
const HEADINGS: &[&str] = &["for", "select", "case", "[["];
const NOT_FOLLOWED: &str = "It has a loop, a condition or a group, which Belayer does not follow.";

struct Assembly<'a> {
    text: &'a str,
    flat: &'a Flat<'a>,
    line: &'a mut Line,
    /// The words so far of the command being read.
    words: Vec<&'a Token>,
    piped: bool,
    /// The commands whose here-documents are still to come, by index.
    awaiting: Vec<usize>,
    /// Text that is written out in the line, with the index of the command that reads it.
    inputs: Vec<(usize, String)>,
}

pub(super) fn assemble(text: &str, flat: &Flat, line: &mut Line) {
    let first = line.commands.len();
    let (words, piped, awaiting, inputs) = Default::default();
    let mut assembly = Assembly { text, flat, line, words, piped, awaiting, inputs };
    let mut tokens = flat.tokens.iter().peekable();
    while let Some(token) = tokens.next() {
        match (token.class, assembly.source(token)) {
            (Class::Word, _) => assembly.words.push(token),
            (Class::HereDocument, body) => {
                let readers = std::mem::take(&mut assembly.awaiting);
                assembly.inputs.extend(readers.first().map(|reader| (*reader, body.to_owned())));
            }
            (_, "<&-" | ">&-") => assembly.take_descriptor(token),
            (_, operator) if operator.contains(['<', '>']) && !operator.ends_with('(') => {
                assembly.take_descriptor(token);
                assembly.redirect(operator, tokens.next_if(|next| next.class == Class::Word));
            }
            (_, operator) => assembly.end_command(operator),
        }
    }
    assembly.end_command("\n");
    let scripts = input::scripts(&assembly.line.commands, first, &assembly.inputs);
    line.commands.extend(scripts);
}

impl<'a> Assembly<'a> {
    fn source(&self, token: &Token) -> &'a str {
        &self.text[token.range.clone()]
    }

    fn raise(&mut self, reason: impl Into<String>) {
        self.line.findings.push(Level::High.because(reason));
    }

    /// The `2` of `2>x` is no argument.
    fn take_descriptor(&mut self, operator: &Token) {
        let Some(last) = self.words.last().filter(|_| !self.source(operator).starts_with('&')) else { return };
        let written = self.text[last.range.start..operator.range.start].replace("\\\n", "");
        if matches!(written.as_str(), "0" | "1" | "2") {
            self.words.pop();
        } else if written.bytes().all(|byte| byte.is_ascii_digit()) || written.ends_with('}') {
            self.words.pop();
            self.raise("It opens a file descriptor of its own.");
        }
    }

    fn redirect(&mut self, operator: &str, target: Option<&Token>) {
        let Some(source) = target.map(|target| self.source(target)) else {
            return self.raise("It has a redirect that Belayer cannot read.");
        };
        let (file, reader) = (word::read(source), self.line.commands.len());
        match operator {
            "<<" | "<<-" | "<<<" => {
                self.raise("It feeds text to a command, which Belayer does not follow.");
                if operator == "<<<" { self.inputs.push((reader, file.text)) } else { self.awaiting.push(reader) }
            }
            "<&" | ">&" if matches!(source, "0" | "1" | "2" | "-") => {}
            _ if file.kind == Kind::Literal && file.text == "/dev/null" => {}
            _ => {
                if file.text.starts_with("/dev/tcp/") || file.text.starts_with("/dev/udp/") {
                    self.raise(format!("Opens a network connection through {}.", quote(&file.text)));
                } else if file.kind != Kind::Literal || operator.ends_with('&') {
                    // Bash expands what follows `>&` twice.
                    self.raise(format!("Belayer cannot tell which file {} is.", quote(source)));
                }
                if operator.starts_with('<') { self.line.reads.push(file) } else { self.line.writes.push(file) }
            }
        }
    }

    fn end_command(&mut self, operator: &str) {
        let tokens = std::mem::take(&mut self.words);
        let sources: Vec<&str> = tokens.iter().map(|token| self.source(token)).collect();
        let words = self.words_of(&sources);
        let pipes = matches!(operator, "|" | "|&");
        if let (Some(name), Some(token)) = (words.first(), tokens.last()) {
            let mut around = self.flat.functions.iter().filter(|(_, whole)| whole.contains(&token.range.start));
            if (pipes || operator == "&") && around.any(|(defined, _)| self.text[defined.clone()] == name.text) {
                self.line.findings.push(Level::Critical.because("Starts copies of itself until the computer stops."));
            }
            self.line.commands.push(Command { words, piped: self.piped });
        }
        match operator {
            ";" | "\n" | "&&" | "||" | "|" | "|&" => {}
            "&" => self.raise("It leaves a command running in the background."),
            _ => self.raise(NOT_FOLLOWED),
        }
        self.piped = pipes || self.piped && tokens.is_empty() && matches!(operator, "\n" | "(");
    }

    fn words_of(&mut self, mut sources: &[&str]) -> Vec<Word> {
        while let [first, rest @ ..] = sources {
            match assignment(first) {
                Some((name, value)) if !rest.is_empty() && is_harmless(name, value) => {
                    self.line.findings.push(Level::Low.because("Sets how the output is shown."));
                }
                Some((name, _)) => self.raise(format!("Sets {}, which can change what a program does.", quote(name))),
                None if RESERVED.contains(first) => self.raise(NOT_FOLLOWED),
                None if HEADINGS.contains(first) => {
                    self.raise(NOT_FOLLOWED);
                    return Vec::new();
                }
                None => break,
            }
            sources = rest;
        }
        let mut words: Vec<Word> = match sources {
            ["[", inside @ .., "]"] => ["test"].iter().chain(inside).flat_map(|source| expand(source)).collect(),
            _ => sources.iter().flat_map(|source| expand(source)).collect(),
        };
        let (prints, count) = (sources.first() == Some(&"echo"), words.len());
        for (index, word) in words.iter_mut().enumerate().filter(|(_, word)| word.kind == Kind::Variable && !prints) {
            // A variable may be empty. The text around it would then stand alone, or the next word take its place.
            let name = word.text.strip_prefix('$').unwrap_or(".").trim_matches(['{', '}']);
            let is_alone = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
                && sources.iter().any(|source| source.trim_matches('"') == word.text);
            if !is_alone || !word.quoted && index + 1 < count {
                word.kind = Kind::Unknown;
            }
        }
        if let Some(unknown) = words.iter().find(|word| word.kind == Kind::Unknown) {
            self.raise(format!("Belayer cannot tell what {} will be.", quote(&unknown.text)));
        }
        words
    }
}

fn assignment(source: &str) -> Option<(&str, &str)> {
    let (name, value) = source.split_once('=')?;
    let mut letters = name.trim_end_matches('+').split('[').next()?.bytes();
    let is_name = letters.next().is_some_and(|first| first.is_ascii_alphabetic() || first == b'_')
        && letters.all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then_some((name, value))
}

fn is_harmless(name: &str, value: &str) -> bool {
    let is_plain = |extra: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
    match name {
        // In some other encodings, a byte of a letter can swallow a quote.
        "LANG" | "LC_ALL" => is_plain("_.-") && (matches!(value, "C" | "POSIX") || value.ends_with(".UTF-8")),
        "COLUMNS" | "NO_COLOR" => is_plain(""),
        "TZ" => is_plain("_/+-") && !value.starts_with('/'),
        "PAGER" | "GIT_PAGER" | "SYSTEMD_PAGER" => matches!(value, "" | "cat"),
        _ => false,
    }
}

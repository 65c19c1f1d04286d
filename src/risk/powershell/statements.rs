//! Statements, pipelines and commands.

use super::scanner::{Scanner, is_name};
use super::{cmd, known};
use crate::risk::grammar::Style;
use crate::risk::knowledge;
use crate::risk::line::{Command, Kind, Word};
use crate::wire::Shell;

impl Scanner<'_> {
    /// Reads through the bracket that closes `open`, or to the end if that is empty.
    pub fn statements(&mut self, open: &str) {
        let close = open.chars().last().map(|open| if open == '(' { ')' } else { '}' });
        self.blank_lines();
        loop {
            self.blanks();
            match self.peek() {
                None if close.is_some() => return self.unclosed(),
                None => return,
                // Round brackets hold one statement.
                Some('\n') if open == "(" => {
                    self.blank_lines();
                    if self.peek() != Some(')') {
                        self.unreadable(self.rest);
                    }
                }
                Some(c @ (';' | '\n' | ')' | '}')) => {
                    self.next();
                    self.outline.push(c);
                    if Some(c) == close {
                        return;
                    }
                }
                Some(_) if open == "@{" => {
                    self.key();
                    self.pipeline();
                }
                Some(_) if self.keyword() => {}
                Some(_) => self.pipeline(),
            }
        }
    }

    fn key(&mut self) {
        let from = self.rest;
        if self.rest.starts_with(['\'', '"']) {
            self.string();
        } else if self.take_while(|c| c.is_ascii_alphabetic() || c == '_').is_empty() {
            self.unreadable(from);
        } else {
            self.take_while(is_name);
            self.outline.push('k');
        }
        self.blanks();
        if !self.keep("=") {
            self.unreadable(from);
        }
        self.blank_lines();
        while self.keyword() {
            self.blanks();
        }
    }

    /// Reads a keyword, with its condition and its block.
    fn keyword(&mut self) -> bool {
        let word = self.next_word();
        if !known::is_keyword(word) {
            return false;
        }
        self.keep(word);
        self.outline.push(' ');
        for open in ['(', '{'] {
            self.blanks();
            if self.peek() == Some(open) {
                self.brackets();
            }
        }
        true
    }

    /// Commands within the arguments come first, so that those of one pipeline follow each other.
    fn pipeline(&mut self) {
        let mut commands: Vec<Command> = Vec::new();
        loop {
            let piped = !commands.is_empty();
            let words = if self.starts_expression() {
                if self.expression() {
                    self.blank_lines();
                    if self.keyword() {
                        break;
                    }
                    continue;
                }
                Vec::new()
            } else {
                self.command()
            };
            commands.push(Command { words, piped });
            if self.rest.starts_with("||") || !self.keep("|") {
                break;
            }
            self.blank_lines();
        }
        if commands.len() > 1 || commands.iter().any(|command| !command.words.is_empty()) {
            self.line.commands.extend(commands);
        }
        if self.keep("&&") || self.keep("||") {
            self.blank_lines();
            let word = self.next_word();
            if known::is_keyword(word) {
                self.unreadable(word);
            }
        } else if self.keep("&") {
            self.raise("A trailing `&` leaves the command running in the background.");
        }
    }

    fn command(&mut self) -> Vec<Word> {
        self.command_starts.push(self.outline.len());
        self.outline.push('c');
        let is_called = self.eat("&") || self.eat(". ");
        if is_called {
            self.raise("It uses `&` or `.`, which can run any program or script.");
            self.blanks();
        }
        let from = self.rest;
        let name = if is_called { self.item() } else { self.bare() };
        if name.text != self.since(from) && !is_called {
            self.unreadable(self.since(from));
        }
        if self.depth > 0 && known::changes_folder(&name.text) {
            self.raise("It changes folder inside a block, so Belayer cannot tell which files it means.");
        }
        let (mut words, mut redirected) = (vec![name], String::new());
        loop {
            let is_apart = self.blanks() || words.len() == 1;
            if self.peek().is_none_or(|c| "\n;|&)}".contains(c)) {
                break;
            }
            if !is_apart {
                self.unreadable(self.rest);
            }
            if self.eat("--%") {
                self.raise("After `--%`, Windows rewrites the arguments in ways that Belayer cannot follow.");
            } else if !self.redirect(&mut redirected) {
                words.push(self.argument());
            }
        }
        distrust_requoted(&mut words);
        cmd::respell_switches(&mut words);
        words
    }

    /// `redirected` holds the streams that the command has redirected already.
    pub fn redirect(&mut self, redirected: &mut String) -> bool {
        let from = self.rest;
        let stream = self.peek().filter(|c| "123456*".contains(*c));
        let Some(rest) = from[usize::from(stream.is_some())..].strip_prefix('>') else { return false };
        let stream = stream.unwrap_or('1');
        self.rest = rest;
        if redirected.contains([stream, '*']) || stream == '*' && !redirected.is_empty() {
            self.unreadable(from);
        } else {
            redirected.push(stream);
        }
        if stream != '1' && self.eat("&1") {
            return true;
        }
        self.eat(">");
        self.blanks();
        let target = self.rest;
        let file = self.item();
        if self.since(target).eq_ignore_ascii_case("$null") {
            return true;
        }
        if file.text.is_empty() || file.text.starts_with('-') || file.kind != Kind::Literal {
            self.unreadable(from);
        }
        self.line.writes.push(file);
        true
    }
}

/// Windows PowerShell joins a program's arguments without escaping them, so these would vanish, split or merge.
fn distrust_requoted(words: &mut [Word]) {
    if knowledge::exactly(Shell::Powershell, &words[0].text).is_some_and(|program| program.style == Style::Cmdlet) {
        return;
    }
    let last = words.len() - 1;
    for (index, word) in words.iter_mut().enumerate() {
        let merges = index < last && word.text.ends_with('\\') && word.text.contains(char::is_whitespace);
        if merges || word.values().iter().any(|value| value.text.is_empty() || value.text.contains('"')) {
            word.kind = Kind::Unknown;
            word.items.iter_mut().for_each(|item| item.kind = Kind::Unknown);
        }
    }
}

//! Copies an expression to the outline, reading the statements and strings inside it.

use super::scanner::{Scanner, is_name};

impl Scanner<'_> {
    pub fn starts_expression(&self) -> bool {
        let first_word = self.next_word();
        match self.peek() {
            Some('$' | '(' | '{' | '@' | '\'' | '"' | '[' | ',') => true,
            Some('!' | '-') if self.rest[1..].starts_with(['$', '(']) => true,
            Some('-') if ["-not", "-join", "-split"].contains(&&*first_word.to_ascii_lowercase()) => true,
            _ => after_number(self.rest.strip_prefix('-').unwrap_or(self.rest)).is_some(),
        }
    }

    /// Says whether a statement follows, as after `=` or a loop's `in`.
    pub fn expression(&mut self) -> bool {
        let mut redirected = String::new();
        loop {
            let is_apart = self.blanks();
            self.outline.push_str(if is_apart { " " } else { "" });
            if self.peek().is_none_or(|c| "\n;|&)}".contains(c)) {
                return false;
            }
            if is_apart && self.redirect(&mut redirected) {
                continue;
            }
            if !redirected.is_empty() {
                self.unreadable(self.rest);
            }
            if self.keep("=") || self.keep("+=") || is_apart && self.keep("in ") {
                return true;
            }
            self.token();
        }
    }

    fn token(&mut self) {
        let from = self.rest;
        if from.strip_prefix('@').unwrap_or(from).starts_with(['\'', '"']) {
            let string = self.string();
            self.strings.push(string);
        } else if self.brackets() {
        } else if from.starts_with('$') {
            let name = self.variable();
            self.outline.push_str(&format!("${name}"));
        } else if self.keep("[") {
            let name = self.take_while(|c| is_name(c) || c == '.');
            self.outline.push_str(name);
            if !self.keep("]") {
                self.unreadable(from);
            }
            if !self.rest.starts_with("::") {
                return;
            }
        } else if let Some(rest) = after_number(from) {
            self.rest = rest;
            return self.outline.push_str(" 1");
        } else {
            return self.operator();
        }
        self.members();
    }

    fn operator(&mut self) {
        let from = self.rest;
        if self.keep("..") {
            return;
        }
        match self.next() {
            Some('-') if self.rest.starts_with(char::is_alphabetic) => {
                self.take_while(is_name);
                if self.peek().is_some_and(|c| !" \t\n('\"$".contains(c)) {
                    self.unreadable(from);
                }
            }
            Some(',') if !self.outline.trim_end().ends_with(|c| is_name(c) || ")]}\"".contains(c)) => {
                self.unreadable(from)
            }
            Some('+' | '-' | '*' | '/' | '%' | '!' | ',') if !self.rest.starts_with(['=', '>']) => {}
            Some('>') => {
                self.rest = from;
                self.redirect(&mut String::new());
                return self.unreadable(from);
            }
            _ => {
                self.take_while(is_name);
                self.unreadable(from);
            }
        }
        self.outline.push_str(self.since(from));
        if !from.starts_with(char::is_alphanumeric) && self.rest.trim_start_matches([' ', '\t']).starts_with('\n') {
            self.blank_lines();
            self.outline.push(' ');
        }
    }

    /// Reads a bracketed group, if one starts here.
    pub fn brackets(&mut self) -> bool {
        let Some(open) = ["(", "$(", "@(", "{", "@{"].into_iter().find(|open| self.keep(open)) else { return false };
        let before = self.outline.len();
        self.nested(|inside| inside.statements(open));
        // The grammar has no empty script block.
        if open == "{" && self.outline[before..].trim() == "}" {
            self.outline.insert(before, '1');
        }
        true
    }

    /// Reads the properties, calls and indexes that follow a value, and says whether there were any.
    pub fn members(&mut self) -> bool {
        let from = self.rest;
        loop {
            if self.keep("[") {
                self.nested(Self::index);
            } else if !self.rest.starts_with("..") && (self.keep(".") || self.keep("::")) {
                let name = if self.eat("'") { self.take_through("'") } else { self.take_while(is_name) };
                if !name.starts_with(char::is_alphabetic) || !name.chars().all(|c| is_name(c) || c == ' ') {
                    self.unreadable(from);
                }
                self.outline.push_str(&name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
                if self.rest.starts_with(['(', '{']) {
                    self.brackets();
                }
            } else {
                return self.rest.len() < from.len();
            }
        }
    }

    fn index(&mut self) {
        loop {
            if self.blanks() {
                self.outline.push(' ');
            }
            if self.keep("]") {
                return;
            }
            if self.peek().is_none_or(|c| "\n;|&)}".contains(c)) {
                return self.unclosed();
            }
            self.token();
        }
    }
}

/// What follows a number such as `1.5GB`. To PowerShell, `7z` and `1.exe` are commands.
fn after_number(text: &str) -> Option<&str> {
    const MAX_DIGITS: usize = 18;
    fn digits(text: &str, radix: u32) -> Option<&str> {
        let count = text.chars().take(MAX_DIGITS).take_while(|c| c.is_digit(radix)).count();
        (count > 0).then(|| &text[count..])
    }
    let rest = match text.strip_prefix("0x") {
        Some(hex) => digits(hex, 16).filter(|rest| hex.len() - rest.len() <= 8)?,
        None => {
            digits(text, 10).map(|rest| rest.strip_prefix('.').and_then(|part| digits(part, 10)).unwrap_or(rest))?
        }
    };
    let is_unit = |unit: &&str| ["kb", "mb", "gb", "tb"].contains(&&*unit.to_ascii_lowercase());
    let rest = &rest[rest.get(..2).filter(is_unit).map_or(0, str::len)..];
    (rest.starts_with("..") || rest.chars().next().is_none_or(|c| " \t\n;|)},]+-*/%".contains(c))).then_some(rest)
}

//! A command's arguments, and strings.

use super::known;
use super::scanner::{Scanner, ends_word, is_name};
use crate::risk::line::{Kind, Word};

impl<'a> Scanner<'a> {
    /// One item, or several with commas between.
    pub fn argument(&mut self) -> Word {
        let from = self.rest;
        let mut items = vec![self.item()];
        while self.rest.trim_start_matches([' ', '\t']).starts_with(',') {
            self.blanks();
            self.next();
            self.blank_lines();
            if self.peek().is_none_or(|c| ";|&)},->".contains(c)) || self.rest.get(1..2) == Some(">") {
                self.unreadable(from);
            }
            items.push(self.item());
        }
        if items.len() == 1 {
            return items.remove(0);
        }
        if from.starts_with(',') || is_parameter(from) && !items[0].text.trim_end_matches(':').contains(':') {
            self.unreadable(from);
        }
        let text = items.iter().map(|item| item.text.as_str()).collect::<Vec<_>>().join(",");
        let kind = items.iter().map(|item| item.kind).find(|kind| *kind != Kind::Literal).unwrap_or_default();
        Word { text, kind, quoted: items[0].quoted, items }
    }

    pub fn item(&mut self) -> Word {
        let from = self.rest;
        if !is_parameter(from) {
            return self.operand();
        }
        self.take_while(|c| is_name(c) || c == '-');
        if self.eat(":") {
            let name = self.since(from);
            if self.peek().is_none_or(|c| " \t\n;|&)},-#>".contains(c)) {
                self.unreadable(from);
            }
            let value = self.operand();
            return Word { text: format!("{name}{}", value.text), quoted: false, ..value };
        }
        // A quote would make it a string, and a dot would split it in two.
        if self.peek().is_some_and(|c| !ends_word(c) && c != '=' && c != '?') {
            self.unreadable(from);
        }
        self.rest = from;
        self.bare()
    }

    fn operand(&mut self) -> Word {
        let from = self.rest;
        self.outline.push(' ');
        let mut word = match self.peek() {
            Some('\'' | '"') => self.string(),
            Some('@') if from[1..].starts_with(['\'', '"']) => self.string(),
            Some('$') if !from.starts_with("$(") => {
                let name = self.variable();
                let is_joined = self.peek().is_some_and(|c| !ends_word(c) && !".[:=".contains(c));
                self.rest = from;
                if is_joined || name.is_empty() {
                    return self.bare();
                }
                self.variable();
                self.outline.push_str(&format!("${name}"));
                known::value(name).map_or_else(|| computed(self.since(from)), Word::from)
            }
            _ if self.brackets() => computed(self.since(from)),
            _ => return self.bare(),
        };
        if self.members() {
            // Only a block itself may pass for one.
            word = computed(self.since(from));
            word.kind = if from.starts_with('{') { Kind::Unknown } else { word.kind };
        }
        if self.peek().is_some_and(|c| !ends_word(c)) {
            self.unreadable(from);
            word.text += &self.bare().text;
        }
        word
    }

    /// A word that starts with no quote or bracket. Any variables in it go to the outline.
    pub fn bare(&mut self) -> Word {
        let (from, mut word) = (self.rest, Word::default());
        // PowerShell ends a word early after these.
        if ["]", ".$", ".'", ".\"", "--,"].iter().any(|start| from.starts_with(start)) {
            self.unreadable(from);
        }
        while let Some(c) = self.peek().filter(|c| !ends_word(*c)) {
            match c {
                '\'' | '"' => {
                    // After a label such as `:a`, PowerShell takes a quote for a letter.
                    if from.starts_with(':') {
                        self.unreadable(from);
                    }
                    self.outline.push(' ');
                    let part = self.string();
                    word.text += &part.text;
                    word.kind = if part.kind == Kind::Literal { word.kind } else { part.kind };
                }
                '$' => {
                    self.outline.push(' ');
                    self.expansion(&mut word);
                }
                '`' => {
                    self.raise("A backtick disguises a word.");
                    self.next();
                    word.text.extend(self.next());
                }
                _ => {
                    if c == '<' || c == '>' || c == '@' && word.text.is_empty() {
                        self.unreadable(from);
                    }
                    word.text.extend(self.next());
                }
            }
        }
        // Nothing else reads a comma that starts a command or an argument.
        if self.since(from).is_empty() && self.peek() == Some(',') {
            self.unreadable(from);
        }
        word
    }

    pub fn string(&mut self) -> Word {
        let mut word = Word { quoted: true, ..Word::default() };
        let is_here = self.eat("@");
        let quote = self.next().unwrap_or('\'');
        let close = if is_here { format!("\n{quote}@") } else { quote.to_string() };
        if is_here {
            self.raise("Belayer does not analyse here-strings.");
        }
        // Two quotes in a row would make one string of two.
        self.outline.push_str(if self.outline.ends_with('"') { " \"" } else { "\"" });
        loop {
            if self.eat(&close) {
                if is_here || !self.eat(&close) {
                    break;
                }
                word.text.push(quote);
                continue;
            }
            match self.peek() {
                None => {
                    self.unclosed();
                    break;
                }
                Some('$') if quote == '"' => self.expansion(&mut word),
                Some('`') if quote == '"' => self.escape(&mut word),
                Some(_) => word.text.extend(self.next()),
            }
        }
        self.outline.push_str("s\"");
        word
    }

    fn escape(&mut self, word: &mut Word) {
        self.next();
        match self.next() {
            Some('n') => word.text.push('\n'),
            Some('r') => word.text.push('\r'),
            Some('t') => word.text.push('\t'),
            Some(c @ ('"' | '\'' | '$' | '`')) => word.text.push(c),
            other => {
                self.raise("A backtick disguises a word.");
                word.text.extend(other);
            }
        }
    }

    /// A `$` inside a word or a string.
    fn expansion(&mut self, word: &mut Word) {
        let from = self.rest;
        let value = if self.brackets() {
            let inside = self.since(from).strip_prefix("$($").and_then(|inside| inside.strip_suffix(')'));
            // PowerShell first looks for the end by counting brackets, even those in strings and comments.
            if !is_balanced(&self.since(from)[1..])
                || self.since(from).contains(['`', '#'])
                || self.since(from).contains("\"\"")
            {
                self.unreadable(from);
            }
            inside.and_then(known::value)
        } else {
            match self.variable() {
                "" => Some("$"),
                name => {
                    self.outline.push_str(&format!("$(${name})"));
                    known::value(name).filter(|value| !value.starts_with('$'))
                }
            }
        };
        // Built into a host's name, the real name of the user or the computer would be sent out.
        let is_after_flag = word.text.starts_with('/') && word.text.ends_with(':');
        let is_alone = (word.text.is_empty() || is_after_flag) && self.peek().is_none_or(|c| "\"\\ ".contains(c));
        let is_name = |value: &str| value.chars().all(char::is_alphabetic);
        let value = value.filter(|value| !is_name(value) || is_alone || word.text.contains('\\'));
        word.text += value.unwrap_or(self.since(from));
        word.kind = if value.is_some() { word.kind } else { Kind::Computed };
    }

    /// The name after a `$`, which is empty if there is none.
    pub fn variable(&mut self) -> &'a str {
        self.next();
        let from = self.rest;
        if from.starts_with(':') {
            self.unreadable(from);
        }
        if self.eat("{") {
            let name = self.take_through("}");
            if name.is_empty() || name.ends_with(':') || !name.chars().all(|c| is_name(c) || ":()".contains(c)) {
                self.unreadable(from);
            }
            // The grammar reads brackets only in a braced name.
            return if name.eq_ignore_ascii_case("env:ProgramFiles(x86)") { "env:ProgramFiles_x86" } else { name };
        }
        if !(self.eat("$") || self.eat("^") || self.eat("?")) {
            self.take_while(|c| is_name(c) || c == '?');
            while self.rest.starts_with(':') && !self.rest.starts_with("::") {
                self.next();
                if self.take_while(|c| is_name(c) || c == '?').is_empty() {
                    self.unreadable(from);
                }
            }
        }
        self.since(from)
    }
}

fn computed(text: &str) -> Word {
    Word { kind: Kind::Computed, ..text.into() }
}

fn is_parameter(text: &str) -> bool {
    text.strip_prefix('-').is_some_and(|name| name.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '?'))
}

/// Whether the first bracket is closed by the last character.
fn is_balanced(text: &str) -> bool {
    let mut open = 0;
    let closes = |c| {
        open += i32::from(c == '(') - i32::from(c == ')');
        open == 0
    };
    text.find(closes) == Some(text.len() - 1)
}

//! Reads one word as bash does: braces, tilde, variables, patterns and quotes.

use std::iter::Peekable;
use std::str::Chars;

use crate::risk::line::{Kind, Word};

/// They hold no secret, and a command that could change one is not understood.
const HARMLESS_VARIABLES: &str = "HOME PWD USER LOGNAME UID EUID SHELL PATH LANG LANGUAGE LC_ALL TERM TZ TMPDIR HOSTNAME \
    OSTYPE HOSTTYPE MACHTYPE BASH_VERSION DISPLAY WAYLAND_DISPLAY DESKTOP_SESSION XDG_SESSION_TYPE XDG_CURRENT_DESKTOP \
    XDG_RUNTIME_DIR EDITOR JAVA_HOME ? $";
const MAX_BRACE_BYTES: usize = 400;

/// The words that `source` becomes.
pub(super) fn expand(source: &str) -> Vec<Word> {
    if source.contains("$IFS") || source.contains("${IFS}") {
        let spaced = source.replace("${IFS}", " ").replace("$IFS", " ");
        return spaced.split_whitespace().map(|part| Word { kind: Kind::Unknown, ..read(part) }).collect();
    }
    alternatives(source).map_or_else(|| vec![read(source)], |all| all.iter().map(|one| read(one)).collect())
}

/// `a{b,c}` is `ab` and `ac`. Only a single list in a word with no quotes is expanded.
fn alternatives(source: &str) -> Option<Vec<String>> {
    let (before, rest) = source.split_once('{')?;
    let (list, after) = rest.split_once('}')?;
    let is_simple = source.len() <= MAX_BRACE_BYTES
        && [before, list, after].iter().all(|part| !part.contains(['{', '}', '\'', '"', '\\', '$', '`']));
    let all = list.split(',').map(|item| format!("{before}{item}{after}")).filter(|word| !word.is_empty());
    (is_simple && list.contains(',')).then(|| all.collect())
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    text: String,
    quoted: bool,
    is_pattern: bool,
    is_variable: bool,
    is_unknown: bool,
}

pub(super) fn read(source: &str) -> Word {
    let (text, quoted, is_pattern, is_variable, is_unknown) = Default::default();
    let mut reader = Reader { rest: source.chars().peekable(), text, quoted, is_pattern, is_variable, is_unknown };
    reader.unquoted();
    let Reader { mut text, quoted, is_pattern, is_variable, mut is_unknown, .. } = reader;
    if let Some(after_tilde) = source.strip_prefix('~') {
        // `~-` and `~1` are earlier directories, and a quote in the name keeps the tilde as it is.
        let user = after_tilde.split('/').next().unwrap_or_default();
        is_unknown |= user.starts_with(|c: char| !c.is_ascii_alphabetic()) || user.contains(['\'', '"', '\\', '$']);
    } else if text.starts_with('~') {
        text.insert_str(0, "./");
    }
    is_unknown |= source.starts_with('#');
    let folder = if is_variable && !is_unknown { well_known_folder(source, &text) } else { None };
    let kind = match () {
        () if is_unknown => Kind::Unknown,
        () if is_variable && folder.is_none() && is_pattern => Kind::Unknown,
        () if is_variable && folder.is_none() => Kind::Variable,
        () if is_pattern => Kind::Pattern,
        () => Kind::Literal,
    };
    Word { text: folder.unwrap_or(text), kind, quoted, ..Word::default() }
}

/// The path without its variable, if it has one variable and that names a folder at its start.
fn well_known_folder(source: &str, text: &str) -> Option<String> {
    let folders = [("$HOME", "~"), ("$PWD", "."), ("/home/$USER", "~"), ("/Users/$USER", "~")];
    let text = text.replacen("${", "$", 1).replacen('}', "", usize::from(text.contains("${")));
    let (rest, folder) = folders.iter().find_map(|(start, folder)| Some((text.strip_prefix(start)?, folder)))?;
    let is_inside = rest.is_empty() || rest.starts_with('/') && !(text.starts_with('/') && rest.contains(".."));
    (is_inside && source.matches('$').count() == 1).then(|| format!("{folder}{rest}"))
}

impl Reader<'_> {
    fn unquoted(&mut self) {
        let mut after_brace = false;
        while let Some(c) = self.rest.next() {
            match c {
                '\\' => match self.rest.next() {
                    Some('\n') => {}
                    Some(escaped) => self.text.push(escaped),
                    None => self.is_unknown = true,
                },
                '\'' => self.until('\'', |reader, c| reader.text.push(c)),
                '"' => self.until('"', Self::in_double_quotes),
                '$' if self.rest.next_if_eq(&'\'').is_some() => self.until('\'', Self::in_c_quotes),
                '$' => self.dollar(false),
                _ => {
                    self.is_pattern |= matches!(c, '*' | '?' | '[');
                    // Either tree-sitter has taken for one word what bash does not, or braces make several.
                    self.is_unknown |= " \t\n|&;()<>`".contains(c)
                        || after_brace && (c == ',' || c == '.' && matches!(self.rest.peek(), Some('.' | '\\')));
                    after_brace |= c == '{';
                    self.text.push(c);
                }
            }
        }
    }

    fn until(&mut self, closing: char, each: fn(&mut Self, char)) {
        self.quoted = true;
        while let Some(c) = self.rest.next() {
            if c == closing {
                return;
            }
            each(self, c);
        }
        self.is_unknown = true;
    }

    fn in_double_quotes(&mut self, c: char) {
        match c {
            '\\' if self.rest.next_if_eq(&'\n').is_some() => {}
            '\\' => self.text.push(self.rest.next_if(|next| "$`\"\\".contains(*next)).unwrap_or('\\')),
            '$' => self.dollar(true),
            _ => {
                self.is_unknown |= c == '`';
                self.text.push(c);
            }
        }
    }

    /// `$'\x72m'` is decoded only for the danger pass, since a person cannot read it.
    fn in_c_quotes(&mut self, c: char) {
        let decoded = match c {
            '\\' if self.rest.next_if_eq(&'t').is_some() => Some('\t'),
            '\\' if self.rest.next_if_eq(&'n').is_some() => Some('\n'),
            '\\' => {
                self.is_unknown = true;
                let (radix, most) = if self.rest.next_if_eq(&'x').is_some() { (16, 2) } else { (8, 3) };
                let digits: String = (0..most).map_while(|_| self.rest.next_if(|next| next.is_digit(radix))).collect();
                u8::from_str_radix(&digits, radix).ok().map(char::from).or_else(|| self.rest.next())
            }
            _ => Some(c),
        };
        self.text.extend(decoded);
    }

    fn dollar(&mut self, in_quotes: bool) {
        self.text.push('$');
        if self.rest.peek().is_none_or(|next| in_quotes && "\" |)/".contains(*next)) {
            return;
        }
        let braced = self.rest.next_if_eq(&'{').is_some();
        let name: String = match self.rest.next_if(|next| "?$".contains(*next)) {
            Some(special) => special.into(),
            None => std::iter::from_fn(|| self.rest.next_if(|next| next.is_alphanumeric() || *next == '_')).collect(),
        };
        let closed = braced && self.rest.next_if_eq(&'}').is_some();
        self.text.extend([if braced { "{" } else { "" }, &name, if closed { "}" } else { "" }]);
        // The name would go on after a backslash and newline.
        let may_go_on = self.rest.clone().take(2).eq(['\\', '\n']);
        self.is_variable = true;
        self.is_unknown |= braced != closed || may_go_on || !HARMLESS_VARIABLES.split(' ').any(|known| known == name);
    }
}

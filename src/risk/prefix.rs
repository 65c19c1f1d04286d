//! What a rule's leading words cover.

use super::assess::Judged;
use super::line::{Kind, Word};
use super::{Analysis, arguments, knowledge};
use crate::wire::Shell;

const SHELL_SYNTAX: [char; 10] = ['|', '&', ';', '<', '>', '(', ')', '$', '`', '\n'];

/// The first words of a command, such as `git status`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prefix(Vec<String>);

impl std::str::FromStr for Prefix {
    type Err = &'static str;

    /// Quotes group words. A backslash is an ordinary character, as in a Windows path.
    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
        for c in typed.trim().chars() {
            match quote {
                Some(open) if c == open => quote = None,
                None if c == '\'' || c == '"' => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
                None if SHELL_SYNTAX.contains(&c) => {
                    return Err(
                        "A prefix is the first words of one command, with no pipes, lists, redirects or variables. Use an exact rule for a whole line.",
                    );
                }
                None if c.is_whitespace() => words.extend(word.take()),
                _ => word.get_or_insert_default().push(c),
            }
        }
        words.extend(word);
        match words.last() {
            _ if quote.is_some() => Err("The prefix has a quote that is not closed."),
            None => Err("The prefix is empty."),
            Some(last) if last == "*" || last.ends_with(":*") => {
                Err("A prefix needs no *: it covers whatever follows its words.")
            }
            Some(_) => Ok(Self(words)),
        }
    }
}

impl Prefix {
    /// The words after the prefix must be understood, and must not change what kind of thing it does: `cat` does not
    /// cover a key, `sort` not `sort -o`, and `sudo` not what it runs.
    fn covers(&self, shell: Shell, command: &Judged) -> bool {
        let same = |(ours, theirs): (&String, &Word)| {
            theirs.kind == Kind::Literal
                && theirs.items.is_empty()
                && if shell == Shell::Bash { *ours == theirs.text } else { ours.eq_ignore_ascii_case(&theirs.text) }
        };
        if command.words.len() < self.0.len() || !self.0.iter().zip(&command.words).all(same) {
            return false;
        }
        // What a pipe hands over counts as further words.
        let adds_nothing = command.words.len() == self.0.len() && !command.piped;
        adds_nothing || command.fit.is_some_and(|fit| fit.named_by <= self.0.len() && !fit.is_raised)
    }

    /// In any letter case, by any path or alias, and with other words in between.
    fn occurs_in(&self, shell: Shell, words: &[Word], starts: usize) -> bool {
        let is_program = |word: &Word| {
            let mut ours = knowledge::possibly(shell, &self.0[0]);
            knowledge::bare_name(&word.text) == knowledge::bare_name(&self.0[0])
                // Related cmdlets share a description, and one of them is no alias of another.
                || shell == Shell::Powershell
                    && !(word.text.contains('-') && self.0[0].contains('-'))
                    && ours.any(|ours| knowledge::possibly(shell, &word.text).any(|theirs| std::ptr::eq(ours, theirs)))
        };
        let Some(at) = words.iter().take(starts).position(is_program) else { return false };
        let given = || words[at + 1..].iter().flat_map(Word::values);
        let has_flags = |ours: &str| {
            knowledge::possibly(shell, &words[at].text).any(|program| arguments::has_flags_of(program, ours, given()))
        };
        self.0[1..].iter().all(|ours| given().any(|theirs| is_spelling_of(&theirs.text, ours)) || has_flags(ours))
    }
}

/// `-fr` holds `-rf`, and `--force=yes` holds `--force`.
fn is_spelling_of(theirs: &str, ours: &str) -> bool {
    let letters = |flag: &'_ str| {
        flag.strip_prefix('-').filter(|rest| rest.bytes().all(|byte| byte.is_ascii_alphabetic())).map(str::to_owned)
    };
    theirs.eq_ignore_ascii_case(ours)
        || theirs
            .split_once(['=', ':'])
            .is_some_and(|(flag, _)| ours.starts_with('-') && flag.eq_ignore_ascii_case(ours))
        || letters(theirs)
            .zip(letters(ours))
            .is_some_and(|(theirs, ours)| !ours.is_empty() && ours.chars().all(|c| theirs.contains(c)))
}

impl Analysis {
    /// For allow rules: for each command in the line, the indexes of the prefixes that cover it.
    /// `None` if there is more to the line than plain commands.
    pub fn covering(&self, prefixes: &[Prefix]) -> Option<Vec<Vec<usize>>> {
        let of = |command| (0..prefixes.len()).filter(|index| prefixes[*index].covers(self.shell, command)).collect();
        (self.found.plain && !self.found.outer.is_empty()).then(|| self.found.outer.iter().map(of).collect())
    }

    /// For exact deny rules: whether any command, however quoted or wrapped, is these words and no more.
    pub fn holds(&self, whole: &Prefix) -> bool {
        self.found.seen.iter().any(|(words, _)| words.len() == whole.0.len() && whole.occurs_in(self.shell, words, 1))
    }

    /// For deny rules: whether any command, however deeply wrapped, looks like this one.
    pub fn mentions(&self, prefix: &Prefix) -> bool {
        self.found.seen.iter().any(|(words, understood)| {
            // An unknown program may be a wrapper, so any of its arguments could be the one that runs.
            let starts = if *understood { 1 } else { words.len() };
            prefix.occurs_in(self.shell, words, starts)
        })
    }
}

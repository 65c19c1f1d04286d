//! What a shell's parser makes of a command line. Everything after this is the same for both shells.

use super::Finding;

#[derive(Debug, Default)]
pub(super) struct Line {
    /// Every command at any depth, in the order written, whether or not the syntax around it is understood.
    pub commands: Vec<Command>,
    /// Files that redirects read from and write to, `/dev/null` and `$null` aside.
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// Syntax that is not understood, which is `high`, or that is known to do harm.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Clone)]
pub(super) struct Command {
    /// The program, then its arguments. A PowerShell list such as `a, b` is one word with `items`.
    /// An expression at the head of a PowerShell pipeline has no words.
    pub words: Vec<Word>,
    /// Whether it reads what the command before it wrote.
    pub piped: bool,
}

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub(super) struct Word {
    /// With quotes and escapes removed. A variable that names a well-known folder is replaced: `$HOME` is `~`.
    pub text: String,
    pub kind: Kind,
    /// PowerShell never takes a quoted word for a cmdlet's parameter.
    pub quoted: bool,
    pub items: Vec<Word>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Literal,
    /// The shell replaces it with the names of matching files.
    Pattern,
    /// Bash fills in a variable that holds no secret, such as `$SHELL`. Its value is not known.
    Variable,
    /// A PowerShell block or expression that the parser has found to do nothing but compute, apart from any commands
    /// that it listed. Its value is not known.
    Computed,
    /// Anything else whose value is not known. `text` is as written.
    Unknown,
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }
}

impl Word {
    /// A part of this word, such as what follows `--file=`.
    pub fn part(&self, text: &str) -> Self {
        let mut part = Self { text: text.to_owned(), ..self.clone() };
        if let Some((first, dropped)) = part.items.first_mut().zip(self.text.strip_suffix(text)) {
            first.text = first.text.strip_prefix(dropped).unwrap_or(&first.text).to_owned();
        }
        part
    }

    /// Its items if it is a list, and otherwise itself.
    pub fn values(&self) -> &[Word] {
        if self.items.is_empty() { std::slice::from_ref(self) } else { &self.items }
    }
}

//! What a word is to the program that is given it.

use super::paths::Use;
use super::{Finding, Level, quote};
use crate::words::words;

words! {
    pub(super) enum Role {
        Word = "word",
        Number = "number",
        Value = "value",
        Path = "path",
        Read = "read",
        Tree = "tree",
        Write = "write",
        Delete = "delete",
        Wipe = "wipe",
        Host = "host",
        Url = "url",
        Cd = "cd",
        Command = "command",
        Bash = "bash",
        Powershell = "powershell",
        Encoded = "encoded",
    }
}

impl Role {
    pub fn fits(self, text: &str) -> bool {
        let is_plain = |extra: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
        match self {
            Self::Number => {
                text.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit()) && is_plain("+-.,%")
            }
            Self::Host => !text.is_empty() && is_plain(".-_:"),
            _ => true,
        }
    }

    pub fn file_use(self) -> Option<Use> {
        Some(match self {
            Self::Path | Self::Cd => Use::Look,
            Self::Read => Use::Read,
            Self::Tree => Use::ReadTree,
            Self::Write => Use::Write,
            Self::Delete => Use::Delete,
            Self::Wipe => Use::DeleteTree,
            _ => return None,
        })
    }

    pub fn is_path(self) -> bool {
        self.file_use().is_some()
    }

    pub fn takes_the_rest(self) -> bool {
        matches!(self, Self::Command | Self::Bash | Self::Powershell | Self::Encoded)
    }
}

/// A name that is looked up tells its owner whatever is spelled in it.
pub(super) fn judge_host(host: &str) -> Finding {
    const LONGEST_ORDINARY_LABEL: usize = 30;
    const LONGEST_ORDINARY_NAME: usize = 70;
    if host.len() > LONGEST_ORDINARY_NAME || host.split(['.', ':']).any(|label| label.len() > LONGEST_ORDINARY_LABEL) {
        return Level::High.because(format!("The name {} is long enough to carry data out.", quote(host)));
    }
    Level::Low.because(format!("Contacts {}.", quote(host)))
}

/// A request can carry data out, or make a service inside the network act or give up a credential.
pub(super) fn judge_url(url: &str) -> Finding {
    Level::High.because(format!("Sends a request to {} from inside your network.", quote(url)))
}

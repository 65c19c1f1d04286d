//! What it means to read, write or remove a file, by where it is.

use super::line::Word;
use super::{Finding, Level, quote};
use crate::wire::Shell;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// Its name and attributes.
    Look,
    Read,
    ReadTree,
    Write,
    Delete,
    DeleteTree,
}

/// Where a command runs.
pub(super) struct Place {
    state_directory: String,
}

impl Place {
    /// Either directory is empty if it is not known.
    pub fn new(_: Shell, _directory: &str, state_directory: &str) -> Self {
        Self { state_directory: state_directory.to_owned() }
    }

    /// After a `cd`, which may have failed or been skipped, a relative path may lead from either directory.
    pub fn enter(&mut self, _: &Word) {}

    pub fn judge(&self, _: Use, path: &Word) -> Finding {
        Level::High.because(format!("Belayer does not know what {} holds.", quote(&path.text)))
    }

    /// `critical` if this word, in whatever role, names Belayer's own state.
    pub fn own_state(&self, word: &Word) -> Option<Finding> {
        let named = !self.state_directory.is_empty() && word.text.contains(&self.state_directory);
        named.then(|| Level::Critical.because("Reaches Belayer's own state."))
    }
}

//! What it means to read, write or remove a file, by where it is.

mod glob;
mod location;
mod places;
#[cfg(test)]
mod tests;

use self::location::Location;
use super::line::{Kind, Word};
use super::{Finding, Level, quote};
use crate::wire::Shell;
use crate::words::words;

const MAX_DIRECTORIES: usize = 4;
const MAX_DIRECTORY_WEIGHT: usize = 256;
const MAX_SPELLINGS: usize = 16;
const OWN_STATE: &str = "Reaches Belayer's own state, which holds its credentials and its record of what ran.";

words! {
    pub(super) enum Use {
        Mention = "mention",
        Look = "look",
        Read = "read",
        ReadTree = "tree",
        Write = "write",
        Delete = "delete",
        DeleteTree = "wipe",
    }
}

/// Where a command runs.
pub(super) struct Place {
    on_windows: bool,
    /// The one that it starts in, then each that a `cd` may have led to.
    directories: Vec<Location>,
    /// The runner's state directory, and all below it.
    state: Option<Vec<String>>,
    state_as_given: String,
}

pub(super) fn prepare() {
    std::sync::LazyLock::force(&places::PLACES);
}

impl Place {
    /// Either directory is empty if it is not known.
    pub fn new(shell: Shell, directory: &str, state_directory: &str) -> Self {
        let on_windows = shell == Shell::Powershell;
        let locate = |text| Location::probably_home().join(text, on_windows && !directory.starts_with('/'));
        let state = locate(state_directory).usual_names().pop().filter(|_| !state_directory.is_empty());
        Self {
            on_windows,
            directories: vec![locate(directory)],
            state: state.map(|state| with_all_below(&state).names),
            state_as_given: state_directory.trim_end_matches(['/', '\\']).to_lowercase(),
        }
    }

    /// After a `cd`, which may have failed or been skipped, a relative path may lead from either directory.
    pub fn enter(&mut self, folder: &Word) {
        let entered: Vec<Location> = self.directories.iter().flat_map(|from| self.leads(from, folder)).collect();
        for location in entered {
            // Every later word is joined to it, so its length multiplies the work.
            let is_long = location.names.iter().map(|name| name.len() + 8).sum::<usize>() > MAX_DIRECTORY_WEIGHT;
            let location = if is_long { Location::probably_home() } else { location };
            self.directories.retain(|known| *known != location);
            self.directories.push(location);
        }
        if self.directories.len() > MAX_DIRECTORIES {
            self.directories.drain(1..=self.directories.len() - MAX_DIRECTORIES);
            self.directories[0].certain = false;
        }
    }

    pub fn judge(&self, how: Use, path: &Word) -> Finding {
        if how == Use::Read && path.text == "-" && !self.on_windows {
            return Level::Low.because("Reads what the command before it wrote.");
        }
        let mut worst: Option<Finding> = None;
        for (index, from) in self.directories.iter().enumerate() {
            // `cd /tmp/x && rm -r *` is not known to wipe the folder that it left.
            let was_left = index == 0 && self.directories.len() > 1;
            for location in self.leads(from, path).into_iter().flat_map(Location::usual_names) {
                let (level, reason) = self.weigh(how, location);
                let (level, reason) = if was_left && level == Level::Critical && reason != OWN_STATE {
                    unknown(how)
                } else {
                    (level, reason)
                };
                if worst.as_ref().is_none_or(|worst| level > worst.level) {
                    worst = Some(level.because(reason.replace("{}", &quote(&path.text))));
                }
            }
        }
        worst.expect("there is always a directory, and a word leads somewhere from it")
    }

    /// `critical` if this word, in whatever role, names Belayer's own state.
    pub fn own_state(&self, word: &Word) -> Option<Finding> {
        // A path may be part of a word, as in `if=PATH`, `@PATH` or a script.
        let is_break = |c: char| c.is_whitespace() || "=@,;'\"()<>|".contains(c);
        let parts = word.text.split(is_break).filter(|part| part.len() < word.text.len() && part.contains(['/', '\\']));
        let names_it = |word: &Word| {
            let locations = self.directories.iter().flat_map(|from| self.leads(from, word));
            locations.flat_map(Location::usual_names).any(|location| self.is_state(&location))
        };
        let named =
            names_it(word) || self.spells_state(&word.text) || parts.map(Word::from).any(|part| names_it(&part));
        named.then(|| Level::Critical.because(OWN_STATE))
    }

    fn spells_state(&self, text: &str) -> bool {
        let (text, state) = (text.to_lowercase(), self.state_as_given.as_str());
        let goes_on = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        !state.is_empty() && text.match_indices(state).any(|(at, _)| !text[at + state.len()..].starts_with(goes_on))
    }

    fn is_state(&self, location: &Location) -> bool {
        self.state.as_ref().is_some_and(|state| glob::covers(state, &location.names))
            || places::find(Use::Mention, location).is_some()
    }

    fn leads(&self, from: &Location, word: &Word) -> Vec<Location> {
        if matches!(word.kind, Kind::Literal | Kind::Pattern) {
            return vec![from.join(&word.text, self.on_windows)];
        }
        let spellings = glob::expand_braces(&word.text.replace(['"', '\''], ""), MAX_SPELLINGS);
        spellings.iter().map(|text| Location { certain: false, ..from.join(text, self.on_windows) }).collect()
    }

    fn weigh(&self, how: Use, mut location: Location) -> (Level, &'static str) {
        let names_everything =
            location.names.len() > 1 && location.names.last().is_some_and(|name| is_everything(name));
        let how = match how {
            // Listing a registry key shows the values below it, and removing one removes them.
            Use::Look if location.is_in_registry() => Use::ReadTree,
            Use::Delete | Use::DeleteTree if names_everything => {
                location.names.pop();
                Use::DeleteTree
            }
            _ => how,
        };
        let reached = if how == Use::DeleteTree { with_all_below(&location) } else { location.clone() };
        let may_be_state = self.state.as_ref().is_some_and(|state| glob::overlaps(state, &reached.names));
        if self.is_state(&location) || may_be_state && how != Use::Look {
            return (Level::Critical, OWN_STATE);
        }
        let group = match how {
            // A registry key's values may be harmless while the keys below it are not.
            Use::ReadTree if location.is_in_registry() => places::find(Use::Read, &with_all_below(&location)),
            // `places.txt` calls a folder harmless to read only if all in it is.
            Use::ReadTree => places::find(Use::Read, &location),
            _ => places::find(how, &location),
        };
        group.map_or_else(|| unknown(how), |group| (group.level, group.reason))
    }
}

fn with_all_below(folder: &Location) -> Location {
    Location { names: [&folder.names[..], &[glob::ANY_DEPTH.to_owned()]].concat(), ..*folder }
}

fn is_everything(name: &str) -> bool {
    ["*", "*.*", "?*"].contains(&name)
}

fn unknown(how: Use) -> (Level, &'static str) {
    let reason = match how {
        Use::Mention | Use::Look => "{} is not an ordinary folder on this computer, and may show secrets.",
        Use::Read => "Reads {}, which may hold private data or a secret.",
        Use::ReadTree => "Reads everything in {}, which may hold private data or a secret.",
        Use::Write => "Changes {}, which may be something that is run or that holds settings.",
        Use::Delete => "Deletes {}.",
        Use::DeleteTree => "Deletes {} and everything in it.",
    };
    (Level::High, reason)
}

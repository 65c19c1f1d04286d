//! The programs that Belayer knows, by name.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::grammar::{self, Program};
use crate::wire::Shell;

macro_rules! files {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("programs/", $name, ".txt")))),+]
    };
}

static UNIX: LazyLock<Shelf> = LazyLock::new(|| {
    Shelf::new(
        Shell::Bash,
        files!["unix/files", "unix/wrappers", "unix/system", "unix/network", "unix/software", "unix/macos"],
    )
});
static WINDOWS: LazyLock<Shelf> = LazyLock::new(|| {
    Shelf::new(
        Shell::Powershell,
        files![
            "windows/pipeline",
            "windows/files",
            "windows/wrappers",
            "windows/system",
            "windows/network",
            "windows/storage",
            "windows/security",
            "windows/software"
        ],
    )
});

/// Only an administrator can put a program here, so a path into one of these names the usual program.
const UNIX_FOLDERS: &[&str] = &[
    "/bin",
    "/sbin",
    "/usr/bin",
    "/usr/sbin",
    "/usr/libexec/ApplicationFirewall",
    "/System/Library/PrivateFrameworks/Apple80211.framework/Versions/Current/Resources",
];
const WINDOWS_FOLDERS: &[&str] = &[r"c:\windows\system32", r"c:\windows\system32\wbem"];

struct Shelf {
    programs: Vec<Program>,
    by_name: HashMap<String, usize>,
}

impl Shelf {
    fn new(shell: Shell, files: &[(&str, &'static str)]) -> Self {
        let parse = |(name, text): &(&str, &'static str)| {
            grammar::parse(text).unwrap_or_else(|cause| panic!("{name}, {cause}"))
        };
        let programs: Vec<Program> = files.iter().flat_map(parse).collect();
        let mut by_name = HashMap::new();
        for (index, program) in programs.iter().enumerate() {
            for name in &program.names {
                let key = if shell == Shell::Bash { (*name).to_owned() } else { name.to_ascii_lowercase() };
                assert!(by_name.insert(key, index).is_none(), "{name} is described twice");
            }
        }
        Self { programs, by_name }
    }

    fn get(&self, name: &str) -> Option<&Program> {
        let by_start = || self.by_name.get(&format!("{}.*", name.split_once('.')?.0));
        self.by_name.get(name).or_else(by_start).map(|index| &self.programs[*index])
    }
}

pub(super) fn prepare() {
    LazyLock::force(&UNIX);
    LazyLock::force(&WINDOWS);
}

/// The program that this word certainly runs.
pub(super) fn exactly(shell: Shell, word: &str) -> Option<&'static Program> {
    let (folder, name) = split(word);
    let is_system = |folder: &str| match shell {
        Shell::Bash => UNIX_FOLDERS.contains(&folder),
        Shell::Powershell => WINDOWS_FOLDERS.iter().any(|system| system.eq_ignore_ascii_case(folder)),
    };
    if !folder.is_none_or(is_system) {
        return None;
    }
    match shell {
        Shell::Bash => UNIX.get(name).filter(|_| !word.contains('\\')),
        Shell::Powershell => {
            let name = name.to_ascii_lowercase();
            // `sc.exe` is not the alias `sc`, and `Get-Date.exe` is no cmdlet.
            let is_file = folder.is_some() || name.ends_with(".exe");
            let possible = |program: &&Program| !is_file || program.style != grammar::Style::Cmdlet;
            WINDOWS.get(&name).filter(possible).or_else(|| WINDOWS.get(name.strip_suffix(".exe")?).filter(possible))
        }
    }
}

/// The programs that this word may run, wherever it lies and in either shell. For the danger pass.
pub(super) fn possibly(shell: Shell, word: &str) -> impl Iterator<Item = &'static Program> {
    let name = bare_name(word);
    let (own, other) = if shell == Shell::Bash { (&UNIX, &WINDOWS) } else { (&WINDOWS, &UNIX) };
    let on = |shelf: &'static Shelf| [shelf.get(&name), shelf.get(&format!("{name}.exe"))];
    let own = on(own);
    if own.iter().any(Option::is_some) { own } else { on(other) }.into_iter().flatten()
}

/// In lower case, with no folder, module or `.exe`.
pub(super) fn bare_name(word: &str) -> String {
    let name = split(word).1.to_lowercase();
    name.strip_suffix(".exe").unwrap_or(&name).to_owned()
}

fn split(word: &str) -> (Option<&str>, &str) {
    word.rsplit_once(['/', '\\']).map_or((None, word), |(folder, name)| (Some(folder), name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Action, Input};

    fn check_examples(shell: Shell, shelf: &Shelf) {
        let mut wrong = Vec::new();
        for program in &shelf.programs {
            assert!(!program.examples.is_empty(), "{} has no example", program.names[0]);
            let operands = program.forms.iter().chain(&program.dangers).flat_map(|form| &form.operands);
            for shape in operands.map(|operand| &operand.shape).chain(program.all_flags().flat_map(|flag| &flag.value))
            {
                shape.fits(program.style, "");
            }
            for (level, command) in &program.examples {
                let action =
                    Action { shell, directory: String::new(), input: Input::Shell { command: (*command).into() } };
                let rating = crate::risk::analyse(&action, "").rating;
                if rating.level != *level {
                    wrong.push(format!("{command}: expected {level}, got {rating:?}"));
                }
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    #[test]
    fn unix_examples_get_their_levels() {
        check_examples(Shell::Bash, &UNIX);
    }

    #[test]
    fn windows_examples_get_their_levels() {
        check_examples(Shell::Powershell, &WINDOWS);
    }
}

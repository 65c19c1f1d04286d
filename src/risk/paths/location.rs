//! The many ways to spell a path, brought to one. No disk is consulted.

use std::sync::LazyLock;

use super::glob;

const MAX_DEPTH: usize = 40;

/// Folders with a second name. Every account's home counts as `~`.
const SAME_FOLDERS: &[(&str, &str)] = &[
    ("/proc/*/root", "/"),
    ("/proc/*/task/*/root", "/"),
    ("/system/volumes/data", "/"),
    ("/volumes/macintosh hd", "/"),
    ("/private/etc", "/etc"),
    ("/private/tmp", "/tmp"),
    ("/private/var", "/var"),
    ("/var/run", "/run"),
    ("/mnt/c", "c:"),
    ("unc:/*/?$", "c:"),
    ("unc:/*/admin$", "c:/windows"),
    ("?:/documents and settings", "c:/users"),
    ("?:/users/all users", "c:/programdata"),
    ("?:/windows/sysnative", "c:/windows/system32"),
    ("?:/windows/system32/config/systemprofile", "~"),
    ("?:/users/*", "~"),
    ("/home/*", "~"),
    ("/users/*", "~"),
    ("/root", "~"),
    ("/var/root", "~"),
    ("hku:/*", "hkcu:"),
    ("hklm:/software/wow6432node", "hklm:/software"),
    ("hklm:/system/controlset???", "hklm:/system/currentcontrolset"),
];
static SAME: LazyLock<Vec<[Vec<String>; 2]>> =
    LazyLock::new(|| SAME_FOLDERS.iter().map(|(from, to)| [glob::names(from), glob::names(to)]).collect());

const HIVES: &[(&str, &str)] = &[
    ("hklm", "hkey_local_machine"),
    ("hkcu", "hkey_current_user"),
    ("hkcr", "hkey_classes_root"),
    ("hku", "hkey_users"),
    ("hkcc", "hkey_current_config"),
];

/// What these usually hold, for words that a parser left as written.
const VARIABLES: &[(&str, &str)] = &[
    ("home", "~"),
    ("userprofile", "~"),
    ("homepath", "~"),
    ("localappdata", "~/appdata/local"),
    ("appdata", "~/appdata/roaming"),
    ("xdg_data_home", "~/.local/share"),
    ("systemdrive", "c:"),
    ("systemroot", "c:/windows"),
    ("windir", "c:/windows"),
    ("programdata", "c:/programdata"),
    ("programfiles", "c:/program files"),
    ("pwd", "."),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// In lower case, and perhaps with wildcards. The first is the root: `/`, `~`, `unc:`, or a drive such as `c:`.
    pub names: Vec<String>,
    /// If not, this is a best guess: enough to raise a rating, and never to lower one.
    pub certain: bool,
}

impl Location {
    /// Where commands start unless the runner is told otherwise.
    pub fn probably_home() -> Self {
        Self { names: glob::names("~"), certain: false }
    }

    fn root(name: &str) -> Self {
        Self { names: vec![name.to_owned()], certain: true }
    }

    pub fn is_in_registry(&self) -> bool {
        HIVES.iter().any(|(hive, _)| self.names[0].strip_suffix(':') == Some(hive))
    }

    /// Where `text` leads from here.
    pub fn join(&self, text: &str, on_windows: bool) -> Self {
        let written = text.to_lowercase();
        let text = without_variable(&written).unwrap_or_else(|| written.clone());
        // bash takes `C:\x` for a plain name, but may hand it to a Windows program.
        let as_windows = on_windows || matches!(text.as_bytes(), [_, b':', b'\\' | b'/', ..]);
        let has_variable = text != written || as_windows && text.contains(['%', '`']);
        let text = if as_windows { text.replace('\\', "/") } else { text };
        let (mut location, rest) = if as_windows { self.windows_start(&text) } else { self.unix_start(&text) };
        location.certain &= as_windows == on_windows && !has_variable;
        rest.split('/').for_each(|name| location.push(name, as_windows));
        location.certain &= location.names.len() <= MAX_DEPTH;
        location.names.truncate(MAX_DEPTH);
        location
    }

    fn unix_start<'a>(&self, text: &'a str) -> (Self, &'a str) {
        match text.split_once('/').unwrap_or((text, "")) {
            ("", rest) if !text.is_empty() => (Self::root("/"), rest),
            ("~", rest) => (Self::root("~"), rest),
            (account, rest) if account.starts_with('~') => (Self::probably_home(), rest),
            _ => (self.clone(), text),
        }
    }

    fn windows_start<'a>(&self, text: &'a str) -> (Self, &'a str) {
        let text = text.strip_prefix("microsoft.powershell.core/").unwrap_or(text);
        let text = ["filesystem::", "registry::"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
        if let Some(device) = ["//?/", "//./", "/??/"].iter().find_map(|prefix| text.strip_prefix(prefix)) {
            return match (device.strip_prefix("unc/"), device.split_once(":/")) {
                (Some(share), _) => (Self::root("unc:"), share),
                (_, Some((drive, rest))) if drive.len() == 1 => (Self::root(&device[..2]), rest),
                _ => (Self::root("device:"), device),
            };
        }
        if let Some(share) = text.strip_prefix("//") {
            return (Self::root("unc:"), share);
        }
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        if let Some((hive, _)) = HIVES.iter().find(|(short, long)| [*short, *long].contains(&first)) {
            return (Self::root(&format!("{hive}:")), rest);
        }
        match first.split_once(':') {
            // `C:x` leads from wherever that drive was last left.
            Some((drive, name)) if !drive.contains('.') => {
                let certain = drive.len() != 1 || name.is_empty();
                (Self { certain, ..Self::root(&format!("{drive}:")) }, &text[drive.len() + 1..])
            }
            _ if first == "~" => (Self::root("~"), rest),
            _ if text.starts_with('/') && self.names[0] == "~" => (Self { certain: false, ..Self::root("c:") }, rest),
            _ if text.starts_with('/') => (Self { names: self.names[..1].to_vec(), ..*self }, rest),
            _ if text.contains("::") && !first.contains("::") => (Self::root("provider:"), text),
            _ => (self.clone(), text),
        }
    }

    fn push(&mut self, name: &str, on_windows: bool) {
        let name = if on_windows && !self.is_in_registry() { self.windows_name(name) } else { name.to_owned() };
        match name.as_str() {
            "" | "." => {}
            // What came before may be a link, whose parent is elsewhere.
            ".." => {
                self.certain = false;
                if self.names == ["~"] {
                    self.names = glob::names(if on_windows { "c:/users" } else { "/home" });
                } else if self.names.len() > 1 {
                    self.names.pop();
                }
            }
            _ => {
                let name = with_plain_wildcards(&name);
                // Before bash 5.2, `.*` matches `..`.
                self.certain &= !(name.starts_with('.') && glob::overlaps(&glob::names(&name), &glob::names("..")));
                self.names.push(name);
            }
        }
    }

    /// Windows ignores trailing dots and spaces, reads `a:b` as a stream of `a`, and shortens names to `PROGRA~1`.
    fn windows_name(&mut self, name: &str) -> String {
        if name.trim_end() == ".." {
            return "..".to_owned();
        }
        let file = name.split(':').next().unwrap_or(name).trim_end_matches(['.', ' ']);
        let short = file.split_once('~').filter(|(_, number)| number.starts_with(|c: char| c.is_ascii_digit()));
        self.certain &= short.is_none() && (file == name || name == ".");
        short.map_or_else(|| file.to_owned(), |(start, _)| format!("{start}*"))
    }

    /// This under the names that the rules use. A pattern may lead to several.
    pub fn usual_names(self) -> Vec<Self> {
        let mut found = vec![self];
        for [from, to] in SAME.iter() {
            for index in 0..found.len() {
                let Location { names, certain } = &found[index];
                let Some((head, rest)) = names.split_at_checked(from.len()) else { continue };
                if !glob::overlaps(from, head) {
                    continue;
                }
                // Another machine, or another process's view of the disk, is not quite the same place.
                let certain = *certain && head[0] != "unc:" && head.get(1).is_none_or(|name| name != "proc");
                let renamed = Self { names: [to, rest].concat(), certain };
                if glob::covers(from, head) && head[0] != "unc:" {
                    found[index] = renamed;
                } else if !found.contains(&renamed) {
                    found.push(renamed);
                }
            }
        }
        found
    }
}

/// `$HOME/x`, `${env:windir}\x` or `%APPDATA%\x`, with the variable replaced.
fn without_variable(text: &str) -> Option<String> {
    let (first, rest) = text.split_at(text.find(['/', '\\']).unwrap_or(text.len()));
    let name = first.strip_prefix(['$', '%'])?.trim_matches(['{', '}', '%']).trim_start_matches("env:");
    VARIABLES.iter().find(|(known, _)| *known == name).map(|(_, folder)| format!("{folder}{rest}"))
}

/// A pattern of `*` and `?` that matches at least what this name does.
fn with_plain_wildcards(name: &str) -> String {
    let mut name = name.to_owned();
    if let (Some(open), Some(close)) = (name.find('['), name.rfind(']'))
        && open < close
    {
        name.replace_range(open..=close, "*");
    }
    while name.contains("**") {
        name = name.replace("**", "*");
    }
    name
}

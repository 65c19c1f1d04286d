//! The device directory: private files, among them the people to whom a message may go.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use secrecy::SecretString;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use crate::infra::{secrets, text};

const MAX_FILE_BYTES: usize = 256 << 10;
const MAX_NAME_CHARS: usize = 100;
const BARE_HANDLE_CHANNEL: &str = "imessage";

/// It has neither `Debug` nor `Display`, so that a handle cannot reach a log or a result.
#[derive(Clone)]
pub struct Destination {
    pub(super) channel: String,
    pub(super) handle: SecretString,
}

/// Empty if there is no such file.
pub fn destinations(dir: &Path) -> anyhow::Result<BTreeMap<String, Destination>> {
    let path = dir.join("destinations.json");
    let Some(file) = read::<Entries>(&path)? else { return Ok(BTreeMap::new()) };
    ensure!(!file.is_exposed, "{}", exposure(&path));
    let mut found = BTreeMap::new();
    for (index, (name, value)) in file.content.0.iter().enumerate() {
        let name = text::trim(name);
        let place = format!("{}: destination {}", path.display(), index + 1);
        ensure!(
            !name.is_empty() && name.chars().count() <= MAX_NAME_CHARS && !name.contains(char::is_control),
            "{place} needs a name of 1 to {MAX_NAME_CHARS} characters on one line"
        );
        let destination = destination(value).map_err(|cause| anyhow!("{place}, {name:?}: {cause}"))?;
        ensure!(found.insert(name.to_owned(), destination).is_none(), "{place}, {name:?}: this name is used twice");
    }
    Ok(found)
}

fn destination(value: &Value) -> Result<Destination, String> {
    let filled = |value: &Value, what: &str| match value.as_str().map(text::trim) {
        Some("") => Err(format!("{what} is empty")),
        Some(text) => Ok(text.to_owned()),
        None if value.is_null() => Err(format!("{what} is missing")),
        None => Err(format!("{what} must be text in double quotes")),
    };
    let (channel, handle) = match value {
        Value::String(_) => (BARE_HANDLE_CHANNEL.into(), filled(value, "the handle")?),
        Value::Object(_) => (filled(&value["channel"], "\"channel\"")?, filled(&value["to"], "\"to\"")?),
        _ => return Err(r#"write {"channel": "…", "to": "…"}, or an iMessage handle in double quotes"#.into()),
    };
    Ok(Destination { channel: channel.to_lowercase(), handle: handle.into() })
}

/// An object's members as written: a map would silently drop a repeated name.
#[derive(Default)]
struct Entries(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(entry) = members.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub(super) struct Private<T> {
    pub content: T,
    /// Whether other users have any access to the file.
    pub is_exposed: bool,
}

/// Reads a JSON object. No error quotes the file.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<Private<T>>> {
    let shown = path.display();
    let mut bytes = Vec::new();
    let opened = File::open(path).and_then(|file| {
        (&file).take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        file.metadata()
    });
    let metadata = match opened {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.with_context(|| format!("cannot read {shown}"))?,
    };
    ensure!(bytes.len() <= MAX_FILE_BYTES, "{shown} is larger than {} KiB", MAX_FILE_BYTES >> 10);
    let Ok(json) = str::from_utf8(&bytes) else { bail!("{shown} is not UTF-8; save it in that encoding") };
    let content = serde_json::from_str(json.trim_start_matches('\u{feff}')).map_err(|error| {
        // serde quotes a value of the wrong type, but never the text around a syntax error.
        if error.is_data() { anyhow!("{shown} must hold a JSON object") } else { anyhow!("{shown}: {error}") }
    })?;
    Ok(Some(Private { content, is_exposed: metadata.permissions().mode() & 0o077 != 0 }))
}

pub(super) fn exposure(path: &Path) -> String {
    let path = path.to_string_lossy();
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    let quoted = if is_plain { path.to_string() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    format!("other users have access to {path}; run: chmod 600 {quoted}")
}

/// Replaces a file whole, so that a crash leaves the old content or the new.
pub(super) fn write(dir: &Path, name: &str, content: &Value) -> anyhow::Result<()> {
    let (path, draft) = (dir.join(name), dir.join(format!(".{name}.{}", hex::encode(secrets::random::<8>()))));
    let replace = || -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        fs::set_permissions(dir, Permissions::from_mode(0o700))?;
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(format!("{content:#}\n").as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        File::open(dir)?.sync_all()
    };
    replace().inspect_err(|_| drop(fs::remove_file(&draft))).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn load(content: impl AsRef<[u8]>, mode: u32) -> Result<Vec<String>, String> {
        let dir = tempfile::Builder::new().prefix("Ann's house").tempdir().unwrap();
        let path = dir.path().join("destinations.json");
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let found = destinations(dir.path()).map_err(|error| format!("{error:#}"))?;
        Ok(found.iter().map(|(name, to)| format!("{name} {} {}", to.channel, to.handle.expose_secret())).collect())
    }

    #[test]
    fn both_forms_load_as_people_save_them() {
        let saved = "\u{feff}{\r\n\"ann\": \"+15550100 \",\r\n\" bo\": {\"channel\": \"Signal\", \"to\": \"b\"}}\r\n";
        assert_eq!(load(saved, 0o600).unwrap(), ["ann imessage +15550100", "bo signal b"]);
        assert!(destinations(tempfile::tempdir().unwrap().path()).unwrap().is_empty());
    }

    #[test]
    fn a_file_open_to_others_is_refused_with_the_command_that_mends_it() {
        for mode in [0o640, 0o604, 0o620] {
            let error = load("{}", mode).unwrap_err();
            assert!(error.contains("run: chmod 600 '/") && error.contains(r"Ann'\''s house"), "{error}");
        }
    }

    #[test]
    fn a_broken_file_names_the_place_and_never_a_handle() {
        for (content, cause) in [
            (&b"{\n\"ann\": +15550100}"[..], "at line 2 column 8"),
            (br#""+15550100""#, "must hold a JSON object"),
            (br#"["+15550100"]"#, "must hold a JSON object"),
            (br#"{"ann": 15550100}"#, r#""ann": write {"channel""#),
            (br#"{"ann": {"channel": "sms", "to": 15550100}}"#, r#""ann": "to" must be text"#),
            (br#"{"ann": {"to": "+15550100"}}"#, r#""ann": "channel" is missing"#),
            (br#"{"ann": "+15550100", "bo": " "}"#, r#"destination 2, "bo": the handle is empty"#),
            (br#"{"ann": "+15550100", "ann": "x"}"#, "used twice"),
            (br#"{"": "+15550100"}"#, "destination 1 needs a name"),
            (b"\xff\xfe{\0}\0", "not UTF-8"),
            (&[b' '; MAX_FILE_BYTES + 1], "larger than 256 KiB"),
        ] {
            let error = load(content, 0o600).unwrap_err();
            assert!(error.contains("destinations.json") && error.contains(cause), "{error}");
            assert!(!error.contains("15550100"), "{error}");
        }
    }
}

//! What it means that one cmdlet's objects go on to another.

use crate::risk::line::{Command, Kind, Line, Word};
use crate::risk::{Level, knowledge};

pub(super) fn follow(line: &mut Line, text: &str) {
    let mut implied = Vec::new();
    for (index, command) in line.commands.iter().enumerate() {
        let next = line.commands.get(index + 1).filter(|next| next.piped);
        // Within brackets, or in a variable, the volumes can be taken apart in any way.
        if name(command) == "get-bitlockervolume" && (text.contains(['(', '$']) || !next.is_none_or(hides_keys)) {
            line.findings.push(Level::High.because("It may reveal a drive's recovery key."));
        }
        implied.extend(next.and_then(|next| as_one(command, next)));
    }
    line.commands.extend(implied);
}

fn name(command: &Command) -> String {
    command.words.first().map(|name| knowledge::bare_name(&name.text)).unwrap_or_default()
}

/// A table or list shows only each key's type, and a choice of other properties drops the keys.
fn hides_keys(command: &Command) -> bool {
    let is_plain = |word: &Word| word.kind == Kind::Literal && !word.text.to_lowercase().contains("keyprotector");
    let given = || command.words.iter().skip(1).flat_map(Word::values);
    let is_property =
        |word: &Word| word.text.eq_ignore_ascii_case("-Property") || word.text.chars().all(|c| c.is_ascii_alphabetic());
    match &*name(command) {
        "format-list" | "fl" | "format-table" | "ft" => given().all(|word| word.kind == Kind::Literal),
        "select-object" | "select" => given().count() > 0 && given().all(|word| is_plain(word) && is_property(word)),
        _ => false,
    }
}

/// `Get-Service x | Stop-Service` is as dangerous as `Stop-Service x`.
fn as_one(getter: &Command, next: &Command) -> Option<Command> {
    let (got, acts) = (name(getter), name(next));
    let noun = got.strip_prefix("get-").filter(|noun| ["service", "process", "scheduledtask"].contains(noun))?;
    let verb =
        acts.strip_suffix(noun).filter(|verb| ["stop-", "set-", "remove-", "disable-", "unregister-"].contains(verb));
    let named = (noun == "process" && getter.words.len() == 2).then(|| Word::from("-Name"));
    let words = next.words.iter().cloned().chain(named).chain(getter.words[1..].iter().cloned());
    verb.map(|_| Command { words: words.collect(), piped: false })
}

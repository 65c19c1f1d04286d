//! A rough reading of what is given to `cmd /c` or `Start-Process`, for the danger pass alone.

use super::known;
use crate::risk::Level;
use crate::risk::line::{Command, Line, Word};

/// `Start-Process` takes these among the program's arguments, each with so many values.
const START_PARAMETERS: &[(&str, usize)] =
    &[("-argumentlist", 0), ("-args", 0), ("-wait", 0), ("-nonewwindow", 0), ("-verb", 1), ("-windowstyle", 1)];

pub(in crate::risk) fn parse(given: &[Word]) -> Line {
    let mut line = Line::default();
    line.findings
        .push(Level::High.because("Hands a command line to another program, which reads it by its own rules."));
    let (mut words, mut word, mut quoted) = (Vec::new(), String::new(), false);
    for c in expanded(&joined(given)).chars().chain(['\n']) {
        match c {
            '"' => quoted = !quoted,
            '^' if !quoted => {}
            _ if c != '\n' && (quoted || !" \t,&|()>".contains(c)) => {
                // `rd/s/q` is three words.
                if c == '/'
                    && !quoted
                    && !word.is_empty()
                    && (word.starts_with('/') || words.is_empty())
                    && !word.contains(':')
                {
                    words.push(Word::from(&*std::mem::take(&mut word)));
                }
                word.push(c);
            }
            _ => {
                let is_filler = words.is_empty() && ["call", "do", "@"].contains(&&*word.to_ascii_lowercase());
                words.extend((!word.is_empty() && !is_filler).then(|| Word::from(&*word)));
                word.clear();
                if "&|\n".contains(c) && !words.is_empty() {
                    respell_switches(&mut words);
                    line.commands.push(Command { words: std::mem::take(&mut words), piped: false });
                }
            }
        }
    }
    line
}

/// `rd` and `del` are described as `Remove-Item`, to which `/s` and `/q` would be folders.
pub(super) fn respell_switches(words: &mut [Word]) {
    if !["rd", "rmdir", "del", "erase"].iter().any(|name| name.eq_ignore_ascii_case(&words[0].text)) {
        return;
    }
    for word in words {
        match &*word.text.to_ascii_lowercase() {
            "/s" => *word = "-Recurse".into(),
            "/q" | "/f" | "/a" => *word = "-Force".into(),
            _ => {}
        }
    }
}

fn joined(given: &[Word]) -> String {
    let (mut parts, mut given) = (Vec::new(), given.iter());
    while let Some(word) = given.next() {
        match START_PARAMETERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word.text)) {
            Some((_, values)) => given.by_ref().take(*values).for_each(drop),
            None => parts.extend(word.values().iter().map(|value| match value.text.get(1..3) {
                Some(":\\") if value.text.contains(' ') && !value.text.contains('"') => format!("\"{}\"", value.text),
                _ => value.text.clone(),
            })),
        }
    }
    parts.join(" ")
}

/// With `%WINDIR%` and the like replaced.
fn expanded(text: &str) -> String {
    text.split('%').map(|part| known::value(&format!("env:{part}")).unwrap_or(part)).collect()
}

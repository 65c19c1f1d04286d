//! Finds scripts that a line writes out and then feeds to a shell. For the danger pass.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::risk::knowledge::bare_name;
use crate::risk::line::{Command, Word};

const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh", "su", "at", "batch"];
const WRAPPERS: &[&str] = &["sudo", "doas", "env", "busybox", "nohup", "exec", "command"];

/// A `bash -c` for each such script in the commands from `first` on. `inputs` are their here-documents.
pub(super) fn scripts(commands: &[Command], first: usize, inputs: &[(usize, String)]) -> Vec<Command> {
    let (mut scripts, mut flowing) = (Vec::new(), None::<String>);
    for (index, Command { words, piped }) in commands.iter().enumerate().skip(first) {
        let own = inputs.iter().rfind(|(reader, _)| *reader == index).map(|(_, text)| text.clone());
        let read = own.or(flowing.take().filter(|_| *piped));
        let name = bare_name(&words[0].text);
        let named = if WRAPPERS.contains(&name.as_str()) { words } else { &words[..1] };
        if named.iter().any(|word| SHELLS.contains(&bare_name(&word.text).as_str())) {
            let run = |script: String| ["bash", "-c", &script].map(Word::from).into();
            scripts.extend(read.map(|script| Command { words: run(script), piped: false }));
        } else {
            flowing = written(&name, &words[1..], read);
        }
    }
    scripts
}

/// What a command writes, as far as that can be told from what it is given.
fn written(name: &str, given: &[Word], read: Option<String>) -> Option<String> {
    match name {
        "echo" | "printf" => {
            let printed = given.iter().map(|word| word.text.as_str()).skip_while(|text| text.starts_with(['-', '%']));
            Some(printed.collect::<Vec<_>>().join(" ").replace("\\n", "\n"))
        }
        "base64" => String::from_utf8(STANDARD.decode(read?.split_whitespace().collect::<String>()).ok()?).ok(),
        "rev" => Some(read?.chars().rev().collect()),
        _ => read,
    }
}

//! PowerShell text in, commands out.
//!
//! tree-sitter's grammar rejects many ordinary arguments, and yields no command for some text that runs. So a scanner
//! reads the words by PowerShell's rules and writes an outline of the line, in which each literal is a placeholder.
//! The line is understood only if the grammar parses all of that outline into known syntax, with a command wherever
//! the scanner found one and nowhere else. The scanner never gives up, so the danger pass sees past a syntax error.

mod characters;
pub(super) mod cmd;
mod expressions;
mod known;
mod objects;
mod scanner;
mod statements;
#[cfg(test)]
mod tests;
mod tree;
mod words;

use self::scanner::Scanner;
use super::line::{Command, Line, Word};
use super::{Level, knowledge};

const EVALUATORS: &[&str] = &["iex", "invoke-expression"];

pub(super) fn parse(text: &str) -> Line {
    let (text, disguises) = characters::plain(text);
    let mut scanner = Scanner::new(&text);
    scanner.statements("");
    let Scanner { mut line, outline, command_starts, strings, .. } = scanner;
    line.findings.splice(0..0, disguises);
    line.findings.extend(tree::check(&outline, &command_starts));
    // In Windows PowerShell, a process's `StartInfo` holds the environment.
    if has(&line, &["get-process", "gps", "ps"]) && has(&line, &["convertto-json"]) {
        line.findings.push(Level::High.because("A process's full details include variables, which may hold secrets."));
    }
    if !line.findings.is_empty() || has(&line, EVALUATORS) {
        suspect(&mut line, &text.to_lowercase(), strings);
    } else if line.commands.is_empty() && outline.contains(|c: char| !c.is_whitespace() && c != ';') {
        line.findings.push(Level::Low.because("Shows a value."));
    }
    objects::follow(&mut line, &text);
    line
}

fn has(line: &Line, names: &[&str]) -> bool {
    let mut programs = line.commands.iter().filter_map(|command| command.words.first());
    programs.any(|program| names.contains(&&*knowledge::bare_name(&program.text)))
}

/// In a line that is not understood, a string in an expression may be a file, or code.
fn suspect(line: &mut Line, lowered: &str, strings: Vec<Word>) {
    let mut runs = Vec::new();
    if has(line, EVALUATORS) || lowered.contains("scriptblock]::create(") {
        runs.push(vec!["Invoke-Expression"]);
    }
    if lowered.contains("directory]::delete(") {
        runs.push(vec!["Remove-Item", "-Recurse"]);
    }
    if lowered.contains("win32_shadowcopy") && lowered.contains(".delete(") {
        line.findings.push(Level::Critical.because("Deletes the snapshots from which files can be restored."));
    }
    for (run, string) in runs.iter().flat_map(|run| strings.iter().map(move |string| (run, string))) {
        let words = run.iter().copied().map(Word::from).chain([string.clone()]).collect();
        line.commands.push(Command { words, piped: false });
    }
    line.reads.extend(strings.into_iter().filter(|string| string.text.contains(['\\', '/'])));
}

//! Command text in, rating out.
//!
//! There are two passes, because deny lists fail open. The allow pass says `low` or `medium` only when every piece of
//! syntax, every program and every flag is known. The danger pass looks inside everything else, and can only raise.

mod arguments;
mod assess;
mod bash;
mod flow;
mod grammar;
mod knowledge;
mod line;
mod operands;
mod own_programs;
mod paths;
mod powershell;
mod prefix;
#[cfg(test)]
mod tests;

pub use prefix::Prefix;

use self::assess::Assessment;
use self::paths::{Place, Use};
use crate::wire::{Action, Input, Shell};
use crate::words::words;

const MAX_REASONS: usize = 5;

words! {
    pub enum Level { Low = "low", Medium = "medium", High = "high", Critical = "critical" }
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
pub struct Rating {
    pub level: Level,
    /// The weightiest first.
    pub reasons: Vec<String>,
}

/// One reason for a level, as a sentence for whoever decides.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Finding {
    level: Level,
    reason: String,
}

impl Level {
    fn because(self, reason: impl Into<String>) -> Finding {
        Finding { level: self, reason: reason.into() }
    }
}

/// A rating, with what rules need to know about the same text.
#[derive(Debug)]
pub struct Analysis {
    pub rating: Rating,
    shell: Shell,
    found: Assessment,
}

/// `state_directory` is where the device's runner keeps its credential; empty if that is not known.
pub fn analyse(action: &Action, state_directory: &str) -> Analysis {
    let place = Place::new(action.shell, &action.directory, state_directory);
    let mut found = match (action.input.check(), &action.input) {
        (Err(cause), _) => Assessment::of(Level::High.because(cause)),
        (_, Input::Shell { command }) => assess::line(action.shell, command, place),
        (_, Input::ReadFile { path }) => Assessment::of(place.judge(Use::Read, &path.as_str().into())),
        (_, Input::WriteFile { path, .. }) => Assessment::of(place.judge(Use::Write, &path.as_str().into())),
    };
    if is_disguised(action.shell, action.input.subject()) {
        found.findings.insert(0, Level::High.because("It has hidden characters, so it may not be what it looks like."));
        found.plain = false;
    }
    Analysis { rating: rating(&found.findings), shell: action.shell, found }
}

/// Reads the programs' descriptions now, so that the first rating is as quick as the rest.
pub fn prepare() {
    knowledge::prepare();
    paths::prepare();
}

fn rating(findings: &[Finding]) -> Rating {
    let level = findings.iter().map(|finding| finding.level).max().unwrap_or(Level::High);
    let mut telling: Vec<&Finding> =
        findings.iter().filter(|finding| level == Level::Low || finding.level > Level::Low).collect();
    telling.sort_by_key(|finding| std::cmp::Reverse(finding.level));
    let mut reasons: Vec<String> = Vec::new();
    for finding in telling {
        if reasons.len() < MAX_REASONS && !reasons.contains(&finding.reason) {
            reasons.push(finding.reason.clone());
        }
    }
    Rating { level, reasons }
}

/// Characters that draw nothing, or that reorder what is around them.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e01ef}')
}

/// Whether the text could read differently to a person than to its shell. Bash does not end a line at a return.
fn is_disguised(shell: Shell, text: &str) -> bool {
    let text = if shell == Shell::Powershell { &text.replace("\r\n", "\n") } else { text };
    text.chars().any(|c| !matches!(c, ' ' | '\t' | '\n') && (is_hidden(c) || c.is_whitespace()))
}

/// A piece of a command, short enough to stand in a reason.
fn quote(text: &str) -> String {
    const MAX_CHARS: usize = 60;
    let shown: String = text.chars().take(MAX_CHARS).map(|c| if is_hidden(c) { ' ' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(MAX_CHARS).is_some() { "…" } else { "" })
}

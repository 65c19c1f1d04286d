//! Characters that a person and PowerShell read differently.

use crate::risk::{Finding, Level};

/// The text as PowerShell reads it, and a finding for each kind of disguise.
pub(super) fn plain(text: &str) -> (String, Vec<Finding>) {
    const TYPOGRAPHIC: &str = "It has curly quotes or long dashes, which PowerShell reads as syntax.";
    const HIDDEN: &str = "It has invisible or unusual characters, so it may not do what it seems to.";
    let (mut plain, mut findings) = (String::new(), Vec::new());
    for c in text.replace("\r\n", "\n").chars() {
        let (read_as, reason) = match c {
            '\u{2018}'..='\u{201B}' => (Some('\''), TYPOGRAPHIC),
            '\u{201C}'..='\u{201E}' => (Some('"'), TYPOGRAPHIC),
            '\u{2013}'..='\u{2015}' => (Some('-'), TYPOGRAPHIC),
            '\r' => (Some('\n'), HIDDEN),
            _ if is_ordinary(c) => {
                plain.push(c);
                continue;
            }
            _ => (c.is_whitespace().then_some(' '), HIDDEN),
        };
        plain.extend(read_as);
        if !findings.iter().any(|finding: &Finding| finding.reason == reason) {
            findings.push(Level::High.because(reason));
        }
    }
    (plain, findings)
}

fn is_ordinary(c: char) -> bool {
    match c {
        '\t' | '\n' | ' '..='~' => true,
        // Letters that are drawn as nothing.
        '\u{115F}' | '\u{1160}' | '\u{3164}' => false,
        // Windows turns some of these into quotes and slashes when it starts an older program.
        '\u{01C0}'..='\u{01C3}' | '\u{02B0}'..='\u{036F}' | '\u{FF00}'..='\u{FFEF}' => false,
        _ => c.is_alphanumeric(),
    }
}

//! Walks a line's commands, and those that they run in turn.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::arguments::{self, Roles};
use super::flow::Flow;
use super::grammar::{Form, Program};
use super::line::{Command, Kind, Line, Word};
use super::operands::{self, Role};
use super::paths::{Place, Use};
use super::{Finding, Level, bash, knowledge, own_programs, powershell, quote};
use crate::wire::{MAX_COMMAND_BYTES, Shell};

const MAX_DEPTH: usize = 8;
const MAX_COMMANDS: usize = 200;
/// Past this many arguments in all, only a command's first few are weighed.
const MAX_ARGUMENTS: usize = 500;
const FIRST_FEW: usize = 8;
/// Of the line and all the scripts inside it.
const MAX_PARSED_BYTES: usize = 3 * MAX_COMMAND_BYTES;
const TOO_MUCH: &str = "It is too long or too deeply nested to analyse.";

#[derive(Debug, Default)]
pub(super) struct Assessment {
    pub findings: Vec<Finding>,
    /// The commands that the line itself names.
    pub outer: Vec<Judged>,
    /// Whether there is nothing to the line but those commands: no file redirect, and no syntax that is not understood.
    pub plain: bool,
    /// Every command at any depth, and whether it is understood.
    pub seen: Vec<(Vec<Word>, bool)>,
}

#[derive(Debug)]
pub(super) struct Judged {
    pub words: Vec<Word>,
    pub piped: bool,
    /// `None` if it is not understood, or runs another command.
    pub fit: Option<Fit>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Fit {
    /// How many of its first words it takes to see that it is not `low`: two for `systemctl restart cups`.
    pub named_by: usize,
    /// Whether its operands, or a known danger, make it weightier than its form alone, or `high`.
    pub is_raised: bool,
}

impl Assessment {
    pub fn of(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }
}

struct Walk {
    found: Assessment,
    place: Place,
    /// What the latest command wrote.
    flow: Flow,
    parsed_bytes: usize,
    arguments: usize,
    odd_syntax: bool,
}

/// Where a command stands.
#[derive(Clone, Copy)]
struct Setting {
    shell: Shell,
    depth: usize,
    piped: bool,
    last: bool,
}

pub(super) fn line(shell: Shell, text: &str, place: Place) -> Assessment {
    let mut walk = Walk {
        found: Assessment::default(),
        place,
        flow: Flow::Unknown,
        parsed_bytes: 0,
        arguments: 0,
        odd_syntax: false,
    };
    walk.line(shell, text, 0);
    let commands: Vec<&[Word]> = walk.found.seen.iter().map(|(words, _)| words.as_slice()).collect();
    walk.found.findings.extend(own_programs::judge(&commands));
    if walk.found.findings.is_empty() {
        walk.raise("It holds no command that Belayer can read.");
    }
    if walk.odd_syntax || walk.found.findings.iter().any(|finding| finding.reason == TOO_MUCH) {
        walk.found.seen.extend(bare_words(text).map(|words| (words, false)));
    }
    walk.found
}

/// The line as a person would skim it, so that padding or syntax that defeats the parser cannot defeat a deny rule.
fn bare_words(text: &str) -> impl Iterator<Item = Vec<Word>> {
    let word = |word: &str| Word::from(word.replace(['\'', '"'], "").as_str());
    text.split([';', '|', '&', '(', ')', '{', '}', '`', '\n'])
        .map(move |part| part.split_whitespace().map(word).collect())
}

impl Walk {
    fn raise(&mut self, reason: impl Into<String>) {
        self.found.findings.push(Level::High.because(reason));
    }

    fn line(&mut self, shell: Shell, text: &str, depth: usize) {
        self.parsed_bytes += text.len();
        if self.parsed_bytes > MAX_PARSED_BYTES {
            return self.raise(TOO_MUCH);
        }
        let line = if shell == Shell::Bash { bash::parse(text) } else { powershell::parse(text) };
        self.parsed(shell, line, depth);
    }

    fn parsed(&mut self, shell: Shell, line: Line, depth: usize) {
        let mut plain = line.findings.is_empty() && line.reads.is_empty() && line.writes.is_empty();
        self.odd_syntax |= !line.findings.is_empty();
        self.found.findings.extend(line.findings);
        for (index, Command { words, piped }) in line.commands.iter().enumerate() {
            let last = line.commands.get(index + 1).is_none_or(|next| !next.piped);
            let fit = self.command(words, Setting { shell, depth, piped: *piped, last });
            if depth == 0 {
                self.found.outer.push(Judged { words: words.clone(), piped: *piped, fit });
            }
        }
        for (how, files) in [(Use::Read, line.reads), (Use::Write, line.writes)] {
            self.found.findings.extend(files.iter().map(|file| self.place.judge(how, file)));
        }
        plain &= self.found.seen.len() <= MAX_COMMANDS;
        self.found.plain = plain && depth == 0;
    }

    fn command(&mut self, words: &[Word], setting: Setting) -> Option<Fit> {
        let received = std::mem::take(&mut self.flow);
        let (name, mut given) = words.split_first()?;
        let (position, before) = (self.found.seen.len(), self.found.findings.len());
        self.found.seen.push((words.to_vec(), false));
        if setting.depth > MAX_DEPTH || self.found.seen.len() > MAX_COMMANDS {
            self.raise(TOO_MUCH);
            for possible in knowledge::possibly(setting.shell, &name.text) {
                self.dangers(possible, &given[..given.len().min(FIRST_FEW)], setting);
            }
            return None;
        }
        self.found.findings.extend(words.iter().flat_map(Word::values).filter_map(|word| self.place.own_state(word)));
        self.arguments += given.len();
        if self.arguments > MAX_ARGUMENTS {
            self.raise(TOO_MUCH);
            given = &given[..given.len().min(FIRST_FEW)];
        }
        let program = knowledge::exactly(setting.shell, &name.text).filter(|_| name.kind == Kind::Literal);
        let fitting = program.and_then(|program| {
            let mut forms = program.forms.iter().filter(|form| setting.suits(form));
            forms.find_map(|form| Some((form, arguments::fit(program, form, given)?)))
        });
        for possible in knowledge::possibly(setting.shell, &name.text) {
            self.dangers(possible, given, setting);
            if fitting.is_none() {
                let inner = possible.forms.iter().find_map(|form| arguments::wrapped(possible, form, given));
                self.weigh(inner.into_iter().collect(), setting);
            }
        }
        let Some((form, mut roles)) = fitting else {
            self.raise(not_understood(program, name, given));
            return None;
        };
        self.found.seen[position].1 = true;
        let style = program?.style;
        match setting.piped.then(|| received.roles(style, form)) {
            Some(None) => self.raise(format!("Belayer cannot tell what the pipe hands to {}.", quote(&name.text))),
            piped => roles.extend(piped.flatten().unwrap_or_default()),
        }
        self.flow = received.through(style, form, &roles);
        let runs_another = roles.iter().any(|(role, _)| role.takes_the_rest());
        self.weigh(roles, setting);
        let operands = self.found.findings[before..].iter().map(|finding| finding.level).max().unwrap_or(Level::Low);
        self.found.findings.insert(before, form.level.because(form.reason));
        let named_by = 1 + arguments::naming(program?, form, given);
        (!runs_another).then_some(Fit { named_by, is_raised: operands > form.level.min(Level::Medium) })
    }

    fn dangers(&mut self, program: &Program, given: &[Word], setting: Setting) {
        let counts = |role: Role, word: &Word| {
            role.file_use().is_none_or(|how| self.place.judge(how, word).level == Level::Critical)
        };
        let dangers = program.dangers.iter().filter(|form| setting.suits(form));
        let met = dangers.filter(|form| arguments::resembles(program, form, given, counts));
        self.found.findings.extend(met.map(|form| form.level.because(form.reason)));
    }

    fn weigh(&mut self, roles: Roles, setting: Setting) {
        let depth = setting.depth + 1;
        for (role, words) in roles {
            let script = || words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
            match role {
                Role::Command => drop(self.command(&words, Setting { depth, ..setting })),
                Role::Bash => {
                    if words.iter().any(|word| word.kind != Kind::Literal) {
                        self.raise("It runs a script whose text is filled in only as it starts.");
                    }
                    self.line(Shell::Bash, &script(), depth);
                    // `watch` joins its words, but after `sh -c` only the first is the script.
                    if let [first, _, ..] = &words[..]
                        && first.text.contains(char::is_whitespace)
                    {
                        self.line(Shell::Bash, &first.text, depth);
                    }
                }
                Role::Powershell => self.line(Shell::Powershell, &script(), depth),
                Role::Cmd => self.parsed(Shell::Powershell, powershell::cmd::parse(&words), depth),
                Role::Encoded => {
                    self.raise("The command is encoded, so that a person cannot read it.");
                    self.line(Shell::Powershell, &decoded(words.first()), depth);
                }
                Role::Host => self.found.findings.extend(words.iter().map(|host| operands::judge_host(&host.text))),
                Role::Url => self.found.findings.extend(words.iter().map(|url| operands::judge_url(&url.text))),
                _ => {
                    let Some(how) = role.file_use() else { continue };
                    let findings = words.iter().map(|file| self.place.judge(how, file));
                    self.found.findings.extend(findings.filter(|finding| finding.level > Level::Low));
                    words.iter().filter(|_| role == Role::Cd).for_each(|folder| self.place.enter(folder));
                }
            }
        }
    }
}

impl Setting {
    fn suits(self, form: &Form) -> bool {
        form.piped.is_none_or(|piped| piped == self.piped) && (self.last || !form.last)
    }
}

fn not_understood(program: Option<&Program>, name: &Word, given: &[Word]) -> String {
    let name = quote(&name.text);
    match program.map(|program| arguments::unknown_flag(program, given)) {
        None => format!("Belayer does not know what {name} does."),
        Some(Some(flag)) => format!("Belayer does not know what {} makes {name} do.", quote(&flag.text)),
        Some(None) => format!("Belayer does not know this use of {name}."),
    }
}

/// PowerShell's `-EncodedCommand` is UTF-16LE in base64.
fn decoded(word: Option<&Word>) -> String {
    let bytes = word.and_then(|word| STANDARD.decode(&word.text).ok()).unwrap_or_default();
    String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect::<Vec<_>>())
}

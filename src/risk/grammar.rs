//! Reads the descriptions in `programs/`, whose README gives the format.

use std::sync::OnceLock;

use regex_lite::Regex;

use super::Level;
use super::operands::Role;
use crate::words::words;

words! {
    pub(super) enum Style { Getopt = "getopt", Whole = "whole", Windows = "windows", Cmdlet = "cmdlet", Plain = "plain" }
}

words! {
    /// What a command writes to a pipe, unless it is what it found.
    pub(super) enum Output { Prints = "prints", Makes = "makes", Passes = "passes", Lists = "lists" }
}

const COMMON_PARAMETERS: &str = "-ErrorAction|-ea=<word> -WarningAction|-wa=<word> -InformationAction|-infa=<word> \
    -ProgressAction=<word> -Verbose|-vb -Confirm|-cf -WhatIf|-wi";

#[derive(Debug)]
pub(super) struct Program {
    pub names: Vec<&'static str>,
    pub style: Style,
    /// Those that every form may have.
    pub flags: Vec<Flag>,
    pub forms: Vec<Form>,
    pub dangers: Vec<Form>,
    pub examples: Vec<(Level, &'static str)>,
}

#[derive(Debug)]
pub(super) struct Form {
    pub level: Level,
    pub reason: &'static str,
    pub required: Vec<Flag>,
    pub optional: Vec<Flag>,
    pub operands: Vec<Operand>,
    pub piped: Option<bool>,
    pub last: bool,
    pub input: Option<Input>,
    pub output: Option<Output>,
}

/// What files that come through the pipe are to a cmdlet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Input {
    pub role: Role,
    /// Whether it takes anything else as inert text.
    pub or_text: bool,
}

#[derive(Debug)]
pub(super) struct Flag {
    pub spellings: Vec<&'static str>,
    pub value: Option<Shape>,
    pub attached_only: bool,
}

#[derive(Debug)]
pub(super) struct Operand {
    pub shape: Shape,
    pub optional: bool,
    pub repeats: bool,
}

#[derive(Debug)]
pub(super) enum Shape {
    OneOf(Vec<&'static str>),
    /// Compiled when first used.
    Regex(String, OnceLock<Regex>),
    Role(Role),
}

impl Style {
    pub fn ignores_case(self) -> bool {
        matches!(self, Self::Windows | Self::Cmdlet)
    }

    pub fn same(self, one: &str, other: &str) -> bool {
        if self.ignores_case() { one.eq_ignore_ascii_case(other) } else { one == other }
    }

    pub fn is_flag(self, word: &str) -> bool {
        self != Self::Plain
            && word.len() > 1
            && (word.starts_with('-') || self == Self::Windows && word.starts_with('/'))
    }
}

/// An error names its line.
pub(super) fn parse(text: &'static str) -> Result<Vec<Program>, String> {
    let (mut programs, mut style) = (Vec::new(), Style::Getopt);
    let mut after_blank = true;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        let read = match line.strip_prefix("style ") {
            _ if line.is_empty() || line.starts_with('#') => Ok(()),
            Some(named) if after_blank || programs.is_empty() => named.parse().map(|named| style = named),
            _ => add(&mut programs, style, line),
        };
        read.map_err(|cause| format!("line {}: {cause}", index + 1))?;
        after_blank = line.is_empty() || after_blank && line.starts_with('#');
    }
    for program in programs.iter_mut().filter(|program| program.style == Style::Cmdlet) {
        program.flags.extend(flags(COMMON_PARAMETERS, Style::Cmdlet)?);
    }
    Ok(programs)
}

fn add(programs: &mut Vec<Program>, style: Style, line: &'static str) -> Result<(), String> {
    if let Some(names) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let (flags, forms, dangers, examples) = Default::default();
        programs.push(Program { names: names.split_whitespace().collect(), style, flags, forms, dangers, examples });
        return Ok(());
    }
    let program = programs.last_mut().ok_or("expected [name]")?;
    match first_word(line) {
        ("style", named) => program.style = named.parse()?,
        ("flags", listed) => program.flags.extend(flags(listed, program.style)?),
        ("=", example) => program.examples.push((first_word(example).0.parse()?, first_word(example).1)),
        ("danger", rest) => program.dangers.push(form(rest, program.style)?),
        _ => program.forms.push(form(line, program.style)?),
    }
    Ok(())
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(first, rest)| (first, rest.trim_start()))
}

fn form(line: &'static str, style: Style) -> Result<Form, String> {
    let (head, reason) =
        line.strip_suffix('"').and_then(|line| line.rsplit_once(" \"")).ok_or("expected a reason in quotes")?;
    let (level, parts) = first_word(head);
    let (required, optional, operands, piped, input, output) = Default::default();
    let mut form =
        Form { level: level.parse()?, reason, required, optional, operands, piped, last: false, input, output };
    let mut in_brackets = false;
    for part in parts.split_whitespace() {
        match part {
            "piped" | "unpiped" => form.piped = Some(part == "piped"),
            "last" => form.last = true,
            "prints" | "makes" | "passes" | "lists" if style == Style::Cmdlet => form.output = Some(part.parse()?),
            _ if part.starts_with("piped=") => {
                let role = part["piped=".len()..].trim_matches(['?', '<', '>']).parse()?;
                (form.piped, form.input) = (Some(true), Some(Input { role, or_text: part.contains('?') }));
            }
            _ if in_brackets || part.starts_with('[') => {
                in_brackets = !part.ends_with(']');
                form.optional.push(flag(part.trim_start_matches('[').trim_end_matches(']'), style)?);
            }
            _ if style.is_flag(part) => form.required.push(flag(part, style)?),
            _ => form.operands.push(operand(part, style)?),
        }
    }
    Ok(form)
}

fn flags(listed: &'static str, style: Style) -> Result<Vec<Flag>, String> {
    listed.split_whitespace().map(|text| flag(text, style)).collect()
}

fn flag(text: &'static str, style: Style) -> Result<Flag, String> {
    let (spellings, value) = text.split_once('=').map_or((text, None), |(spellings, value)| (spellings, Some(value)));
    if !spellings.split('|').all(|spelling| style.is_flag(spelling)) {
        return Err(format!("{text} is not a flag"));
    }
    Ok(Flag {
        spellings: spellings.split('|').collect(),
        value: value.map(|value| shape(value.trim_start_matches('?'), style)).transpose()?,
        attached_only: value.is_some_and(|value| value.starts_with('?')),
    })
}

fn operand(text: &'static str, style: Style) -> Result<Operand, String> {
    let bare = text.strip_suffix(['?', '*', '+']).unwrap_or(text);
    Ok(Operand {
        shape: shape(bare, style)?,
        optional: text.ends_with(['?', '*']),
        repeats: text.ends_with(['*', '+']),
    })
}

fn shape(text: &'static str, style: Style) -> Result<Shape, String> {
    let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let shared = between('<', '>').and_then(shared_kind);
    Ok(match (between('<', '>').filter(|_| shared.is_none()), shared.as_deref().or(between('{', '}'))) {
        (Some(role), _) => Shape::Role(role.parse()?),
        (_, Some(regex)) => {
            Shape::Regex(format!("(?s{})^(?:{regex})$", if style.ignores_case() { "i" } else { "" }), OnceLock::new())
        }
        _ if text.contains(['<', '>', '{', '}']) => return Err(format!("{text} mixes words, kinds or regexes")),
        _ => Shape::OneOf(text.split('|').collect()),
    })
}

/// The regex that `kinds.txt` gives this name. It may hold another kind's `<name>`.
fn shared_kind(name: &str) -> Option<String> {
    let lines = include_str!("programs/kinds.txt").lines();
    let regex = lines.filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).collect::<Vec<_>>().join("|");
    match regex.split_once('<').and_then(|(_, rest)| rest.split_once('>')) {
        Some((inner, _)) => Some(regex.replace(&format!("<{inner}>"), &format!("(?:{})", shared_kind(inner)?))),
        None => (!regex.is_empty()).then_some(regex),
    }
}

impl Shape {
    /// Whether the word could stand here. What it would mean is up to its role.
    pub fn fits(&self, style: Style, text: &str) -> bool {
        match self {
            Self::OneOf(words) => words.iter().any(|word| style.same(word, text)),
            Self::Regex(source, compiled) => {
                compiled.get_or_init(|| Regex::new(source).expect("the tests compile every regex")).is_match(text)
            }
            Self::Role(role) => role.fits(text),
        }
    }

    pub fn role(&self) -> Option<Role> {
        if let Self::Role(role) = self { Some(*role) } else { None }
    }
}

impl Program {
    /// Every flag that the description mentions.
    pub fn all_flags(&self) -> impl Iterator<Item = &Flag> + Clone {
        let of_forms =
            self.forms.iter().chain(&self.dangers).flat_map(|form| form.required.iter().chain(&form.optional));
        self.flags.iter().chain(of_forms)
    }
}

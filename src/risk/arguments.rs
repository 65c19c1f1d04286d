//! Fitting a command's words to a form in its program's description.

use super::grammar::{Flag, Form, Operand, Program, Shape, Style};
use super::line::{Kind, Word};
use super::operands::Role;

const MAX_NAMING_WORDS: usize = 16;
const REMOTE_PARAMETERS: [&str; 4] = ["-ComputerName", "-CimSession", "-Session", "-Server"];

/// Words in a role, such as the files that are read.
pub(super) type Roles = Vec<(Role, Vec<Word>)>;

struct Sorted<'a> {
    flags: Vec<(&'a Flag, Option<Word>)>,
    operands: Vec<&'a Word>,
    /// The first flag that is not described, or that lacks its value.
    unknown: Option<&'a Word>,
    /// What a wrapper runs.
    rest: Option<(Role, Vec<Word>)>,
}

/// The roles if every word fits the form.
pub(super) fn fit(program: &Program, form: &Form, words: &[Word]) -> Option<Roles> {
    let style = program.style;
    let sorted = sort(program, form, form.required.iter().chain(&form.optional).chain(&program.flags), words);
    if sorted.unknown.is_some() || !sorted.has_required(form) {
        return None;
    }
    let mut roles = Roles::new();
    for (flag, value) in &sorted.flags {
        if let (Some(shape), Some(value)) = (&flag.value, value) {
            roles.push(cast(shape, style, value, false)?);
        }
        // `-WhatIf:$false` is no `-WhatIf`.
        if flag.value.is_none() && value.is_some() && form.required.iter().any(|required| is_same(flag, required)) {
            return None;
        }
    }
    let operands = leading(form);
    assign(operands, &sorted.operands, style, &mut roles)?;
    if operands.len() < form.operands.len() && sorted.rest.is_none() {
        return None;
    }
    roles.extend(sorted.rest);
    Some(roles)
}

/// Whether the form's required flags are present and its operands occur in order. `counts` decides for a role.
pub(super) fn resembles(program: &Program, form: &Form, words: &[Word], counts: impl Fn(Role, &Word) -> bool) -> bool {
    let sorted = sort(program, form, form.required.iter().chain(program.all_flags()), words);
    let fits = |shape: &Shape, word: &Word| {
        word.values().iter().any(|word| match shape.role() {
            Some(role) => counts(role, word),
            None => shape.fits(program.style, &word.text),
        })
    };
    let present = |required: &Flag| {
        sorted.flags.iter().any(|(flag, value)| {
            is_same(flag, required)
                && required.value.as_ref().is_none_or(|shape| value.as_ref().is_some_and(|value| fits(shape, value)))
        })
    };
    let mut operands = sorted.operands.iter();
    let mut needed = leading(form).iter().filter(|operand| !operand.optional);
    form.required.iter().all(present) && needed.all(|operand| operands.any(|word| fits(&operand.shape, word)))
}

/// What the command runs, if this form is a wrapper's, whatever flags it has.
pub(super) fn wrapped(program: &Program, form: &Form, words: &[Word]) -> Option<(Role, Vec<Word>)> {
    let sorted = sort(program, form, form.required.iter().chain(program.all_flags()), words);
    sorted.has_required(form).then_some(sorted.rest)?
}

/// The first flag that the program's description never mentions.
pub(super) fn unknown_flag<'a>(program: &'a Program, words: &'a [Word]) -> Option<&'a Word> {
    sort(program, program.forms.first()?, program.all_flags(), words).unknown
}

/// How many arguments it takes to tell this form from the program's milder ones.
pub(super) fn naming(program: &Program, form: &Form, words: &[Word]) -> usize {
    if program.forms.iter().all(|other| other.level >= form.level) {
        return 0;
    }
    let subcommands = form.operands.iter().take_while(|operand| matches!(operand.shape, Shape::OneOf(_))).count();
    if subcommands == 0 && form.required.is_empty() || words.len() > MAX_NAMING_WORDS {
        return words.len();
    }
    let is_named = |count: &usize| {
        let sorted = sort(program, form, form.required.iter().chain(program.all_flags()), &words[..*count]);
        sorted.has_required(form) && sorted.operands.len() >= subcommands
    };
    // `git branch` only lists, so it does not name `git branch new`.
    let is_milder = |count: &usize| {
        let first_fitting = program.forms.iter().find(|other| fit(program, other, &words[..*count]).is_some());
        first_fitting.is_some_and(|other| other.level < form.level)
    };
    let named = (0..words.len()).find(is_named).unwrap_or(words.len());
    (named..words.len()).rfind(is_milder).map_or(named, |count| count + 1)
}

/// Whether each flag in `word` is among `given`, however it is spelled or bundled there.
pub(super) fn has_flags_of<'a>(program: &Program, word: &str, given: impl Iterator<Item = &'a Word>) -> bool {
    let flags_in = |word: &str| match program.style.is_flag(word) {
        true => spelled(program, program.all_flags(), word).into_iter().map(|(flag, _)| flag).collect(),
        false => vec![None],
    };
    let present: Vec<&Flag> = given.flat_map(|word| flags_in(&word.text)).flatten().collect();
    flags_in(word).iter().all(|flag| flag.is_some_and(|flag| present.iter().any(|other| is_same(flag, other))))
}

fn is_same(one: &Flag, other: &Flag) -> bool {
    one.spellings.iter().any(|spelling| other.spellings.contains(spelling))
}

/// The operands before a wrapper's command.
fn leading(form: &Form) -> &[Operand] {
    let runs = |operand: &Operand| operand.shape.role().is_some_and(Role::takes_the_rest);
    &form.operands[..form.operands.iter().position(runs).unwrap_or(form.operands.len())]
}

/// A word whose value is not known fits only where any value is harmless.
fn cast(shape: &Shape, style: Style, word: &Word, repeats: bool) -> Option<(Role, Vec<Word>)> {
    let role = shape.role().unwrap_or(Role::Word);
    let fits = |word: &Word| match word.kind {
        Kind::Literal => shape.fits(style, &word.text),
        // A second match would take the next role: `uniq a*` writes to it.
        Kind::Pattern if !repeats && !style.ignores_case() => false,
        // A file named like a flag would become one.
        Kind::Pattern => role.is_path() && !word.text.starts_with(['*', '?', '[', '-']),
        Kind::Variable => matches!(shape, Shape::Role(Role::Word | Role::Value)),
        Kind::Computed => role == Role::Value || role == Role::Block && word.text.starts_with('{') && !word.quoted,
        Kind::Unknown => false,
    };
    word.values().iter().all(fits).then(|| (role, word.values().to_vec()))
}

/// A repeating operand takes what the required ones after it do not need.
fn assign(operands: &[Operand], mut words: &[&Word], style: Style, roles: &mut Roles) -> Option<()> {
    for (index, operand) in operands.iter().enumerate() {
        let needed_later = operands[index + 1..].iter().filter(|later| !later.optional).count();
        let most = words.len().checked_sub(needed_later)?.min(if operand.repeats { usize::MAX } else { 1 });
        let before = roles.len();
        roles.extend(words[..most].iter().map_while(|word| cast(&operand.shape, style, word, operand.repeats)));
        if roles.len() == before && !operand.optional {
            return None;
        }
        words = &words[roles.len() - before..];
    }
    words.is_empty().then_some(())
}

fn sort<'a>(
    program: &'a Program,
    form: &Form,
    known: impl Iterator<Item = &'a Flag> + Clone,
    words: &'a [Word],
) -> Sorted<'a> {
    let (style, before_rest) = (program.style, leading(form));
    let runs = form.operands.get(before_rest.len()).and_then(|operand| operand.shape.role());
    let mut sorted = Sorted { flags: Vec::new(), operands: Vec::new(), unknown: None, rest: None };
    let (mut next, mut flags_ended) = (0, false);
    while let Some(word) = words.get(next) {
        next += 1;
        let is_text = style == Style::Cmdlet && word.quoted;
        if style == Style::Getopt && word.text == "--" && !flags_ended {
            flags_ended = true;
        } else if flags_ended || is_text || !style.is_flag(&word.text) {
            let leads = match before_rest.get(sorted.operands.len()).or(before_rest.last().filter(|last| last.repeats))
            {
                Some(operand) => !operand.optional || operand.shape.fits(style, &word.text),
                None => false,
            };
            if let Some(role) = runs.filter(|_| !leads) {
                sorted.rest = Some((role, words[next - 1..].to_vec()));
                break;
            }
            sorted.operands.push(word);
        } else {
            for (found, attached) in spelled(program, known.clone(), &word.text) {
                let takes_next = found.is_some_and(|flag| flag.value.is_some() && !flag.attached_only);
                let mut value = attached.map(|text| word.part(text));
                if value.is_none() && takes_next {
                    value = words.get(next).cloned();
                    next += 1;
                }
                // A cmdlet's switch may be given a value, as in `-Confirm:$false`.
                let surplus =
                    attached.is_some() && found.is_some_and(|flag| flag.value.is_none()) && style != Style::Cmdlet;
                if found.is_none() || surplus || (takes_next && value.is_none()) || word.kind == Kind::Unknown {
                    sorted.unknown.get_or_insert(word);
                }
                let Some(flag) = found else { continue };
                match flag.value.as_ref().and_then(Shape::role).filter(|role| role.takes_the_rest()) {
                    Some(role) => {
                        let following = words.get(next..).unwrap_or_default().iter().cloned();
                        sorted.rest = Some((role, value.into_iter().chain(following).collect()));
                        sorted.flags.push((flag, None));
                        return sorted;
                    }
                    None => sorted.flags.push((flag, value)),
                }
            }
        }
    }
    sorted
}

impl Sorted<'_> {
    fn has_required(&self, form: &Form) -> bool {
        form.required.iter().all(|required| self.flags.iter().any(|(flag, _)| is_same(flag, required)))
    }
}

/// The flags in one word, each with its attached value. `None` stands for one that is not known.
fn spelled<'a, 'w>(
    program: &'a Program,
    known: impl Iterator<Item = &'a Flag> + Clone,
    word: &'w str,
) -> Vec<(Option<&'a Flag>, Option<&'w str>)> {
    let style = program.style;
    let named = |name: &str| {
        let is_it = |spelling: &&str| {
            if style == Style::Windows { style.same(&spelling[1..], &name[1..]) } else { style.same(spelling, name) }
        };
        known.clone().find(|flag| flag.spellings.iter().any(is_it))
    };
    let split = |at: &[char]| word.split_once(at).map_or((word, None), |(name, value)| (name, Some(value)));
    match style {
        Style::Getopt if word[1..].bytes().all(|byte| byte.is_ascii_digit()) && named("-#").is_some() => {
            vec![(named("-#"), None)]
        }
        Style::Getopt if !word.starts_with("--") => {
            let mut bundle = Vec::new();
            for (at, letter) in word.char_indices().skip(1) {
                let (flag, rest) = (named(&format!("-{letter}")), &word[at + letter.len_utf8()..]);
                let takes_value = flag.is_some_and(|flag| flag.value.is_some());
                bundle.push((flag, (takes_value && !rest.is_empty()).then_some(rest)));
                if takes_value {
                    break;
                }
            }
            bundle
        }
        Style::Getopt | Style::Whole | Style::Plain => vec![(named(split(&['=']).0), split(&['=']).1)],
        Style::Windows => vec![(named(split(&[':', '=']).0), split(&[':', '=']).1)],
        Style::Cmdlet => {
            let (name, value) = split(&[':']);
            vec![(named(name).or_else(|| named(completed(program, name)?)), value.filter(|value| !value.is_empty()))]
        }
    }
}

/// The one parameter that begins with `start`.
fn completed(program: &Program, start: &str) -> Option<&'static str> {
    let begins = |spelling: &&str| spelling.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    let mut candidates = program.all_flags().filter(|flag| flag.spellings.iter().any(begins));
    let first = candidates.next()?;
    // A cmdlet with no `-Confirm` takes `-Co` for `-ComputerName`.
    let may_be_remote = REMOTE_PARAMETERS.iter().any(|remote| begins(remote) && !first.spellings.contains(remote));
    (!may_be_remote && candidates.all(|other| is_same(first, other))).then(|| first.spellings[0])
}

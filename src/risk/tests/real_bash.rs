//! Bash itself judges what prefix rules accept. The only programs that it can find record their arguments.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use super::{analysed, is_covered, seeded};
use crate::risk::line::{Kind, Word};
use crate::wire::Shell;

const ALLOWED: &[&str] = &["ls", "cat", "git log"];
const STAND_INS: &[&str] = &["ls", "cat", "git", "other", "a"];
const RECORDER: &str = "#!/bin/sh\nprintf '%s\\0' \"${0##*/}\" \"$@\" > \"$RECORDS/$$\"\n";

#[rustfmt::skip]
const ORDINARY: &[&str] = &[
    " a", " other", " 'a other'", " \"a; other\"", " a\\ other", " 2>&1", " >/dev/null ", " # other", " \\\n a", " a{1,2}",
    " | cat", " && ls", " || ls", "; git log", "\nls", " \"$HOME\"", " é", " '$(other)'", " \"\\`other\\`\"", " a*",
];
/// None spells a path out of the temporary folder, or a builtin.
#[rustfmt::skip]
const TRICKY: &[&str] = &[
    " ", "\t", "\n", "\r", "\\", "\\\n", "\\ ", "'", "\"", "''", "`", "``", "#", "$", "$'", "\\'", "\\\"", ";", "&", "|", "<",
    ">", ">&", ">&-", "<<", "(", ")", "{", "}", ",", "[", "]", "=", " == ", " =~ ", "!", "-", "2", "a", "other", "$(other)",
    "`other`", "<(other)", "${IFS}", "$USER", ";other", "\nother", ">a",
];

fn lines() -> impl Strategy<Value = String> {
    let piece = prop_oneof![3 => select(ORDINARY), 2 => select(TRICKY)];
    (select(ALLOWED), vec(piece, 1..7)).prop_map(|(start, pieces)| format!("{start}{}", pieces.concat()))
}

/// The arguments of each program that ran.
fn run(root: &Path, line: &str) -> Vec<Vec<String>> {
    let (work, records) = (root.join("work"), root.join("records"));
    let mut bash = Command::new("/bin/bash");
    bash.args(["--noprofile", "--norc", "-c", "--", line]).current_dir(&work).env_clear();
    let output = bash.env("PATH", root.join("bin")).env("HOME", &work).env("RECORDS", &records).output().unwrap();
    assert!(!String::from_utf8_lossy(&output.stderr).contains("not found"), "{line:?} looked for another program");
    assert_eq!(fs::read_dir(&work).unwrap().count(), 0, "{line:?} wrote a file");
    let take = |path: &Path| {
        let recorded = fs::read_to_string(path).unwrap();
        fs::remove_file(path).unwrap();
        recorded.split_terminator('\0').map(str::to_owned).collect()
    };
    fs::read_dir(records).unwrap().map(|entry| take(&entry.unwrap().path())).collect()
}

fn foretells(words: &[Word], ran: &[String]) -> bool {
    let is_open = |word: &Word| word.kind != Kind::Literal || word.text.starts_with('~');
    let known = words.iter().take_while(|word| !is_open(word)).map(|word| &word.text);
    known.clone().eq(ran.iter().take(if words.iter().any(is_open) { known.count() } else { ran.len() }))
}

#[test]
fn a_covered_line_runs_only_what_was_read_and_writes_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    for name in ["bin", "work", "records"] {
        fs::create_dir(root.join(name)).unwrap();
    }
    for path in STAND_INS.iter().map(|name| root.join("bin").join(name)) {
        fs::write(&path, RECORDER).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut runner = TestRunner::new(seeded(1500));
    let have_run = Cell::new(0);
    let outcome = runner.run(&lines(), |line| {
        let analysis = analysed(Shell::Bash, &line);
        if is_covered(&analysis, ALLOWED) {
            let programs = run(root, &line);
            have_run.set(have_run.get() + u32::from(!programs.is_empty()));
            for ran in programs {
                prop_assert!(
                    ALLOWED.iter().any(|prefix| prefix.split(' ').eq(ran.iter().take(prefix.split(' ').count())))
                );
                prop_assert!(analysis.found.outer.iter().any(|read| foretells(&read.words, &ran)), "bash ran {ran:?}");
            }
        }
        Ok(())
    });
    outcome.unwrap();
    println!("{} of {} lines were accepted and ran", have_run.get(), runner.config().cases);
    assert!(have_run.get() > runner.config().cases / 5, "too few lines were accepted to show anything");
}

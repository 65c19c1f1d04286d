mod bad_input;
mod bash;
mod prefixes;
#[cfg(unix)]
mod real_bash;

use proptest::test_runner::{Config, RngSeed};

use super::{Analysis, analyse};
use crate::wire::{Action, Input, Shell};

fn analysed(shell: Shell, command: &str) -> Analysis {
    let directory = if shell == Shell::Bash { "/home/pat/work" } else { r"C:\Users\pat\work" };
    analyse(&Action { shell, directory: directory.into(), input: Input::Shell { command: command.into() } }, "")
}

/// Whether allow rules for these prefixes would let the line run.
fn is_covered(analysis: &Analysis, prefixes: &[&str]) -> bool {
    let prefixes: Vec<_> = prefixes.iter().map(|prefix| prefix.parse().unwrap()).collect();
    analysis.covering(&prefixes).is_some_and(|commands| commands.iter().all(|covering| !covering.is_empty()))
}

/// `PROPTEST_CASES` makes a run longer.
fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |asked| asked.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

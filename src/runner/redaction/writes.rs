//! Writing a file whose secrets the agent has seen only as masks.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::ensure;
use similar::{DiffableStr, TextDiff};

use super::mask;
use crate::wire::{MASK_OPENING, MASK_REFUSAL};

/// After this the diff is still right, only longer.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// Refuses a mask, unless its line is really in the file. A new file counts too: it may be moved over the old one.
pub fn check_write(old: &str, new: &str) -> anyhow::Result<()> {
    let with_masks = |text| str::lines(text).filter(|line| line.contains(MASK_OPENING)).collect::<HashSet<_>>();
    ensure!(with_masks(new).is_subset(&with_masks(old)), "The content {MASK_REFUSAL}");
    Ok(())
}

/// A unified diff of the real texts, with the old one's lines masked. Added lines are shown exactly.
pub fn diff(old_name: &str, old: &str, new_name: &str, new: &str) -> String {
    // Masked whole, since a hunk may begin in the middle of a key.
    let masked = mask(old);
    let masked = masked.tokenize_lines();
    let changes = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
    let mut hunks = String::new();
    for hunk in changes.unified_diff().iter_hunks() {
        hunks += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            let line = change.old_index().map_or(change.value(), |index| masked[index]);
            let note = if change.missing_newline() { "\n\\ No newline at end of file\n" } else { "" };
            hunks += &format!("{}{line}{note}", change.tag());
        }
    }
    if hunks.is_empty() { hunks } else { format!("--- {old_name}\n+++ {new_name}\n{hunks}") }
}

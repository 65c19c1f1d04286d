//! What a file will hold after one of OpenCode's edits, which it describes only as a unified diff.

use anyhow::{Context, ensure};

const MISFIT: &str = "The edit does not fit the file as it is now";

/// OpenCode keeps a byte-order mark that its diff does not show.
pub fn apply(old: &str, patch: &str) -> anyhow::Result<String> {
    let body = old.strip_prefix('\u{feff}').unwrap_or(old);
    let mut new = old[..old.len() - body.len()].to_owned();
    let mut old_lines = body.split_inclusive('\n').zip(1_usize..).peekable();
    let mut lines = patch.split_inclusive('\n').skip_while(|line| !line.starts_with("@@")).peekable();
    while let Some(line) = lines.next() {
        let unended = lines.next_if(|next| next.starts_with('\\')).is_some();
        let (mark, text) = line.split_at_checked(1).context(MISFIT)?;
        let text = if unended { text.trim_end_matches('\n') } else { text };
        match mark {
            "@" => {
                let range = text.split(['-', ' ']).nth(2).context(MISFIT)?;
                let (start, count) = range.split_once(',').unwrap_or((range, "1"));
                // An empty range names the line before it.
                let first = start.parse::<usize>().context(MISFIT)? + usize::from(count == "0");
                new.extend(
                    std::iter::from_fn(|| old_lines.next_if(|(_, number)| *number < first)).map(|(line, _)| line),
                );
            }
            "+" => new.push_str(text),
            _ => {
                ensure!(old_lines.next().is_some_and(|(line, _)| line == text), MISFIT);
                new.push_str(if mark == "-" { "" } else { text });
            }
        }
    }
    new.extend(old_lines.map(|(line, _)| line));
    Ok(new)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::runner::seeded())]

        #[test]
        fn a_diff_gives_back_the_new_text(old in "([ab@+-]{0,2}\r?\n){0,20}a?", new in "([ab@+-]{0,2}\r?\n){0,20}b?") {
            let patch = similar::TextDiff::from_lines(&old, &new).unified_diff().context_radius(1).header("x", "x").to_string();
            prop_assert_eq!(apply(&old, &patch).unwrap(), new);
        }
    }

    #[test]
    fn a_diff_of_another_text_is_refused() {
        assert!(apply("one\n", "@@ -1 +1 @@\n-two\n+2\n").is_err());
    }
}

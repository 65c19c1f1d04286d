//! Text that was written for a terminal, made fit for a page.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::infra::text;

/// A control sequence (ECMA-48 §5.4), or the start of one whose end has not arrived.
static SEQUENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b\[[0-?]{0,64}[ -/]?[@-~]|\x1b(?:\[[0-?]{0,64}[ -/]?)?\z").expect("the pattern is valid")
});

/// Colours and cursor movements are dropped, and a return starts a new line, so that nothing is overwritten.
/// Any other hidden character is spelled out.
pub fn plain(output: &str) -> String {
    text::reveal(&SEQUENCE.replace_all(output, "").replace("\r\n", "\n").replace('\r', "\n"))
}

/// What `more` adds to the [`plain`] form of `so_far`.
pub fn continuation(so_far: &str, more: &str) -> String {
    plain(&format!("{so_far}{more}")).split_off(plain(so_far).len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn colours_go_and_nothing_else_is_hidden() {
        assert_eq!(plain("\x1b[1;31mred\x1b[0m\r\n10%\r\x1b[K99%"), "red\n10%\n99%");
        assert_eq!(plain("\x1b]0;title\x07a\u{202e}b\x08"), "⟨U+001B⟩]0;title⟨U+0007⟩a⟨U+202E⟩b⟨U+0008⟩");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2_000, ..ProptestConfig::default() })]

        #[test]
        fn output_reads_the_same_however_it_is_cut(pieces in prop::collection::vec("[\x1b\\[1;m \r\né\u{202e}]{0,4}", 0..8)) {
            let (mut so_far, mut shown) = (String::new(), String::new());
            for piece in pieces {
                shown += &continuation(&so_far, &piece);
                so_far += &piece;
            }
            prop_assert_eq!(shown, plain(&so_far));
        }
    }
}

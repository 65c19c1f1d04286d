//! Finds where leads end. The automaton's state carries over between reads, so a lead may be split anywhere.

use std::sync::LazyLock;

use regex_automata::MatchKind;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

use super::formats::{Body, FORMATS, WORD_START};

const NEVER_GIVES_UP: &str = "no quit bytes and no limit on clearing the cache are set";

static AUTOMATON: LazyLock<DFA> = LazyLock::new(|| {
    let patterns: Vec<_> = FORMATS.iter().map(|(lead, _)| lead.replace(r"\b", WORD_START)).collect();
    DFA::builder()
        .configure(DFA::config().match_kind(MatchKind::All))
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .thompson(thompson::Config::new().utf8(false))
        .build_many(&patterns)
        .expect("the leads are valid patterns")
});

pub struct Leads {
    cache: Box<Cache>,
    state: LazyStateID,
    /// A match shows one byte late, so the automaton has already had the first byte of the next text.
    ahead: bool,
}

impl Default for Leads {
    fn default() -> Self {
        let mut cache = Box::new(AUTOMATON.create_cache());
        Self { state: start(&mut cache), cache, ahead: false }
    }
}

impl Leads {
    /// The end of the next lead, and what it announces. The next call must continue from there.
    pub fn find(&mut self, text: &str) -> Option<(usize, Body)> {
        let (automaton, bytes) = (&*AUTOMATON, text.as_bytes());
        let mut at = usize::from(std::mem::take(&mut self.ahead));
        while at < bytes.len() {
            self.state = automaton.next_state(&mut self.cache, self.state, bytes[at]).expect(NEVER_GIVES_UP);
            if self.state.is_match() {
                self.ahead = true;
                return Some((at, FORMATS[automaton.match_pattern(&self.cache, self.state, 0).as_usize()].1));
            }
            at += 1;
        }
        None
    }

    pub fn restart(&mut self) {
        (self.state, self.ahead) = (start(&mut self.cache), false);
    }
}

fn start(cache: &mut Cache) -> LazyStateID {
    AUTOMATON.start_state(cache, &start::Config::new()).expect(NEVER_GIVES_UP)
}

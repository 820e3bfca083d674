//! Looks for one of CMake's regular expressions in a text that arrives in pieces, and keeps none of the text.

use std::cell::OnceCell;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{Compiler, Config, WhichCaptures};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::start;
use regex_automata::{MatchKind, Span};
use regex_syntax::hir::{Hir, Look};

use super::regex::parse;

/// The lazy DFA fails only when it is told to give up or to quit on some byte, and ours is not.
const NEVER_GIVES_UP: &str = "the DFA has no limit on clearing its cache";
/// A shorter text is not worth building a prefilter for.
const LONG_TEXT: usize = 4096;

pub struct Search {
    hir: Hir,
    dfa: DFA,
    cache: Cache,
    state: LazyStateID,
    /// Finds the literals that a match must start with, much faster than the DFA.
    prefilter: OnceCell<Option<Prefilter>>,
}

pub fn is_match(expression: &str, text: &str) -> bool {
    let Some(mut search) = Search::new(expression) else { return false };
    search.feed(text.as_bytes());
    search.finish()
}

impl Search {
    /// None for an expression that CMake rejects, and so never matches.
    pub fn new(expression: &str) -> Option<Search> {
        let hir = parse(expression).ok()?;
        let config = Config::new().utf8(false).which_captures(WhichCaptures::None);
        let nfa = Compiler::new().configure(config).build_from_hir(&hir).ok()?;
        let config = DFA::config().skip_cache_capacity_check(true).specialize_start_states(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
        let mut cache = dfa.create_cache();
        let state = dfa.start_state(&mut cache, &start::Config::new()).expect(NEVER_GIVES_UP);
        Some(Search { hir, dfa, cache, state, prefilter: OnceCell::new() })
    }

    /// Whether more text can change nothing.
    pub fn is_decided(&self) -> bool {
        self.state.is_match() || self.state.is_dead()
    }

    pub fn feed(&mut self, text: &[u8]) {
        let mut at = 0;
        while at < text.len() && !self.is_decided() {
            if self.state.is_start() && text.len() - at >= LONG_TEXT {
                at += self.harmless_length(&text[at..]);
            }
            self.state = self.dfa.next_state(&mut self.cache, self.state, text[at]).expect(NEVER_GIVES_UP);
            at += 1;
        }
    }

    /// How many bytes can be skipped since no match starts in them. It is less than all.
    fn harmless_length(&self, text: &[u8]) -> usize {
        let prefilter = self.prefilter.get_or_init(|| {
            // After a skip, `^` would still take us to be at the start.
            if self.hir.properties().look_set().contains(Look::Start) {
                return None;
            }
            Prefilter::from_hir_prefix(MatchKind::All, &self.hir)
        });
        let Some(prefilter) = prefilter else { return 0 };
        // A literal may begin here and end in the next piece.
        let last_whole = text.len().saturating_sub(prefilter.max_needle_len().max(1));
        prefilter.find(text, Span::from(0..text.len())).map_or(last_whole, |found| found.start.min(last_whole))
    }

    /// Whether it was found.
    pub fn finish(mut self) -> bool {
        self.state.is_match() || self.dfa.next_eoi_state(&mut self.cache, self.state).expect(NEVER_GIVES_UP).is_match()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_through_long_pieces_finds_what_single_bytes_find() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut matches = 0;
        for _ in 0..400 {
            let pieces = ["a", "b", "ab", "bc", "abc", "|", "|", "?", "+", "^", "$", "[ab]", "(a|bb)", "."];
            let expression: String = (0..random.usize(1..6)).map(|_| random.choice(pieces).unwrap()).collect();
            let (Some(mut fast), Some(mut slow)) = (Search::new(&expression), Search::new(&expression)) else {
                continue;
            };
            let word: String = (0..6).map(|_| random.choice(['a', 'b', 'c']).unwrap()).collect();
            let text = ["x".repeat(LONG_TEXT), word, "x".repeat(random.usize(..2) * LONG_TEXT)].concat().into_bytes();
            let (first, second) = text.split_at(LONG_TEXT + random.usize(..=6));
            fast.feed(first);
            fast.feed(second);
            for byte in text.chunks(1) {
                slow.feed(byte);
            }
            let is_found = slow.finish();
            assert_eq!(fast.finish(), is_found, "{expression}");
            matches += usize::from(is_found);
        }
        assert!(matches > 50);
    }
}

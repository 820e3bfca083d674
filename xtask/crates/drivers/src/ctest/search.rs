//! Looks for one of CMake's regular expressions in a text that arrives in pieces, and keeps none of the text.

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{Compiler, Config, WhichCaptures};
use regex_automata::util::start;

use super::regex::parse;

/// The lazy DFA fails only when it is told to give up or to quit on some byte, and ours is not.
const NEVER_GIVES_UP: &str = "the DFA has no limit on clearing its cache";

pub struct Search {
    dfa: DFA,
    cache: Cache,
    state: LazyStateID,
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
        let config = DFA::config().skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa).ok()?;
        let mut cache = dfa.create_cache();
        let state = dfa.start_state(&mut cache, &start::Config::new()).expect(NEVER_GIVES_UP);
        Some(Search { dfa, cache, state })
    }

    /// Whether more text can change nothing.
    pub fn is_decided(&self) -> bool {
        self.state.is_match() || self.state.is_dead()
    }

    pub fn feed(&mut self, text: &[u8]) {
        for &byte in text {
            if self.is_decided() {
                return;
            }
            self.state = self.dfa.next_state(&mut self.cache, self.state, byte).expect(NEVER_GIVES_UP);
        }
    }

    /// Whether it was found.
    pub fn finish(mut self) -> bool {
        self.state.is_match() || self.dfa.next_eoi_state(&mut self.cache, self.state).expect(NEVER_GIVES_UP).is_match()
    }
}

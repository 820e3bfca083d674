//! POSIX matching: the leftmost match, the longest there, and each part as long as the parts before it allow.
//!
//! Rust's engines take the first alternative rather than the longest, but they agree on where a match starts. So one
//! of them skips ahead over long stretches, and a small automaton of our own decides the match and its groups.

mod program;
mod skip;
mod syntax;
mod view;

use std::cell::OnceCell;
use std::ops::Range;

use regex_automata::{Input, meta};
use xtask_base::Result;

use self::program::{Program, Scratch};
use self::skip::Words;
pub use self::syntax::escape_into;
use self::syntax::{Node, Syntax};
pub use self::view::View;

/// About what compiling the fast engine costs. Most matches are found sooner.
const STEPS_BEFORE_SKIPPING: usize = 20_000;
/// For one search with a pattern with back-references; each byte searched adds a little.
const BACKTRACKING_FUEL: usize = 100_000_000;

pub struct Regex {
    syntax: Syntax,
    forward: Program,
    skipper: OnceCell<Option<meta::Regex>>,
}

/// The whole match, then each group. A group inside a repetition or an alternative may be reported as empty.
pub type Captures = Vec<Range<usize>>;

/// Checks an expression, and returns how many groups it has.
pub fn count_groups(text: &[u8]) -> Result<usize, &'static str> {
    Regex::new(text, false).map(|regex| regex.syntax.groups)
}

impl Regex {
    pub fn new(text: &[u8], ignore_case: bool) -> Result<Regex, &'static str> {
        let syntax = syntax::parse(text, ignore_case)?;
        let parts = if syntax.has_backreferences { vec![&syntax.root] } else { Parts::of(&syntax).nodes };
        Ok(Regex { forward: Program::new(&parts, false)?, syntax, skipper: OnceCell::new() })
    }

    /// The ends of `text` count as the ends of lines. Ranges are in its raw bytes.
    pub fn find(&self, text: View<'_>) -> Result<Option<Captures>, &'static str> {
        let parts = Parts::of(&self.syntax);
        let words = Words::of(if self.forward.can_match(b'\n') { &[] } else { &parts.nodes }, text);
        let fuel = BACKTRACKING_FUEL.saturating_add(text.raw.len().saturating_mul(200));
        let mut effort = Effort { scratch: Scratch::default(), steps: 0, fuel };
        let (mut start, mut is_on_new_line) = (0, true);
        loop {
            if is_on_new_line {
                let Some(line) = words.next_line(text.raw, start) else { return Ok(None) };
                start = line;
            }
            if (effort.steps > STEPS_BEFORE_SKIPPING || self.skipper.get().is_some())
                && let Some(skipper) = self.skipper.get_or_init(|| skip::skipper(&self.syntax))
            {
                let line_length = if words.is_empty() { None } else { memchr::memchr(b'\n', &text.raw[start..]) };
                let line_end = line_length.map(|length| start + length);
                match (skipper.find(Input::new(text.raw).range(start..line_end.unwrap_or(text.raw.len()))), line_end) {
                    (Some(found), _) => start = text.boundary(found.start()),
                    (None, Some(line_end)) => {
                        (start, is_on_new_line) = (line_end + 1, true);
                        continue;
                    }
                    (None, None) => return Ok(None),
                }
            }
            if let Some(captures) = self.match_at(text, start, &parts, &mut effort)? {
                return Ok(Some(captures));
            }
            let Some((passed, next)) = text.after(start) else { return Ok(None) };
            (start, is_on_new_line) = (next, passed == b'\n');
        }
    }

    fn match_at(
        &self,
        text: View<'_>,
        start: usize,
        parts: &Parts<'_>,
        effort: &mut Effort,
    ) -> Result<Option<Captures>, &'static str> {
        if self.syntax.has_backreferences {
            let fuel_before = effort.fuel;
            let slots = self.forward.backtrack(text, start, self.syntax.groups, &mut effort.fuel);
            effort.steps += 20 + fuel_before - effort.fuel;
            if effort.fuel == 0 {
                return Err("it reuses a variable in too many possible ways; define the variable more narrowly");
            }
            return Ok(slots.map(|slots| slots.chunks(2).map(|ends| ends[0]..ends[1]).collect()));
        }
        let (last, mut end) = (parts.nodes.len(), None);
        effort.steps +=
            self.forward.simulate(text, start..text.raw.len(), (0, last), &mut effort.scratch, |boundary, at| {
                end = if boundary == last { Some(at) } else { end };
            });
        end.map(|end| self.dissect(text, start..end, parts, &mut effort.scratch)).transpose()
    }

    /// Shares a match out among the parts: one pass backward learns where each may start, then each takes all it can.
    fn dissect(
        &self,
        text: View<'_>,
        whole: Range<usize>,
        parts: &Parts<'_>,
        scratch: &mut Scratch,
    ) -> Result<Captures, &'static str> {
        if self.syntax.groups == 0 {
            return Ok(vec![whole]);
        }
        let is_fixed = |part: usize| matches!(parts.nodes[part], Node::Byte(_) | Node::Look(_));
        let mut viable: Vec<Vec<bool>> = vec![Vec::new(); parts.nodes.len() + 1];
        for part in (0..parts.nodes.len()).filter(|part| !is_fixed(*part)) {
            viable[part + 1] = vec![false; whole.len() + 1];
        }
        let backward = Program::new(&parts.nodes, true)?;
        backward.simulate(text, whole.clone(), (parts.nodes.len(), 0), scratch, |boundary, at| {
            if let Some(is_viable) = viable[boundary].get_mut(at - whole.start) {
                *is_viable = true;
            }
        });
        let mut positions = vec![whole.start];
        for (part, node) in parts.nodes.iter().enumerate() {
            let start = positions[part];
            let byte = if matches!(node, Node::Byte(_)) { text.after(start) } else { None };
            let mut end = byte.map_or(start, |(_, next)| next);
            if !is_fixed(part) {
                self.forward.simulate(text, start..whole.end, (part, part + 1), scratch, |boundary, at| {
                    end = if boundary > part && viable[boundary][at - whole.start] { at } else { end };
                });
            }
            positions.push(end);
        }
        Ok(parts.groups.iter().map(|parts| positions[parts.start]..positions[parts.end]).collect())
    }
}

/// What one search has spent so far.
struct Effort {
    scratch: Scratch,
    steps: usize,
    fuel: usize,
}

/// The expression as a flat row, with groups' brackets taken away.
struct Parts<'s> {
    nodes: Vec<&'s Node>,
    /// The parts that the whole, and then each group, covers.
    groups: Vec<Range<usize>>,
}

impl<'s> Parts<'s> {
    fn of(syntax: &'s Syntax) -> Parts<'s> {
        let mut parts = Parts { nodes: Vec::new(), groups: vec![0..0; syntax.groups + 1] };
        parts.add(&syntax.root);
        parts.groups[0] = 0..parts.nodes.len();
        parts
    }

    fn add(&mut self, node: &'s Node) {
        match node {
            Node::Sequence(nodes) => {
                for node in nodes {
                    self.add(node);
                }
            }
            Node::Group(number, inner) => {
                let start = self.nodes.len();
                self.add(inner);
                self.groups[*number] = start..self.nodes.len();
            }
            _ => self.nodes.push(node),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captures<'t>(regex: &str, text: &'t str) -> Option<Vec<&'t str>> {
        let found = Regex::new(regex.as_bytes(), false).unwrap().find(View::new(text.as_bytes(), true)).unwrap();
        found.map(|captures| captures.into_iter().map(|range| &text[range]).collect())
    }

    #[test]
    fn the_longest_alternative_wins() {
        assert_eq!(captures("(a|ab)", "xab").unwrap(), ["ab", "ab"]);
        assert_eq!(captures("(a|ab)(c|bcd)(d*)", "abcd").unwrap(), ["abcd", "ab", "c", "d"]);
        assert_eq!(captures("(.*) (.*)", "a b c\nd").unwrap(), ["a b c", "a b", "c"]);
    }

    #[test]
    fn a_back_reference_may_make_its_group_shorter() {
        assert_eq!(captures(r"(r[0-9]+).*, \1$", "mov r12, r1").unwrap(), ["r12, r1", "r1"]);
        assert_eq!(captures(r"(a+)b\1c", "aabc"), None);
    }

    #[test]
    fn neither_reading_in_place_nor_skipping_ahead_changes_a_result() {
        let pieces = [
            "a",
            "b",
            "(a|ab)",
            "(b*)",
            "[ab]+",
            ".",
            "c?",
            "^",
            "$",
            "a{2}",
            r"(.)\1",
            "[[:space:]]",
            "[[:<:]]",
            " ",
            "a b",
            "[^a]",
        ];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let written: String = (0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text: Vec<u8> = (0..random.usize(..12)).map(|_| b"aaabbbc   \t\r\n\n"[random.usize(..14)]).collect();
            let Ok(regex) = Regex::new(written.as_bytes(), false) else { continue };
            let rewritten: Vec<u8> = View::new(&text, true).characters().collect();
            let find = |text: &[u8], squeezes_blanks| {
                let view = View::new(text, squeezes_blanks);
                let contents = |range: Range<usize>| view.slice(range).characters().collect::<Vec<_>>();
                regex.find(view).unwrap().map(|captures| {
                    (contents(0..captures[0].start), captures.into_iter().map(contents).collect::<Vec<_>>())
                })
            };
            let stepwise = find(&text, true);
            if !rewritten.contains(&b'\r') {
                assert_eq!(find(&rewritten, false), stepwise, "{written} in {text:?}");
            }
            regex.skipper.get_or_init(|| skip::skipper(&regex.syntax)).as_ref().unwrap();
            assert_eq!(find(&text, true), stepwise, "{written} in {text:?}");
        }
    }

    #[test]
    fn runaway_expressions_are_refused() {
        assert_eq!(count_groups(b"((((a{255}){255}){255}){255})").unwrap_err(), program::TOO_LARGE);
        assert!(count_groups("(".repeat(100_000).as_bytes()).unwrap_err().contains("limit of 100"));
    }
}

//! POSIX matching: the leftmost match, the longest there, and each part as long as the parts before it allow.
//!
//! Rust's engines take the first alternative rather than the longest, but they agree on where a match starts. So one
//! of them skips ahead over long stretches, and a small automaton of our own decides the match and its groups.

mod program;
mod syntax;

use std::cell::OnceCell;
use std::ops::Range;

use regex_automata::{Input, meta};
use regex_syntax::hir::{self, Hir};

use self::program::{Program, Scratch};
pub use self::syntax::escape_into;
use self::syntax::{Look, Node, Syntax};

/// About what compiling the fast engine costs. Most matches are found sooner.
const STEPS_BEFORE_SKIPPING: usize = 20_000;
/// For one starting position of a pattern with back-references; each byte searched adds a little.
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

    /// The ends of `text` count as the ends of lines.
    pub fn find(&self, text: &[u8]) -> Result<Option<Captures>, &'static str> {
        let parts = Parts::of(&self.syntax);
        let mut scratch = Scratch::default();
        let mut fuel = BACKTRACKING_FUEL.saturating_add(text.len().saturating_mul(200));
        let (mut start, mut steps) = (0, 0);
        while start <= text.len() {
            if (steps > STEPS_BEFORE_SKIPPING || self.skipper.get().is_some())
                && let Some(skipper) = self.skipper.get_or_init(|| self.build_skipper())
            {
                let Some(found) = skipper.find(Input::new(text).range(start..)) else { break };
                start = found.start();
            }
            if self.syntax.has_backreferences {
                let fuel_before = fuel;
                let slots = self.forward.backtrack(text, start, self.syntax.groups, &mut fuel);
                if fuel == 0 {
                    return Err("it reuses a variable in too many possible ways; define the variable more narrowly");
                }
                if let Some(slots) = slots {
                    return Ok(Some(
                        slots
                            .chunks(2)
                            .map(|ends| if ends[1] == usize::MAX { 0..0 } else { ends[0]..ends[1] })
                            .collect(),
                    ));
                }
                steps += 20 + fuel_before - fuel;
            } else {
                let (last, mut end) = (parts.nodes.len(), None);
                steps += self.forward.simulate(text, start..text.len(), (0, last), &mut scratch, |boundary, at| {
                    end = if boundary == last { Some(at) } else { end };
                });
                if let Some(end) = end {
                    return self.dissect(text, start..end, &parts, &mut scratch).map(Some);
                }
            }
            start += 1;
        }
        Ok(None)
    }

    /// Shares a match out among the parts: one pass backward learns where each may start, then each takes all it can.
    fn dissect(
        &self,
        text: &[u8],
        whole: Range<usize>,
        parts: &Parts<'_>,
        scratch: &mut Scratch,
    ) -> Result<Captures, &'static str> {
        if self.syntax.groups == 0 {
            return Ok(vec![whole]);
        }
        let is_fixed = |part: usize| matches!(parts.nodes[part], Node::Byte(_) | Node::Look(_));
        let mut viable: Vec<Vec<bool>> = vec![Vec::new(); parts.nodes.len() + 1];
        (0..parts.nodes.len())
            .filter(|part| !is_fixed(*part))
            .for_each(|part| viable[part + 1] = vec![false; whole.len() + 1]);
        Program::new(&parts.nodes, true)?.simulate(
            text,
            whole.clone(),
            (parts.nodes.len(), 0),
            scratch,
            |boundary, at| {
                viable[boundary].get_mut(at - whole.start).into_iter().for_each(|is_viable| *is_viable = true);
            },
        );
        let mut positions = vec![whole.start];
        for (part, node) in parts.nodes.iter().enumerate() {
            let start = positions[part];
            let mut end = start + usize::from(matches!(node, Node::Byte(_)));
            if !is_fixed(part) {
                self.forward.simulate(text, start..whole.end, (part, part + 1), scratch, |boundary, at| {
                    end = if boundary > part && viable[boundary][at - whole.start] { at } else { end };
                });
            }
            positions.push(end);
        }
        Ok(parts.groups.iter().map(|parts| positions[parts.start]..positions[parts.end]).collect())
    }

    /// An engine that finds every match, and with back-references some more.
    fn build_skipper(&self) -> Option<meta::Regex> {
        let expression = loosen(&self.syntax.root, &mut vec![None; self.syntax.groups + 1]);
        meta::Regex::builder()
            .configure(meta::Regex::config().utf8_empty(false).nfa_size_limit(None))
            .build_from_hir(&expression)
            .ok()
    }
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
            Node::Sequence(nodes) => nodes.iter().for_each(|node| self.add(node)),
            Node::Group(number, inner) => {
                let start = self.nodes.len();
                self.add(inner);
                self.groups[*number] = start..self.nodes.len();
            }
            _ => self.nodes.push(node),
        }
    }
}

/// Translates for the fast engine. A back-reference becomes any run of the bytes that its group can hold.
fn loosen(node: &Node, group_bytes: &mut [Option<hir::ClassBytes>]) -> Hir {
    match node {
        Node::Byte(_) => Hir::class(hir::Class::Bytes(bytes_in(node, group_bytes))),
        Node::Look(look) => Hir::look(match look {
            Look::LineStart => hir::Look::StartLF,
            Look::LineEnd => hir::Look::EndLF,
            Look::WordStart => hir::Look::WordStartAscii,
            Look::WordEnd => hir::Look::WordEndAscii,
        }),
        Node::Group(number, inner) => {
            let loosened = loosen(inner, group_bytes);
            group_bytes[*number] = (*number <= 9).then(|| bytes_in(inner, group_bytes));
            loosened
        }
        Node::Backreference(_) => {
            let byte = Hir::class(hir::Class::Bytes(bytes_in(node, group_bytes)));
            Hir::repetition(hir::Repetition { min: 0, max: None, greedy: false, sub: Box::new(byte) })
        }
        Node::Repeat { node, min, max } => Hir::repetition(hir::Repetition {
            min: *min,
            max: *max,
            greedy: false,
            sub: Box::new(loosen(node, group_bytes)),
        }),
        Node::Sequence(nodes) => Hir::concat(nodes.iter().map(|node| loosen(node, group_bytes)).collect()),
        Node::Choice(nodes) => Hir::alternation(nodes.iter().map(|node| loosen(node, group_bytes)).collect()),
    }
}

fn bytes_in(node: &Node, group_bytes: &[Option<hir::ClassBytes>]) -> hir::ClassBytes {
    match node {
        Node::Byte(set) => hir::ClassBytes::new(
            (0..=u8::MAX).filter(|byte| set.has(*byte)).map(|byte| hir::ClassBytesRange::new(byte, byte)),
        ),
        Node::Look(_) => hir::ClassBytes::empty(),
        Node::Backreference(group) => group_bytes[*group].clone().unwrap_or_else(hir::ClassBytes::empty),
        Node::Group(_, node) | Node::Repeat { node, .. } => bytes_in(node, group_bytes),
        Node::Sequence(nodes) | Node::Choice(nodes) => nodes.iter().fold(hir::ClassBytes::empty(), |mut all, node| {
            all.union(&bytes_in(node, group_bytes));
            all
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captures<'t>(regex: &str, text: &'t str) -> Option<Vec<&'t str>> {
        let found = Regex::new(regex.as_bytes(), false).unwrap().find(text.as_bytes()).unwrap();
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
    fn skipping_ahead_changes_no_result() {
        let pieces =
            ["a", "b", "(a|ab)", "(b*)", "[ab]+", ".", "c?", "^", "$", "a{2}", r"(.)\1", "[[:space:]]", "[[:<:]]"];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..2000 {
            let written: String = (0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text: Vec<u8> = (0..random.usize(..12)).map(|_| b"aabbc\n"[random.usize(..6)]).collect();
            let Ok(regex) = Regex::new(written.as_bytes(), false) else { continue };
            let stepwise = regex.find(&text);
            regex.skipper.get_or_init(|| regex.build_skipper()).as_ref().unwrap();
            assert_eq!(regex.find(&text), stepwise, "{written} in {text:?}");
        }
    }

    #[test]
    fn runaway_expressions_are_refused() {
        assert_eq!(count_groups(b"((((a{255}){255}){255}){255})").unwrap_err(), program::TOO_LARGE);
        assert!(count_groups("(".repeat(100_000).as_bytes()).unwrap_err().contains("limit of 100"));
    }
}

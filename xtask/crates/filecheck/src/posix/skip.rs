//! Two ways of getting past text in which no match can start.

use memchr::memmem::Finder;
use regex_automata::meta;
use regex_syntax::hir::{self, Hir};

use super::syntax::{Look, Node, Syntax};
use super::view::View;

/// Fixed pieces of text, all of which a matching line has.
pub struct Words(Vec<Finder<'static>>);

impl Words {
    /// `parts` match one after another, and cannot match a line break.
    pub fn of(parts: &[&Node], text: View<'_>) -> Words {
        const MOST_WORDS: usize = 8;
        let fixed: Vec<Option<u8>> =
            parts.iter().map(|part| if let Node::Byte(set) = part { set.only() } else { None }).collect();
        let mut words: Vec<Vec<u8>> = Vec::new();
        for run in fixed.split(Option::is_none) {
            words.push(Vec::new());
            for &byte in run.iter().flatten() {
                let stretches = byte == b' ' && text.squeezes_blanks;
                // A space that may stand for many still has one next to each neighbour, which makes words rarer.
                let kept = Vec::from_iter((!stretches || !text.hides_tabs).then_some(byte));
                if let Some(word) = words.last_mut() {
                    word.extend_from_slice(&kept);
                }
                if stretches {
                    words.push(kept);
                }
            }
        }
        words.retain(|word| !word.trim_ascii().is_empty());
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        Words(words.iter().take(MOST_WORDS).map(|word| Finder::new(word).into_owned()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The start of the first line that has them all, or `from` if that is on it.
    ///
    /// Each word in turn leaps to its next line, so the rarest sets the pace without our knowing which it is.
    pub fn next_line(&self, text: &[u8], mut from: usize) -> Option<usize> {
        let mut agreeing = 0;
        for word in self.0.iter().cycle() {
            let distance = word.find(&text[from..])?;
            let line_start = memchr::memrchr(b'\n', &text[from..from + distance]).map(|newline| from + newline + 1);
            (from, agreeing) = line_start.map_or((from, agreeing + 1), |line_start| (line_start, 1));
            if agreeing == self.0.len() {
                break;
            }
        }
        Some(from)
    }
}

/// A fast engine that finds every match in the raw text, and a few more.
pub fn skipper(syntax: &Syntax) -> Option<meta::Regex> {
    let expression = loosen(&syntax.root, &mut vec![None; syntax.groups + 1]);
    meta::Regex::builder()
        .configure(meta::Regex::config().utf8_empty(false).nfa_size_limit(None))
        .build_from_hir(&expression)
        .ok()
}

fn class(bytes: impl IntoIterator<Item = u8>) -> hir::ClassBytes {
    hir::ClassBytes::new(bytes.into_iter().map(|byte| hir::ClassBytesRange::new(byte, byte)))
}

fn any_number_of(bytes: hir::ClassBytes) -> Hir {
    lazily(Hir::class(hir::Class::Bytes(bytes)), 0, None)
}

fn lazily(repeated: Hir, min: u32, max: Option<u32>) -> Hir {
    Hir::repetition(hir::Repetition { min, max, greedy: false, sub: Box::new(repeated) })
}

/// A back-reference becomes any run of the bytes that its group can hold.
fn loosen(node: &Node, group_bytes: &mut [Option<hir::ClassBytes>]) -> Hir {
    match node {
        Node::Byte(set) => {
            let blank = Hir::class(hir::Class::Bytes(class(*b" \t")));
            let blanks = set.has(b' ').then(|| Hir::concat(vec![blank, any_number_of(class(*b" \t"))]));
            let crlf = set.has(b'\n').then(|| Hir::literal(*b"\r\n"));
            let single = Hir::class(hir::Class::Bytes(class((0..=u8::MAX).filter(|byte| set.has(*byte)))));
            Hir::alternation([single].into_iter().chain(blanks).chain(crlf).collect())
        }
        Node::Look(look) => Hir::look(match look {
            Look::LineStart => hir::Look::StartLF,
            Look::LineEnd => hir::Look::EndCRLF,
            Look::WordStart => hir::Look::WordStartAscii,
            Look::WordEnd => hir::Look::WordEndAscii,
        }),
        Node::Group(number, inner) => {
            let loosened = loosen(inner, group_bytes);
            group_bytes[*number] = (*number <= 9).then(|| bytes_in(inner, group_bytes));
            loosened
        }
        Node::Backreference(_) => any_number_of(bytes_in(node, group_bytes)),
        Node::Repeat { node, min, max } => lazily(loosen(node, group_bytes), *min, *max),
        Node::Sequence(nodes) => Hir::concat(nodes.iter().map(|node| loosen(node, group_bytes)).collect()),
        Node::Choice(nodes) => Hir::alternation(nodes.iter().map(|node| loosen(node, group_bytes)).collect()),
    }
}

fn bytes_in(node: &Node, group_bytes: &[Option<hir::ClassBytes>]) -> hir::ClassBytes {
    match node {
        Node::Byte(set) => class(
            (0..=u8::MAX)
                .filter(|byte| set.has(*byte) || *byte == b'\t' && set.has(b' ') || *byte == b'\r' && set.has(b'\n')),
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

//! Text as FileCheck sees it: CRLF is LF and, unless asked otherwise, a run of blanks is one space.
//!
//! Rewriting a large input that way would cost more than matching it, so it is read like that in place.

use std::ops::Range;

#[derive(Clone, Copy)]
pub struct View<'t> {
    pub raw: &'t [u8],
    pub squeezes_blanks: bool,
    /// Whether a space in a pattern may stand for a tab.
    pub hides_tabs: bool,
}

fn is_blank(byte: &&u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

impl<'t> View<'t> {
    pub fn new(raw: &'t [u8], squeezes_blanks: bool) -> Self {
        View { raw, squeezes_blanks, hides_tabs: squeezes_blanks && memchr::memchr(b'\t', raw).is_some() }
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        View { raw: self.raw.get(range).unwrap_or_default(), ..self }
    }

    /// The character that starts at `at`, and where it ends.
    pub fn after(self, at: usize) -> Option<(u8, usize)> {
        Some(match self.raw.get(at..)? {
            [b'\r', b'\n', ..] => (b'\n', at + 2),
            blanks @ [b' ' | b'\t', ..] if self.squeezes_blanks => {
                (b' ', at + blanks.iter().take_while(is_blank).count())
            }
            other => (*other.first()?, at + 1),
        })
    }

    /// The character that ends at `at`, and where it starts.
    pub fn before(self, at: usize) -> Option<(u8, usize)> {
        Some(match &self.raw[..at] {
            [.., b'\r', b'\n'] => (b'\n', at - 2),
            blanks @ [.., b' ' | b'\t'] if self.squeezes_blanks => {
                (b' ', at - blanks.iter().rev().take_while(is_blank).count())
            }
            other => (*other.last()?, at - 1),
        })
    }

    /// The first place at or after `at` that is not inside a character.
    pub fn boundary(self, at: usize) -> usize {
        at.checked_sub(1).and_then(|previous| self.after(previous)).map_or(at, |(_, end)| end)
    }

    pub fn characters(self) -> impl Iterator<Item = u8> + 't {
        std::iter::successors(self.after(0), move |(_, next)| self.after(*next)).map(|(character, _)| character)
    }
}

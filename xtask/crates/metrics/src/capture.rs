//! Whether a pattern's group took a whole number, or only a part of one.

use std::ops::Range;

/// What may stand between the digits of one number, or of a time such as 1:05.
const SEPARATORS: [&str; 7] = [",", "_", "'", ":", "\u{a0}", "\u{2009}", "\u{202f}"];
const BACKSPACE: u8 = 8;
/// How many bytes of the line are shown on either side of the group.
const SHOWN: usize = 20;

pub struct Capture<'c> {
    pub line: &'c [u8],
    /// Where the whole pattern matches.
    pub matched: Range<usize>,
    pub group: Range<usize>,
    /// The pattern's fixed text.
    pub literals: &'c [u8],
}

impl Capture<'_> {
    /// For a group that parses as a number.
    pub fn why_cut_short(&self) -> Option<String> {
        let taken = &self.line[self.group.clone()];
        let start = self.group.end - taken.trim_ascii_start().len();
        let number = taken.trim_ascii();
        let (before, after) = (&self.line[..start], &self.line[start + number.len()..]);
        let text = String::from_utf8_lossy;
        if after.contains(&BACKSPACE) {
            return Some(format!("`{}` is written over, after backspaces", text(number)));
        }
        if !self.starts_earlier(before, number) && !self.goes_on(number, after) {
            return None;
        }
        let shown = start.saturating_sub(SHOWN)..self.line.len().min(self.group.end + SHOWN);
        Some(format!("the pattern takes `{}` of `{}`", text(number), text(&self.line[shown])))
    }

    fn starts_earlier(&self, before: &[u8], number: &[u8]) -> bool {
        let is_signed = matches!(number, [b'-' | b'+', ..]);
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"-._".contains(byte);
        match before {
            [.., b'0'..=b'9' | b'.', b'e' | b'E'] => true,
            _ if is_signed => false,
            [.., b'0'..=b'9'] | [.., b'0'..=b'9' | b'.', b'e' | b'E', b'+' | b'-'] => true,
            [.., b'0'..=b'9', b'.'] => true,
            // A sign or a point, but no hyphen as in `top-5`, and no row of dots.
            [rest @ .., b'-'] => !rest.last().is_some_and(is_word) && !self.is_delimiter(b"-"),
            [rest @ .., b'.'] => !rest.last().is_some_and(is_word),
            _ if before.ends_with("\u{2212}".as_bytes()) => true,
            _ => self.separators().any(|separator| before.strip_suffix(separator).is_some_and(ends_with_number)),
        }
    }

    fn goes_on(&self, number: &[u8], after: &[u8]) -> bool {
        match after {
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => true,
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => true,
            [b'x' | b'X', digit, ..] => number == b"0" && digit.is_ascii_hexdigit(),
            _ => self.separators().any(|separator| matches!(after.strip_prefix(separator), Some([b'0'..=b'9', ..]))),
        }
    }

    /// Those that the pattern does not use to part fields.
    fn separators(&self) -> impl Iterator<Item = &'static [u8]> {
        SEPARATORS.into_iter().map(str::as_bytes).filter(|separator| !self.is_delimiter(separator))
    }

    /// Whether the pattern spells `text` out beside its group, as one for a line of CSV does its comma.
    fn is_delimiter(&self, text: &[u8]) -> bool {
        let is_beside = self.line[self.matched.start..self.group.start].ends_with(text)
            || self.line[self.group.end..self.matched.end].starts_with(text);
        is_beside && self.literals.windows(text.len()).any(|window| window == text)
    }
}

/// Digits that end a name, as in `fp32`, are no number.
fn ends_with_number(text: &[u8]) -> bool {
    let digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    digits > 0 && !text[..text.len() - digits].last().is_some_and(u8::is_ascii_alphabetic)
}

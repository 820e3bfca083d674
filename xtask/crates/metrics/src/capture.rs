//! Whether a pattern's group took a whole number, or only a part of one.

use std::ops::Range;

/// What may stand between the digits of one number, or of a time such as 1:05.
const SEPARATORS: [&str; 7] = [",", "_", "'", ":", "\u{a0}", "\u{2009}", "\u{202f}"];
const LARGE_UNITS: [&[u8]; 3] = [b"min", b"m", b"h"];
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
        let is_cut = self.starts_earlier(before, number)
            || self.goes_on(number, after)
            || is_part_of_fortran_number(before, number, after)
            || self.is_part_of_duration(before, after)
            || self.is_among_thousands(before, number, after);
        if !is_cut {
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

    /// As in `1m3.5s` or `1min 3s`. Nothing is lost of `0m3.5s`.
    fn is_part_of_duration(&self, before: &[u8], after: &[u8]) -> bool {
        let goes_on = LARGE_UNITS.into_iter().any(|unit| {
            let Some(rest) = after.strip_prefix(unit) else { return false };
            let rest = rest.strip_prefix(b" ").unwrap_or(rest);
            let length = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
            length > 0 && starts_with_time_unit(&rest[length..])
        });
        if goes_on || !starts_with_time_unit(after) {
            return goes_on;
        }
        let mut rest = before;
        while let Some(amount) = LARGE_UNITS.into_iter().find_map(|unit| rest.trim_ascii_end().strip_suffix(unit)) {
            let digits;
            (rest, digits) = split_last_digits(amount);
            if digits.is_empty() {
                break;
            }
            if digits.iter().any(|digit| *digit != b'0') {
                return true;
            }
        }
        false
    }

    /// As in `1 234 567`. Two columns can look like `1 234`, so that takes a further sign: a leading zero, or a unit
    /// which the number that was taken lacks. A space that the pattern matches on that side parts columns.
    fn is_among_thousands(&self, mut before: &[u8], number: &[u8], mut after: &[u8]) -> bool {
        let unsigned = number.strip_prefix(b"-").unwrap_or(number);
        let whole = first_digits(unsigned);
        let mut groups = vec![whole];
        while self.matched.start == self.group.start
            && groups[0].len() == 3
            && let Some(rest) = before.strip_suffix(b" ")
            && let (rest, digits @ ([_] | [_, _] | [_, _, _])) = split_last_digits(rest)
            && !rest.last().is_some_and(|byte| byte.is_ascii_alphabetic() || b".:/_".contains(byte))
        {
            groups.insert(0, digits);
            before = rest;
        }
        let mut has_unit = false;
        while self.line.get(self.group.end..self.matched.end).is_none_or(|rest| !rest.starts_with(b" "))
            && whole == unsigned
            && whole.len() <= 3
            && let Some(rest) = after.strip_prefix(b" ")
            && first_digits(rest).len() == 3
        {
            groups.push(&rest[..3]);
            after = &rest[3..];
            has_unit = after.iter().find(|byte| !b" .0123456789".contains(byte)).is_some_and(u8::is_ascii_alphabetic)
                && !matches!(after, [b' ', b'0'..=b'9', ..]);
        }
        !groups[0].starts_with(b"0") && (groups.len() > 2 || has_unit || groups.get(1).is_some_and(|it| it[0] == b'0'))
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
    let (rest, digits) = split_last_digits(text);
    !digits.is_empty() && !rest.last().is_some_and(u8::is_ascii_alphabetic)
}

/// As in `1.2D+06`. Without the point it may be a name, such as `conv2d-5`.
fn is_part_of_fortran_number(before: &[u8], number: &[u8], after: &[u8]) -> bool {
    let is_sign = |byte: &u8| b"+-".contains(byte);
    if let [b'd' | b'D', exponent @ ..] = after {
        return number.contains(&b'.') && exponent.iter().find(|byte| !is_sign(byte)).is_some_and(u8::is_ascii_digit);
    }
    match before {
        [mantissa @ .., b'd' | b'D'] | [mantissa @ .., b'd' | b'D', b'+' | b'-'] => {
            matches!(split_last_digits(mantissa).0, [.., b'0'..=b'9', b'.'])
        }
        _ => false,
    }
}

fn starts_with_time_unit(text: &[u8]) -> bool {
    let length = text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    matches!(&text[..length], b"s" | b"sec" | b"m" | b"min")
}

fn first_digits(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|byte| byte.is_ascii_digit()).count()]
}

fn split_last_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.len() - text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count())
}

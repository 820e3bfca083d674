//! Finds the directives in a check file. It does not look into their patterns.

use memchr::memmem;
use xtask_base::{Result, count_lines};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Matches this many times in a row: once, but for `-COUNT-n`.
    Plain(u32),
    Next,
    Same,
    Empty,
    Not,
    Dag,
    Label,
}

pub const SUFFIXES: [(&str, Kind); 6] = [
    ("NEXT", Kind::Next),
    ("SAME", Kind::Same),
    ("EMPTY", Kind::Empty),
    ("NOT", Kind::Not),
    ("DAG", Kind::Dag),
    ("LABEL", Kind::Label),
];

/// A directive as written.
pub struct Written<'t> {
    pub prefix: &'t str,
    /// The prefix, the suffix and the colon.
    pub head: &'t [u8],
    /// An error says what is wrong with the suffix. None is a comment.
    pub kind: Result<Option<Kind>, &'static str>,
    pub is_literal: bool,
    /// The rest of the line, with its leading blanks.
    pub pattern: &'t [u8],
    pub line: usize,
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

pub struct Scanner<'t> {
    text: &'t [u8],
    /// Each prefix, whether it starts a comment, and where it stands next. Longer ones come first.
    prefixes: Vec<(&'t str, bool, usize)>,
    /// FileCheck tries only the longest prefix at a place, so a prefix `CHECK-N` would hide `CHECK-NEXT:`.
    tries_shorter_prefixes: bool,
    at: usize,
    line: usize,
    counted_up_to: usize,
}

impl<'t> Scanner<'t> {
    pub fn new(text: &'t [u8], checks: &'t [String], comments: &'t [String], tries_shorter_prefixes: bool) -> Self {
        let all = checks.iter().map(|prefix| (prefix, false)).chain(comments.iter().map(|prefix| (prefix, true)));
        let mut prefixes: Vec<_> =
            all.map(|(prefix, is_comment)| (prefix.as_str(), is_comment, find(text, prefix, 0))).collect();
        prefixes.sort_by_key(|(prefix, ..)| std::cmp::Reverse(prefix.len()));
        Scanner { text, prefixes, tries_shorter_prefixes, at: 0, line: 1, counted_up_to: 0 }
    }
}

fn find(text: &[u8], prefix: &str, from: usize) -> usize {
    memmem::find(&text[from..], prefix.as_bytes()).map_or(usize::MAX, |offset| from + offset)
}

impl<'t> Iterator for Scanner<'t> {
    type Item = Written<'t>;

    fn next(&mut self) -> Option<Written<'t>> {
        let text = self.text;
        loop {
            for (prefix, _, place) in self.prefixes.iter_mut().filter(|(.., place)| *place < self.at) {
                *place = find(text, prefix, self.at);
            }
            let start = self.prefixes.iter().map(|(.., place)| *place).min().filter(|start| *start != usize::MAX)?;
            let starts_word = start == self.at || !is_word(text[start - 1]);
            let here = self.prefixes.iter().filter(|(.., place)| *place == start && starts_word);
            let tried = if self.tries_shorter_prefixes { usize::MAX } else { 1 };
            let found = here.take(tried).find_map(|&(prefix, is_comment, _)| {
                let mut rest = &text[start + prefix.len()..];
                let (kind, is_literal) =
                    if is_comment { eat(&mut rest, ":").then_some((Ok(None), false)) } else { read_suffix(&mut rest) }?;
                Some((prefix, kind, is_literal, text.len() - rest.len()))
            });
            let Some((prefix, kind, is_literal, end)) = found else {
                self.at = start + text[start..].iter().take_while(|byte| is_word(**byte)).count();
                continue;
            };
            // When the file ends right at the colon, FileCheck takes the suffix itself for the pattern.
            let pattern_start = if end == text.len() { start + prefix.len() } else { end };
            self.at = memchr::memchr2(b'\n', b'\r', &text[pattern_start..])
                .map_or(text.len(), |length| pattern_start + length);
            self.line += count_lines(&text[self.counted_up_to..start]) as usize;
            self.counted_up_to = start;
            let (head, pattern) = (&text[start..end], &text[pattern_start..self.at]);
            return Some(Written { prefix, head, kind, is_literal, pattern, line: self.line });
        }
    }
}

pub fn eat(rest: &mut &[u8], token: &str) -> bool {
    rest.strip_prefix(token.as_bytes()).map(|after| *rest = after).is_some()
}

/// Reads from after a prefix to after the colon. None means that this is no directive.
pub fn read_suffix(rest: &mut &[u8]) -> Option<(Result<Option<Kind>, &'static str>, bool)> {
    const WITH_NOT: [&str; 8] =
        ["DAG-NOT:", "NOT-DAG:", "NEXT-NOT:", "NOT-NEXT:", "SAME-NOT:", "NOT-SAME:", "EMPTY-NOT:", "NOT-EMPTY:"];
    let has_underscore = eat(rest, "_");
    let kind = if !has_underscore && !eat(rest, "-") {
        Kind::Plain(1)
    } else if eat(rest, "COUNT-") {
        let digits = rest.split_off(..rest.iter().take_while(|byte| byte.is_ascii_digit()).count())?;
        let count = std::str::from_utf8(digits).ok()?.parse::<i32>().ok().filter(|count| *count > 0);
        match (count, &rest) {
            (Some(count), [b':' | b'{', ..]) => Kind::Plain(count.unsigned_abs()),
            _ => return Some((Err("`-COUNT-` takes a number above 0, and then a colon"), false)),
        }
    } else if WITH_NOT.iter().any(|suffix| eat(rest, suffix)) {
        return Some((Err("`-NOT` cannot be combined with another suffix"), false));
    } else {
        SUFFIXES.iter().find(|(suffix, _)| eat(rest, suffix))?.1
    };
    let is_literal = eat(rest, "{");
    let mut wants_modifier = is_literal;
    while wants_modifier {
        *rest = rest.trim_ascii_start().strip_prefix(b"LITERAL")?.trim_ascii_start();
        wants_modifier = eat(rest, ",");
        (wants_modifier || eat(rest, "}")).then_some(())?;
    }
    let kind = if has_underscore { Err("this directive is misspelt: write `-` for `_`") } else { Ok(Some(kind)) };
    eat(rest, ":").then_some((kind, is_literal))
}

//! Regular expressions as people paste them from `grep -E`, matched within one line.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use regex_automata::meta::Regex;
use regex_automata::{Input, PatternID};
use regex_syntax::hir::{self, Class, Hir, HirKind};
use xtask_base::{Error, Fingerprint, Key, Result};

use crate::any_number::widen;

const MOST_REMEMBERED: usize = 256;

/// Displays as it was written.
#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    written: String,
    regex: Regex,
    literals: Vec<u8>,
    required: Vec<u8>,
    /// The same with its groups, which only metrics and `cases_from` need.
    with_groups: OnceLock<Option<Regex>>,
    widened: OnceLock<Option<Pattern>>,
}

impl Pattern {
    pub fn new(written: &str) -> Result<Pattern> {
        // Thousands of cases share a few patterns, and compiling one costs more than starting the case.
        thread_local!(static RECENT: RefCell<HashMap<String, Pattern>> = RefCell::default());
        RECENT.with_borrow_mut(|recent| {
            if let Some(pattern) = recent.get(written) {
                return Ok(pattern.clone());
            }
            let pattern = Pattern::compile(written)
                .map_err(|cause| Error::usage(format!("cannot use the pattern `{written}`: {cause}")))?;
            if recent.len() == MOST_REMEMBERED {
                recent.clear();
            }
            recent.insert(written.to_owned(), pattern.clone());
            Ok(pattern)
        })
    }

    fn compile(written: &str) -> Result<Pattern, String> {
        if written.is_empty() {
            return Err("it is empty, so it would match anything".to_owned());
        }
        let mut literals = Vec::new();
        let parsed = parse(written, false, &mut literals)?;
        let (regex, required) = (build(&parsed)?, required_text(&parsed).to_owned());
        let (written, with_groups, widened) = (written.to_owned(), OnceLock::new(), OnceLock::new());
        Ok(Pattern(Arc::new(Compiled { written, regex, literals, required, with_groups, widened })))
    }

    /// The same, but its first group also takes `nan`, `inf` and numbers of other forms.
    pub fn widened(&self) -> &Pattern {
        let compile = || {
            let Compiled { written, literals, .. } = &*self.0;
            let regex = build(&widen(&parse(written, true, &mut Vec::new()).ok()?, false)).ok()?;
            Some(Pattern(Arc::new(Compiled {
                written: written.clone(),
                with_groups: OnceLock::from(Some(regex.clone())),
                regex,
                literals: literals.clone(),
                required: Vec::new(),
                widened: OnceLock::new(),
            })))
        };
        self.0.widened.get_or_init(compile).as_ref().unwrap_or(self)
    }

    fn with_groups(&self) -> Option<&Regex> {
        self.0.with_groups.get_or_init(|| build(&parse(&self.0.written, true, &mut Vec::new()).ok()?).ok()).as_ref()
    }

    pub fn has_group(&self) -> bool {
        self.with_groups().is_some_and(|regex| regex.captures_len() > 1)
    }

    /// Where the match is, and where the first group that takes part in it.
    pub fn first_group(&self, line: &[u8]) -> Option<(Range<usize>, Range<usize>)> {
        let regex = self.with_groups()?;
        let mut groups = regex.create_captures();
        regex.captures(line, &mut groups);
        Some((groups.get_match()?.range(), groups.iter().skip(1).flatten().next()?.range()))
    }

    pub fn has_named_group(&self, name: &str) -> bool {
        self.with_groups().is_some_and(|regex| regex.group_info().to_index(PatternID::ZERO, name).is_some())
    }

    /// If the line matches: where each of these groups is, if it takes part.
    pub fn named_groups<const N: usize>(&self, line: &str, names: [&str; N]) -> Option<[Option<Range<usize>>; N]> {
        if !self.matches_line(line.as_bytes()) {
            return None;
        }
        let regex = self.with_groups()?;
        let mut groups = regex.create_captures();
        regex.captures(line, &mut groups);
        // A pattern may match single bytes.
        let whole_characters =
            |range: Range<usize>| line.floor_char_boundary(range.start)..line.ceil_char_boundary(range.end);
        Some(names.map(|name| groups.get_group_by_name(name).map(|group| whole_characters(group.range()))))
    }

    /// Some offset in the first matching line at or after `from`. Each line must end with a newline.
    pub fn find_line(&self, lines: &[u8], from: usize) -> Option<usize> {
        let end = self.0.regex.search_half(&Input::new(lines).range(from..).earliest(true))?.offset();
        (end < lines.len()).then_some(end)
    }

    pub fn replace_all(&self, lines: &[u8], replacement: &[u8]) -> Vec<u8> {
        let (mut replaced, mut copied) = (Vec::with_capacity(lines.len()), 0);
        for found in self.0.regex.find_iter(lines).filter(|found| !found.is_empty()) {
            replaced.extend_from_slice(&lines[copied..found.start()]);
            replaced.extend_from_slice(replacement);
            copied = found.end();
        }
        replaced.extend_from_slice(&lines[copied..]);
        replaced
    }

    pub fn matches_line(&self, line: &[u8]) -> bool {
        self.0.regex.is_match(line)
    }

    /// The pattern's fixed text, to look for a near miss with.
    pub fn literals(&self) -> &[u8] {
        &self.0.literals
    }

    /// Some text that every match has. It may be empty.
    pub fn required(&self) -> &[u8] {
        &self.0.required
    }
}

fn parse(written: &str, keeps_groups: bool, literals: &mut Vec<u8>) -> Result<Hir, String> {
    let mut parser = regex_syntax::ParserBuilder::new().multi_line(true).utf8(false).nest_limit(100).build();
    let parsed = parser.parse(&translate(written)?).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    })?;
    confine_to_line(parsed, keeps_groups, literals)
}

fn required_text(expression: &Hir) -> &[u8] {
    match expression.kind() {
        HirKind::Literal(hir::Literal(text)) => text,
        HirKind::Concat(parts) => parts.iter().map(required_text).max_by_key(|text| text.len()).unwrap_or_default(),
        _ => &[],
    }
}

fn build(expression: &Hir) -> Result<Regex, String> {
    let regex = Regex::builder().configure(Regex::config().utf8_empty(false)).build_from_hir(expression);
    regex.map_err(|_| "it is too large; use smaller repetition counts".to_owned())
}

impl Fingerprint for Pattern {
    fn add_to(&self, key: &mut Key) {
        // The rest is compiled from it.
        let Compiled { written, regex: _, literals: _, required: _, with_groups: _, widened: _ } = &*self.0;
        key.add(&[written]);
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.0.written == other.0.written
    }
}

impl Eq for Pattern {}

impl Ord for Pattern {
    fn cmp(&self, other: &Pattern) -> std::cmp::Ordering {
        self.0.written.cmp(&other.0.written)
    }
}

impl PartialOrd for Pattern {
    fn partial_cmp(&self, other: &Pattern) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0.written, f)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.written)
    }
}

/// Rewrites what `grep -E` and Rust's syntax spell differently.
fn translate(written: &str) -> Result<String, String> {
    let mut translated = String::new();
    let mut rest = written;
    let mut open_groups = 0_usize;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let follows_nothing = translated.is_empty()
            || translated.ends_with(['(', '|']) && !translated[..translated.len() - 1].ends_with('\\');
        match c {
            '\\' => {
                let escaped = rest.chars().next().ok_or("it ends with a lone backslash")?;
                let braced = "xupP".contains(escaped) && rest[1..].starts_with('{');
                let length = rest.find('}').filter(|_| braced).map_or(escaped.len_utf8(), |end| end + 1);
                match escaped {
                    '1'..='9' => return Err("back-references are not supported".to_owned()),
                    'd' => translated.push_str("[0-9]"),
                    _ => translated.extend(["\\", &rest[..length]]),
                }
                rest = &rest[length..];
            }
            '[' => rest = translate_bracket(rest, &mut translated)?,
            '{' => match interval(rest).filter(|_| !follows_nothing) {
                Some(bounds) => {
                    translated.extend(["{", if bounds.starts_with(',') { "0" } else { "" }, bounds, "}"]);
                    rest = &rest[bounds.len() + 1..];
                }
                None => translated.push_str("\\{"),
            },
            '*' | '+' if follows_nothing => {
                return Err(format!("`{c}` has nothing to repeat; write `\\{c}` for the character itself"));
            }
            ')' if open_groups == 0 => translated.push_str("\\)"),
            _ => {
                open_groups = open_groups + usize::from(c == '(') - usize::from(c == ')');
                translated.push(c);
            }
        }
    }
    Ok(translated)
}

/// The `2,5` of `{2,5}`, when `rest` starts with such bounds and their closing brace.
fn interval(rest: &str) -> Option<&str> {
    let bounds = &rest[..rest.find(|c: char| !c.is_ascii_digit() && c != ',')?];
    (rest[bounds.len()..].starts_with('}') && !bounds.is_empty() && bounds.matches(',').count() <= 1).then_some(bounds)
}

/// Translates a bracket expression, less its `[`, and returns what follows it.
fn translate_bracket<'p>(mut rest: &'p str, translated: &mut String) -> Result<&'p str, String> {
    if rest.strip_prefix(':').and_then(|name| name.trim_start_matches(char::is_alphabetic).strip_prefix(":]")).is_some()
    {
        return Err("a class needs two pairs of brackets, as in `[[:space:]]`".to_owned());
    }
    translated.push('[');
    if let Some(after) = rest.strip_prefix('^') {
        translated.push('^');
        rest = after;
    }
    let mut is_first = true;
    loop {
        let c = rest.chars().next().ok_or("a `[` is never closed; write `\\[` for the character itself")?;
        rest = &rest[c.len_utf8()..];
        match c {
            ']' if !is_first => {
                translated.push(']');
                return Ok(rest);
            }
            '[' if rest.starts_with(':') => {
                let (name, after) = rest[1..].split_once(":]").ok_or("a `[:` is never closed")?;
                regex_syntax::ast::ClassAsciiKind::from_name(name)
                    .ok_or_else(|| format!("`[:{name}:]` is not a character class"))?;
                translated.extend(["[:", name, ":]"]);
                rest = after;
            }
            '[' if rest.starts_with(['.', '=']) && rest.get(2..4).is_some_and(|end| end == ".]" || end == "=]") => {
                return Err("collating symbols and equivalence classes are not supported".to_owned());
            }
            '\\' if is_escape_in_bracket(rest) => {
                translated.extend(["\\", &rest[..1]]);
                rest = &rest[1..];
            }
            '-' if !is_first && !rest.starts_with(']') && !translated.ends_with('-') => translated.push('-'),
            _ => regex_syntax::escape_into(c.encode_utf8(&mut [0; 4]), translated),
        }
        is_first = false;
    }
}

/// To `grep -E` a backslash in brackets is itself, but whoever writes `[\d.]` or `[^\]]` means an escape.
fn is_escape_in_bracket(rest: &str) -> bool {
    match rest.strip_prefix(']') {
        Some(after) => after.find(['[', ']']).is_some_and(|next| after[next..].starts_with(']')),
        None => rest.starts_with(|c| "dswDSWtrnx\\[-^.".contains(c)),
    }
}

/// Takes the newline out of every class, so that a whole block can be searched at once.
fn confine_to_line(expression: Hir, keeps_groups: bool, literals: &mut Vec<u8>) -> Result<Hir, String> {
    Ok(match expression.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(hir::Literal(text)) if text.contains(&b'\n') || text.contains(&b'\r') => {
            return Err("patterns match within one line, so they cannot hold a line break".to_owned());
        }
        HirKind::Literal(hir::Literal(text)) => {
            literals.extend_from_slice(&text);
            Hir::literal(text)
        }
        HirKind::Class(Class::Unicode(mut class)) => {
            class.difference(&hir::ClassUnicode::new([hir::ClassUnicodeRange::new('\n', '\n')]));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Class(Class::Bytes(mut class)) => {
            class.difference(&hir::ClassBytes::new([hir::ClassBytesRange::new(b'\n', b'\n')]));
            Hir::class(Class::Bytes(class))
        }
        HirKind::Look(hir::Look::Start) => Hir::look(hir::Look::StartLF),
        HirKind::Look(hir::Look::End) => Hir::look(hir::Look::EndLF),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Repetition(repetition) => {
            let mut sub = confine_to_line(*repetition.sub, keeps_groups, literals)?;
            // So that invalid UTF-8 does not stop `.*`. Anywhere else, a part of a character could pass for one.
            if repetition.max.is_none() && repetition.min <= 1 && takes_all_but_ascii(&sub) {
                let stray = hir::ClassBytes::new([hir::ClassBytesRange::new(0x80, 0xff)]);
                sub = Hir::alternation(vec![sub, Hir::class(Class::Bytes(stray))]);
            }
            Hir::repetition(hir::Repetition { sub: Box::new(sub), ..repetition })
        }
        HirKind::Capture(group) if keeps_groups => {
            Hir::capture(hir::Capture { sub: Box::new(confine_to_line(*group.sub, keeps_groups, literals)?), ..group })
        }
        HirKind::Capture(group) => confine_to_line(*group.sub, keeps_groups, literals)?,
        HirKind::Concat(parts) => Hir::concat(
            parts.into_iter().map(|part| confine_to_line(part, keeps_groups, literals)).collect::<Result<_, _>>()?,
        ),
        HirKind::Alternation(parts) => {
            // No line has all the alternatives, so a near miss is looked for with the first.
            let mut unused = Vec::new();
            let confine =
                |(index, part)| confine_to_line(part, keeps_groups, if index == 0 { literals } else { &mut unused });
            Hir::alternation(parts.into_iter().enumerate().map(confine).collect::<Result<_, _>>()?)
        }
    })
}

fn takes_all_but_ascii(expression: &Hir) -> bool {
    let HirKind::Class(Class::Unicode(class)) = expression.kind() else { return false };
    let mut lacking = class.clone();
    lacking.negate();
    lacking.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(pattern: &str, log: impl AsRef<[u8]>) -> bool {
        Pattern::new(pattern).unwrap().find_line(&[log.as_ref(), b"\n"].concat(), 0).is_some()
    }

    #[test]
    fn what_grep_accepts_means_the_same_here() {
        for (pattern, matching, other) in [
            (r"took [[:digit:]]+ ms", "took 12 ms", "took  ms"),
            (r"^a[]x]b$", "a]b", "ab"),
            (r"a[[]b", "a[b", "ab"),
            (r"a[\/]b", r"a\b", "ab"),
            (r"a[^\]b", "axb", r"a\b"),
            (r"[a&&b]", "&", "c"),
            (r"^[+--]$", ",", "."),
            (r"f{x}", "f{x}", "fx"),
            (r"^a{,2}b", "b", "aaab"),
            (r"x)", "x)", "x"),
            (r"\<op\>", "an op here", "stop"),
            (r"[\d.]+s", "1.5s", "ds"),
            (r"\[[^\]]+\]!", "[ab]!", "[]!"),
            (r"(?i)error", "ERROR", "erro"),
            (r"^.$", "é", "ab"),
            (r"^..$", "ab", "é"),
            (r"^[^µ]*$", "5 é", "5 µs"),
        ] {
            assert!(finds(pattern, matching) && !finds(pattern, other), "{pattern}");
        }
    }

    #[test]
    fn a_match_stays_within_its_line() {
        assert!(!finds(r"a\sb", "a\nb") && !finds("a[^x]b", "a\nb") && !finds("^$", "a"));
        assert!(finds("^b$", "a\nb") && finds("a.*b", b"a\xff\0b") && finds("a[^x]+b", b"a\xe9b"));
    }

    #[test]
    fn a_near_miss_is_looked_for_with_one_alternative() {
        assert_eq!(Pattern::new("status: (PASSED|OK)!").unwrap().literals(), b"status: PASSED!");
    }

    #[test]
    fn what_is_unsupported_is_named() {
        for (pattern, cause) in [
            (r"(a)\1", "back-references"),
            (r"a(?=b)", "look-around"),
            (r"[:space:]", "two pairs"),
            (r"[[:spcae:]]", "not a character class"),
            (r"a\nb", "within one line"),
            (r"*.so", "nothing to repeat"),
            (r"(a{1000}){1000}", "too large"),
        ] {
            assert!(Pattern::new(pattern).unwrap_err().message.contains(cause), "{pattern}");
        }
    }
}

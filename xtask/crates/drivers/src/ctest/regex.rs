//! CMake's regular expressions: bytes, no classes or counts, `\x` for `x`, and `^` and `$` only at the text's ends.

use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, Dot, Hir, Look, Repetition};
use xtask_base::Result;

const MOST_GROUPS: usize = 31;

/// Why CMake rejects an expression.
type Rejection = &'static str;

pub fn parse(expression: &str) -> Result<Hir, Rejection> {
    let mut parser = Parser { rest: expression.as_bytes(), groups: 0 };
    let hir = parser.alternatives()?;
    if parser.rest.is_empty() { Ok(hir) } else { Err("a `)` needs a `(`") }
}

struct Parser<'e> {
    rest: &'e [u8],
    groups: usize,
}

impl Parser<'_> {
    fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    fn take(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.peek() == Some(byte) && self.take().is_some()
    }

    fn alternatives(&mut self) -> Result<Hir, Rejection> {
        let mut alternatives = Vec::new();
        loop {
            let mut pieces = Vec::new();
            while !matches!(self.peek(), None | Some(b'|' | b')')) {
                pieces.push(self.piece()?);
            }
            alternatives.push(Hir::concat(pieces));
            if !self.skip(b'|') {
                return Ok(Hir::alternation(alternatives));
            }
        }
    }

    fn piece(&mut self) -> Result<Hir, Rejection> {
        let atom = self.atom()?;
        let (min, max) = match self.peek() {
            Some(b'*') => (0, None),
            Some(b'+') => (1, None),
            Some(b'?') => (0, Some(1)),
            _ => return Ok(atom),
        };
        self.take();
        if max.is_none() && atom.properties().minimum_len() == Some(0) {
            return Err("what `*` or `+` repeats must not be able to be empty");
        }
        Ok(Hir::repetition(Repetition { min, max, greedy: true, sub: Box::new(atom) }))
    }

    fn atom(&mut self) -> Result<Hir, Rejection> {
        match self.take() {
            Some(b'^') => Ok(Hir::look(Look::Start)),
            Some(b'$') => Ok(Hir::look(Look::End)),
            Some(b'.') => Ok(Hir::dot(Dot::AnyByte)),
            Some(b'[') => self.set(),
            Some(b'(') => self.group(),
            Some(b'\\') => Ok(Hir::literal([self.take().ok_or("a `\\` must not come last")?])),
            Some(b'*' | b'+' | b'?') | None => Err("`*`, `+` and `?` must follow a character, a set or a group"),
            Some(byte) => Ok(Hir::literal([byte])),
        }
    }

    fn group(&mut self) -> Result<Hir, Rejection> {
        self.groups += 1;
        if self.groups > MOST_GROUPS {
            return Err("there may be at most 31 groups");
        }
        let inner = self.alternatives()?;
        if self.skip(b')') { Ok(inner) } else { Err("a `(` needs a `)`") }
    }

    /// The first member may be `]` or `-`, and a backslash is only a backslash.
    fn set(&mut self) -> Result<Hir, Rejection> {
        const UNCLOSED: Rejection = "a `[` needs a `]`";
        let is_negated = self.skip(b'^');
        let mut previous = self.take().ok_or(UNCLOSED)?;
        let mut ranges = vec![ClassBytesRange::new(previous, previous)];
        while !self.skip(b']') {
            let byte = self.take().ok_or(UNCLOSED)?;
            // A range starts from whatever came last, even the end of another.
            let is_range = byte == b'-' && self.peek() != Some(b']');
            let (first, last) = if is_range { (previous, self.take().ok_or(UNCLOSED)?) } else { (byte, byte) };
            if first > last {
                return Err("a range must not run backwards");
            }
            ranges.push(ClassBytesRange::new(first, last));
            previous = last;
        }
        let mut set = ClassBytes::new(ranges);
        if is_negated {
            set.negate();
        }
        Ok(Hir::class(Class::Bytes(set)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::search::is_match;
    use super::parse;

    #[test]
    fn expressions_are_read_as_cmake_reads_them() {
        assert!(is_match("first.*second\n$", "first\nsecond\n") && !is_match("^second", "first\nsecond\n"));
        assert!(is_match(r"a{2}\d", "a{2}d") && !is_match("a{2}", "aa"));
        assert!(is_match(r"^[]a-c\-]+ ", r"]b\ ") && is_match("[^a-z]Error", "\nError") && is_match("x|", ""));
    }

    #[test]
    fn what_cmake_rejects_is_rejected() {
        for expression in ["a.*?b", "(x*)*", "(a|)+", "^*", "*a", "(?i)a", "(", "a)", "[a", "[]", "[b-a]", "a\\"] {
            assert!(parse(expression).is_err(), "{expression}");
        }
        assert!(parse(&"(a)".repeat(31)).is_ok() && parse(&"(a)".repeat(32)).is_err());
        assert!(parse(&"(".repeat(1_000_000)).is_err());
    }
}

//! POSIX extended regular expressions over bytes, in the dialect that FileCheck accepts.

use xtask_base::Result;

use super::view::View;

const DEEPEST_NESTING: usize = 100;
const MOST_REPEATS: u32 = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    fn of(is_member: impl Fn(u8) -> bool) -> ByteSet {
        let mut set = ByteSet::default();
        for byte in (0..=u8::MAX).filter(|byte| is_member(*byte)) {
            set.add(byte);
        }
        set
    }

    fn add(&mut self, byte: u8) {
        self.0[usize::from(byte / 64)] |= 1 << (byte % 64);
    }

    /// Its member, if it has just one.
    pub fn only(&self) -> Option<u8> {
        let word = self.0.iter().position(|word| *word != 0)?;
        (self.0.iter().map(|word| word.count_ones()).sum::<u32>() == 1)
            .then(|| word as u8 * 64 + self.0[word].trailing_zeros() as u8)
    }

    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Look {
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
}

impl Look {
    pub fn holds(self, text: View<'_>, at: usize) -> bool {
        let (before, after) = (text.raw[..at].last().copied(), text.after(at).map(|(byte, _)| byte));
        let is_word = |byte: Option<u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match self {
            Look::LineStart => before.is_none_or(|byte| byte == b'\n'),
            Look::LineEnd => after.is_none_or(|byte| byte == b'\n'),
            Look::WordStart => !is_word(before) && is_word(after),
            Look::WordEnd => is_word(before) && !is_word(after),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Node {
    Byte(ByteSet),
    Look(Look),
    /// Numbered from 1, by their opening brackets.
    Group(usize, Box<Node>),
    Backreference(usize),
    Repeat {
        node: Box<Node>,
        min: u32,
        max: Option<u32>,
    },
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
}

#[derive(Debug)]
pub struct Syntax {
    pub root: Node,
    pub groups: usize,
    pub has_backreferences: bool,
}

pub fn parse(text: &[u8], ignore_case: bool) -> Result<Syntax, &'static str> {
    let mut parser = Parser { rest: text, ignore_case, is_closed: Vec::new(), has_backreferences: false };
    let root = parser.choice(0)?;
    Ok(Syntax { root, groups: parser.is_closed.len(), has_backreferences: parser.has_backreferences })
}

/// Appends `text` so that it matches only itself.
pub fn escape_into(text: &[u8], regex: &mut Vec<u8>) {
    for &byte in text {
        if b"()^$|*+?.[]\\{}".contains(&byte) {
            regex.push(b'\\');
        }
        regex.push(byte);
    }
}

struct Parser<'t> {
    rest: &'t [u8],
    ignore_case: bool,
    /// For each group so far.
    is_closed: Vec<bool>,
    has_backreferences: bool,
}

impl Parser<'_> {
    fn eat(&mut self, token: &[u8]) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn choice(&mut self, depth: usize) -> Result<Node, &'static str> {
        if depth > DEEPEST_NESTING {
            return Err("brackets are nested deeper than the limit of 100");
        }
        let mut branches = Vec::new();
        loop {
            let mut sequence = Vec::new();
            while self.rest.first().is_some_and(|&byte| byte != b'|' && (byte != b')' || depth == 0)) {
                sequence.push(self.repeated(depth)?);
            }
            if sequence.is_empty() {
                return Err("it is empty, or has an empty alternative");
            }
            branches.push(Node::Sequence(sequence));
            if !self.eat(b"|") {
                return Ok(if branches.len() == 1 { branches.remove(0) } else { Node::Choice(branches) });
            }
        }
    }

    fn sees_repetition(&self) -> bool {
        matches!(self.rest, [b'*' | b'+' | b'?', ..] | [b'{', b'0'..=b'9', ..])
    }

    fn repeated(&mut self, depth: usize) -> Result<Node, &'static str> {
        const NOTHING_TO_REPEAT: &str = "a repetition has nothing to repeat (POSIX has no `*?` or `(?…)`)";
        if self.sees_repetition() {
            return Err(NOTHING_TO_REPEAT);
        }
        let node = self.atom(depth)?;
        if !self.sees_repetition() {
            return Ok(node);
        }
        if matches!(node, Node::Look(Look::LineStart)) {
            return Err(NOTHING_TO_REPEAT);
        }
        let (min, max) = match self.next() {
            Some(b'*') => (0, None),
            Some(b'+') => (1, None),
            Some(b'?') => (0, Some(1)),
            _ => self.bounds()?,
        };
        Ok(Node::Repeat { node: Box::new(node), min, max })
    }

    fn bounds(&mut self) -> Result<(u32, Option<u32>), &'static str> {
        let min = self.count().unwrap_or(0);
        let max = if self.eat(b",") { self.count() } else { Some(min) };
        if !self.eat(b"}") {
            return Err("a `{` is never closed (before `}}`, put the repetition in round brackets)");
        }
        if max.is_some_and(|max| max < min) || max.unwrap_or(min) > MOST_REPEATS {
            return Err("repetition counts must rise, and be at most 255");
        }
        Ok((min, max))
    }

    fn count(&mut self) -> Option<u32> {
        let digits = self.rest.split_off(..self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count())?;
        let digits = digits.iter().map(|digit| u32::from(digit - b'0'));
        digits.reduce(|count, digit| count.saturating_mul(10).saturating_add(digit))
    }

    fn atom(&mut self, depth: usize) -> Result<Node, &'static str> {
        const UNBALANCED: &str = "its round brackets are not balanced";
        Ok(match self.next().ok_or(UNBALANCED)? {
            b'(' => {
                self.is_closed.push(false);
                let number = self.is_closed.len();
                let inner = if matches!(self.rest, [] | [b')', ..]) {
                    Node::Sequence(Vec::new())
                } else {
                    self.choice(depth + 1)?
                };
                self.eat(b")").then_some(()).ok_or(UNBALANCED)?;
                self.is_closed[number - 1] = true;
                Node::Group(number, Box::new(inner))
            }
            b')' => return Err(UNBALANCED),
            b'^' => Node::Look(Look::LineStart),
            b'$' => Node::Look(Look::LineEnd),
            b'.' => Node::Byte(ByteSet::of(|byte| byte != b'\n')),
            b'[' if self.eat(b"[:<:]]") => Node::Look(Look::WordStart),
            b'[' if self.eat(b"[:>:]]") => Node::Look(Look::WordEnd),
            b'[' => Node::Byte(self.bracket()?),
            b'\\' => match self.next().ok_or("it ends with a lone backslash")? {
                digit @ b'1'..=b'9' => {
                    let number = usize::from(digit - b'0');
                    if self.is_closed.get(number - 1) != Some(&true) {
                        return Err("a back-reference has no group");
                    }
                    self.has_backreferences = true;
                    Node::Backreference(number)
                }
                byte => self.literal(byte),
            },
            byte => self.literal(byte),
        })
    }

    fn literal(&self, byte: u8) -> Node {
        let mut set = ByteSet::default();
        let cases = if self.ignore_case { [byte.to_ascii_lowercase(), byte.to_ascii_uppercase()] } else { [byte; 2] };
        for byte in cases {
            set.add(byte);
        }
        Node::Byte(set)
    }

    fn bracket(&mut self) -> Result<ByteSet, &'static str> {
        let is_negated = self.eat(b"^");
        let mut set = ByteSet::default();
        if matches!(self.rest, [b']' | b'-', ..])
            && let Some(byte) = self.next()
        {
            set.add(byte);
        }
        while !matches!(self.rest, [] | [b']', ..] | [b'-', b']', ..]) {
            self.bracket_term(&mut set)?;
        }
        if self.eat(b"-") {
            set.add(b'-');
        }
        self.eat(b"]").then_some(()).ok_or("a `[` is never closed")?;
        let has = |byte: u8| {
            set.has(byte)
                || self.ignore_case && (set.has(byte.to_ascii_lowercase()) || set.has(byte.to_ascii_uppercase()))
        };
        Ok(ByteSet::of(|byte| if is_negated { !has(byte) && byte != b'\n' } else { has(byte) }))
    }

    fn bracket_term(&mut self, set: &mut ByteSet) -> Result<(), &'static str> {
        const BAD_RANGE: &str = "a range in square brackets is not valid";
        if self.eat(b"[:") {
            let length = self.rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
            let named = self.rest.split_off(..length).and_then(class);
            let is_member = if self.eat(b":]") { named } else { None }.ok_or("a character class is unknown")?;
            for byte in (0..=u8::MAX).filter(is_member) {
                set.add(byte);
            }
        } else if self.eat(b"[=") {
            set.add(self.element(b"=]")?);
        } else if self.rest.starts_with(b"-") {
            return Err(BAD_RANGE);
        } else {
            let first = self.symbol()?;
            let is_range = matches!(self.rest, [b'-', next, ..] if *next != b']') && self.eat(b"-");
            let last = if is_range { self.symbol()? } else { first };
            // FileCheck compares them as C's signed characters.
            let range = first.cast_signed()..=last.cast_signed();
            (!range.is_empty()).then_some(()).ok_or(BAD_RANGE)?;
            for byte in range {
                set.add(byte.cast_unsigned());
            }
        }
        Ok(())
    }

    fn symbol(&mut self) -> Result<u8, &'static str> {
        if self.eat(b"[.") { self.element(b".]") } else { self.next().ok_or("a `[` is never closed") }
    }

    fn element(&mut self, closer: &[u8]) -> Result<u8, &'static str> {
        match self.next() {
            Some(byte) if self.eat(closer) => Ok(byte),
            _ => Err("a collating element must be one character"),
        }
    }
}

fn class(name: &[u8]) -> Option<fn(&u8) -> bool> {
    Some(match name {
        b"alnum" => u8::is_ascii_alphanumeric,
        b"alpha" => u8::is_ascii_alphabetic,
        b"blank" => |byte| b" \t".contains(byte),
        b"cntrl" => |byte| byte.is_ascii_control() && *byte != 0,
        b"digit" => u8::is_ascii_digit,
        b"graph" => u8::is_ascii_graphic,
        b"lower" => u8::is_ascii_lowercase,
        b"print" => |byte| byte.is_ascii_graphic() || *byte == b' ',
        b"punct" => u8::is_ascii_punctuation,
        b"space" => |byte| b" \t\n\x0b\x0c\r".contains(byte),
        b"upper" => u8::is_ascii_uppercase,
        b"xdigit" => u8::is_ascii_hexdigit,
        _ => return None,
    })
}

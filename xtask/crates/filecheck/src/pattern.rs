//! A directive's pattern: fixed text, `{{regexes}}` and `[[variables]]`, joined into one POSIX expression.

use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;
use xtask_base::Result;

use crate::Options;
use crate::directive::{Kind, eat};
use crate::format::Format;
use crate::numeric::{Block, Expression, OUT_OF_RANGE};
use crate::posix::{self, Regex, View};
use crate::variables::{Declarations, LINE, Values, read_name};

/// What is wrong with a pattern.
pub struct Flaw {
    pub message: String,
    /// The part of the pattern to point at.
    pub text: Vec<u8>,
    /// FileCheck exits with 1, not 2, for this one.
    pub is_stray_bracket: bool,
}

impl Flaw {
    pub fn new(text: &[u8], message: impl Into<String>) -> Flaw {
        Flaw { message: message.into(), text: text.to_owned(), is_stray_bracket: false }
    }
}

#[derive(Clone, Debug)]
enum Piece {
    Text(Vec<u8>),
    Regex(Vec<u8>),
    String(String),
    Number(Expression, Format),
}

#[derive(Clone, Debug, Default)]
pub struct Pattern {
    pieces: Vec<Piece>,
    groups: usize,
    /// The variables that a match defines, each with its group.
    strings: HashMap<String, usize>,
    numbers: HashMap<String, (usize, Format)>,
    line: Option<usize>,
}

/// The expressions that were compiled last, since `-COUNT` and `--implicit-check-not` repeat theirs.
pub type Compiled = HashMap<Vec<u8>, Regex>;

impl Pattern {
    pub fn on_line(line: Option<usize>) -> Pattern {
        Pattern { line, ..Pattern::default() }
    }

    /// After a flaw, the pattern holds what came before it.
    pub fn parse(
        &mut self,
        mut text: &[u8],
        kind: Kind,
        is_literal: bool,
        options: &Options,
        declarations: &mut Declarations,
    ) -> Result<(), Flaw> {
        if !options.keeps_margins() {
            text = &text[..text.iter().rposition(|byte| !b" \t".contains(byte)).map_or(0, |last| last + 1)];
        }
        match (kind == Kind::Empty, text.is_empty()) {
            (true, true) => self.regex(b"\n$"),
            (true, false) => return Err(Flaw::new(text, "`-EMPTY` takes no pattern")),
            (false, true) => return Err(Flaw::new(text, "this directive has no pattern")),
            (false, false) if is_literal => self.pieces.push(Piece::Text(text.to_owned())),
            (false, false) if options.match_full_lines && kind != Kind::Not => {
                self.regex(if options.strict_whitespace { b"^" } else { b"^ *" });
                self.parse_pieces(text, declarations)?;
                self.regex(if options.strict_whitespace { b"$" } else { b" *$" });
            }
            (false, false) => self.parse_pieces(text, declarations)?,
        }
        Ok(())
    }

    fn regex(&mut self, text: &[u8]) {
        self.pieces.push(Piece::Regex(text.to_owned()));
    }

    fn checked_regex(&mut self, text: &[u8]) -> Result<(), Flaw> {
        self.groups +=
            posix::count_groups(text).map_err(|cause| Flaw::new(text, format!("this regex is not valid: {cause}")))?;
        self.regex(text);
        Ok(())
    }

    fn open_group(&mut self) -> usize {
        self.regex(b"(");
        self.groups += 1;
        self.groups
    }

    fn parse_pieces(&mut self, mut text: &[u8], declarations: &mut Declarations) -> Result<(), Flaw> {
        let after_last_bar = text.iter().rev().position(|byte| *byte == b'|');
        while !text.is_empty() {
            if text.starts_with(b"{{") {
                let end = memmem::find(text, b"}}").ok_or_else(|| Flaw::new(text, "`{{` is never closed"))?;
                // Groups are numbered as FileCheck numbers them, since only the first nine can be reused.
                let is_grouped = after_last_bar.is_some_and(|length| length < text.len());
                is_grouped.then(|| self.open_group());
                self.checked_regex(&text[2..end])?;
                is_grouped.then(|| self.regex(b")"));
                text = &text[end + 2..];
            } else if text.starts_with(b"[[") && !text.starts_with(b"[[[") {
                let end = block_end(text)?;
                self.parse_block(&text[2..end], declarations)
                    .map_err(|flaw| Flaw { text: text[..end + 2].to_owned(), ..flaw })?;
                text = &text[end + 2..];
            } else {
                let opening = text[1..].windows(2).position(|pair| pair == b"{{" || pair == b"[[");
                let end = opening.map_or(text.len(), |at| at + 1);
                self.pieces.push(Piece::Text(text[..end].to_owned()));
                text = &text[end..];
            }
        }
        Ok(())
    }

    fn parse_block(&mut self, mut text: &[u8], declarations: &mut Declarations) -> Result<(), Flaw> {
        let flaw = |message: String| Flaw::new(b"", message);
        if eat(&mut text, "#") {
            return self.add_number(Block::parse(text, self.line, declarations).map_err(flaw)?);
        }
        if text.starts_with(b"@") {
            return self.add_number(Block::parse_line_offset(text).map_err(flaw)?);
        }
        let (Some(name), [] | [b':', ..]) = (read_name(&mut text), text) else {
            return Err(flaw(
                "write `[[NAME]]` or `[[NAME:regex]]`; for the brackets themselves, use `{LITERAL}`".into(),
            ));
        };
        if eat(&mut text, ":") {
            declarations.define_string(name).map_err(flaw)?;
            let group = self.open_group();
            self.strings.insert(name.to_owned(), group);
            (!text.is_empty()).then(|| self.checked_regex(text)).transpose()?;
            self.regex(b")");
            return Ok(());
        }
        match self.strings.get(name) {
            Some(group @ ..=9) => self.regex(format!("\\{group}").as_bytes()),
            Some(_) => {
                let message = "only a variable among a line's first nine groups can be reused on that line";
                return Err(flaw(message.to_owned()));
            }
            None => self.pieces.push(Piece::String(name.to_owned())),
        }
        Ok(())
    }

    fn add_number(&mut self, Block { format, defines, expression }: Block) -> Result<(), Flaw> {
        if let Some(name) = defines.clone() {
            let group = self.open_group();
            self.numbers.insert(name, (group, format));
        }
        match expression {
            Some(expression) => self.pieces.push(Piece::Number(expression, format)),
            None => self.checked_regex(format.wildcard().as_bytes())?,
        }
        if defines.is_some() {
            self.regex(b")");
        }
        Ok(())
    }

    /// Whether it uses a variable or defines a string one, which a label may not.
    pub fn has_variables(&self) -> bool {
        !self.strings.is_empty()
            || self.pieces.iter().any(|piece| matches!(piece, Piece::String(_) | Piece::Number(..)))
    }

    pub fn used_variables(&self) -> Vec<&str> {
        let names = self.pieces.iter().flat_map(|piece| match piece {
            Piece::String(name) => vec![name.as_str()],
            Piece::Number(expression, _) => expression.variables().collect(),
            Piece::Text(_) | Piece::Regex(_) => Vec::new(),
        });
        std::collections::BTreeSet::from_iter(names).into_iter().collect()
    }

    /// Joins the pieces, with variables filled in: as a regex, or as the fixed text alone.
    fn join(&self, values: &Values, as_regex: bool) -> Result<Vec<u8>, String> {
        let mut joined = Vec::new();
        for piece in &self.pieces {
            let text = match piece {
                Piece::Regex(regex) => {
                    joined.extend_from_slice(if as_regex { regex } else { &[] });
                    continue;
                }
                Piece::Text(text) => text,
                Piece::String(name) => values.string(name)?,
                Piece::Number(expression, format) => &format.write(expression.evaluate(values)?)?.into_bytes(),
            };
            if as_regex { posix::escape_into(text, &mut joined) } else { joined.extend_from_slice(text) }
        }
        Ok(joined)
    }

    /// What a near miss would have in it.
    pub fn fixed_text(&self, values: &Values) -> Vec<u8> {
        self.join(values, false).unwrap_or_default()
    }

    /// Finds the first match in `text`, and sets the variables that it defines.
    pub fn find(
        &self,
        text: View<'_>,
        ignore_case: bool,
        values: &mut Values,
        compiled: &mut Compiled,
    ) -> Result<Option<Range<usize>>, String> {
        const MOST_COMPILED: usize = 64;
        if let (Some(line), true) = (self.line, self.has_variables()) {
            values.numbers.insert(LINE.to_owned(), line as i128);
        }
        let written = self.join(values, true)?;
        if !compiled.contains_key(&written) {
            // As in FileCheck, an expression that the values have made invalid matches nothing.
            let Ok(regex) = Regex::new(&written, ignore_case) else { return Ok(None) };
            (compiled.len() == MOST_COMPILED).then(|| compiled.clear());
            compiled.insert(written.clone(), regex);
        }
        let Some(captures) = compiled[&written].find(text)? else { return Ok(None) };
        let captured = |group: &usize| {
            text.slice(captures.get(*group).cloned().unwrap_or_default()).characters().collect::<Vec<u8>>()
        };
        for (name, group) in &self.strings {
            values.strings.insert(name.clone(), captured(group));
        }
        for (name, (group, format)) in &self.numbers {
            values.numbers.insert(name.clone(), format.read(&captured(group)).ok_or(OUT_OF_RANGE)?);
        }
        Ok(captures.into_iter().next())
    }
}

/// Where the `]]` of the block that `text` starts with is. A regex inside may have square brackets of its own.
fn block_end(text: &[u8]) -> Result<usize, Flaw> {
    let (mut at, mut depth) = (2, 0_usize);
    loop {
        match text.get(at..).unwrap_or_default() {
            [] => return Err(Flaw::new(text, "`[[` is never closed; for the brackets themselves, use `{LITERAL}`")),
            [b']', b']', ..] if depth == 0 => return Ok(at),
            [b']', ..] if depth == 0 => {
                let flaw =
                    Flaw::new(&text[..=at], "this `]` closes nothing; for the brackets themselves, use `{LITERAL}`");
                return Err(Flaw { is_stray_bracket: true, ..flaw });
            }
            [b']', ..] => depth -= 1,
            [b'[', ..] => depth += 1,
            [b'\\', ..] => at += 1,
            _ => {}
        }
        at += 1;
    }
}

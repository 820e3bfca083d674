//! `[test.expect]` as written: what a case's exit and log must look like.

use xtask_base::Result;
use xtask_check::ExitRule;

use crate::syntax::{
    Context, Fields, Holds, Kind, List, Map, Needle, Node, Part, PatternTemplate, Placeholder, Read, Template, Value,
    When, bounded,
};

#[derive(Clone, Debug, Default)]
pub struct Expect {
    pub exit: Option<ExitCodes>,
    pub skip_exit: List<ExitCode>,
    pub skip_matches: List<PatternTemplate>,
    pub log: TextRules,
    /// Paths from `%{tmp}`.
    pub files: List<(Template, TextRules)>,
}

/// Assertions on a log or on another text file.
#[derive(Clone, Debug, Default)]
pub struct TextRules {
    pub absent: List<Needle>,
    pub absent_matches: List<PatternTemplate>,
    pub grep: List<PatternTemplate>,
    pub contains: List<Needle>,
    pub matches: List<PatternTemplate>,
    pub ordered: List<Needle>,
    pub count: List<(Needle, u64)>,
    pub check: Option<Box<When<CheckFileKeys>>>,
    pub snapshot: Option<Box<When<Template>>>,
    /// Patterns, and what stands in for their matches in the snapshot.
    pub redact: List<(PatternTemplate, String)>,
}

/// FileCheck directives to match.
#[derive(Clone, Debug)]
pub struct CheckFileKeys {
    pub file: Template,
    pub prefixes: List<Template>,
    pub defines: Map<Template>,
}

impl Read for CheckFileKeys {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        if !matches!(node.value, Value::Table(_)) {
            return Ok(CheckFileKeys {
                file: Template::read(node, context)?,
                prefixes: List::default(),
                defines: Map::default(),
            });
        }
        let mut fields = Fields::of(node, context)?;
        let (file, prefixes, defines) =
            (fields.optional("file")?, fields.or_default("prefixes")?, fields.or_default("defines")?);
        fields.finish()?;
        Ok(CheckFileKeys { file: fields.require("file", file)?, prefixes, defines })
    }
}

#[derive(Clone, Debug)]
pub enum ExitCodes {
    NonZero,
    OneOf(List<ExitCode>),
}

#[derive(Clone, Copy, Debug)]
pub struct ExitCode(pub i32);

impl Read for Expect {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        let expect = Expect {
            exit: fields.optional("exit")?,
            skip_exit: fields.or_default("skip_exit")?,
            skip_matches: fields.or_default("skip_matches")?,
            log: TextRules::from_fields(&mut fields)?,
            files: fields
                .or_default::<Map<TextRules>>("files")?
                .with_keys(|key| Template::parse_in(key, &key.span, fields.context))?,
        };
        fields.finish()?;
        if let Some((path, _)) =
            expect.files.all().find(|(path, _)| !matches!(path.parts.first(), Some(Part::Placeholder(_))))
        {
            context.mention(Placeholder::new(Kind::Tmp, ""), path.span.clone())?;
        }
        Ok(expect)
    }
}

impl TextRules {
    fn from_fields(fields: &mut Fields<'_, '_>) -> Result<TextRules> {
        const REDACTED: &str = "[redacted]";
        let counts: Map<u64> = fields.or_default("count")?;
        let redact = match fields.node("redact") {
            Some(node @ Node { value: Value::Table(_), .. }) if !node.is_conditional() => {
                Map::<String>::read(node, fields.context)?
                    .with_keys(|key| PatternTemplate::parse(key, &key.span, fields.context))?
            }
            Some(node) => List::read(node, fields.context)?.map(|pattern| Ok((pattern, REDACTED.to_owned())))?,
            None => List::default(),
        };
        Ok(TextRules {
            count: counts.with_keys(|key| Needle::parse(key, &key.span, fields.context))?,
            redact,
            check: fields.optional("check")?,
            snapshot: fields.optional("snapshot")?,
            absent: fields.or_default("absent")?,
            absent_matches: fields.or_default("absent_matches")?,
            grep: fields.or_default("grep")?,
            contains: fields.or_default("contains")?,
            matches: fields.or_default("matches")?,
            ordered: fields.or_default("ordered")?,
        })
    }
}

impl Read for TextRules {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        let rules = TextRules::from_fields(&mut fields)?;
        fields.finish().map(|()| rules)
    }
}

impl Read for ExitCodes {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        match &node.value {
            Value::String(word) if word.eq_ignore_ascii_case("nonzero") => Ok(ExitCodes::NonZero),
            Value::Integer(_) | Value::Array(_) | Value::Table(_) if !node.items().is_empty() => {
                List::read(node, context).map(ExitCodes::OneOf)
            }
            _ => Err(node.expected("an exit code, a list of them, or \"nonzero\"")),
        }
    }
}

impl ExitCodes {
    pub fn rule(&self, judge: &dyn Holds) -> Result<ExitRule> {
        Ok(match self {
            ExitCodes::NonZero => ExitRule::NonZero,
            ExitCodes::OneOf(codes) => match codes.active(judge)?.as_slice() {
                [] => ExitRule::default(),
                codes => ExitRule::OneOf(codes.iter().map(|code| code.0).collect()),
            },
        })
    }
}

impl Read for ExitCode {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        bounded(node, 0..=255).map(|code| ExitCode(code as i32))
    }
}

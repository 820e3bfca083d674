//! Text and patterns to look for in a log, with placeholders.

use xtask_base::{Result, Span};
use xtask_check::{Pattern, validate_needle};

use super::node::Node;
use super::read::{Context, Read};
use super::template::{Placeholder, Template, Values};

/// Literal text to look for in a line.
#[derive(Clone, Debug)]
pub struct Needle(pub Template);

/// A regular expression, in which filled-in values match literally.
#[derive(Clone, Debug)]
pub struct PatternTemplate(pub Template);

/// Stands in for every value, so that a slip is found at load even in a test that is not selected.
struct Sample;

impl Values for Sample {
    fn value(&self, _: &Placeholder, _: &Span) -> Result<String> {
        Ok("1".to_owned())
    }
}

impl Needle {
    pub(crate) fn parse(text: &str, span: &Span, context: &mut Context<'_>) -> Result<Needle> {
        let needle = Needle(Template::parse_in(text, span, context)?);
        needle.fill(&Sample)?;
        Ok(needle)
    }

    pub fn fill(&self, values: &dyn Values) -> Result<String> {
        let text = self.0.fill(values)?;
        validate_needle(&text).map_err(|error| error.at(&self.0.span))?;
        Ok(text)
    }
}

impl Read for Needle {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        Needle::parse(&node.scalar()?, &node.span, context)
    }
}

impl PatternTemplate {
    pub(crate) fn parse(text: &str, span: &Span, context: &mut Context<'_>) -> Result<PatternTemplate> {
        let pattern = PatternTemplate(Template::parse_in(text, span, context)?);
        pattern.fill(&Sample)?;
        Ok(pattern)
    }

    /// For looking at its groups.
    pub(crate) fn sample(&self) -> Result<Pattern> {
        self.fill(&Sample)
    }

    pub fn fill(&self, values: &dyn Values) -> Result<Pattern> {
        let text = self.0.fill_escaped(values, |value| regex_syntax::escape(&value))?;
        Pattern::new(&text).map_err(|error| error.at(&self.0.span))
    }
}

impl Read for PatternTemplate {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        PatternTemplate::parse(&node.scalar()?, &node.span, context)
    }
}

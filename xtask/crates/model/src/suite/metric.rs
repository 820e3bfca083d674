//! One of a test's `metrics`: where a figure is found, and what it is held to.

use xtask_audit::Memory;
use xtask_base::{Result, Spanned};

use super::compare::{Margin, Number};
use crate::syntax::{
    Context, Fields, Kind, Node, Part, PatternTemplate, Placeholder, Read, Template, When, check_names,
};

#[derive(Debug)]
pub struct MetricKeys {
    pub source: MetricPlace,
    pub min: Option<When<Number>>,
    pub max: Option<When<Number>>,
    /// Without it, a ratio is to the known value.
    pub against: Option<Spanned<String>>,
    pub min_ratio: Option<When<Margin>>,
    pub max_ratio: Option<When<Margin>>,
}

#[derive(Debug)]
pub enum MetricPlace {
    Log(PatternTemplate),
    /// `file` is from `%{tmp}`.
    Json {
        file: Template,
        pointer: Template,
    },
    /// What an ELF file takes of a board's memory. `file` is from `%{tmp}`.
    Size {
        file: Template,
        memory: Memory,
    },
    /// The figure of that name in each row of a benchmark.
    Row,
}

impl MetricKeys {
    pub(super) const NEEDS_A_SOURCE: &'static str =
        "a metric needs one of `regex`, `json` and `size`, to say where its value is";
}

impl Read for MetricKeys {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        let (regex, json): (Option<PatternTemplate>, _) = (fields.optional("regex")?, fields.node("json"));
        let size = fields.node("size");
        let (min, max, against) = (fields.optional("min")?, fields.optional("max")?, fields.optional("against")?);
        let (min_ratio, max_ratio) = (fields.optional("min_ratio")?, fields.optional("max_ratio")?);
        fields.finish()?;
        let source = match (regex, json, size) {
            (Some(regex), None, None) if regex.sample()?.has_group() => MetricPlace::Log(regex),
            (Some(regex), None, None) => {
                let error = regex.0.span.error("this pattern has no group");
                return Err(error.help("put parentheses around the number, as in 'latency: ([0-9.]+) ms'"));
            }
            (None, Some(json), None) => read_json(json, fields.context)?,
            (None, None, Some(size)) => read_size(size, fields.context)?,
            (None, None, None) => MetricPlace::Row,
            _ => return Err(node.span.error(MetricKeys::NEEDS_A_SOURCE)),
        };
        check_names("target", &against, &fields.context.names.targets)?;
        Ok(MetricKeys { source, min, max, against, min_ratio, max_ratio })
    }
}

fn read_json(node: &Node, context: &mut Context<'_>) -> Result<MetricPlace> {
    let mut fields = Fields::of(node, context)?;
    let (file, pointer): (Option<Template>, Option<Template>) = (fields.optional("file")?, fields.optional("pointer")?);
    fields.finish()?;
    let (file, pointer) = (fields.require("file", file)?, fields.require("pointer", pointer)?);
    if matches!(pointer.parts.first(), Some(Part::Text(text)) if !text.is_empty() && !text.starts_with('/')) {
        return Err(pointer.span.error("a JSON pointer starts with `/`").help("write it like /benchmarks/0/real_time"));
    }
    mention_tmp_for(&file, context)?;
    Ok(MetricPlace::Json { file, pointer })
}

fn read_size(node: &Node, context: &mut Context<'_>) -> Result<MetricPlace> {
    let mut fields = Fields::of(node, context)?;
    let (file, memory) =
        (fields.optional("file")?, fields.choice("of", &[("flash", Memory::Flash), ("ram", Memory::Ram)])?);
    fields.finish()?;
    let (file, memory) = (fields.require("file", file)?, fields.require("of", memory)?);
    mention_tmp_for(&file, context)?;
    Ok(MetricPlace::Size { file, memory })
}

/// A path that starts with no placeholder is from `%{tmp}`.
fn mention_tmp_for(file: &Template, context: &mut Context<'_>) -> Result<()> {
    if matches!(file.parts.first(), Some(Part::Placeholder(_))) {
        return Ok(());
    }
    context.mention(Placeholder::new(Kind::Tmp, ""), file.span.clone())
}

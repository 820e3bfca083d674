//! `[coverage]`: what `--coverage` counts, and how much of that has to run.

use xtask_base::{Result, Spanned};
use xtask_coverage::Minimums;

use crate::syntax::{Context, Fields, List, Node, Read, Value};

#[derive(Debug, Default)]
pub struct CoverageKeys {
    /// Globs from the root. Without them, it is the backends' own sources.
    pub sources: Option<List<Spanned<String>>>,
    pub base: Option<Spanned<String>>,
    pub minimums: Minimums,
}

struct Percent(f64);

impl Read for Percent {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        let number = if let Value::String(_) = node.value { None } else { node.scalar()?.parse().ok() };
        let percent = number.filter(|number| (0.0..=100.0).contains(number));
        percent.map(Percent).ok_or_else(|| node.expected("a number of per cent, from 0 to 100"))
    }
}

impl Read for CoverageKeys {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        let (sources, base) = (fields.optional("sources")?, fields.optional("base")?);
        let (all, changed): (Option<Percent>, Option<Percent>) =
            (fields.optional("min")?, fields.optional("min_changed")?);
        fields.finish()?;
        super::project_mentions(context, &[])?;
        Ok(CoverageKeys {
            sources,
            base,
            minimums: Minimums { all: all.map(|it| it.0), changed: changed.map(|it| it.0) },
        })
    }
}

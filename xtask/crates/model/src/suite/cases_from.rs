//! `cases_from` as written: how a program tells of the many results that it has.

use xtask_base::{Result, Spanned};

use crate::reader::LinePatterns;
use crate::syntax::{Context, Fields, Kind, Node, PatternTemplate, Placeholder, Read, Template, Value, choose};

#[derive(Debug)]
pub enum CasesFrom {
    Tap,
    Unity,
    /// Each file is from `%{tmp}`.
    Junit(Template),
    Benchmark(Template),
    Patterns(Box<LinePatterns<PatternTemplate>>),
}

impl Read for CasesFrom {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        if !matches!(node.value, Value::Table(_)) {
            let is_tap = choose("format", &Spanned::read(node, context)?, &[("tap", true), ("unity", false)]);
            let help = "for a file, write { junit = \"out.xml\" } or { benchmark = \"out.json\" }";
            return Ok(if is_tap.map_err(|error| error.help(help))? { CasesFrom::Tap } else { CasesFrom::Unity });
        }
        let mut fields = Fields::of(node, context)?;
        let (junit, benchmark) = (fields.optional("junit")?, fields.optional("benchmark")?);
        let (began, skipped) = (fields.optional("began")?, fields.optional("skipped")?);
        let (passed, failed, done) = (fields.optional("passed")?, fields.optional("failed")?, fields.optional("done")?);
        fields.finish()?;
        let Some(file) = junit.map(CasesFrom::Junit).or(benchmark.map(CasesFrom::Benchmark)) else {
            let (passed, failed) = (fields.require("passed", passed)?, fields.require("failed", failed)?);
            let why = "without the line that ends the output, a program that stops early would pass";
            let done = fields.require("done", done).map_err(|error| error.help(why))?;
            let patterns = LinePatterns { began, passed, failed, skipped, done };
            require_ids(&patterns)?;
            return Ok(CasesFrom::Patterns(Box::new(patterns)));
        };
        if node.entries()?.len() > 1 {
            return Err(node.span.error("a program has one format").help("keep `junit`, `benchmark` or the patterns"));
        }
        context.mention(Placeholder::new(Kind::Tmp, ""), node.span.clone())?;
        Ok(file)
    }
}

/// After `began`, a result need not repeat its case's name.
fn require_ids(patterns: &LinePatterns<PatternTemplate>) -> Result<()> {
    let naming = match &patterns.began {
        Some(began) => vec![began],
        None => [&patterns.passed, &patterns.failed].into_iter().chain(&patterns.skipped).collect(),
    };
    for pattern in naming {
        if !pattern.sample()?.has_named_group("id") {
            let error = pattern.0.span.error("this pattern has no group named `id`");
            return Err(error.help(r"mark the case's name, as in '^PASS (?<id>\S+)'"));
        }
    }
    Ok(())
}

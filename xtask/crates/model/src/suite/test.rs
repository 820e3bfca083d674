//! One `[[test]]`.

use std::collections::HashMap;

use xtask_base::{Diagnostic, Result, Spanned, env_name, quoted_list};

use super::action::Action;
use super::cases_from::CasesFrom;
use super::compare::Compare;
use super::draw::Draw;
use super::expect::Expect;
use super::metric::{MetricKeys, MetricPlace};
use super::overlay::{Overlays, references_in};
use super::params::{Params, Rows};
use super::recipe::Recipe;
use super::rows_from::RowsFrom;
use crate::driver::Drivers;
use crate::syntax::{
    Condition, Context, Fields, List, Map, Node, PatternTemplate, Predicate, Read, Value, When, check_names, choose,
};

#[derive(Debug)]
pub struct Test {
    pub name: Spanned<String>,
    pub recipe: Recipe,
    /// Whether it runs once for every target.
    pub takes_target: bool,
    pub targets: Option<List<Spanned<String>>>,
    pub exclude_targets: List<Spanned<String>>,
    pub known_failing_targets: List<Spanned<String>>,
    pub params: Params,
    pub rows: Rows,
    pub rows_from: Option<RowsFrom>,
    pub marks: List<String>,
    pub level: u32,
    pub pool: Option<Spanned<String>>,
    pub cards: Option<u32>,
    pub threads: u32,
    pub serial: bool,
    pub select: Option<Condition>,
    pub requires: Option<Condition>,
    pub skip_if: Option<Condition>,
    pub xfail_if: Option<Condition>,
    pub xfail_matches: List<PatternTemplate>,
    pub xfail_on: List<AbnormalEnd>,
    pub retry_matches: List<PatternTemplate>,
    pub restart_matches: List<PatternTemplate>,
    pub until: Option<When<PatternTemplate>>,
    pub crash_matches: List<PatternTemplate>,
    pub expect: Expect,
    pub compare: Option<Box<Compare>>,
    pub metrics: Map<MetricKeys>,
    pub rounds: Option<u32>,
    /// With these, the other fields say only what holds for all collected tests; see [`Suite::variant`].
    pub overlays: Option<Box<Overlays>>,
    pub found: Option<Box<FoundKeys>>,
}

/// What a test with `cases_from` says of the cases that are found in its output.
#[derive(Debug)]
pub struct FoundKeys {
    pub format: CasesFrom,
    pub overlays: Overlays,
    /// The targets that an `against` in those tables names.
    references: Vec<Spanned<String>>,
}

/// An abnormal end that a test may declare to be its expected failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AbnormalEnd {
    Crashed,
    Timeout,
}

impl Read for AbnormalEnd {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let ends = [("crashed", AbnormalEnd::Crashed), ("timeout", AbnormalEnd::Timeout)];
        choose("status", &Spanned::read(node, context)?, &ends)
    }
}

impl Test {
    /// The target whose tensors are the reference of the others'.
    pub fn compared_target(&self) -> Option<&Spanned<String>> {
        self.compare.as_ref()?.against.as_ref()
    }

    /// Every target that an `against` names.
    pub fn reference_targets(&self) -> impl Iterator<Item = &Spanned<String>> {
        let of_metrics = self.metrics.all().filter_map(|metric| metric.value.against.as_ref());
        self.compared_target().into_iter().chain(of_metrics).chain(self.found.iter().flat_map(|it| &it.references))
    }

    pub fn is_compared_with(&self, target: &str) -> bool {
        let overlays = self.overlays.iter().flat_map(|overlays| &overlays.items);
        let mut of_overlays = overlays.flat_map(|overlay| references_in(&overlay.keys));
        self.reference_targets().any(|against| against.as_str() == target)
            || of_overlays.any(|name| name.scalar().is_ok_and(|name| name == target))
    }

    /// Warnings of what is allowed, but hardly meant.
    pub(crate) fn likely_slips(&self) -> Result<Vec<Diagnostic>> {
        let mut slips = Vec::new();
        let has_no_target = !self.takes_target && self.overlays.is_none();
        for condition in self.select.iter().chain(&self.requires) {
            let without_target =
                condition.judge(&mut |atom| Ok((atom.predicate == Predicate::Target).then_some(false)))?;
            if has_no_target && without_target == Some(false) {
                let message = format!("`{}` never runs: it has no target, so `{condition}` is false", self.name);
                slips.push(self.name.span.warning(message).help("name its `targets` instead"));
            }
        }
        let mut spellings = HashMap::new();
        let Action::Script(_) = self.recipe.action else { return Ok(slips) };
        for name in self.param_names() {
            if let Some(other) = spellings.insert(env_name(name), name).filter(|other| *other != name) {
                let message = format!("the script sees both `{other}` and `{name}` as XTASK_PARAM_{}", env_name(name));
                slips.push(self.name.span.warning(message).help("rename one"));
            }
        }
        Ok(slips)
    }

    pub fn param_names(&self) -> impl Iterator<Item = &str> {
        let joint = self.rows.0.all().flat_map(|row| &row.values).map(|(name, _)| name.as_str());
        let found = matches!(self.rows_from, Some(RowsFrom::Glob(_))).then_some(RowsFrom::PATH);
        let drawn = self.draw().into_iter().flat_map(|draw| &draw.axes).map(|axis| axis.name.as_str());
        self.params.0.iter().map(|param| param.name.as_str()).chain(joint).chain(found).chain(drawn)
    }

    pub fn draw(&self) -> Option<&Draw> {
        if let Some(RowsFrom::Draw(draw)) = &self.rows_from { Some(draw) } else { None }
    }

    /// Whether [`Test::param_names`] has them all before anything has run.
    pub fn has_known_params(&self) -> bool {
        self.recipe.native().is_none() && !matches!(self.rows_from, Some(RowsFrom::Run(..)))
    }

    /// Whether something has to be listed before its cases are known.
    pub fn needs_listing(&self) -> bool {
        self.recipe.native().is_some() || self.rows_from.is_some()
    }
}

pub fn read_test(node: &Node, context: &mut Context<'_>, drivers: Drivers) -> Result<Test> {
    // With `cases_from`, a table that only judges is for found cases, and any other is for rows.
    let (finds_cases, tables) = (node.get("cases_from").is_some(), node.get("case").map_or(&[][..], Node::items));
    let (of_found, of_listed): (Vec<Node>, Vec<Node>) =
        tables.iter().cloned().partition(|table| finds_cases && Overlays::require_judging_keys(table).is_ok());
    let Some(first) = of_listed.first() else { return read_keys(node, &of_found, context, drivers) };
    let mut base = node.clone();
    if let Value::Table(entries) = &mut base.value
        && let Some((_, tables)) = entries.iter_mut().find(|(key, _)| key.as_str() == "case")
    {
        tables.value = Value::Array(of_found.clone());
    }
    let overlays = Overlays::read(base, &of_listed, context, drivers)?;
    let test = read_keys(&overlays.common(), &of_found, context, drivers)?;
    if !test.needs_listing() {
        if finds_cases {
            Overlays::require_judging_keys(first)?;
        }
        let keys: Vec<&str> = drivers.iter().map(|driver| driver.key).chain(["rows_from", "cases_from"]).collect();
        let error = first.span.error(format!("[[test.case]] is for {}", quoted_list(&keys)));
        return Err(error.help("use `rows`, or conditional values"));
    }
    Ok(Test { overlays: Some(Box::new(overlays)), ..test })
}

fn read_found_keys(
    node: &Node,
    tables: &[Node],
    fields: &mut Fields<'_, '_>,
    drivers: Drivers,
) -> Result<Option<FoundKeys>> {
    let Some(format) = fields.optional("cases_from")? else { return Ok(None) };
    let overlays = Overlays::read(Overlays::base_of_found(node), tables, fields.context, drivers)?;
    let references = tables.iter().flat_map(references_in).map(Node::spanned_scalar).collect::<Result<_>>()?;
    Ok(Some(FoundKeys { format, overlays, references }))
}

/// Whether a test has metrics, and each is a `size`.
fn has_only_sizes(test: &Node) -> bool {
    let metrics = test.get("metrics").and_then(|metrics| metrics.entries().ok()).unwrap_or_default();
    !metrics.is_empty() && metrics.iter().all(|(_, keys)| keys.get("value").unwrap_or(keys).get("size").is_some())
}

/// `of_found` are the `[[test.case]]` tables of its found cases.
fn read_keys(node: &Node, of_found: &[Node], context: &mut Context<'_>, drivers: Drivers) -> Result<Test> {
    const MOST: u32 = 4096;
    const MOST_ROUNDS: u32 = 1000;
    let fields = &mut Fields::of(node, context)?;
    fields.allow(&["case"]);
    let name: Option<Spanned<String>> = fields.optional("name")?;
    let place = name.as_ref().map_or(&node.span, |name| &name.span);
    let test = Test {
        takes_target: ["targets", "exclude_targets", "known_failing_targets"].iter().any(|key| node.get(key).is_some())
            || of_found.iter().chain([node]).any(|keys| !references_in(keys).is_empty()),
        targets: fields.optional("targets")?,
        exclude_targets: fields.or_default("exclude_targets")?,
        known_failing_targets: fields.or_default("known_failing_targets")?,
        params: fields.or_default("params")?,
        rows: fields.or_default("rows")?,
        rows_from: fields.optional("rows_from")?,
        marks: fields.or_default("marks")?,
        level: fields.bounded("level", 0..=3)?.unwrap_or(0),
        pool: fields.optional("pool")?,
        cards: fields.bounded("cards", 1..=MOST)?,
        threads: fields.bounded("threads", 1..=MOST)?.unwrap_or(1),
        serial: fields.or_default("serial")?,
        select: fields.optional("select")?,
        requires: fields.optional("requires")?,
        skip_if: fields.optional("skip_if")?,
        xfail_if: fields.optional("xfail_if")?,
        xfail_matches: fields.or_default("xfail_matches")?,
        xfail_on: fields.or_default("xfail_on")?,
        retry_matches: fields.or_default("retry_matches")?,
        restart_matches: fields.or_default("restart_matches")?,
        until: fields.optional("until")?,
        crash_matches: fields.or_default("crash_matches")?,
        expect: fields.or_default("expect")?,
        compare: fields.optional("compare")?,
        metrics: fields.or_default("metrics")?,
        rounds: fields.bounded("rounds", 1..=MOST_ROUNDS)?,
        overlays: None,
        found: read_found_keys(node, of_found, fields, drivers)?.map(Box::new),
        recipe: Recipe::from_fields(place, has_only_sizes(node).then_some(Action::Nothing), fields, drivers)?,
        name: fields.require("name", name)?,
    };
    if test.name.trim().is_empty() {
        return Err(test.name.span.error("a test's name cannot be empty"));
    }
    if let Some(targets) = node.get("targets").filter(|targets| targets.items().is_empty()) {
        return Err(targets.span.error("there are no targets, so the test would never run"));
    }
    if let Some(rows_from) = node.get("rows_from")
        && !test.rows.0.is_empty()
        && test.draw().is_none()
    {
        return Err(rows_from.span.error("`rows` and `rows_from` exclude each other").help("keep one of them"));
    }
    let exit_rule = ["exit", "skip_exit"].iter().find_map(|key| node.get("expect")?.get(key));
    if let (Some(rule), Some(_)) = (exit_rule, test.recipe.native()) {
        let error = rule.span.error("the suite's own runner judges exit codes");
        return Err(error.help("use `xfail_if` or `skip_matches`"));
    }
    if let (Some(format), Some(_)) = (node.get("cases_from"), test.recipe.native()) {
        let error = format.span.error("the suite's own runner says which tests there are");
        return Err(error.help("`cases_from` is for `run`, `steps` and `script`"));
    }
    if let Some(until) = node.get("until")
        && test.recipe.native().is_some_and(|native| !native.driver.has_plain_commands())
    {
        let error = until.span.error("the suite's own runner says when a test ends");
        return Err(error.help("`until` is for `run`, `script` and `ctest`"));
    }
    if let Some(metric) = test.metrics.all().find(|metric| matches!(metric.value.source, MetricPlace::Row))
        && !test.found.as_ref().is_some_and(|found| matches!(found.format, CasesFrom::Benchmark(_)))
    {
        let help = "only the rows of `cases_from = { benchmark = … }` bring figures of their own";
        return Err(metric.key.span.error(MetricKeys::NEEDS_A_SOURCE).help(help));
    }
    let names = fields.context.names;
    let targets = test.targets.iter().chain([&test.exclude_targets, &test.known_failing_targets]).flat_map(List::all);
    check_names("target", targets, &names.targets)?;
    check_names("pool", &test.pool, &names.pools)?;
    for axis in test.draw().iter().flat_map(|draw| &draw.axes) {
        if test.params.0.iter().any(|param| param.name.value == axis.name.value) {
            let error = axis.name.span.error(format!("`{}` is both in `params` and in `draw`", axis.name));
            return Err(error.help("keep one of them"));
        }
    }
    for row in test.rows.0.all() {
        let is_in_row = |name: &str| row.values.iter().any(|(own, _)| own == name);
        if let Some(param) = test.params.0.iter().find(|param| is_in_row(&param.name)) {
            let error = row.span.error(format!("`{}` is both in `params` and in a row", param.name));
            return Err(error.help("keep one of them"));
        }
    }
    Ok(test)
}

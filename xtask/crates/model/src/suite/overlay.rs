//! `[[test.case]]`: keys for some of the tests of a suite that exists already, for some rows of `rows_from`, or for
//! some of the cases that `cases_from` finds.

use std::collections::HashMap;
use std::sync::Mutex;

use xtask_base::{Result, Span, Spanned, Wildcard, quoted_list};

use super::action::Action;
use super::test::Test;
use crate::driver::Drivers;
use crate::syntax::{Condition, Context, Fields, Node, Value};

/// A `[[test.case]]`: keys for some of the collected tests.
#[derive(Debug)]
pub struct Overlay {
    /// A glob on the test's own id.
    pub pattern: Option<Spanned<Wildcard>>,
    pub condition: Option<Condition>,
    pub keys: Node,
    pub span: Span,
}

/// A test's `[[test.case]]` tables, and the tests that result from laying some of them over it.
#[derive(Debug)]
pub struct Overlays {
    pub base: Node,
    pub items: Vec<Overlay>,
    /// Which tables apply together is known only after collecting. The few results live as long as the process.
    pub variants: Mutex<HashMap<Vec<usize>, &'static Test>>,
}

impl Overlays {
    /// What a table may change about whether a case runs. Until tests are collected, the test's own say is not final.
    const DECISIVE_KEYS: [&str; 8] =
        ["select", "skip_if", "requires", "marks", "level", "pool", "cards", "exclude_targets"];
    /// What decides which tests there are.
    const FIXED_KEYS: [&str; 6] = ["name", "params", "rows", "rows_from", "cases_from", "case"];
    /// What a found case may be given, since its program runs as a whole.
    const JUDGING_KEYS: [&str; 8] = [
        "expect",
        "metrics",
        "skip_if",
        "xfail_if",
        "xfail_matches",
        "xfail_on",
        "known_failing_targets",
        "retry_matches",
    ];
    const JUDGING_EXPECT_KEYS: [&str; 8] =
        ["absent", "absent_matches", "contains", "count", "grep", "matches", "ordered", "skip_matches"];

    /// An error at the first key of a table that a found case cannot have.
    pub(super) fn require_judging_keys(table: &Node) -> Result<()> {
        let of_table = table.entries()?.iter().filter(|(key, _)| !["match", "if"].contains(&key.as_str()));
        let of_expect = table.get("expect").map_or(Ok(&[][..]), Node::entries)?;
        let keys = of_table.map(|(key, _)| (key, &Overlays::JUDGING_KEYS[..]));
        for (key, allowed) in keys.chain(of_expect.iter().map(|(key, _)| (key, &Overlays::JUDGING_EXPECT_KEYS[..]))) {
            if !allowed.contains(&key.as_str()) {
                let error =
                    key.span.error(format!("a found case cannot have `{key}`, since its program runs as a whole"));
                return Err(error.help(format!("it may have {}", quoted_list(allowed))));
            }
        }
        Ok(())
    }

    /// What the found cases of `test` inherit. Its other keys that judge are for the program itself.
    pub(super) fn base_of_found(test: &Node) -> Node {
        let own_keys = Overlays::JUDGING_KEYS.into_iter().filter(|key| !["metrics", "retry_matches"].contains(key));
        let mut base = test.without(&Vec::from_iter(own_keys.chain(["case", "compare"])));
        if let Value::Table(entries) = &mut base.value
            && let Some((_, Node { value: Value::Table(metrics), .. })) =
                entries.iter_mut().find(|it| *it.0 == "metrics")
        {
            metrics.retain(|(_, metric)| ["regex", "json"].iter().all(|key| unconditional(metric).get(key).is_none()));
        }
        base
    }

    pub fn read(base: Node, tables: &[Node], context: &mut Context<'_>, drivers: Drivers) -> Result<Overlays> {
        let read = |table: &Node| {
            let mut fields = Fields::of(table, context)?;
            let (pattern, condition) = (fields.optional("match")?, fields.optional("if")?);
            if pattern.is_none() && condition.is_none() {
                let error = table.span.error("this table does not say which tests it is for");
                return Err(error.help("add `match` or `if`"));
            }
            let is_fixed = |key: &str| Overlays::FIXED_KEYS.contains(&key) || Action::keys(drivers).contains(&key);
            if let Some((key, _)) = table.entries()?.iter().find(|(key, _)| is_fixed(key)) {
                return Err(key.span.error(format!("`{key}` cannot differ between collected tests")));
            }
            Ok(Overlay { pattern, condition, keys: table.without(&["match", "if"]), span: table.span.clone() })
        };
        Ok(Overlays { base, items: tables.iter().map(read).collect::<Result<_>>()?, variants: Mutex::default() })
    }

    pub fn merged(&self, chosen: &[usize]) -> Node {
        chosen.iter().fold(self.base.clone(), |node, index| self.items[*index].keys.over(&node))
    }

    /// The test as far as it holds for every collected one, on every target that any may run on.
    pub fn common(&self) -> Node {
        let is_overlaid = |key: &&str| self.items.iter().any(|overlay| overlay.keys.get(key).is_some());
        let undecided: Vec<&str> = Overlays::DECISIVE_KEYS.into_iter().filter(is_overlaid).collect();
        let mut common = self.base.without(&undecided);
        if let Value::Table(entries) = &mut common.value
            && let Some((_, targets)) = entries.iter_mut().find(|(key, _)| key.as_str() == "targets")
        {
            let tables = self.items.iter().map(|overlay| &overlay.keys);
            let others = tables.flat_map(|keys| keys.get("targets").into_iter().chain(references_in(keys)));
            let others = others.flat_map(Node::items);
            targets.value = Value::Array(targets.items().iter().chain(others).cloned().collect());
        }
        common
    }
}

fn unconditional(node: &Node) -> &Node {
    if node.is_conditional() { node.get("value").unwrap_or(node) } else { node }
}

/// The `against` of `compare` and of each metric, among keys that have not been read.
pub fn references_in(keys: &Node) -> Vec<&Node> {
    let metrics = keys.get("metrics").and_then(|metrics| metrics.entries().ok()).unwrap_or_default();
    let metrics = metrics.iter().map(|(_, metric)| unconditional(metric));
    keys.get("compare").into_iter().chain(metrics).filter_map(|table| table.get("against")).collect()
}

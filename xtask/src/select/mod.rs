//! Expands tests into cases, and decides which are selected and which of those are skipped. It does no I/O.
//!
//! It runs twice: before building, to learn what to build, and after, when `lib(…)` can be answered.

mod case;
mod expand;
mod needs;
mod rules;
mod skip;

use std::collections::{BTreeMap, BTreeSet, HashSet};

pub use case::{Case, Judge, Tier};
pub use expand::names_target;
pub use needs::Needs;
pub use rules::{Selection, Tiers};
pub use skip::{Skip, usable_slots};

use crate::error::{Error, Exit, Result};
use crate::load::{Manifest, Suites};
use crate::plan::Facts;

pub struct Selected<'p> {
    /// In plan order: by tier, then as written.
    pub cases: Vec<Case<'p>>,
    /// How many cases each rule left out.
    pub deselected: BTreeMap<&'static str, usize>,
    /// What has to be built for the cases that are not skipped.
    pub backends: BTreeSet<&'p str>,
}

pub fn select<'p>(
    manifest: &'p Manifest,
    suites: &'p Suites,
    selection: &'p Selection,
    facts: &dyn Facts,
) -> Result<Selected<'p>> {
    selection.check_names(manifest, suites)?;
    skip::require_named_targets(manifest, &selection.targets, facts)?;
    expand::refuse_too_many(manifest, suites)?;
    let mut selected = Selected { cases: Vec::new(), deselected: BTreeMap::new(), backends: BTreeSet::new() };
    let mut ids = HashSet::new();
    let mut unmatched: Vec<&str> = selection.filters.iter().map(String::as_str).collect();
    let mut any_was_asked_for = false;
    let mut consider = |mut case: Case<'p>| {
        if !ids.insert(case.id.clone()) {
            let error = case.test.name.span.error(format!("two cases have the id `{}`", case.id));
            return Err(error.help("give each test, parameter value and row a name of its own"));
        }
        unmatched.retain(|filter| !selection.filter_matches(filter, &case.id));
        let mut rule = selection.excludes_by_id(&case);
        if rule.is_none() {
            let needs = Needs::of(&case, manifest, facts)?;
            let judge = Judge::new(&case, facts, &needs.backends);
            rule = selection.excludes_by_condition(&judge)?;
            any_was_asked_for |= rule.is_none();
            if rule.is_none() {
                rule = selection.excludes_by_tier(&judge)?;
            }
            if rule.is_none() {
                case.skip = skip::reason(&judge, &needs, manifest, selection.test_level)?;
            }
            if rule.is_none() && case.skip.is_none() {
                needs.add_builds(selection.condition.as_ref(), manifest, &mut selected.backends);
            }
        }
        match rule {
            Some(rule) => *selected.deselected.entry(rule).or_default() += 1,
            None => selected.cases.push(case),
        }
        Ok(())
    };
    for suite in &suites.suites {
        suite.tests.iter().try_for_each(|test| expand::each_case(manifest, suite, test, facts, &mut consider))?;
    }
    if let Some(filter) = unmatched.first() {
        return Err(no_match(filter, selection.exact, &ids));
    }
    if !any_was_asked_for && (selection.condition.is_some() || !selection.filters.is_empty()) {
        return Err(Error::new(Exit::NoCases, "no case matches the filters, -E and --target together")
            .help("see `cargo xtask list`"));
    }
    case::sort_by_tier(&mut selected.cases);
    Ok(selected)
}

fn no_match(filter: &str, exact: bool, ids: &HashSet<String>) -> Error {
    let words: BTreeSet<&str> = ids.iter().flat_map(|id| id.split([':', '[', ']', ',', '/'])).collect();
    let nearest = if exact {
        crate::error::nearest(filter, ids.iter().map(String::as_str))
    } else {
        crate::error::nearest(filter, words)
    };
    let help =
        nearest.map_or("`cargo xtask list` shows every id".to_owned(), |nearest| format!("did you mean `{nearest}`?"));
    Error::new(Exit::NoCases, format!("no case matches the filter `{filter}`")).help(help)
}

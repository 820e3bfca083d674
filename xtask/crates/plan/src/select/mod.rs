//! Expands tests into cases, and decides which are selected and which of those are skipped. It does no I/O.
//!
//! It runs again after each thing that it asked for: a build, which answers `lib(…)`, or the listing of an existing suite.

mod affected;
mod collected;
mod expand;
mod failed;
mod known;
mod needs;
mod references;
mod rules;
mod shard;
mod skip;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use xtask_base::{Error, Exit, Result, nearest, program};
use xtask_model::{
    Case, Discoveries, Facts, GoneEntry, Known, KnownEntry, Manifest, Origin, Share, Suites, sort_by_tier,
};

pub use self::expand::{is_wanted_itself, names_target};
use self::failed::UnmetFailures;
use self::known::KnownLookup;
pub(crate) use self::needs::packages_of;
pub use self::needs::{Build, Needs};
use self::rules::{Collected, Rule};
pub use self::rules::{Selection, Tiers};
pub(crate) use self::skip::chosen_skip;
pub use self::skip::require_named_targets;
use crate::conditions::Evaluator;

#[derive(Default)]
pub struct Selected<'p> {
    /// In plan order: by tier, then as written.
    pub cases: Vec<Case<'p>>,
    /// How many cases each rule left out.
    pub deselected: BTreeMap<&'static str, usize>,
    /// What has to be built for the cases that are not skipped.
    pub backends: BTreeSet<Build<'p>>,
    pub share: Option<Share>,
    pub of_other_shards: Vec<Case<'p>>,
    /// The entries of the known files that match no case, and cannot be for a suite that was not listed.
    pub unused_entries: Vec<&'p KnownEntry>,
    /// Those of them whose tests surely no longer exist.
    pub gone_entries: Vec<GoneEntry>,
    /// The ids that failed when they last ran, and that have no case now, or one that this rule leaves out.
    pub unmet_failures: Vec<(&'p str, Option<&'static str>)>,
    /// `suite::test` of each test with `cases_from` of which some program is left out.
    pub partly_selected: HashSet<String>,
    /// There is no case, although no tier or the like has left any out.
    pub is_empty_by_mistake: bool,
}

/// Everything that decides which cases there are.
#[derive(Clone, Copy)]
pub struct Selector<'p> {
    pub manifest: &'p Manifest,
    pub suites: &'p Suites,
    pub known: &'p Known,
    pub discoveries: &'p Discoveries,
    pub selection: &'p Selection,
    pub facts: &'p dyn Facts,
}

/// One pass over all cases.
struct Pass<'p, 'f> {
    selector: Selector<'p>,
    /// The ids that are selected because a selected case needs them.
    brought: &'f HashSet<String>,
    selected: Selected<'p>,
    ids: HashSet<String>,
    unmatched_filters: Vec<&'p str>,
    any_was_asked_for: bool,
    collected: Collected<'p>,
    known: KnownLookup<'p>,
    failures: UnmetFailures<'p>,
}

impl<'p> Selector<'p> {
    pub fn select(self) -> Result<Selected<'p>> {
        self.selection.check_names(self.manifest)?;
        skip::require_named_targets(self.manifest, &self.selection.targets, self.facts)?;
        expand::refuse_too_many(self.manifest, self.suites)?;
        let mut brought = HashSet::new();
        loop {
            let mut selected = self.pass(&brought)?;
            let running = || selected.cases.iter().filter(|case| case.skip.is_none());
            let mut wanted: HashSet<String> =
                running().flat_map(Case::companions).filter(|id| !brought.contains(id)).collect();
            if !wanted.is_empty() {
                for case in &selected.cases {
                    wanted.remove(case.id.as_str());
                }
            }
            if wanted.is_empty() {
                references::skip_for_want_of_reference(&mut selected.cases)?;
                sort_by_tier(&mut selected.cases);
                if let Some(shard) = self.selection.shard {
                    let (share, others) =
                        shard::keep_share(&mut selected.cases, shard, self.selection.timings.as_ref());
                    selected.deselected.insert("--shard", others.len());
                    (selected.share, selected.of_other_shards) = (Some(share), others);
                }
                return Ok(selected);
            }
            brought.extend(wanted);
        }
    }

    fn pass(self, brought: &HashSet<String>) -> Result<Selected<'p>> {
        let selection = self.selection;
        let mut pass = Pass {
            selector: self,
            brought,
            selected: Selected::default(),
            ids: HashSet::new(),
            unmatched_filters: selection.filters.iter().map(String::as_str).collect(),
            any_was_asked_for: false,
            collected: Collected::default(),
            known: KnownLookup::new(self.known),
            failures: UnmetFailures::new(selection),
        };
        for (suite, test) in
            self.suites.suites.iter().flat_map(|suite| suite.tests.iter().map(move |test| (suite, test)))
        {
            if test.needs_listing() {
                collected::each_case(self, suite, test, &mut |case| pass.consider(case))?;
            } else {
                expand::each_case(self, suite, test, &mut |case| pass.consider(case))?;
            }
        }
        selection.check_marks(self.manifest, self.suites, pass.collected)?;
        if let Some(filter) = pass.unmatched_filters.first() {
            return Err(no_match(filter, selection.exact, &pass.ids));
        }
        if !pass.any_was_asked_for && (selection.condition.is_some() || !selection.filters.is_empty()) {
            return Err(Error::new(Exit::NoCases, "no case matches the filters, -E and --target together")
                .help(format!("see `{} list`", program())));
        }
        Ok(Selected {
            unused_entries: pass.known.unused_entries(),
            gone_entries: pass.known.gone_entries(self, &pass.ids),
            unmet_failures: pass.failures.unmet.into_iter().collect(),
            is_empty_by_mistake: !pass.any_was_asked_for,
            ..pass.selected
        })
    }
}

impl<'p> Pass<'p, '_> {
    fn consider(&mut self, mut case: Case<'p>) -> Result<()> {
        let Selector { manifest, selection, suites, .. } = self.selector;
        if !self.ids.insert(case.id.to_string()) {
            let error = case.test.name.span.error(format!("two cases have the id `{}`", case.id));
            return Err(error.help("give each test, parameter value and row a name of its own"));
        }
        if case.is_reference() {
            references::require_a_judged_target(case.test, manifest)?;
        }
        self.collected.is_incomplete |= case.stands_for_suite();
        if case.test.needs_listing() {
            self.collected.marks.extend(&case.marks);
            self.collected.params.extend(case.params.iter().map(|(name, _)| name));
        }
        case.known = self.known.entry_for(&case);
        let rule = self.apply_rules(&mut case)?;
        self.failures.see(&case, rule);
        // A suite that is yet to be listed, or that broke, may be the one that a filter was meant for.
        let is_open = case.stands_for_suite() && case.skip.is_none() && rule.is_none();
        self.unmatched_filters.retain(|filter| {
            !(selection.filter_matches_case(filter, &case)
                || is_open && selection.may_match_within(filter, &case, suites))
        });
        if rule.is_some() && case.test.found.is_some() {
            self.selected.partly_selected.insert(case.id.test_prefix());
        }
        match rule {
            Some(rule) => *self.selected.deselected.entry(rule).or_default() += 1,
            None => {
                if case.skip.is_none() && !matches!(case.origin, Origin::Broken(_)) {
                    let needs = Needs::of(&case, manifest, self.selector.facts)?;
                    needs.add_builds(selection.condition.as_ref(), manifest, &mut self.selected.backends);
                }
                self.selected.cases.push(case);
            }
        }
        Ok(())
    }

    /// Returns the rule that leaves the case out, or else notes whether it is skipped.
    fn apply_rules(&mut self, case: &mut Case<'p>) -> Result<Rule> {
        let Selector { manifest, selection, suites, facts, .. } = self.selector;
        // A suite is listed for the target that its other targets are compared with.
        let is_reference = || case.target.is_some_and(|target| case.test.is_compared_with(&target.name));
        let is_brought = self.brought.contains(case.id.as_str());
        let excluded = selection
            .excludes_by_id(case, suites)
            .filter(|rule| *rule != "--target" || !(case.stands_for_suite() && is_reference()));
        if excluded.is_some() && !is_brought {
            return Ok(excluded);
        }
        let needs = Needs::of(case, manifest, facts)?;
        let judge = Evaluator::for_case(case, facts, &needs.backends);
        if !is_brought {
            if !selection.bundled.is_empty() && !needs.reaches(&selection.bundled, manifest) {
                return Ok(Some("--bundle"));
            }
            if let Some(rule) = selection.excludes_by_condition(&judge)? {
                return Ok(Some(rule));
            }
            self.any_was_asked_for = true;
            if let Some(rule) = selection.excludes_by_tier(case, &judge)? {
                return Ok(Some(rule));
            }
        }
        case.skip = skip::reason(case, &needs, self.selector)?;
        // A skipped suite is never listed, so only its own id can show that the filters meant it.
        let is_skipped_suite = case.stands_for_suite() && case.skip.is_some();
        let id = case.id.as_str();
        let is_meant = |filter: &String| selection.filter_matches(filter, id) || filter.starts_with(id);
        let is_filtered = !is_brought && !selection.filters.is_empty();
        Ok((is_skipped_suite && is_filtered && !selection.filters.iter().any(is_meant)).then_some("filter"))
    }
}

fn no_match(filter: &str, exact: bool, ids: &HashSet<String>) -> Error {
    let words: BTreeSet<&str> =
        ids.iter().flat_map(|id| id.split([':', '[', ']', ',', '/'])).filter(|word| !word.is_empty()).collect();
    let nearest = if exact { nearest(filter, ids.iter().map(String::as_str)) } else { nearest(filter, words) };
    let help =
        nearest.map_or(format!("`{} list` shows every id", program()), |nearest| format!("did you mean `{nearest}`?"));
    Error::new(Exit::NoCases, format!("no case matches the filter `{filter}`")).help(help)
}

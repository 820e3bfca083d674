//! What the user asked for, and the rules that leave a case out. Each rule is named as `list` shows it.

use std::collections::HashSet;

use xtask_base::{Error, Result};
use xtask_model::{
    Case, Condition, EXTENDED, FULL_ONLY, HARDWARE, List, Manifest, NameSet, Predicate, Shard, Suites, Target, Test,
    Tier,
};

use super::failed::failures_of;
use crate::conditions::Evaluator;

const TIER_MARKS: [&str; 3] = [HARDWARE, FULL_ONLY, EXTENDED];

pub type Rule = Option<&'static str>;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub filters: Vec<String>,
    pub exact: bool,
    pub condition: Option<Condition>,
    /// Names or kinds. None means all.
    pub targets: Vec<String>,
    pub tiers: Tiers,
    pub test_level: u32,
    pub problem_level: u32,

    /// The backends of `--bundle`. With any, only the cases that need one are kept.
    pub bundled: Vec<String>,
    pub shard: Option<Shard>,
    /// Each case's seconds in an earlier run, to balance shards by.
    pub timings: Option<std::collections::HashMap<String, f64>>,
    /// The cases that failed when they last ran.
    pub failed_ids: HashSet<String>,
    /// `--rerun-failed`.
    pub keeps_only_failed: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tiers {
    pub reduced: bool,
    pub extended: bool,
    pub hardware_only: bool,
    pub no_hardware: bool,
}

/// The marks and parameters of the tests that existing suites have listed.
#[derive(Default)]
pub struct Collected<'p> {
    pub marks: HashSet<&'p str>,
    pub params: HashSet<&'p str>,
    /// Some suite has not been listed, so any name may be right.
    pub is_incomplete: bool,
}

impl Tiers {
    fn exclude(self, is_full_only: bool, tier: Tier) -> Rule {
        match tier {
            _ if self.reduced && is_full_only => Some("--reduced-testing"),
            Tier::Extended => (!self.extended).then_some("no --extended-tests"),
            Tier::Hardware => self.no_hardware.then_some("--no-hw-tests"),
            Tier::Ordinary => self.hardware_only.then_some("--hw-tests-only"),
        }
    }
}

impl Selection {
    /// Whether it may well leave most of a suite's tests out.
    pub fn may_pick_a_few(&self) -> bool {
        !self.filters.is_empty()
            || self.condition.is_some()
            || self.shard.is_some()
            || self.keeps_only_failed
            || self.tiers.hardware_only
    }

    pub fn filter_matches(&self, filter: &str, id: &str) -> bool {
        if self.exact { id == filter } else { id.contains(filter) }
    }

    pub fn filter_matches_case(&self, filter: &str, case: &Case<'_>) -> bool {
        self.filter_matches_whole(filter, case) || case.may_find(filter)
    }

    /// The filters that pick among a program's found cases. None if all of those are wanted.
    pub fn filters_within(&self, program: &Case<'_>) -> Option<Vec<&str>> {
        let within = Vec::from_iter(self.filters.iter().map(String::as_str).filter(|filter| program.may_find(filter)));
        let is_wanted_whole = within.is_empty() || self.filters.iter().any(|it| self.filter_matches_whole(it, program));
        (!is_wanted_whole).then_some(within)
    }

    fn filter_matches_whole(&self, filter: &str, case: &Case<'_>) -> bool {
        self.filter_matches(filter, case.id.as_str())
            || case.id.unmasked().is_some_and(|id| self.filter_matches(filter, id))
    }

    pub fn excludes_by_id(&self, case: &Case<'_>, suites: &Suites) -> Rule {
        let is_other_target = |target: &Target| !self.targets.iter().any(|name| target.is(name));
        if !self.targets.is_empty() && case.target.is_some_and(is_other_target) {
            return Some("--target");
        }
        let matches = |filter: &String| {
            self.filter_matches_case(filter, case)
                || case.stands_for_suite() && self.may_match_within(filter, case, suites)
        };
        (!self.filters.is_empty() && !self.filters.iter().any(matches)).then_some("filter")
    }

    /// Any text may be part of an unlisted test's id, unless it names some other suite file or test.
    pub fn may_match_within(&self, filter: &str, case: &Case<'_>, suites: &Suites) -> bool {
        let is_suite = |id: &str| suites.suites.iter().any(|suite| suite.id == id);
        let holds_suites = |path: &str| {
            let folder = format!("{}/", path.trim_end_matches('/'));
            path.contains('/') && suites.suites.iter().any(|suite| suite.id == path || suite.id.starts_with(&folder))
        };
        let has_paths = case.test.recipe.native().is_some_and(|native| native.driver.has_paths_in_ids());
        let is_anchored = self.exact
            || filter.split_once("::").is_some_and(|(suite, _)| is_suite(suite))
            || !has_paths && holds_suites(filter);
        let prefix = case.id.test_prefix();
        !is_anchored || filter.starts_with(&prefix) || prefix.contains(filter)
    }

    pub fn excludes_by_condition(&self, judge: &Evaluator<'_>) -> Result<Rule> {
        Ok(judge.when(self.condition.as_ref(), false)?.map(|_| "-E"))
    }

    /// The rules that may leave nothing without that being a mistake.
    pub fn excludes_by_tier(&self, case: &Case<'_>, judge: &Evaluator<'_>) -> Result<Rule> {
        let rule_for = |tier| self.tiers.exclude(case.has_mark(FULL_ONLY), tier);
        // An unlisted test may bring a mark that puts it in another tier.
        let mut other_tiers =
            [Tier::Extended, if case.tier() == Tier::Ordinary { Tier::Hardware } else { case.tier() }].into_iter();
        if let Some(rule) = rule_for(case.tier())
            && (!case.stands_for_suite() || other_tiers.all(|tier| rule_for(tier).is_some()))
        {
            return Ok(Some(rule));
        }
        if case.row.and_then(|row| row.problem_level).is_some_and(|level| level > self.problem_level) {
            return Ok(Some("--problem-level"));
        }
        for select in [case.test.select.as_ref(), case.row.and_then(|row| row.select.as_ref())] {
            if judge.when(select, false)?.is_some() {
                return Ok(Some("select"));
            }
        }
        Ok((self.keeps_only_failed && failures_of(case, self).is_empty()).then_some("--rerun-failed"))
    }

    /// Refuses a target or an option that the manifest lacks.
    pub fn check_names(&self, manifest: &Manifest) -> Result<()> {
        let names = &manifest.names;
        if let Some(unknown) = self.targets.iter().find(|target| !names.targets.contains(*target)) {
            return Err(Error::unknown("target", unknown, &names.targets));
        }
        if let Some(condition) = &self.condition {
            names.check_condition(condition)?;
        }
        Ok(())
    }

    /// Refuses a mark or a parameter that nothing has: a slip there would quietly select the wrong cases.
    /// `collected` are those of the cases that come from existing suites.
    pub fn check_marks(&self, manifest: &Manifest, suites: &Suites, collected: Collected<'_>) -> Result<()> {
        let tests = || suites.suites.iter().flat_map(|suite| &suite.tests);
        let mut marks = known_marks(manifest, tests());
        refuse_look_alikes(&marks, manifest)?;
        if collected.is_incomplete {
            return Ok(());
        }
        marks.extend(collected.marks.into_iter().map(str::to_owned));
        let params: NameSet = tests().flat_map(Test::param_names).chain(collected.params).map(str::to_owned).collect();
        let built_in = |mark: &str| TIER_MARKS.contains(&mark);
        let in_suites = suites.conditions.iter().flat_map(Condition::atoms).filter(|atom| !built_in(&atom.argument));
        for atom in self.condition.iter().flat_map(Condition::atoms).chain(in_suites) {
            let (what, name, known) = match atom.predicate {
                Predicate::Mark => ("mark", atom.argument.as_str(), &marks),
                Predicate::Param => ("parameter", atom.key_and_value().0, &params),
                _ => continue,
            };
            if !known.contains(name) {
                let error = Error::unknown(what, name, known).at(&atom.span);
                return Err(Error { message: format!("no case has the {what} `{name}`"), ..error });
            }
        }
        Ok(())
    }
}

/// Marks are free text, so `Extended` or `full-only` would quietly leave a case in the wrong tier.
fn refuse_look_alikes(marks: &NameSet, manifest: &Manifest) -> Result<()> {
    let letters = |mark: &str| mark.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let is_alias = |mark: &String| manifest.marks.aliases.iter().any(|(_, own)| own.all().any(|alias| alias == mark));
    for mark in marks.iter().filter(|mark| !is_alias(mark)) {
        if let Some(meant) = TIER_MARKS.iter().find(|known| *known != mark && letters(known) == letters(mark)) {
            return Err(Error::usage(format!("the mark `{mark}` looks like `{meant}`, but would not count as it"))
                .help(format!("write `{meant}`, or add `{meant} = [\"{mark}\"]` to [marks] in xtask.toml")));
        }
    }
    Ok(())
}

fn known_marks<'p>(manifest: &'p Manifest, tests: impl Iterator<Item = &'p Test>) -> NameSet {
    let of_tests = tests.flat_map(|test| test.rows.0.all().map(|row| &row.marks).chain([&test.marks]));
    let mut marks: NameSet =
        of_tests.chain(manifest.targets.iter().map(|target| &target.marks)).flat_map(List::all).cloned().collect();
    if manifest.targets.iter().any(|target| target.hardware) {
        marks.insert(HARDWARE.to_owned());
    }
    for (mark, aliases) in &manifest.marks.aliases {
        if aliases.all().any(|alias| marks.contains(alias)) {
            marks.insert((*mark).to_owned());
        }
    }
    marks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(tiers: Tiers, is_full_only: bool) -> Vec<Tier> {
        [Tier::Hardware, Tier::Ordinary, Tier::Extended]
            .into_iter()
            .filter(|tier| tiers.exclude(is_full_only, *tier).is_none())
            .collect()
    }

    #[test]
    fn reduced_beats_extended_which_beats_the_hardware_flags() {
        let extended = Tiers { extended: true, ..Tiers::default() };
        assert_eq!(kept(Tiers::default(), true), [Tier::Hardware, Tier::Ordinary]);
        assert_eq!(kept(Tiers { reduced: true, ..extended }, true), []);
        assert_eq!(kept(Tiers { hardware_only: true, ..extended }, false), [Tier::Hardware, Tier::Extended]);
        assert_eq!(kept(Tiers { no_hardware: true, ..extended }, false), [Tier::Ordinary, Tier::Extended]);
    }
}

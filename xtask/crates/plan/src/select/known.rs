//! Gives each case its entry of the known files, and finds the entries that are for no case.

use std::collections::{BTreeSet, HashMap, HashSet};

use xtask_model::{Backend, Case, Draw, GoneEntry, Kind, Known, KnownEntry, Test};

use super::Selector;

pub struct KnownLookup<'p> {
    known: &'p Known,
    /// For each entry of each file.
    is_used: Vec<Vec<bool>>,
    /// The target and the start of the ids of each test whose cases have not been listed, or are found as it runs.
    unlisted: BTreeSet<(Option<&'p str>, String)>,
    /// The ids of what an existing suite's runner has skipped, which may be a whole file or folder.
    skipped_by_runner: HashSet<String>,
    /// By the ids of drawn cases up to their rows: `suite::test`, and the ranges.
    drawn: HashMap<String, (String, &'p Draw)>,
}

impl<'p> KnownLookup<'p> {
    pub fn new(known: &'p Known) -> Self {
        let is_used = known.files.iter().map(|(_, file)| vec![false; file.entries.len()]).collect();
        let (unlisted, skipped_by_runner, drawn) = Default::default();
        KnownLookup { known, is_used, unlisted, skipped_by_runner, drawn }
    }

    /// Call it for every case, whether it is selected or not.
    pub fn entry_for(&mut self, case: &Case<'p>) -> Option<&'p KnownEntry> {
        if self.known.files.is_empty() {
            return None;
        }
        let target = case.target.map(|target| target.name.as_str());
        if case.stands_for_suite() || case.test.found.is_some() {
            self.unlisted.insert((target, case.id.test_prefix()));
        }
        if case.native().is_some_and(|test| test.skip.is_some()) {
            self.skipped_by_runner.insert(case.id.to_string());
        }
        if let (Some(draw), Some(start)) = (case.test.draw(), case.id_before_row()) {
            self.drawn.entry(start).or_insert_with(|| (case.id.test_prefix(), draw));
        }
        let place = self.known.place_of(target)?;
        let file = &self.known.files[place].1;
        let mut matches = file.matches(case.id.as_str());
        matches.extend(case.id.unmasked().into_iter().flat_map(|id| file.matches(id)));
        for &entry in &matches {
            self.is_used[place][entry] = true;
        }
        // Its tests may be exceptions to the pattern, so a suite is always listed.
        if case.stands_for_suite() { None } else { matches.first().map(|entry| &file.entries[*entry]) }
    }

    pub fn unused_entries(&self) -> Vec<&'p KnownEntry> {
        self.unused_by_file().into_iter().map(|(_, entry)| entry).collect()
    }

    /// Each with its file's target.
    fn unused_by_file(&self) -> Vec<(&'p Option<String>, &'p KnownEntry)> {
        let mut unused = Vec::new();
        for (place, (target, file)) in self.known.files.iter().enumerate() {
            // A [[test.case]] may give targets to the tests of a suite that has none.
            let unlisted =
                self.unlisted.iter().filter(|(own, _)| own.is_none() || self.known.place_of(*own) == Some(place));
            let prefixes: Vec<&str> = unlisted.map(|(_, prefix)| prefix.as_str()).collect();
            for (entry, is_used) in file.entries.iter().zip(&self.is_used[place]) {
                if !is_used && !entry.may_match_below(&prefixes) && !self.may_be_drawn(entry) {
                    unused.push((target, entry));
                }
            }
        }
        unused
    }

    /// Whether another seed may draw a case for the entry.
    fn may_be_drawn(&self, entry: &KnownEntry) -> bool {
        let id = entry.whole_id();
        self.drawn.iter().any(|(start, (test, draw))| match &id {
            Some(id) => id.strip_prefix(start).and_then(|rest| draw.parse(rest)).is_some(),
            None => entry.may_match_below(&[test]),
        })
    }

    /// The entries for which no run would have a case, whatever its flags and its machine. `ids` are of all cases.
    pub fn gone_entries(&self, selector: Selector<'p>, ids: &HashSet<String>) -> Vec<GoneEntry> {
        let unused = self.unused_by_file();
        if unused.is_empty() {
            return Vec::new();
        }
        let mut tests = HashMap::new();
        for suite in &selector.suites.suites {
            tests.extend(suite.tests.iter().map(|test| (format!("{}::{}", suite.id, test.name), test)));
        }
        let mut gone = Vec::new();
        for (target, entry) in unused {
            let Some(id) = entry.whole_id().filter(|id| !ids.contains(id)) else { continue };
            let beginnings = || id.match_indices(['[', ':', '/']).map(|(end, _)| &id[..end]).chain([id.as_str()]);
            // The tests of an earlier release run only when they are asked for.
            let has_bundle =
                target.iter().flat_map(|name| selector.manifest.targets.get(name)).any(|it| it.bundle.is_some());
            let is_gone = match beginnings().find_map(|prefix| tests.get(prefix)) {
                Some(test) => {
                    let is_skipped = beginnings().any(|beginning| self.skipped_by_runner.contains(beginning));
                    has_fixed_cases(test, selector) && !has_bundle && !is_skipped && !may_come_back(&id, test, selector)
                }
                None => !is_of_unloaded_suite(&id, selector),
            };
            if is_gone {
                gone.push(GoneEntry { target: target.clone(), id });
            }
        }
        gone
    }
}

/// Whether the test has the same cases in every run. Those of `draw` are all that its ranges hold.
fn has_fixed_cases(test: &Test, selector: Selector<'_>) -> bool {
    const VARYING: [Kind; 5] = [Kind::Option, Kind::Env, Kind::Seed, Kind::TestLevel, Kind::ProblemLevel];
    if let Some(native) = test.recipe.native() {
        let is_varying = test.recipe.mentions.iter().any(|mention| VARYING.contains(&mention.placeholder.kind));
        let has_conditions = native.args.iter().any(|args| args.words.conditions().next().is_some());
        if is_varying || has_conditions || selector.selection.tiers.reduced {
            return false;
        }
    }
    let mut conditions =
        test.params.0.iter().flat_map(|param| param.values.conditions()).chain(test.rows.0.conditions());
    let mut target_conditions = test.targets.iter().chain([&test.exclude_targets]).flat_map(|names| names.conditions());
    let mut overlays = test.overlays.iter().flat_map(|overlays| &overlays.items);
    (test.rows_from.is_none() || test.draw().is_some())
        && conditions.next().is_none()
        && target_conditions.next().is_none()
        && !overlays.any(|overlay| overlay.keys.get("targets").or(overlay.keys.get("exclude_targets")).is_some())
}

/// Whether an existing suite may have this test under other options, which its build or its own code can read.
fn may_come_back(id: &str, test: &Test, selector: Selector<'_>) -> bool {
    let Some(native) = test.recipe.native() else { return false };
    let manifest = selector.manifest;
    let is_configured = |backend: &Backend| {
        backend.mentions.iter().any(|it| matches!(it.placeholder.kind, Kind::Option | Kind::Env))
            || backend.defines.conditions().next().is_some()
    };
    let has_parameters = native.driver.has_paths_in_ids() && id.ends_with(']');
    manifest.backends.iter().any(is_configured) || has_parameters && manifest.options.iter().next().is_some()
}

/// Whether the id is of a suite file that exists, but that the manifest's `suites` has left out.
fn is_of_unloaded_suite(id: &str, selector: Selector<'_>) -> bool {
    let Some(root) = selector.manifest.known.as_ref().map(|known| known.span.folder()) else { return true };
    id.match_indices("::").map(|(end, _)| &id[..end]).any(|suite| {
        let exists = |suffix: &&str| selector.facts.file(&root.join([suite, suffix].concat())).is_ok();
        !selector.suites.suites.iter().any(|loaded| loaded.id == suite) && [".test.toml", ".toml"].iter().any(exists)
    })
}

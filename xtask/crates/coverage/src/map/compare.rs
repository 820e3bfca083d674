//! Compares a map with the checkout as it is now, and says for each case why it has to run.

use std::collections::HashMap;
use std::path::Path;

use xtask_base::Result;

use super::{Map, MappedBuild, MappedSource, Part};
use crate::build::{Build, is_source};
use crate::case_set::CaseSet;
use crate::checkout::{CaseInputs, Checkout, Hasher, read_source};
use crate::source::Outline;

/// Of one case. After a rebase there may be thousands.
const MOST_REASONS: usize = 10;

/// What the edits since the map mean for one case.
#[derive(Clone, Default)]
pub struct Effect {
    /// Empty if it is not affected.
    pub reasons: Vec<String>,
    /// Whether it has run one of the functions that were edited.
    pub is_direct: bool,
}

impl Effect {
    pub fn add(&mut self, reason: &str) {
        if self.reasons.len() < MOST_REASONS && self.reasons.iter().all(|known| known != reason) {
            self.reasons.push(reason.to_owned());
        }
    }
}

impl Map {
    /// One for each case of the checkout. `cache` is a folder of the tool's own.
    pub fn effects(&self, checkout: &Checkout, cache: &Path) -> Result<Vec<Effect>> {
        let mut hasher = Hasher::load(cache, checkout)?;
        let mut effects: Vec<Option<Effect>> = vec![None; checkout.cases.len()];
        for part in self.parts.iter().filter(|part| part.variant == checkout.variant) {
            let of_code = vec![Effect::default(); part.cases.len()];
            let mut comparison = Comparison { part, checkout, hasher: &mut hasher, of_code };
            comparison.compare_builds();
            let changed_files = comparison.changed_project_files();
            let places: HashMap<&str, usize> = part.cases.iter().map(|case| case.id.as_str()).zip(0..).collect();
            for ((id, inputs), effect) in checkout.cases.iter().zip(&mut effects) {
                // Of several runs that have a case, any that finds it affected is right.
                if let Some(&place) = places.get(id.as_str())
                    && effect.as_ref().is_none_or(|earlier| earlier.reasons.is_empty())
                {
                    *effect = Some(comparison.effect_on(place, inputs.as_ref(), &changed_files));
                }
            }
        }
        hasher.save()?;
        let why_absent = match self.parts.first() {
            Some(part) if self.parts.iter().all(|part| part.variant != checkout.variant) => {
                format!("the map is of the {} build, not of {}", part.variant, checkout.variant)
            }
            _ => "the map lacks it".to_owned(),
        };
        let absent = Effect { reasons: vec![why_absent], is_direct: false };
        Ok(effects.into_iter().map(|effect| effect.unwrap_or_else(|| absent.clone())).collect())
    }
}

struct Comparison<'c, 'n> {
    part: &'c Part,
    checkout: &'c Checkout,
    hasher: &'c mut Hasher<'n>,
    /// By a case's place in the map: what has changed in the builds that it used.
    of_code: Vec<Effect>,
}

impl Comparison<'_, '_> {
    fn affect(&mut self, cases: &str, reason: &str, is_direct: bool) {
        for place in CaseSet::from_text(cases, self.of_code.len()).places() {
            self.of_code[place].add(reason);
            self.of_code[place].is_direct |= is_direct;
        }
    }

    fn has_changed(&mut self, name: &str) -> bool {
        self.part.files.get(name) != Some(&self.hasher.of(&self.checkout.names.path_of(name)))
    }

    fn compare_builds(&mut self) {
        let (part, checkout) = (self.part, self.checkout);
        for (name, source) in &part.sources {
            self.compare_source(name, source);
        }
        // No selected case uses a build that is not there now.
        for (then, now) in checkout.builds.iter().filter_map(|now| Some((part.builds.get(&now.name)?, now))) {
            for reason in self.changes_of_build(then, now) {
                self.affect(&then.cases, &reason, false);
            }
        }
    }

    fn compare_source(&mut self, name: &str, then: &MappedSource) {
        let path = self.checkout.names.path_of(name);
        if self.hasher.of(&path) == then.hash {
            return;
        }
        let Some(text) = read_source(&path) else { return self.affect(&then.cases, &format!("{name} is gone"), false) };
        let now = Outline::of(&self.checkout.names.in_text(&text));
        if now.rest != then.rest || now.functions.len() != then.functions.len() {
            return self.affect(&then.cases, &format!("{name} changed outside the bodies of its functions"), false);
        }
        for (old, new) in then.functions.iter().zip(&now.functions).filter(|(old, new)| old.hash != new.hash) {
            let reason = format!("{} in {name} changed", new.name);
            match &old.cases {
                Some(cases) if new.is_contained => self.affect(cases, &reason, true),
                _ => self.affect(&then.cases, &format!("{reason}, and no counter tells who runs it"), false),
            }
        }
    }

    /// Those that reach every case that uses the build.
    fn changes_of_build(&mut self, then: &MappedBuild, now: &Build) -> Vec<String> {
        let (names, backend, mut changes) = (&self.checkout.names, &now.name, Vec::new());
        for name in &then.inputs {
            if self.has_changed(name) {
                changes.push(format!("{name} changed, which the build of {backend} reads"));
            }
        }
        for name in now.inputs.iter().map(|path| names.of(path)) {
            let is_known = self.part.sources.contains_key(&name) || then.inputs.contains(&name);
            // The system's headers differ with the optimisation, and follow from the project's own sources.
            if !is_known && !Path::new(&name).is_absolute() {
                changes.push(format!("{name} is new to the build of {backend}"));
            }
        }
        if self.hasher.of_settings(now) != then.settings {
            changes.push(format!("the compiler, flags or targets of {backend} changed"));
        }
        if let Some(symbol) = now.imports.difference(&then.imports).next() {
            changes.push(format!("{backend} now needs the symbol {symbol} to load"));
        }
        changes
    }

    /// Of the files that only a case without `inputs` depends on.
    fn changed_project_files(&mut self) -> Effect {
        let (part, checkout, mut changed) = (self.part, self.checkout, Effect::default());
        for name in &part.tree {
            if self.has_changed(name) {
                changed.add(&format!("{name} changed, and the test has no `inputs`"));
            }
        }
        for path in &checkout.tree {
            let name = checkout.names.of(path);
            let is_compiled = || is_source(path) && checkout.builds.iter().any(|build| build.inputs.contains(path));
            if !part.tree.contains(&name) && !part.sources.contains_key(&name) && !is_compiled() {
                changed.add(&format!("{name} is new, and the test has no `inputs`"));
            }
        }
        changed
    }

    /// `place` is in the map.
    fn effect_on(&mut self, place: usize, inputs: Option<&CaseInputs>, changed_files: &Effect) -> Effect {
        let (then, mut effect) = (&self.part.cases[place], self.of_code[place].clone());
        let Some(inputs) = inputs else {
            effect.add("what it reads cannot be known");
            return effect;
        };
        if let Some(doubt) = &then.doubt {
            effect.add(doubt);
        } else if self.hasher.of_case(inputs) != then.key {
            let mut names = inputs.files.iter().map(|path| self.checkout.names.of(path));
            match names.find(|name| self.has_changed(name)) {
                Some(name) => effect.add(&format!("{name} changed")),
                None => effect.add("its command, variables, files or assertions changed"),
            }
        }
        for build in inputs.builds.iter().map(|build| &self.checkout.builds[*build].name) {
            if !self.part.builds.contains_key(build) {
                effect.add(&format!("the map lacks the backend {build}"));
            }
        }
        if inputs.reads_tree {
            for reason in &changed_files.reasons {
                effect.add(reason);
            }
        }
        effect
    }
}

//! Which cases used an artifact that was built from an object.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::case_set::CaseSet;
use crate::checkout::Checkout;
use crate::counter::Gathered;

/// A build's place, and a target's place in that.
type Target = (usize, usize);

pub struct Reach {
    /// By build: the cases that use it.
    pub users: Vec<CaseSet>,
    /// By build: those of its users whose counts tell nothing of it. They may read its artifacts as files.
    pub blind_users: Vec<CaseSet>,
    /// By the folder of a target's objects: the cases that loaded the target, or one that is made from it.
    of_targets: HashMap<PathBuf, CaseSet>,
    /// The same folders of the programs that other targets are built with, and of all that those are made from.
    generators: HashSet<PathBuf>,
    /// The cases that may compile any header as they run.
    pub header_readers: CaseSet,
    /// Those of them that ran no counted code, and so may be there to read any source.
    pub source_readers: CaseSet,
}

impl Reach {
    /// `has_counters` is asked of the folder of a target's objects.
    pub fn of(checkout: &Checkout, gathered: &Gathered, has_counters: impl Fn(&Path) -> bool) -> Reach {
        let builds = &checkout.builds;
        let mut loaded: HashMap<&Path, CaseSet> = HashMap::new();
        for (notes, object) in &gathered.objects {
            for folder in notes.ancestors() {
                loaded.entry(folder).or_default().add(&object.loaded_by);
            }
        }
        let loaded_in = |folder: &Path| loaded.get(folder).cloned().unwrap_or_default();
        let counted = Vec::from_iter(builds.iter().map(|build| loaded_in(&build.folder)));
        let (mut users, mut blind_users) = (counted.clone(), vec![CaseSet::default(); builds.len()]);
        let (mut header_readers, mut source_readers) = (CaseSet::default(), CaseSet::default());
        for (place, (_, inputs)) in checkout.cases.iter().enumerate() {
            let Some(inputs) = inputs else { continue };
            if inputs.reads_sources {
                header_readers.insert(place);
                if !counted.iter().any(|cases| cases.contains(place)) {
                    source_readers.insert(place);
                }
            }
            for &build in &inputs.builds {
                users[build].insert(place);
                if inputs.reads_artifacts || !counted[build].contains(place) {
                    blind_users[build].insert(place);
                }
            }
        }

        let mut of_targets: HashMap<PathBuf, CaseSet> = HashMap::new();
        let (dependencies, mut programs) = (dependencies(checkout), HashSet::new());
        for (build_place, build) in builds.iter().enumerate() {
            for (place, target) in build.targets.iter().enumerate() {
                let mut cases = loaded_in(&target.objects);
                if target.is_loaded {
                    let is_seen = has_counters(&target.objects);
                    cases.add(if is_seen { &blind_users[build_place] } else { &users[build_place] });
                }
                for needed in with_dependencies((build_place, place), &dependencies) {
                    let other = &builds[needed.0].targets[needed.1];
                    of_targets.entry(other.objects.clone()).or_default().add(&cases);
                    if target.is_compiled && other.is_program && needed != (build_place, place) {
                        programs.insert(needed);
                    }
                }
            }
        }
        let parts = programs.into_iter().flat_map(|program| with_dependencies(program, &dependencies));
        let generators = parts.map(|(build, place)| builds[build].targets[place].objects.clone()).collect();
        Reach { users, blind_users, of_targets, generators, header_readers, source_readers }
    }

    /// What such an object's functions do while the build runs reaches cases that never run them.
    pub fn is_in_generator(&self, notes: &Path) -> bool {
        notes.ancestors().any(|folder| self.generators.contains(folder))
    }

    pub fn of_object(&self, build: usize, notes: &Path) -> &CaseSet {
        notes.ancestors().find_map(|folder| self.of_targets.get(folder)).unwrap_or(&self.users[build])
    }
}

/// What each target is made from, in its own build and in others.
fn dependencies(checkout: &Checkout) -> HashMap<Target, Vec<Target>> {
    let mut all = Vec::new();
    for (build_place, build) in checkout.builds.iter().enumerate() {
        all.extend(build.targets.iter().enumerate().map(|(place, target)| ((build_place, place), target)));
    }
    let mut dependencies = HashMap::new();
    for &((build, place), target) in &all {
        let mut needed = Vec::from_iter(target.dependencies.iter().map(|other| (build, *other)));
        for (other_place, other) in &all {
            if other_place.0 != build && other.link_name.as_ref().is_some_and(|name| target.link.contains(name)) {
                needed.push(*other_place);
            }
        }
        dependencies.insert((build, place), needed);
    }
    dependencies
}

fn with_dependencies(target: Target, dependencies: &HashMap<Target, Vec<Target>>) -> impl Iterator<Item = Target> {
    let (mut found, mut waiting) = (HashSet::from([target]), vec![target]);
    while let Some(next) = waiting.pop() {
        waiting.extend(dependencies[&next].iter().filter(|other| found.insert(**other)));
    }
    found.into_iter()
}

//! One run with `--coverage`: notes the checkout before the first case starts, and ends with the coverage and the map.

mod objects;
mod sources;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use xtask_base::{Environment, Result};

use self::objects::Object;
use self::sources::Source;
use crate::build::{is_header, is_source};
use crate::case_set::CaseSet;
use crate::changes::Base;
use crate::checkout::{Checkout, Hasher};
use crate::counter::{Counter, Gathered};
use crate::gcov::Gcov;
use crate::lines::{Coverage, FORMAT, Minimums};
use crate::map::{Map, MappedBuild, MappedCase, Part, Reach};

/// What the coverage is taken of.
pub struct Scope {
    /// Files, and folders of them.
    pub sources: HashSet<PathBuf>,
    /// Whether those are the backends' folders, to which the project's other files that they compile are added.
    pub is_default: bool,
    /// Nothing in it counts.
    pub work: PathBuf,
    pub base: Option<Base>,
    pub minimums: Minimums,
}

impl Scope {
    fn includes(&self, path: &Path) -> bool {
        let is_installed = || path.starts_with(&self.work) || path.iter().any(|part| part == "site-packages");
        self.sources.contains(path) || path.ancestors().any(|folder| self.sources.contains(folder)) && !is_installed()
    }
}

pub struct Measurement<'m> {
    checkout: &'m Checkout,
    scope: Scope,
    hasher: Hasher<'m>,
    objects: Vec<Object>,
    /// By build. One that has no counters needs none.
    gcovs: Vec<Option<Gcov>>,
    sources: BTreeMap<PathBuf, Source>,
    changed_lines: BTreeMap<PathBuf, BTreeSet<u32>>,
    /// Without its builds and sources so far.
    part: Part,
    jobs: usize,
}

impl<'m> Measurement<'m> {
    /// `cache` is a folder of the tool's own.
    pub fn begin(
        checkout: &'m Checkout,
        mut scope: Scope,
        environment: &Environment,
        cache: &Path,
        jobs: usize,
    ) -> Result<Self> {
        let (names, mut hasher) = (&checkout.names, Hasher::load(cache, checkout)?);
        let objects = objects::of_builds(&checkout.builds, jobs)?;
        let mut gcovs = Vec::new();
        for (place, build) in checkout.builds.iter().enumerate() {
            let has_counters = objects.iter().any(|object| object.build == place);
            gcovs.push(if has_counters { Some(Gcov::of(&build.compilers, environment)?) } else { None });
        }
        if scope.is_default {
            for build in &checkout.builds {
                let compiled = build.sources.keys().filter(|path| !is_header(path)).map(|path| build.original_of(path));
                scope.sources.extend(compiled.filter(|path| !path.starts_with(&scope.work)));
            }
        }
        let sources = sources::read(checkout, &objects, &scope, &mut hasher);

        let mut part = Part { variant: checkout.variant.clone(), ..Part::default() };
        let is_followed = |path: &&PathBuf| sources.get(*path).is_none_or(|source| !source.is_mapped());
        part.tree = checkout.tree.iter().filter(is_followed).map(|path| names.of(path)).collect();
        let of_builds = checkout.builds.iter().flat_map(|build| &build.inputs);
        let of_cases = checkout.cases.iter().filter_map(|(_, inputs)| inputs.as_ref()).flat_map(|it| &it.files);
        for path in HashSet::<&PathBuf>::from_iter(of_builds.chain(&checkout.tree).filter(is_followed).chain(of_cases))
        {
            part.files.insert(names.of(path), hasher.of(path));
        }
        for (id, inputs) in &checkout.cases {
            let key = inputs.as_ref().map(|inputs| hasher.of_case(inputs));
            let doubt = key.is_none().then(|| "it did not run, or what it reads cannot be known".to_owned());
            part.cases.push(MappedCase { id: id.clone(), key: key.unwrap_or_default(), doubt });
        }
        hasher.save()?;
        let is_wanted = |path: &Path| scope.includes(path) && (is_source(path) || sources.contains_key(path));
        let changed_lines = scope.base.as_ref().map(|base| base.changed_lines(&is_wanted)).transpose()?;
        let changed_lines = changed_lines.unwrap_or_default();
        Ok(Measurement { checkout, scope, hasher, objects, gcovs, sources, changed_lines, part, jobs })
    }

    /// The names of the builds in which nothing is counted.
    pub fn uncounted_builds(&self) -> impl Iterator<Item = &str> {
        let builds = self.checkout.builds.iter().zip(&self.gcovs);
        builds.filter(|(_, gcov)| gcov.is_none()).map(|(build, _)| build.name.as_str())
    }

    /// `doubts` has, for each case, why its counts are not those of a run that ended as expected.
    pub fn finish(mut self, counter: &Counter, doubts: Vec<Option<&str>>, scratch: &Path) -> Result<(Coverage, Map)> {
        let checkout = self.checkout;
        for (place, build) in checkout.builds.iter().enumerate() {
            let uses_it = |case: &usize| checkout.cases[*case].1.as_ref().is_none_or(|it| it.builds.contains(&place));
            counter.read_strays(&build.folder, &(0..checkout.cases.len()).filter(uses_it).collect());
        }
        let mut gathered = counter.finish()?;
        objects::drop_foreign_counts(&self.objects, &mut gathered);
        sources::add_counts(&mut self.sources, &self.objects, &gathered);
        let coverage = self.coverage(&gathered, scratch)?;
        self.note_doubts(&gathered, doubts);
        Ok((coverage, self.into_map(&gathered)))
    }

    fn coverage(&self, gathered: &Gathered, scratch: &Path) -> Result<Coverage> {
        let (names, scope) = (&self.checkout.names, &self.scope);
        let is_reported = |path: &Path| self.sources.get(path).is_some_and(|source| source.is_reported);
        let lines = objects::count_lines(self, gathered, &is_reported, scratch)?;
        let mut coverage = Coverage {
            format: FORMAT,
            cases: self.checkout.cases.iter().map(|(id, _)| id.clone()).collect(),
            base: scope.base.as_ref().map(|base| base.name.clone()),
            minimums: scope.minimums,
            ..Coverage::default()
        };
        for (path, lines) in lines {
            let file = self.sources[&path].covered(lines, self.changed_lines.get(&path).cloned().unwrap_or_default());
            if !file.lines.is_empty() {
                coverage.files.insert(names.of(&path), file);
            }
        }
        let uncounted =
            self.changed_lines.keys().filter(|path| self.sources.get(*path).is_none_or(Source::lacks_counters));
        coverage.uncounted_changes = uncounted.map(|path| names.of(path)).collect();
        Ok(coverage)
    }

    fn note_doubts(&mut self, gathered: &Gathered, doubts: Vec<Option<&str>>) {
        let (checkout, names) = (self.checkout, &self.checkout.names);
        // Nobody knows which version of such a file a case saw.
        let unsteady = BTreeSet::from_iter(self.hasher.unsteady());
        let unsteady_in_tree = unsteady.iter().find(|path| self.part.tree.contains(&names.of(path))).copied();
        for (place, (case, doubt)) in self.part.cases.iter_mut().zip(doubts).enumerate() {
            let Some(inputs) = &checkout.cases[place].1 else { continue };
            let named = inputs.files.iter().map(PathBuf::as_path).find(|path| unsteady.contains(path));
            case.doubt = if let Some(doubt) = doubt {
                Some(doubt.to_owned())
            } else if gathered.incomplete.contains(place) {
                Some("one of its processes did not write all its counts".to_owned())
            } else if inputs.builds.iter().any(|build| checkout.builds[*build].is_stale) {
                Some("a source was edited while the map's build ran".to_owned())
            } else {
                let edited = if inputs.reads_tree { named.or(unsteady_in_tree) } else { named };
                edited.map(|path| format!("{} changed during the map's run", names.of(path)))
            };
        }
    }

    fn into_map(mut self, gathered: &Gathered) -> Map {
        let (checkout, names) = (self.checkout, &self.checkout.names);
        let counted = self.objects.iter().filter(|object| !object.notes.functions.is_empty());
        let counted_folders = HashSet::<&Path>::from_iter(counted.flat_map(|object| object.path.ancestors()));
        let reach = Reach::of(checkout, gathered, |folder| counted_folders.contains(folder));
        let has_notes = HashSet::from_iter(self.objects.iter().map(|object| object.path.as_path()));
        for (path, source) in self.sources.iter().filter(|(_, source)| source.is_mapped()) {
            let name = names.of(path);
            self.part.sources.insert(name, source.mapped(&reach, &has_notes, is_header(path)));
        }
        for (place, build) in checkout.builds.iter().enumerate() {
            // Another build may read a source in some other way than by compiling it.
            let is_mapped = |path: &PathBuf| self.sources.get(path).is_some_and(|source| source.is_compiled_by(place));
            let others = Vec::from_iter(build.inputs.iter().filter(|path| !is_mapped(path)));
            for path in &others {
                self.part.files.entry(names.of(path)).or_insert_with(|| self.hasher.of(path));
            }
            let mapped_build = MappedBuild {
                settings: self.hasher.of_settings(build),
                inputs: others.into_iter().map(|path| names.of(path)).collect(),
                imports: build.imports.clone(),
                cases: CaseSet::to_text(&reach.users[place]),
            };
            self.part.builds.insert(build.name.clone(), mapped_build);
        }
        Map::of(self.part)
    }
}

//! For `--changed`: remembers what each passed case was made of, by content.

mod file_sets;
mod ingredients;
mod named_files;
mod portable;
mod project_files;
mod tree;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::files::{self, Stat};
use xtask_base::stamps::{self, Moment};
use xtask_base::{Area, Result, fingerprint};
use xtask_check::Status;
use xtask_model::{Case, History, Job, Pass, Record, Results};
use xtask_plan::Planner;

use self::file_sets::FileSets;
use self::ingredients::{Extent, ingredients_of_all};
pub use self::named_files::FileFinder;
pub use self::portable::inputs_of_cases;
pub use self::project_files::{Places, ProjectFiles};
pub use self::tree::Surroundings;
use self::tree::TreeHash;

/// What is kept of files between runs, so that they need not be read again.
#[derive(Default, Serialize, Deserialize)]
struct FileCache {
    /// Each holds only while the file's size, times and inode do.
    hashes: BTreeMap<PathBuf, (Stat, String)>,
    tree: TreeHash,
    /// The reports that runs have written, which are no files of the project.
    outputs: BTreeSet<PathBuf>,
}

/// Of one of the [`FileSets`].
struct Contents {
    hash: String,
    stats: Vec<(PathBuf, Option<Stat>)>,
}

/// What one case is made of.
struct Makeup {
    key: String,
    /// Places in [`Passes::contents`].
    places: Vec<usize>,
    /// It has no `inputs`, and so may read any file of the project.
    reads_tree: bool,
}

pub struct Passes<'p> {
    planner: &'p Planner<'p>,
    surroundings: Surroundings,
    /// Only if some case reads the tree.
    tree: Option<TreeHash>,
    cache: FileCache,
    has_new_hashes: bool,
    start: Moment,
    inherited: String,
    file_sets: FileSets,
    /// One for each of those.
    contents: Vec<Contents>,
    /// By id. It lacks a case about which something cannot be known.
    cases: HashMap<String, Makeup>,
}

impl<'p> Passes<'p> {
    pub fn load(planner: &'p Planner<'p>, mut surroundings: Surroundings) -> Result<Self> {
        let inherited = planner.facts.environment().steady_variables();
        let cache: FileCache = stamps::load(&planner.work.path(Area::Hashes)).unwrap_or_default();
        surroundings.places.outputs.extend(cache.outputs.iter().cloned());
        Ok(Passes {
            planner,
            surroundings,
            tree: None,
            cache,
            has_new_hashes: false,
            start: Moment::now(planner.work.root())?,
            inherited: fingerprint(&[&env!("CARGO_PKG_VERSION"), &inherited]),
            file_sets: FileSets::default(),
            contents: Vec::new(),
            cases: HashMap::new(),
        })
    }

    /// Call it before any case runs. A case about which something cannot be known is left out, and so always runs.
    pub fn note(&mut self, cases: &[Case<'_>], jobs: &[Option<Box<Job<'_>>>], threads: usize) -> Result<()> {
        let all = ingredients_of_all(self.planner, cases, jobs, Extent::Machine, threads)?;
        for (case, ingredients) in cases.iter().zip(all) {
            let Some(ingredients) = ingredients else { continue };
            let Some(places) = self.file_sets.places_of(&ingredients, self.planner) else { continue };
            self.read_new_sets();
            let contents = Vec::from_iter(places.iter().map(|place| self.contents[*place].hash.as_str()));
            let key = fingerprint(&[&self.inherited, &ingredients.key, &contents]);
            self.cases.insert(case.id.to_string(), Makeup { key, places, reads_tree: ingredients.reads_tree });
        }
        if self.cases.values().any(|makeup| makeup.reads_tree) {
            self.tree = Some(self.surroundings.hash(&self.cache.tree, self.start, threads)?);
        }
        Ok(())
    }

    /// The files and folders that the cases name, wherever they are.
    pub fn named_paths(&self) -> impl Iterator<Item = &Path> {
        self.file_sets.sets.iter().flatten().chain(&self.file_sets.input_folders).map(PathBuf::as_path)
    }

    pub fn hashes(&self) -> &BTreeMap<PathBuf, (Stat, String)> {
        &self.cache.hashes
    }

    fn read_new_sets(&mut self) {
        while let Some(set) = self.file_sets.sets.get(self.contents.len()) {
            let stats = Vec::from_iter(set.iter().map(|path| (path.clone(), Stat::of(path))));
            let mut describe = |path: &Path, stat| (self.hash_of(path, stat), files::is_executable(path));
            let hashes = Vec::from_iter(stats.iter().map(|(path, stat)| (path, stat.map(|it| describe(path, it)))));
            self.contents.push(Contents { hash: fingerprint(&[&hashes]), stats });
        }
    }

    fn hash_of(&mut self, path: &Path, stat: Stat) -> String {
        if let Some((_, hash)) = self.cache.hashes.get(path).filter(|(known, _)| *known == stat) {
            return hash.clone();
        }
        let hash = files::hash_of_regular(path).unwrap_or_else(|| fingerprint(&[&stat]));
        // A file could change again within the same tick of the clock, and keep its times.
        if !self.start.precedes_change_of(path) {
            self.cache.hashes.insert(path.to_owned(), (stat, hash.clone()));
            self.has_new_hashes = true;
        }
        hash
    }

    /// With those of the cases that it depends on, so that a change there reaches it too.
    fn key_of(&self, case: &Case<'_>) -> Option<String> {
        let whole_key = |makeup: &Makeup| match &self.tree {
            Some(tree) if makeup.reads_tree => files::short_hash([&*makeup.key, &tree.contents].concat()),
            _ => makeup.key.clone(),
        };
        let own = whole_key(self.cases.get(case.id.as_str())?);
        let others = case.predecessors().into_iter().filter_map(|id| self.cases.get(&id));
        Some(others.fold(own, |key, other| files::short_hash(key + &whole_key(other))))
    }

    /// The places of the cases that need not run. Each has a pass in `history`.
    pub fn unchanged(&self, cases: &[Case<'_>], history: &History) -> BTreeSet<usize> {
        let running = || cases.iter().enumerate().filter(|(_, case)| case.skip.is_none());
        let is_same = |case: &Case<'_>| {
            history
                .passes
                .get(case.id.as_str())
                .is_some_and(|pass| self.key_of(case).as_ref() == Some(&pass.key) && pass.can_be_read())
        };
        let mut unchanged: BTreeSet<usize> =
            running().filter(|(_, case)| is_same(case)).map(|(index, _)| index).collect();
        // A case that runs needs its reference, its set-up and the rest of its group to run too.
        loop {
            let changed = || running().filter(|(index, _)| !unchanged.contains(index)).map(|(_, case)| case);
            let (groups, needed): (HashSet<_>, HashSet<_>) =
                (changed().filter_map(Case::group).collect(), changed().flat_map(Case::companions).collect());
            let before = unchanged.len();
            unchanged.retain(|index| {
                !needed.contains(cases[*index].id.as_str())
                    && cases[*index].group().is_none_or(|group| !groups.contains(&group))
            });
            if unchanged.len() == before {
                return unchanged;
            }
        }
    }

    /// Remembers the cases that ran and ended as expected, and forgets the others that ran.
    pub fn save(&self, cases: &[Case<'_>], results: &Results, history: &mut History) -> Result<()> {
        // Nobody knows which version of a file that was edited meanwhile a case saw.
        let is_steady: Vec<bool> =
            self.contents.iter().map(|it| it.stats.iter().all(|(path, stat)| Stat::of(path) == *stat)).collect();
        let is_tree_steady = self.tree.as_ref().is_some_and(|tree| self.surroundings.is_as(tree));
        let is_sure = |makeup: &Makeup| {
            makeup.places.iter().all(|place| is_steady[*place]) && (is_tree_steady || !makeup.reads_tree)
        };
        let is_as_expected = |record: &Record| {
            let is_repeated_skip = record.status == Status::Skipped && record.repeat.is_some();
            record.has_ended_as_expected() && !is_repeated_skip
        };
        let with_found_cases = results.records.chunk_by(|_, next| next.found_in.is_some());
        for (case, records) in cases.iter().zip(with_found_cases).filter(|(_, records)| records[0].ran.is_some()) {
            // After a failure that belongs to no case, such as a teardown's, any of them may be at fault.
            let is_kept = records.iter().all(is_as_expected)
                && results.problems.is_empty()
                && self.cases.get(case.id.as_str()).is_some_and(is_sure);
            history.passes.remove(case.id.as_str());
            if is_kept && let Some(pass) = self.key_of(case).and_then(|key| Pass::new(key, records)) {
                history.passes.insert(case.id.to_string(), pass);
            }
        }
        self.save_cache()
    }

    fn save_cache(&self) -> Result<()> {
        let (path, outputs) = (self.planner.work.path(Area::Hashes), &self.surroundings.places.outputs);
        let has_news = self.has_new_hashes
            || self.tree.as_ref().is_some_and(|tree| *tree != self.cache.tree)
            || outputs.iter().any(|path| !self.cache.outputs.contains(path));
        if !has_news {
            return Ok(());
        }
        let mut stored: FileCache = stamps::load(&path).unwrap_or_default();
        if let Some(tree) = &self.tree {
            stored.tree = tree.clone();
        }
        stored.outputs.extend(outputs.iter().cloned());
        stored.hashes = self.cache.hashes.clone();
        stored.hashes.retain(|path, _| path.exists());
        stamps::save(&path, &stored)
    }
}

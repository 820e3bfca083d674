//! For `--changed`: remembers what each passed case was made of, by content.

mod named_files;
mod portable;
mod project_files;
mod tree;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_audit::libraries_loaded_by;
use xtask_base::files::{self, Stat};
use xtask_base::stamps::{self, Moment};
use xtask_base::{Area, Key, Result, fingerprint};
use xtask_check::Status;
use xtask_model::{Case, History, Job, Known, Pass, Record, Results};
use xtask_plan::Planner;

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

/// Some files, and the libraries that they load.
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
    /// For `--affected`, to which it is no matter what pytest or lit imports from outside the project.
    asks_only_for_edits: bool,
    /// Only if some case reads the tree.
    tree: Option<TreeHash>,
    /// Where a new file may come to match a glob of `inputs`.
    input_folders: BTreeSet<PathBuf>,
    cache: FileCache,
    has_new_hashes: bool,
    start: Moment,
    inherited: String,
    key: Key,
    contents: Vec<Contents>,
    /// By a file, and the loader's path.
    places: HashMap<(PathBuf, String), usize>,
    /// The same for a glob of `inputs`, unless it matches nothing.
    input_places: HashMap<((PathBuf, String), String), Option<usize>>,
    file_finder: FileFinder,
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
            asks_only_for_edits: false,
            tree: None,
            input_folders: BTreeSet::new(),
            cache,
            has_new_hashes: false,
            start: Moment::now(planner.work.root())?,
            inherited: fingerprint(&[&env!("CARGO_PKG_VERSION"), &inherited]),
            key: Key::ignoring(&planner.run_dir),
            contents: Vec::new(),
            places: HashMap::new(),
            input_places: HashMap::new(),
            file_finder: FileFinder::default(),
            cases: HashMap::new(),
        })
    }

    /// A case about which something cannot be known is left out, and so always runs.
    pub fn note(&mut self, case: &Case<'_>, job: &Job<'_>) {
        let planner = self.planner;
        let has_hidden_inputs = job.native.as_ref().is_some_and(|native| native.driver.has_hidden_inputs());
        // A collated case is run for its files. A program whose found cases are filtered tells of only some.
        let is_covered_by_tree = has_hidden_inputs && self.asks_only_for_edits;
        if has_hidden_inputs && !job.process.declares_inputs && !is_covered_by_tree
            || planner.selection.filters_within(case).is_some()
            || job.collate.as_ref().is_some_and(|folder| !folder.starts_with(&planner.run_dir))
        {
            return;
        }
        let library_path = job.process.variable("LD_LIBRARY_PATH", planner.facts.environment()).unwrap_or_default();
        let (mut paths, mut places, mut reads_tree) = (BTreeSet::new(), Vec::new(), false);
        for process in job.fixtures.iter().map(|fixture| &fixture.process).chain([&job.process]) {
            let named = self.file_finder.named_by(process, planner);
            let inputs = process.inputs.iter().map(|glob| self.place_of_input(glob, library_path));
            match inputs.collect::<Option<Vec<usize>>>() {
                Some(inputs) if process.declares_inputs || !named.has_folder || is_covered_by_tree => {
                    places.extend(inputs)
                }
                _ => return,
            }
            // A test's `inputs` speak for its fixtures too.
            reads_tree |= !process.declares_inputs && !job.process.declares_inputs;
            for glob in process.remote.iter().flat_map(|remote| &remote.push) {
                let Some(place) = self.place_of_input(glob, library_path) else { return };
                places.push(place);
            }
            paths.extend(named.files);
            paths.extend(process.stage.iter().flat_map(|stage| &stage.links).map(|(_, original)| original.clone()));
        }
        let checks = job.expectation.files.iter().map(|(_, check)| check).chain([&job.expectation.log]);
        paths.extend(checks.filter_map(|check| Some(check.snapshot.as_ref()?.path.clone())));
        paths.extend(job.expectation.comparison.iter().flat_map(|comparison| comparison.golden_files()));
        let sized = job.expectation.metrics.iter().flat_map(|metrics| metrics.sized_files());
        paths.extend(sized.filter(|file| !file.starts_with(&planner.run_dir)).cloned());
        paths.extend(job.artifacts.iter().chain(&job.libraries).cloned());
        if let Some(native) = &job.native {
            paths.extend(native.driver.inputs_of(native.test));
        }
        // What is asked of found cases is in no job, but in the suite and in the known file.
        if reads_tree || job.found.is_some() {
            paths.insert(case.test.name.span.source.path.clone());
        }
        if let (Some(_), Some(folder)) = (&job.found, &planner.manifest.known) {
            paths.insert(Known::path(folder, case.target.map(|target| target.name.as_str())));
        }
        places.extend(paths.into_iter().map(|path| self.place_of(path, library_path)));
        let detail = case.native().map(|test| test.detail.to_string());
        let contents: Vec<&str> = places.iter().map(|place| self.contents[*place].hash.as_str()).collect();
        self.key.add(&[&self.inherited, &job.process, &job.fixtures, &job.expectation, &detail, &contents]);
        self.cases.insert(case.id.to_string(), Makeup { key: self.key.finish(), places, reads_tree });
    }

    /// Call it when all cases have been noted, and before any runs.
    pub fn read_tree(&mut self, threads: usize) -> Result<()> {
        if self.cases.values().any(|makeup| makeup.reads_tree) {
            self.tree = Some(self.surroundings.hash(&self.cache.tree, self.start, threads)?);
        }
        Ok(())
    }

    /// The files and folders that the cases name, wherever they are.
    pub fn named_paths(&self) -> impl Iterator<Item = &Path> {
        let files = self.contents.iter().flat_map(|contents| &contents.stats).map(|(path, _)| path);
        files.chain(&self.input_folders).map(PathBuf::as_path)
    }

    pub fn hashes(&self) -> &BTreeMap<PathBuf, (Stat, String)> {
        &self.cache.hashes
    }

    fn place_of(&mut self, path: PathBuf, library_path: &str) -> usize {
        let key = (path, library_path.to_owned());
        if let Some(place) = self.places.get(&key) {
            return *place;
        }
        let place = self.add_contents(vec![key.0.clone()], library_path);
        *self.places.entry(key).or_insert(place)
    }

    fn place_of_input(&mut self, input: &(PathBuf, String), library_path: &str) -> Option<usize> {
        let key = (input.clone(), library_path.to_owned());
        if let Some(place) = self.input_places.get(&key) {
            return *place;
        }
        let work_dir = self.planner.work.root();
        let is_ours = |folder: &Path| folder == work_dir || folder.ends_with(".git");
        let found = files::files_of_input(&input.0, &input.1, is_ours);
        let root = &self.surroundings.places.root;
        let folders = found.iter().filter_map(|file| file.parent()).filter(|folder| !folder.starts_with(root));
        self.input_folders.extend(folders.map(Path::to_owned));
        let place = (!found.is_empty()).then(|| self.add_contents(found, library_path));
        *self.input_places.entry(key).or_insert(place)
    }

    fn add_contents(&mut self, paths: Vec<PathBuf>, library_path: &str) -> usize {
        let folders = Vec::from_iter(std::env::split_paths(library_path));
        let mut all = BTreeSet::from_iter(paths.iter().flat_map(|path| libraries_loaded_by(path, &folders)));
        all.extend(paths);
        let stats: Vec<_> = all.into_iter().map(|path| (path.clone(), Stat::of(&path))).collect();
        let mut describe = |path: &Path, stat| (self.hash_of(path, stat), files::is_executable(path));
        let hashes: Vec<_> = stats.iter().map(|(path, stat)| (path, stat.map(|stat| describe(path, stat)))).collect();
        self.contents.push(Contents { hash: fingerprint(&[&hashes]), stats });
        self.contents.len() - 1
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

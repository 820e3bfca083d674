//! For `--changed`: remembers what each passed case was made of, by content.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::audit::libraries_loaded_by;
use crate::error::Result;
use crate::files;
use crate::load::which;
use crate::plan::{Job, Planner, Process};
use crate::prepare::stamps::{self, Moment};
use crate::select::Case;
use crate::sys::Stat;

/// A shell changes these without anybody meaning anything by it.
pub const VOLATILE_VARIABLES: [&str; 4] = ["_", "PWD", "OLDPWD", "SHLVL"];

/// Only a cache: one that cannot be read counts as none.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    /// Each holds only while the file's size, times and inode do.
    hashes: BTreeMap<PathBuf, (Stat, String)>,
    keys: BTreeMap<String, String>,
}

/// A file, and the libraries that it loads.
struct Contents {
    hash: String,
    stats: Vec<(PathBuf, Option<Stat>)>,
}

/// Which files words stand for, in one folder and with one PATH.
struct Names {
    /// Most words are no file, and listing these folders once is cheaper than asking for each.
    present: HashSet<OsString>,
    files: HashMap<String, Vec<PathBuf>>,
}

impl Names {
    fn of(cwd: &Path, path: &str) -> Names {
        let entries = std::env::split_paths(path)
            .map(|folder| cwd.join(folder))
            .chain([cwd.to_owned()])
            .flat_map(|folder| folder.read_dir());
        Names { present: entries.flatten().flatten().map(|entry| entry.file_name()).collect(), files: HashMap::new() }
    }

    fn files(&mut self, word: &str, cwd: &Path, path: &str) -> &[PathBuf] {
        if !word.contains('/') && !self.present.contains(OsStr::new(word)) {
            return &[];
        }
        self.files.entry(word.to_owned()).or_insert_with(|| {
            [Some(files::resolve(cwd, word)), which(word, path.as_ref(), cwd)]
                .into_iter()
                .flatten()
                .filter(|file| file.is_file())
                .collect()
        })
    }
}

pub struct Passes<'p> {
    planner: &'p Planner<'p>,
    memory: Memory,
    start: Moment,
    inherited: String,
    contents: Vec<Contents>,
    /// By a file, and the loader's path.
    places: HashMap<(PathBuf, String), usize>,
    /// By the folder that words start from, and PATH.
    surroundings: HashMap<(PathBuf, String), Names>,
    /// Each case's key and its places in `contents`, unless something about it cannot be known.
    cases: HashMap<String, (String, Vec<usize>)>,
}

impl<'p> Passes<'p> {
    pub fn load(planner: &'p Planner<'p>) -> Result<Self> {
        let variables = planner.facts.environment().variables.iter();
        let inherited: Vec<_> = variables.filter(|(name, _)| !VOLATILE_VARIABLES.iter().any(|it| name == it)).collect();
        Ok(Passes {
            planner,
            memory: stamps::load(&planner.work_dir.join("passes.json")).unwrap_or_default(),
            start: Moment::now(&planner.work_dir)?,
            inherited: files::short_hash(format!("{} {inherited:?}", env!("CARGO_PKG_VERSION"))),
            contents: Vec::new(),
            places: HashMap::new(),
            surroundings: HashMap::new(),
            cases: HashMap::new(),
        })
    }

    pub fn note(&mut self, case: &Case<'_>, job: &Job<'_>) {
        // What Python imports cannot be known, and a collated case is run for its files.
        let is_unsure =
            job.native.as_ref().is_some_and(|native| native.session.is_some()) && job.process.inputs.is_empty();
        if is_unsure || job.collate.as_ref().is_some_and(|folder| !folder.starts_with(&self.planner.run_dir)) {
            return;
        }
        let processes = job.fixtures.iter().map(|fixture| &fixture.process).chain([&job.process]);
        let mut paths: BTreeSet<PathBuf> = processes.flat_map(|process| self.files_of(process)).collect();
        let checks = job.expectation.files.iter().map(|(_, check)| check).chain([&job.expectation.log]);
        paths.extend(checks.filter_map(|check| Some(check.snapshot.as_ref()?.path.clone())));
        paths.extend(
            job.artifacts.iter().cloned().chain(case.native().and_then(|test| Some(test.file.as_ref()?.into()))),
        );

        let library_path = self.variable(&job.process, "LD_LIBRARY_PATH");
        let places: Vec<usize> = paths.into_iter().map(|path| self.place_of(path, &library_path)).collect();
        let mut described = format!("{} {:?} {:?} {:?}", self.inherited, job.process, job.fixtures, job.expectation);
        described.extend(case.native().map(|test| test.detail.to_string()));
        described.extend(places.iter().map(|place| self.contents[*place].hash.as_str()));
        let run = self.planner.run_dir.to_string_lossy();
        self.cases.insert(case.id.clone(), (files::short_hash(described.replace(run.as_ref(), "")), places));
    }

    fn variable(&self, process: &Process, name: &str) -> String {
        process
            .env
            .get(name)
            .map(String::as_str)
            .or_else(|| self.planner.facts.environment().get(name))
            .unwrap_or_default()
            .to_owned()
    }

    /// Its declared inputs, and every file that its commands or variables name.
    fn files_of(&mut self, process: &Process) -> Vec<PathBuf> {
        let (path, planner) = (self.variable(process, "PATH"), self.planner);
        let mut found = Vec::new();
        // A case's own folder does not exist yet, so one listing serves all that run in theirs.
        let cwd = if process.cwd.starts_with(&planner.run_dir) { &planner.run_dir } else { &process.cwd };
        let cwd = process.stage.as_ref().map_or(cwd.clone(), |stage| stage.original_of(&process.cwd));
        let names = self.surroundings.entry((cwd.clone(), path.clone())).or_insert_with(|| Names::of(&cwd, &path));
        let mut name = |word: &str, is_wanted: fn(&Path) -> bool| {
            if !Path::new(word).starts_with(&planner.run_dir) {
                found.extend(names.files(word, &cwd, &path).iter().filter(|file| is_wanted(file)).cloned());
            }
        };
        // A script's words may as well be files that it writes, so only its programs count.
        let is_program = |file: &Path| {
            file.extension().is_some_and(|it| it == "py" || it == "sh" || it == "so") || crate::sys::is_executable(file)
        };
        for word in process.steps.iter().flatten() {
            name(word, |_| true);
            let parts = word
                .split(|c: char| c.is_whitespace() || "\"'`;|&<>()=:,".contains(c))
                .filter(|part| part.len() < word.len());
            parts.for_each(|part| name(part.trim_start_matches("$XTASK_HERE/"), is_program));
        }
        let values = process.env.iter().filter(|(variable, value)| value.contains('/') && !variable.ends_with("PATH"));
        values.for_each(|(_, value)| name(value, is_program));

        let is_ours = |folder: &Path| folder == planner.work_dir || folder.ends_with(".git");
        let matched =
            process.inputs.iter().flat_map(|(base, glob)| files::glob(base, glob, true, is_ours).unwrap_or_default());
        let below = matched.flat_map(|start| {
            WalkDir::new(start)
                .follow_links(true)
                .into_iter()
                .filter_entry(move |entry| !is_ours(entry.path()))
                .flatten()
        });
        found.extend(below.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path));
        found.extend(process.stage.iter().flat_map(|stage| &stage.links).map(|(_, original)| original.clone()));
        found
    }

    fn place_of(&mut self, path: PathBuf, library_path: &str) -> usize {
        let key = (path, library_path.to_owned());
        if let Some(place) = self.places.get(&key) {
            return *place;
        }
        let loaded = libraries_loaded_by(&key.0, &Vec::from_iter(std::env::split_paths(library_path)));
        let stats: Vec<_> =
            [key.0.clone()].into_iter().chain(loaded).map(|path| (path.clone(), Stat::of(&path))).collect();
        let hashes: Vec<_> =
            stats.iter().map(|(path, stat)| (path, stat.map(|stat| self.hash_of(path, stat)))).collect();
        self.contents.push(Contents { hash: files::short_hash(format!("{hashes:?}")), stats });
        *self.places.entry(key).or_insert(self.contents.len() - 1)
    }

    fn hash_of(&mut self, path: &Path, stat: Stat) -> String {
        if let Some((_, hash)) = self.memory.hashes.get(path).filter(|(known, _)| *known == stat) {
            return hash.clone();
        }
        let hash = path
            .is_file()
            .then(|| files::sha256(path).ok())
            .flatten()
            .map_or_else(|| format!("{stat:?}"), |(_, hash)| hash);
        // A file could change again within the same tick of the clock, and keep its times.
        if !self.start.precedes_change_of(path) {
            self.memory.hashes.insert(path.to_owned(), (stat, hash.clone()));
        }
        hash
    }

    /// With those of the cases that it depends on, so that a change there reaches it too.
    fn key_of(&self, case: &Case<'_>) -> Option<String> {
        let others = case.predecessors().into_iter().filter_map(|id| self.cases.get(&id));
        Some(others.fold(self.cases.get(&case.id)?.0.clone(), |key, (other, _)| files::short_hash(key + other)))
    }

    /// The places of the cases that need not run.
    pub fn unchanged(&self, cases: &[Case<'_>]) -> HashSet<usize> {
        let running = || cases.iter().enumerate().filter(|(_, case)| case.skip.is_none());
        let is_same =
            |case: &Case<'_>| self.key_of(case).is_some_and(|key| self.memory.keys.get(&case.id) == Some(&key));
        let mut unchanged: HashSet<usize> =
            running().filter(|(_, case)| is_same(case)).map(|(index, _)| index).collect();
        // A case that runs needs its reference, its set-up and the rest of its group to run too.
        loop {
            let changed = || running().filter(|(index, _)| !unchanged.contains(index)).map(|(_, case)| case);
            let (groups, needed): (HashSet<_>, HashSet<_>) =
                (changed().filter_map(Case::group).collect(), changed().flat_map(Case::companions).collect());
            let before = unchanged.len();
            unchanged.retain(|index| {
                !needed.contains(&cases[*index].id)
                    && cases[*index].group().is_none_or(|group| !groups.contains(&group))
            });
            if unchanged.len() == before {
                return unchanged;
            }
        }
    }

    /// `verdicts` are those of the cases that ran: whether each passed outright.
    pub fn save<'c>(self, verdicts: impl Iterator<Item = (&'c Case<'c>, bool)>) -> Result<()> {
        // Nobody knows which version of a file that was edited meanwhile a case saw.
        let is_steady: Vec<bool> =
            self.contents.iter().map(|it| it.stats.iter().all(|(path, stat)| Stat::of(path) == *stat)).collect();
        let updates: Vec<_> = (verdicts.map(|(case, has_passed)| {
            let is_sure =
                self.cases.get(&case.id).is_some_and(|(_, places)| places.iter().all(|place| is_steady[*place]));
            (&case.id, self.key_of(case).filter(|_| has_passed && is_sure))
        }))
        .collect();
        if updates.is_empty() {
            return Ok(());
        }
        // Another run may have learnt of failures since this one started.
        let path = self.planner.work_dir.join("passes.json");
        let _turn = std::fs::File::open(&self.planner.work_dir).inspect(|folder| drop(folder.lock()));
        let mut keys = stamps::load::<Memory>(&path).unwrap_or_default().keys;
        for (id, key) in updates {
            keys.remove(id);
            keys.extend(key.map(|key| (id.clone(), key)));
        }
        let hashes = self.memory.hashes.into_iter().filter(|(path, _)| path.exists()).collect();
        stamps::save(&path, &Memory { hashes, keys })
    }
}

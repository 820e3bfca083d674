//! A checkout and its builds as they are now, which a map is drawn from or compared with.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Stat};
use xtask_base::stamps::{self, Moment};
use xtask_base::{Key, Result, fingerprint};

use crate::build::Build;
use crate::names::Names;

/// A larger file counts by its size and date, so that a run does not start by reading models.
const LARGEST_READ: u64 = 256 << 20;
const ABSENT: &str = "absent";

/// What one case is made of, apart from compiled code.
pub struct CaseInputs {
    /// A hash of its commands, its variables and its assertions.
    pub key: String,
    /// The files that it names, and the libraries that they load.
    pub files: Vec<PathBuf>,
    /// It has no `inputs`, and so may read any file of the project.
    pub reads_tree: bool,
    /// It looks at an artifact as a file, as `size` does.
    pub reads_artifacts: bool,
    /// It may compile or read sources without naming them, as a script or a pytest test without `inputs` may.
    pub reads_sources: bool,
    /// Places among the builds.
    pub builds: Vec<usize>,
}

pub struct Checkout {
    pub names: Names,
    /// The ordinary variant, such as `debug`.
    pub variant: String,
    pub builds: Vec<Build>,
    /// The project's files, less its suites.
    pub tree: BTreeSet<PathBuf>,
    /// Its files count by their size and date, as large ones do.
    pub datasets: PathBuf,
    /// Each selected case's id, and its inputs if they can be known.
    pub cases: Vec<(String, Option<CaseInputs>)>,
}

/// Hashes files by content, and reads none again while its size, times and inode stay the same.
pub(crate) struct Hasher<'n> {
    names: &'n Names,
    datasets: &'n Path,
    path: PathBuf,
    start: Moment,
    stored: BTreeMap<String, (Stat, String)>,
    has_news: bool,
    seen: HashMap<PathBuf, (Option<Stat>, String)>,
}

impl<'n> Hasher<'n> {
    pub fn load(folder: &Path, Checkout { names, datasets, .. }: &'n Checkout) -> Result<Self> {
        files::create_dir(folder)?;
        let (path, start) = (folder.join("hashes.json"), Moment::now(folder)?);
        let stored = stamps::load(&path).unwrap_or_default();
        Ok(Hasher { names, datasets, path, start, stored, has_news: false, seen: HashMap::new() })
    }

    pub fn of(&mut self, path: &Path) -> String {
        if let Some((_, hash)) = self.seen.get(path) {
            return hash.clone();
        }
        let (stat, name) = (Stat::of(path), files::path_text(path));
        let hash = match (stat, self.stored.get(&name)) {
            (None, _) => ABSENT.to_owned(),
            (Some(stat), Some((known, hash))) if *known == stat => hash.clone(),
            (Some(stat), _) => {
                let hash = self.read(path, stat);
                // A file could change again within the same tick of the clock, and keep its times.
                if self.start.follows(stat) {
                    self.stored.insert(name, (stat, hash.clone()));
                    self.has_news = true;
                }
                hash
            }
        };
        self.seen.insert(path.to_owned(), (stat, hash.clone()));
        hash
    }

    fn read(&self, path: &Path, stat: Stat) -> String {
        if path.is_dir() {
            // A Python environment's packages have their versions in their names.
            let names = files::entries(path).map(|entry| files::name_of(&entry)).filter(|name| name != "__pycache__");
            return fingerprint(&[&Vec::from_iter(BTreeSet::from_iter(names))]);
        }
        let is_read = stat.size <= LARGEST_READ && path.is_file() && !path.starts_with(self.datasets);
        let bytes = if is_read { std::fs::read(path).ok() } else { None };
        let contents = match bytes.as_deref().map(|bytes| (bytes, str::from_utf8(bytes))) {
            // A generated file may have the checkout's path in it.
            Some((_, Ok(text))) => files::short_hash(self.names.in_text(text).as_bytes()),
            Some((bytes, Err(_))) => files::short_hash(bytes),
            None => fingerprint(&[&stat.size, &stat.modified]),
        };
        fingerprint(&[&contents, &files::is_executable(path)])
    }

    /// The case's key together with the contents of its files.
    pub fn of_case(&mut self, inputs: &CaseInputs) -> String {
        let named = BTreeMap::from_iter(inputs.files.iter().map(|path| (self.names.of(path), self.of(path))));
        let mut key = Key::default();
        key.add(&[&inputs.key, &named]);
        key.finish()
    }

    pub fn of_settings(&self, build: &Build) -> String {
        fingerprint(&[&Vec::from_iter(build.settings.iter().map(|line| self.names.in_text(line).into_owned()))])
    }

    /// The files that have changed since they were hashed.
    pub fn unsteady(&self) -> impl Iterator<Item = &Path> {
        self.seen.iter().filter(|(path, (stat, _))| Stat::of(path) != *stat).map(|(path, _)| path.as_path())
    }

    pub fn save(&mut self) -> Result<()> {
        if !self.has_news {
            return Ok(());
        }
        self.stored.retain(|path, _| Path::new(path).exists());
        stamps::save(&self.path, &self.stored)
    }
}

/// A source's text, whatever its encoding. Each byte of a file that is not UTF-8 stays a character of its own.
pub(crate) fn read_source(path: &Path) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    let bytes = files::without_bom(&bytes);
    Some(str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(|byte| char::from(*byte)).collect(), str::to_owned))
}

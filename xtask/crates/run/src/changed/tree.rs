//! One hash of all that a case without `inputs` may read.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::files::{self, Stat};
use xtask_base::stamps::{self, Moment};
use xtask_base::{Area, Key, Result, fingerprint, workers};
use xtask_process::ask_git;

use super::project_files::{Places, ProjectFiles};

/// A larger file counts by its size and times, so that a run does not start by reading models.
const LARGEST_READ: u64 = 64 << 20;

/// The project, less the files that count for a case in some other way.
pub struct Surroundings {
    pub places: Places,
    /// Suites, and what only a compiler reads.
    pub counted_elsewhere: HashSet<PathBuf>,
    /// The folder of known results.
    pub known: Option<PathBuf>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeHash {
    /// Of the files' sizes, times and inodes. While it holds, so does `contents`.
    stats: String,
    pub contents: String,
    /// A file that changed just before it was read could change again within that tick of the clock, and keep its times.
    is_settled: bool,
}

type Hashes = BTreeMap<String, (Stat, String)>;

impl Surroundings {
    pub fn files(&self) -> BTreeMap<PathBuf, Stat> {
        let is_known_file = |path: &Path| {
            self.known.is_some() && path.parent() == self.known.as_deref() && path.extension() == Some("toml".as_ref())
        };
        let mut files = ProjectFiles::read(&self.places).files;
        files.retain(|path, _| !self.counted_elsewhere.contains(path) && !is_known_file(path));
        files
    }

    pub fn hash(&self, earlier: &TreeHash, start: Moment, threads: usize) -> Result<TreeHash> {
        let files = self.files();
        let stats = hash_of_stats(&files);
        if earlier.is_settled && stats == earlier.stats {
            return Ok(earlier.clone());
        }
        let store = self.places.work.path(Area::Sources);
        let stored: Hashes = stamps::load(&store).unwrap_or_default();
        let sources = self.sources_by_git();
        let is_read = |path: &Path, stat: &Stat| {
            stat.size <= LARGEST_READ
                && !path.starts_with(&self.places.datasets)
                && sources.as_ref().is_none_or(|sources| sources.contains(path))
        };
        let hash_of = |(path, stat): (&PathBuf, &Stat)| {
            let name = files::path_text(path);
            let hash = match stored.get(&name) {
                _ if !is_read(path, stat) => None,
                Some((known, hash)) if known == stat => Some(hash.clone()),
                _ => files::sha256(path).ok().map(|(_, hash)| fingerprint(&[&hash, &files::is_executable(path)])),
            };
            Ok((name, *stat, hash))
        };
        let (mut key, mut hashes, mut is_settled) = (Key::default(), Hashes::new(), true);
        for (name, stat, hash) in workers::map(files.iter().collect(), threads, hash_of)? {
            is_settled &= start.follows(stat);
            match hash {
                Some(hash) => {
                    key.add(&[&name, &hash]);
                    if start.follows(stat) {
                        hashes.insert(name, (stat, hash));
                    }
                }
                None => key.add(&[&name, &stat]),
            }
        }
        stamps::save(&store, &hashes)?;
        Ok(TreeHash { stats, contents: key.finish(), is_settled })
    }

    pub fn is_as(&self, hash: &TreeHash) -> bool {
        hash_of_stats(&self.files()) == hash.stats
    }

    /// The files that git tracks or would add, if this is a checkout.
    fn sources_by_git(&self) -> Option<HashSet<PathBuf>> {
        let root = &self.places.root;
        root.ancestors().find(|folder| folder.join(".git").exists())?;
        let listing = ask_git(root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).ok()?;
        Some(listing.split_terminator('\0').map(|path| root.join(path)).collect())
    }
}

fn hash_of_stats(files: &BTreeMap<PathBuf, Stat>) -> String {
    let mut key = Key::default();
    for (path, stat) in files {
        key.add(&[path, stat]);
    }
    key.finish()
}

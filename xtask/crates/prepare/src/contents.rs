//! Files known by their contents, for those that an always-run step may write again unchanged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::files::{self, Stat};
use xtask_base::stamps::Moment;

/// Whether the kernel makes the file up, so that it is no input of a build.
pub fn is_virtual(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contents(BTreeMap<PathBuf, Hashed>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Hashed {
    /// While it holds, so does the hash. None for a file so new that it could change and keep its times.
    stat: Option<Stat>,
    /// None for a file that cannot be read.
    hash: Option<String>,
}

impl Hashed {
    fn of(path: &Path, start: Moment) -> Hashed {
        let stat = if start.precedes_change_of(path) { None } else { Stat::of(path) };
        Hashed { stat, hash: files::hash_of_regular(path) }
    }

    fn has_same_stat(&self, path: &Path) -> bool {
        self.stat.is_some() && self.stat == Stat::of(path)
    }
}

impl Contents {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    /// These files as they are now. What `self` knows of one saves reading it.
    pub fn retake<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>, start: Moment) -> Contents {
        let mut contents = BTreeMap::new();
        for path in paths {
            let hashed = match self.0.get(path) {
                Some(known) if known.has_same_stat(path) => known.clone(),
                _ => Hashed::of(path, start),
            };
            contents.insert(path.clone(), hashed);
        }
        Contents(contents)
    }

    pub fn has_changed(&self, path: &Path) -> bool {
        self.0.get(path).is_some_and(|known| !known.has_same_stat(path) && known.hash != files::hash_of_regular(path))
    }

    pub fn are_current(&self) -> bool {
        self.first_changed().is_none()
    }

    pub fn first_changed(&self) -> Option<&Path> {
        self.0.keys().map(PathBuf::as_path).find(|path| self.has_changed(path))
    }

    /// Notes the new times of files that were only touched, so that they are not read again. Says whether any was.
    pub fn note_touched(&mut self, start: Moment) -> bool {
        let mut is_updated = false;
        for (path, known) in &mut self.0 {
            if !known.has_same_stat(path) {
                let now = Hashed::of(path, start);
                if now.hash == known.hash && now.stat != known.stat {
                    *known = now;
                    is_updated = true;
                }
            }
        }
        is_updated
    }
}

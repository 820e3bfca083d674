//! Notices files that come to match one of a project's globs, or cease to.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::WorkDir;
use xtask_base::files::{self, Walk};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Glob {
    pub pattern: PathBuf,
    pub is_recursive: bool,
    pub follows_links: bool,
}

impl Glob {
    /// At least what CMake finds, since only the last part of the pattern is compared.
    pub fn matches(&self, work: &WorkDir) -> Vec<PathBuf> {
        // A folder that exists is meant literally, whatever characters the checkout's path has.
        let is_start = |folder: &&Path| !files::is_glob(&folder.to_string_lossy()) || folder.is_dir();
        let Some(start) = self.pattern.ancestors().skip(1).find(is_start) else { return Vec::new() };
        let depth = self.pattern.components().count() - start.components().count();
        let name = glob::Pattern::new(&files::name_of(&self.pattern)).ok();
        let mut walk = Walk::new(start).max_depth(if self.is_recursive { usize::MAX } else { depth });
        if self.follows_links {
            walk = walk.follow_links();
        }
        let is_busy =
            |folder: &Path| folder == work.root() || folder.ends_with(".git") || folder.ends_with("__pycache__");
        let mut found = Vec::new();
        for entry in walk.without_folders(is_busy).entries().flatten().skip(1) {
            if name.as_ref().is_none_or(|name| name.matches(&entry.file_name().to_string_lossy())) {
                found.push(entry.into_path());
            }
        }
        found
    }
}

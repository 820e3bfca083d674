//! The work folder, `target/xtask` unless `XTASK_OUT_DIR` says otherwise. Only this file knows what is in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::diagnostics::Result;
use crate::environment::Environment;
use crate::files::{create_ignored_dir, is_own_dir, mark_as_own, remove};
use crate::stamps::CLOCK_NAME;

/// A file or folder at the top of the work folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    Backends,
    Bisect,
    Cargo,
    Clock,
    Collate,
    Coverage,
    Dist,
    Failures,
    Hashes,
    History,
    HistoryLock,
    Holds,
    Launchers,
    Ledger,
    Listings,
    Lit,
    Pytest,
    Python,
    Runs,
    Sources,
    Staging,
    StagingLock,
    Tools,
    Unpacked,
    VenvLogs,
    Venvs,
}

const AREAS: [(Area, &str); 26] = [
    (Area::Backends, "backends"),
    (Area::Bisect, "bisect"),
    (Area::Cargo, "cargo"),
    (Area::Clock, CLOCK_NAME),
    (Area::Collate, "collate"),
    (Area::Coverage, "coverage"),
    (Area::Dist, "dist"),
    (Area::Failures, "failures.jsonl"),
    (Area::Hashes, "hashes.json"),
    (Area::History, "history.json"),
    (Area::HistoryLock, "history.lock"),
    (Area::Holds, "holds"),
    (Area::Launchers, "launchers"),
    (Area::Ledger, "ledger"),
    (Area::Listings, "listings"),
    (Area::Lit, "lit"),
    (Area::Pytest, "pytest"),
    (Area::Python, "python"),
    (Area::Runs, "runs"),
    (Area::Sources, "sources.json"),
    (Area::Staging, "staging"),
    (Area::StagingLock, "staging.lock"),
    (Area::Tools, "tools"),
    (Area::Unpacked, "unpacked"),
    (Area::VenvLogs, "venv-logs"),
    (Area::Venvs, "venvs"),
];

#[derive(Clone, Debug)]
pub struct WorkDir {
    root: PathBuf,
    is_default: bool,
    /// Whether this process has seen it marked as ours.
    was_ours: Arc<AtomicBool>,
}

impl WorkDir {
    pub fn of_project(root: &Path, environment: &Environment) -> WorkDir {
        let given = environment.get_path("XTASK_OUT_DIR");
        let is_default = given.is_none();
        WorkDir { root: given.unwrap_or_else(|| root.join("target/xtask")), is_default, was_ours: Arc::default() }
    }

    /// For telling paths inside it from others. To write there, ask for an [`Area`].
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn contains(&self, path: &Path) -> bool {
        path.starts_with(&self.root)
    }

    /// Call [`WorkDir::create`] before writing there.
    pub fn path(&self, area: Area) -> PathBuf {
        let (_, name) = AREAS[area as usize];
        self.root.join(name)
    }

    /// Creates the folder, hidden from git.
    pub fn create(&self) -> Result<()> {
        create_ignored_dir(&self.root)?;
        if self.has_lost_its_mark() {
            mark_as_own(&self.root)?;
        }
        self.was_ours.fetch_or(is_own_dir(&self.root), Ordering::Relaxed);
        Ok(())
    }

    /// A folder that is deleted during a build or a run comes back without its mark, when they next write to it.
    fn has_lost_its_mark(&self) -> bool {
        if self.root.join(".gitignore").exists() {
            return false;
        }
        let Ok(entries) = self.root.read_dir() else { return false };
        let is_area = |entry: std::fs::DirEntry| AREAS.iter().any(|(_, name)| entry.file_name() == *name);
        // Elsewhere than in the default folder, a `dist` or `tools` may as well be the user's.
        self.was_ours.load(Ordering::Relaxed) || self.is_default && entries.flatten().all(is_area)
    }

    /// Whether the folder had files before this tool used it. A `dist` or `tools` in it may then be the user's.
    pub fn is_shared(&self) -> bool {
        self.root.exists() && !is_own_dir(&self.root) && !self.has_lost_its_mark()
    }

    /// Removes all but the runs, and the ledger and what was installed unless `all` is set.
    pub fn clean(&self, all: bool) -> Result<()> {
        for (area, _) in AREAS {
            match area {
                // Each run is removed by itself, unless it is still going.
                Area::Runs => {}
                Area::Ledger | Area::Tools | Area::VenvLogs | Area::Venvs if !all => {}
                _ => remove(&self.path(area))?,
            }
        }
        Ok(())
    }
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        if self.was_ours.load(Ordering::Relaxed) && self.has_lost_its_mark() {
            let _too_late_to_tell = mark_as_own(&self.root);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_every_area_in_its_place() {
        for (place, (area, ..)) in AREAS.into_iter().enumerate() {
            assert_eq!(area as usize, place);
        }
        assert_eq!(Area::Venvs as usize + 1, AREAS.len());
    }
}

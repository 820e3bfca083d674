//! Gathers the counts that a run's processes write, and remembers whose they are.
//!
//! Each process gets a folder of its own, which is read and removed as soon as no process can write there any more.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xtask_base::{Result, files, locked};

use crate::case_set::CaseSet;
use crate::gcov::{Counts, files_ending_in};

/// A process writes each `.gcda` file below this folder, at its object's own path.
pub const PREFIX_VARIABLE: &str = "GCOV_PREFIX";
/// It would shorten that path, and so must not be inherited.
pub const STRIP_VARIABLE: &str = "GCOV_PREFIX_STRIP";
/// See `counting.h`.
const MARK_START: &str = "running-";

#[derive(Default)]
pub struct Counter {
    /// The folders that have not been read, each with the cases that its processes serve.
    open: Mutex<HashMap<PathBuf, CaseSet>>,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
pub(crate) struct Gathered {
    /// By the path of each object's notes.
    pub objects: HashMap<PathBuf, CountedObject>,
    /// The cases of which some process has ended without writing its counts.
    pub incomplete: CaseSet,
}

pub(crate) struct CountedObject {
    pub sum: Counts,
    /// The cases that had it in a process.
    pub loaded_by: CaseSet,
    /// By each function's ident.
    pub run_by: HashMap<u32, CaseSet>,
}

/// Removes the counts that processes without a folder of their own have left beside the objects.
pub fn remove_counts_in(tree: &Path) -> Result<()> {
    files_ending_in(tree, "gcda").try_for_each(|path| files::remove(&path))
}

impl Counter {
    /// The folder for the processes whose other files lie beside `path`.
    pub fn folder_beside(path: &Path) -> PathBuf {
        path.with_added_extension("counts")
    }

    /// Makes `folder` if need be. What is counted there belongs to these cases too.
    pub fn open(&self, folder: &Path, cases: impl IntoIterator<Item = usize>) -> Result<()> {
        locked(&self.open).entry(folder.to_owned()).or_default().extend(cases);
        files::create_dir(folder)
    }

    /// Call it once the folder's processes have ended.
    pub fn close(&self, folder: &Path) -> Result<()> {
        let Some(cases) = locked(&self.open).remove(folder) else { return Ok(()) };
        for path in files_ending_in(folder, "gcda") {
            self.read(&path, &Path::new("/").join(path.strip_prefix(folder).unwrap_or(&path)), &cases);
        }
        if files::entries(folder).any(|entry| files::name_of(&entry).starts_with(MARK_START)) {
            locked(&self.gathered).incomplete.add(&cases);
        }
        files::remove(folder)
    }

    /// Reads the counts in a build's tree. A process whose environment was cleared writes there, for any of `cases`.
    pub(crate) fn read_strays(&self, tree: &Path, cases: &CaseSet) {
        for path in files_ending_in(tree, "gcda") {
            self.read(&path, &path, cases);
        }
    }

    pub(crate) fn finish(&self) -> Result<Gathered> {
        let folders = Vec::from_iter(locked(&self.open).keys().cloned());
        folders.iter().try_for_each(|folder| self.close(folder))?;
        Ok(std::mem::take(&mut *locked(&self.gathered)))
    }

    /// `own_path` is where the file would be without a prefix.
    fn read(&self, path: &Path, own_path: &Path, cases: &CaseSet) {
        let counts = std::fs::read(path).ok().and_then(|bytes| Counts::parse(&bytes));
        let (mut gathered, notes) = (locked(&self.gathered), own_path.with_extension("gcno"));
        let earlier_stamp = gathered.objects.get(&notes).map(|object| object.sum.stamp);
        let Some(counts) = counts.filter(|counts| earlier_stamp.is_none_or(|stamp| stamp == counts.stamp)) else {
            return gathered.incomplete.add(cases);
        };
        let run = Vec::from_iter(counts.functions_run());
        let mut object = match gathered.objects.remove(&notes) {
            Some(mut object) => {
                object.sum.add(counts);
                object
            }
            None => CountedObject { sum: counts, loaded_by: CaseSet::default(), run_by: HashMap::new() },
        };
        object.loaded_by.add(cases);
        for ident in run {
            object.run_by.entry(ident).or_default().add(cases);
        }
        gathered.objects.insert(notes, object);
    }
}

//! What an installed package was made from, apart from all that its CMake tree knows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::stamps::{self, Moment, Stamps};
use xtask_base::{Result, fingerprint};
use xtask_model::Artifact;

use crate::cmake_builder::BuildCommand;
use crate::contents::Contents;

#[derive(Default, Serialize, Deserialize)]
pub struct PackageState {
    /// False from the start of a build until its wheel is installed, and after one whose sources changed meanwhile.
    pub is_complete: bool,
    /// A hash of what no object file survives a change of.
    pub foundation: String,
    /// A hash of the defines, the variables and `pyproject.toml`.
    pub settings: String,
    /// The manifest's, as `NAME=value`.
    #[serde(default)]
    pub defines: Vec<String>,
    /// A hash of the names of the sources.
    pub names: String,
    /// The files that the build itself writes among the sources.
    pub written: BTreeSet<PathBuf>,
    /// The sources that were copied for the build.
    pub copied: Contents,
    pub read: Reads,
    /// The sources that the build backend opened.
    pub opened: Vec<PathBuf>,
    pub build_command: Option<BuildCommand>,
    pub installed: Reads,
    pub artifacts: Vec<Artifact>,
    /// The requirements that the SDK did not meet.
    pub unmet: Vec<String>,
}

impl PackageState {
    fn path(folder: &Path) -> PathBuf {
        folder.join("package.json")
    }

    pub fn load(folder: &Path) -> PackageState {
        stamps::load(&PackageState::path(folder)).unwrap_or_default()
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        stamps::save(&PackageState::path(folder), self)
    }

    pub fn hash_of_names(&self, sources: &[PathBuf]) -> String {
        fingerprint(&[&Vec::from_iter(sources.iter().filter(|path| !self.written.contains(*path)))])
    }

    /// `sources` are those that are there now.
    pub fn has_same_files(&self, sources: &[PathBuf]) -> bool {
        self.is_complete
            && self.names == self.hash_of_names(sources)
            && self.read.are_current()
            && self.copied.are_current()
            && self.installed.are_current()
    }
}

/// Files by their attributes, and folders by the names in them.
#[derive(Default, Serialize, Deserialize)]
pub struct Reads {
    files: Stamps,
    folders: BTreeMap<PathBuf, String>,
}

impl Reads {
    /// Notes what work has read since `start`.
    pub fn note(&mut self, path: &Path, start: Moment) {
        if path.is_dir() {
            self.folders.insert(path.to_owned(), hash_of_entries(path));
        } else {
            self.files.note_read(path, start);
        }
    }

    pub fn are_current(&self) -> bool {
        self.files.are_current() && self.folders.iter().all(|(folder, hash)| hash_of_entries(folder) == *hash)
    }
}

/// A folder's date would also change with every cache that Python or pytest puts into it.
fn hash_of_entries(folder: &Path) -> String {
    let mut names = Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()));
    names.retain(|name| name != "__pycache__" && name != ".pytest_cache");
    names.sort();
    fingerprint(&[&names])
}

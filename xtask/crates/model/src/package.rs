//! A backend that is a Python package, once it has been installed for a run.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Package {
    /// The SDK whose interpreter it is for.
    pub sdk: String,
    /// What goes first on `PYTHONPATH`.
    pub folder: PathBuf,
    /// The folder of its scripts.
    pub programs: PathBuf,
    /// The installer's list of its files, with their hashes.
    pub record: PathBuf,
    /// The interpreter of its venv. A released wheel has one, and a build whose files need one.
    pub python: Option<PathBuf>,
    /// For a build, where its libraries were before they were installed.
    pub tree: Option<PathBuf>,
    /// The sanitizers' libraries, which an interpreter has to load before all else.
    pub preload: Vec<PathBuf>,
}

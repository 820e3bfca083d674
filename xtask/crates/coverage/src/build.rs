//! What this crate is told of a backend that has been built.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::gcov::{Notes, files_ending_in};

const EXTENSIONS: &str = "c cc cpp cxx c++ h hh hpp hxx h++ inl inc ipp tpp tcc cu cuh hip";

/// Whether a file's name is that of C or C++.
pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.split(' ').any(|it| extension.eq_ignore_ascii_case(it)))
}

#[derive(Default)]
pub struct Build {
    /// The backend's, with its platform unless that is the run's own.
    pub name: String,
    /// All that it has built lies below this.
    pub folder: PathBuf,
    pub source: PathBuf,
    /// Compilers' versions, flags, and each target's sources and libraries. The coverage build's own flags are left out.
    pub settings: Vec<String>,
    /// Every file that it has read or generated, but for its artifacts.
    pub inputs: BTreeSet<PathBuf>,
    /// The symbols that its libraries leave for the loader to find outside the project.
    pub imports: BTreeSet<String>,
    pub compilers: Vec<PathBuf>,
    /// For a package that is built in a copy of its sources: the copy, and the original.
    pub copy: Option<(PathBuf, PathBuf)>,
    pub targets: Vec<BuildTarget>,
    /// For a coverage build: the project's sources that only compilers read, each with the notes of its objects.
    /// An object that has no counters has no such file.
    pub sources: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// Whether an input has changed since the compiler read it.
    pub is_stale: bool,
}

#[derive(Default)]
pub struct BuildTarget {
    pub name: String,
    /// The folder of its objects.
    pub objects: PathBuf,
    /// Whether it is a program or a library that a process loads, as opposed to a part of one.
    pub is_loaded: bool,
    /// Places among its build's targets.
    pub dependencies: Vec<usize>,
    /// Its linker's arguments, which name other backends' libraries.
    pub link: String,
    /// What a linker's arguments have if they name it.
    pub link_name: Option<String>,
}

impl Build {
    /// For a build that keeps no record of what each object is made from. It finds only the sources that have counters.
    pub fn find_sources_by_notes(&mut self) {
        let is_for_gpu = |path: &PathBuf| path.extension().is_some_and(|it| it == "cu" || it == "hip");
        // Such an object has no counters, and may include any header.
        let uncounted = self.inputs.iter().any(is_for_gpu).then(|| self.folder.join("gpu"));
        for path in files_ending_in(&self.folder, "gcno") {
            let Some(notes) = Notes::read(&path) else { continue };
            let sources = Vec::from_iter(notes.files.iter().map(|file| self.original_of(file)));
            for source in sources.into_iter().filter(|source| is_source(source) && self.inputs.contains(source)) {
                self.sources.entry(source).or_insert_with(|| Vec::from_iter(uncounted.clone())).push(path.clone());
            }
        }
    }

    /// The file that the user edits.
    pub fn original_of(&self, path: &Path) -> PathBuf {
        if let Some((copy, top)) = &self.copy
            && let Ok(below) = path.strip_prefix(copy)
            && self.inputs.contains(&top.join(below))
        {
            return top.join(below);
        }
        path.to_owned()
    }
}

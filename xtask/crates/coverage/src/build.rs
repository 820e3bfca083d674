//! What this crate is told of a backend that has been built.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use xtask_base::files;

use crate::gcov::{Notes, files_ending_in};

const UNIT_EXTENSIONS: &str = "c cc cpp cxx c++ cu hip";
const HEADER_EXTENSIONS: &str = "h hh hpp hxx h++ inl inc ipp tpp tcc txx cuh";

fn has_extension(path: &Path, extensions: &str) -> bool {
    path.extension().is_some_and(|extension| extensions.split(' ').any(|it| extension.eq_ignore_ascii_case(it)))
}

/// Whether a file's name is that of C or C++.
pub fn is_source(path: &Path) -> bool {
    has_extension(path, UNIT_EXTENSIONS) || is_header(path)
}

pub fn is_header(path: &Path) -> bool {
    has_extension(path, HEADER_EXTENSIONS)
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
    /// The sources that are links to files of the project, or copies of them, each with its original.
    pub originals: BTreeMap<PathBuf, PathBuf>,
    pub targets: Vec<BuildTarget>,
    /// For a coverage build: the project's sources that only compilers read, each with the notes of its objects.
    /// An object that has no counters has no such file.
    pub sources: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// Whether an input has changed since the compiler read it.
    pub is_stale: bool,
}

#[derive(Default)]
pub struct BuildTarget {
    /// The folder of its objects.
    pub objects: PathBuf,
    /// Whether it is a program or a library that a process loads, as opposed to a part of one.
    pub is_loaded: bool,
    pub is_program: bool,
    pub is_compiled: bool,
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
            let Some(notes) = Notes::read(&path, &self.source) else { continue };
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
        self.originals.get(path).map_or(path, PathBuf::as_path).to_owned()
    }

    /// Fills in `originals`.
    pub fn find_copies(&mut self, root: &Path) {
        let (real_root, mut generated) = (root.canonicalize().unwrap_or_default(), BTreeMap::new());
        for source in self.sources.keys() {
            let real = source.canonicalize().ok().and_then(|it| Some(root.join(it.strip_prefix(&real_root).ok()?)));
            if let Some(real) = real.filter(|real| real != source && !real.starts_with(&self.folder)) {
                self.originals.insert(source.clone(), real);
            } else if source.starts_with(&self.folder) {
                generated.entry(files::hash_of_regular(source)).or_insert_with(Vec::new).push(source);
            }
        }
        if generated.is_empty() {
            return;
        }
        for path in
            self.inputs.iter().filter(|it| is_source(it) && it.starts_with(root) && !it.starts_with(&self.folder))
        {
            let copies = generated.remove(&files::hash_of_regular(path)).unwrap_or_default();
            self.originals.extend(copies.into_iter().map(|copy| (copy.clone(), path.clone())));
        }
    }
}

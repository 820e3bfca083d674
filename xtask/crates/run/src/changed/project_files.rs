//! The files that a case may read without naming them: the project's and the data sets', less all that runs write.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xtask_base::WorkDir;
use xtask_base::files::{self, DirEntry, Stat, Walk};

/// What version control, editors, Python and pytest's plugins keep among the sources.
const TOOLS_FILES: [&str; 7] = [".git", ".hg", ".jj", ".idea", "__pycache__", ".hypothesis", ".coverage"];
const EDITORS_ENDINGS: [&str; 4] = [".swp", ".swo", ".swx", "~"];

/// Where a run reads and writes.
#[derive(Clone, Debug)]
pub struct Places {
    pub root: PathBuf,
    pub work: WorkDir,
    pub datasets: PathBuf,
    /// Report files, and the base of collated files.
    pub outputs: Vec<PathBuf>,
    /// With which the path of each dump starts.
    pub dump_start: Option<String>,
}

#[derive(Default)]
pub struct ProjectFiles {
    pub files: BTreeMap<PathBuf, Stat>,
    /// The folders, and the links to files, whose changes show in no other folder here.
    pub folders: Vec<PathBuf>,
}

impl ProjectFiles {
    pub fn read(places: &Places) -> ProjectFiles {
        let mut found = ProjectFiles::default();
        found.add_sources(&places.root, places);
        found.add(Walk::new(&places.datasets).follow_links().without(|entry| places.is_output(entry)));
        found
    }

    pub fn add_sources(&mut self, top: &Path, places: &Places) {
        let mut generated = Vec::new();
        let is_generated = |folder: &Path| {
            let is_generated = files::is_generated_folder(folder);
            if is_generated {
                generated.push(folder.to_owned());
            }
            is_generated || files::is_own_dir(folder)
        };
        let walk = Walk::new(top)
            .follow_links()
            .without(|entry| is_of_a_tool(entry) || places.is_output(entry) || entry.path() == places.datasets);
        self.add(walk.without_folders(is_generated));
        // A Python environment is too large to follow, but installing a package changes one of these folders.
        for environment in generated {
            let libraries = environment.join("lib").read_dir().into_iter().flatten().flatten();
            for folder in libraries.map(|it| it.path().join("site-packages")).chain([environment.join("conda-meta")]) {
                self.add_file(folder);
            }
        }
    }

    pub fn add_file(&mut self, path: PathBuf) {
        if let Some(stat) = Stat::of(&path) {
            self.files.insert(path, stat);
        }
    }

    fn add(&mut self, walk: Walk<'_>) {
        // A shell may have sent our own output into a file of the project.
        let streams: Vec<_> = ["/dev/stdout", "/dev/stderr"].iter().flat_map(std::fs::metadata).collect();
        let is_stream = |path: &Path, stat: &Stat| {
            streams.iter().any(|it| it.ino() == stat.inode && path.metadata().is_ok_and(|own| own.dev() == it.dev()))
        };
        for entry in walk.entries().flatten() {
            if entry.file_type().is_dir() || entry.path_is_symlink() {
                self.folders.push(entry.path().to_owned());
            }
            if entry.file_type().is_file()
                && let Some(stat) = Stat::of(entry.path())
                && !is_stream(entry.path(), &stat)
            {
                self.files.insert(entry.into_path(), stat);
            }
        }
    }
}

impl Places {
    fn is_output(&self, entry: &DirEntry) -> bool {
        let path = entry.path().as_os_str();
        let is_dump = |start: &String| path.to_str().is_some_and(|it| it.starts_with(start) && it.ends_with(".log"));
        path == self.work.root() || self.outputs.iter().any(|it| path == it) || self.dump_start.iter().any(is_dump)
    }
}

fn is_of_a_tool(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_str().unwrap_or_default();
    let is_index = name == "clangd" && entry.path().ends_with(".cache/clangd");
    is_index
        || TOOLS_FILES.contains(&name)
        || name.starts_with(".#")
        || EDITORS_ENDINGS.iter().any(|it| name.ends_with(it))
}

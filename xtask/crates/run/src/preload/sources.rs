//! The files that a preloaded import may have read through native code or a child, where Python cannot see it.
//!
//! Under `--watch`, an import serves a later run only while these are as they were.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xtask_base::files::{self, DirEntry, Stat, Walk};
use xtask_base::{Environment, WorkDir, fingerprint, locked};
use xtask_model::{Kind, Placeholder, Process};

#[derive(Default)]
pub struct Sources {
    /// By the name of a group of files. Each is taken once a run, before the imports that it is for.
    fingerprints: Mutex<BTreeMap<String, String>>,
}

impl Sources {
    /// Fingerprints of the project's files, and of `process`'s inputs, data sets, and files that its variables name.
    pub fn fingerprints(&self, process: &Process, environment: &Environment) -> BTreeMap<String, String> {
        let root =
            process.env.get(&Placeholder::new(Kind::Root, "").variable()).map_or(process.cwd.as_path(), Path::new);
        let work = WorkDir::of_project(root, environment);
        let mut found = BTreeMap::new();
        let mut add = |name: String, paths: &dyn Fn() -> Vec<PathBuf>| {
            let mut known = locked(&self.fingerprints);
            let taken = known.entry(name.clone()).or_insert_with(|| {
                fingerprint(&[&Vec::from_iter(paths().into_iter().map(|path| (Stat::of(&path), path)))])
            });
            found.insert(name, taken.clone());
        };
        add("project".to_owned(), &|| files_of(Walk::new(root).without_hidden().without_generated(), &work));
        for (folder, glob) in &process.inputs {
            add(format!("input {}", folder.join(glob).display()), &|| {
                let starts =
                    files::glob_with_hidden(folder, glob, |folder| is_generated(folder, &work)).unwrap_or_default();
                starts.iter().flat_map(|start| files_of(Walk::new(start), &work)).collect()
            });
        }
        let datasets = Placeholder::new(Kind::Datasets, "").variable();
        for (variable, value) in &process.env {
            let path = Path::new(value);
            // The listing's own file is rewritten by every run.
            let is_named = path.is_absolute() && path.is_file() && !variable.starts_with("XTASK_PYTEST_");
            if is_named || *variable == datasets {
                add(format!("path {value}"), &|| files_of(Walk::new(path), &work));
            }
        }
        found
    }
}

fn is_generated(folder: &Path, work: &WorkDir) -> bool {
    folder == work.root() || folder.ends_with(".git") || folder.ends_with("__pycache__")
}

fn files_of<'w>(walk: Walk<'w>, work: &'w WorkDir) -> Vec<PathBuf> {
    let found = walk.follow_links().without_folders(|folder| is_generated(folder, work)).files();
    found.filter(|entry| !holds_tests(entry)).map(DirEntry::into_path).collect()
}

/// Such a file is read anew by each run, and an edit to it is what the import is kept for.
fn holds_tests(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_module = name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py");
    is_module || name == "conftest.py" || name.ends_with(".test.toml")
}

//! The files that a preloaded import may have read through native code or a child, where Python cannot see it.
//!
//! Under `--watch`, an import serves a later run only while these are as they were.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xtask_base::files::{self, Stat};
use xtask_base::{fingerprint, locked};
use xtask_model::Process;

use crate::changed::{Places, ProjectFiles};

pub struct Sources {
    places: Places,
    /// By the name of a group of files. Each is taken once a run, before the imports that it is for.
    fingerprints: Mutex<BTreeMap<String, String>>,
}

impl Sources {
    pub fn new(places: Places) -> Sources {
        Sources { places, fingerprints: Mutex::default() }
    }

    /// Fingerprints of the project's files, of `process`'s inputs, and of the files that its variables name.
    pub fn fingerprints(&self, process: &Process) -> BTreeMap<String, String> {
        let mut found = BTreeMap::new();
        let mut add = |name: String, paths: &dyn Fn() -> Vec<PathBuf>| {
            let mut known = locked(&self.fingerprints);
            let taken = known.entry(name.clone()).or_insert_with(|| fingerprint_of(paths()));
            found.insert(name, taken.clone());
        };
        add("project".to_owned(), &|| ProjectFiles::read(&self.places).files.into_keys().collect());
        let is_generated =
            |path: &Path| path == self.places.work.root() || path.ends_with(".git") || path.ends_with("__pycache__");
        for (folder, glob) in &process.inputs {
            add(format!("input {}", folder.join(glob).display()), &|| {
                files::files_of_input(folder, glob, is_generated)
            });
        }
        for (variable, value) in &process.env {
            let path = Path::new(value);
            // The listing's own file is rewritten by every run.
            if path.is_absolute() && path.is_file() && !variable.starts_with("XTASK_PYTEST_") {
                add(format!("file {value}"), &|| vec![path.to_owned()]);
            }
        }
        found
    }
}

fn fingerprint_of(paths: Vec<PathBuf>) -> String {
    let followed = paths.into_iter().filter(|path| !holds_tests(path));
    fingerprint(&[&Vec::from_iter(followed.map(|path| (Stat::of(&path), path)))])
}

/// Such a file is read anew by each run, and an edit to it is what the import is kept for.
fn holds_tests(path: &Path) -> bool {
    let name = files::name_of(path);
    let is_module = name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py");
    is_module || name == "conftest.py" || name.ends_with(".test.toml")
}

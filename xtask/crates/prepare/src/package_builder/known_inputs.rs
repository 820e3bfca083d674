//! Whether Meson or Cargo knows what an edited file is for. A generator or a `build.rs` may read files behind its back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_base::Environment;
use xtask_base::files::{self, Walk};
use xtask_process::Helper;

use super::{installed_folder, objects_folder};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Cargo's folders that have none of rustc's lists.
const OTHER_CARGO_FOLDERS: [&str; 3] = ["incremental", ".fingerprint", "out"];

/// `edited` are in the copy of the sources. `folder` is the backend's, as its last build left it.
pub fn are_all_known(edited: &[PathBuf], folder: &Path, environment: &Environment) -> bool {
    let unclear = Vec::from_iter(edited.iter().filter(|path| !is_for_no_build(path)));
    if unclear.is_empty() {
        return true;
    }
    let objects = objects_folder(folder);
    let mut known = installed_modules(&installed_folder(folder));
    if objects.join("build.ninja").is_file() {
        known.extend(read_by_ninjas_compilers(&objects, environment));
    } else {
        known.extend(read_by_rustc(&objects));
    }
    unclear.iter().all(|path| known.iter().any(|end| path.ends_with(end)))
}

fn is_for_no_build(path: &Path) -> bool {
    let name = files::name_of(path);
    let is_test = name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py");
    is_test || name == "conftest.py" || name.ends_with(".md")
}

/// Each from the folder that they are installed in, as in `ops/__init__.py`.
fn installed_modules(installed: &Path) -> HashSet<PathBuf> {
    let paths = Walk::new(installed).follow_links().files().map(|entry| entry.into_path());
    let modules = paths.filter(|path| path.extension().is_some_and(|it| it == "py" || it == "pyi"));
    modules.filter_map(|path| Some(path.strip_prefix(installed).ok()?.to_owned())).collect()
}

/// Without an answer from Ninja there are none, which only costs a whole build.
fn read_by_ninjas_compilers(objects: &Path, environment: &Environment) -> HashSet<PathBuf> {
    let Some(ninja) = environment.which("ninja") else { return HashSet::new() };
    let listing = Helper::new(&ninja, environment, objects).args(["-t", "deps"]).capture_stdout(TIMEOUT);
    let listing = listing.unwrap_or_default();
    let names: HashSet<&str> = listing.lines().filter_map(|line| line.strip_prefix("    ")).collect();
    names.into_iter().map(|name| files::resolve(objects, name)).collect()
}

/// Those of the workspace are seen from its folder.
fn read_by_rustc(objects: &Path) -> HashSet<PathBuf> {
    let mut read = HashSet::new();
    let walk = Walk::new(objects).without_folders(|it| OTHER_CARGO_FOLDERS.iter().any(|name| it.ends_with(name)));
    for list in walk.files().filter(|entry| entry.path().extension().is_some_and(|it| it == "d")) {
        // After its rules, rustc gives each input a line of its own.
        for line in files::read_text(list.path()).unwrap_or_default().lines() {
            read.extend(line.strip_suffix(':').map(|name| PathBuf::from(name.replace("\\ ", " "))));
        }
    }
    read
}

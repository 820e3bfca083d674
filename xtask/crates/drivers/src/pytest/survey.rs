//! Recognises pytest's files, and groups them into the paths to give it.

use std::path::{Path, PathBuf};

/// Scripts such as `test_speed.py` have the name, but nothing to collect.
pub fn defines_tests(source: &str) -> bool {
    source.lines().map(|line| line.trim_start_matches('\u{feff}').trim_start()).any(|line| {
        // A class may inherit all its tests.
        line.starts_with("def test")
            || line.starts_with("async def test")
            || line.starts_with("class ") && line.contains("Test")
    })
}

/// The outermost folders that hold `files`, all seen from the root.
///
/// Files stand for themselves where their folder is the root, or has something `foreign` that pytest would enter.
pub fn groups(files: &[PathBuf], foreign: &[PathBuf]) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let is_ours = |folder: &Path| folder != Path::new("") && !foreign.iter().any(|other| other.starts_with(folder));
    let homes: Vec<&Path> = files.iter().map(|file| home(file)).collect();
    let mut groups = std::collections::BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for (file, &home) in files.iter().zip(&homes) {
        match file.ancestors().filter(|folder| homes.contains(folder) && is_ours(folder)).last() {
            Some(folder) => drop(groups.insert(folder.to_owned(), vec![folder.to_owned()])),
            None => groups.entry(home.to_owned()).or_default().push(file.clone()),
        }
    }
    groups.into_iter().collect()
}

/// The `tests` folder that a file is somewhere in, else its own.
fn home(file: &Path) -> &Path {
    let named = file.ancestors().filter(|folder| folder.ends_with("tests") || folder.ends_with("test")).last();
    named.or(file.parent()).unwrap_or(file)
}

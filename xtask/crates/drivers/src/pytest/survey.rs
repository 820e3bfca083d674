//! Recognises pytest's files, and groups them into the paths to give it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::config::PytestConfig;

/// Paths are seen from the root.
pub struct TestFile {
    path: PathBuf,
    /// The path that pytest should get for it, unless another file's is further out.
    home: PathBuf,
}

impl TestFile {
    /// Its home is the `tests` folder that it is somewhere in, else its own, but not outside `start`.
    pub fn new(path: &Path, start: &Path) -> TestFile {
        let inside = || path.ancestors().take_while(|folder| folder.starts_with(start));
        let named = inside().filter(|folder| folder.ends_with("tests") || folder.ends_with("test")).last();
        TestFile { path: path.to_owned(), home: named.or(inside().nth(1)).unwrap_or(path).to_owned() }
    }
}

/// Scripts such as `test_speed.py` have the name, but nothing to collect.
pub fn defines_tests(source: &str, config: &PytestConfig) -> bool {
    // unittest's methods are found whatever the settings say.
    let uses_unittest = source.contains("TestCase");
    source.lines().any(|line| {
        let line = line.trim_start().trim_start_matches("async ");
        let Some((keyword, rest)) = line.split_once(' ') else { return false };
        let (name, rest) = rest.split_at(rest.find(['(', ':', '[']).unwrap_or(rest.len()));
        match keyword {
            "def" => config.is_test_function(name) || uses_unittest && name.starts_with("test"),
            "class" if ["(ABC)", "(abc.ABC)", "(object)", "()"].iter().any(|base| rest.starts_with(base)) => false,
            // A class may inherit all its tests.
            "class" => rest.starts_with('(') && (config.is_test_class(name) || rest.contains("Test")),
            _ => false,
        }
    })
}

/// The outermost homes of `files`, each with the paths for it.
///
/// Files stand for themselves where their home is the root, or has something `foreign` that pytest would enter.
pub fn groups(files: &[TestFile], foreign: &[PathBuf]) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let is_ours = |folder: &Path| folder != Path::new("") && !foreign.iter().any(|other| other.starts_with(folder));
    let homes: HashSet<&Path> = files.iter().map(|file| file.home.as_path()).collect();
    let mut groups = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for file in files {
        match file.path.ancestors().filter(|folder| homes.contains(folder) && is_ours(folder)).last() {
            Some(folder) => drop(groups.insert(folder.to_owned(), vec![folder.to_owned()])),
            None => groups.entry(file.home.clone()).or_default().push(file.path.clone()),
        }
    }
    groups.into_iter().collect()
}

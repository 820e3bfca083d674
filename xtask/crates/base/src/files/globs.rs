//! Finds the paths that match a glob.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use glob::MatchOptions;

use super::names::resolve;
use super::walk::Walk;
use crate::diagnostics::{Error, Result};

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The sorted paths that match `pattern`, seen from `base`. Folders for which `skip` holds are not entered.
///
/// Unlike `glob::glob`, this survives link loops and glob characters in `base`.
pub fn glob(base: &Path, pattern: &str, case_sensitive: bool, skip: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let options = MatchOptions { case_sensitive, require_literal_separator: true, require_literal_leading_dot: true };
    matching(base, pattern, options, &skip)
}

/// Like [`glob()`], but a wildcard also matches a leading dot.
pub fn glob_with_hidden(base: &Path, pattern: &str, skip: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    matching(base, pattern, MatchOptions { require_literal_separator: true, ..MatchOptions::new() }, &skip)
}

/// The regular files that a glob of `inputs` stands for: its matches, and all below those.
pub fn files_of_input(base: &Path, pattern: &str, skip: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for start in glob_with_hidden(base, pattern, &skip).unwrap_or_default() {
        let below = Walk::new(&start).follow_links().without(|entry| skip(entry.path())).files();
        found.extend(below.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()));
    }
    found
}

fn matching(base: &Path, pattern: &str, options: MatchOptions, skip: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let parts: Vec<&str> = pattern.split_inclusive('/').collect();
    let (fixed, wild) = parts.split_at(parts.iter().position(|part| is_glob(part)).unwrap_or(parts.len()));
    let start = resolve(base, fixed.concat());
    if wild.is_empty() {
        return Ok(start.exists().then_some(start).into_iter().collect());
    }
    let depth = if pattern.contains("**") { usize::MAX } else { wild.len() };
    let matcher = glob::Pattern::new(wild.concat().trim_end_matches('/'))
        .map_err(|error| Error::usage(format!("`{pattern}` is not a valid glob: {}", error.msg)))?;
    // Links could lead `**` into one folder in countless ways. One way for each name that it has is enough.
    let mut entered = HashSet::new();
    let mut is_repeated = |folder: &Path| match folder.canonicalize() {
        Ok(real) => !entered.insert((real, folder.file_name().map(ToOwned::to_owned))),
        Err(_) => true,
    };
    let walk = Walk::new(&start).max_depth(depth).follow_links().links_last();
    let walk = walk.without_folders(|folder| skip(folder) || depth == usize::MAX && is_repeated(folder));
    let mut places = HashSet::new();
    let mut found = Vec::new();
    for entry in walk.entries().flatten() {
        let path = entry.into_path();
        let matches = path.strip_prefix(&start).is_ok_and(|below| matcher.matches_path_with(below, options));
        if matches && path != start && places.insert(real_place(&path)) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// The same for all paths that differ only by links to folders.
fn real_place(path: &Path) -> Option<PathBuf> {
    if path.is_dir() {
        path.canonicalize().ok()
    } else {
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn globs_survive_link_loops_and_brackets_in_the_base() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().join("a[1]");
        fs::create_dir_all(base.join("tests/deep")).unwrap();
        fs::write(base.join("tests/deep/x.toml"), "").unwrap();
        std::os::unix::fs::symlink("..", base.join("tests/deep/up")).unwrap();
        std::os::unix::fs::symlink("deep", base.join("tests/alias")).unwrap();
        assert_eq!(glob(&base, "tests/**/*.toml", true, |_| false).unwrap(), [base.join("tests/deep/x.toml")]);
        for through_link in ["tests/al*/x.toml", "*/alias/*", "**/alias/x.toml"] {
            assert_eq!(glob(&base, through_link, true, |_| false).unwrap(), [base.join("tests/alias/x.toml")]);
        }
        assert_eq!(glob(&base, "tests/*", true, |_| false).unwrap(), [base.join("tests/deep")]);
    }
}

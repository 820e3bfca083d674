//! File helpers that several stages share.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufRead, Write};
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, IoContext, Result};

/// Leaves room for a suffix within the 255 bytes that file systems allow.
const LONGEST_NAME: usize = 200;

/// Hides a folder from git, and proves that this tool made it.
const GITIGNORE: &str = "# Made by backend-xtask.\n*\n";

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).cannot("create the folder", path)
}

/// Creates a folder that git will not see. One that holds somebody's files already is left as it is.
pub fn create_ignored_dir(path: &Path) -> Result<()> {
    create_dir(path)?;
    if fs::read_dir(path).cannot("read", path)?.next().is_none() {
        let ignore = path.join(".gitignore");
        fs::write(&ignore, GITIGNORE).cannot("write", &ignore)?;
    }
    Ok(())
}

/// Whether [`create_ignored_dir`] found this folder empty.
pub fn is_own_dir(path: &Path) -> bool {
    fs::read(path.join(".gitignore")).is_ok_and(|ignored| ignored == GITIGNORE.as_bytes())
}

/// Removes a folder that this tool made. An absent one is fine.
pub fn remove_dir(path: &Path) -> Result<()> {
    let removed = fs::remove_dir_all(path).or_else(|error| {
        if error.kind() != io::ErrorKind::PermissionDenied {
            return Err(error);
        }
        unlock_folders(path);
        fs::remove_dir_all(path)
    });
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.cannot("remove", path),
    }
}

/// Like [`remove_dir`], for what may also be a file.
pub fn remove(path: &Path) -> Result<()> {
    if path.is_file() { fs::remove_file(path).cannot("remove", path) } else { remove_dir(path) }
}

/// Tests leave read-only folders behind, as Go's and Nix's caches have them.
fn unlock_folders(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(folder) = pending.pop() {
        if folder.symlink_metadata().is_ok_and(|it| it.is_dir()) && crate::sys::make_executable(&folder).is_ok() {
            pending.extend(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}

/// Replaces `path` in one step, so that a killed run never leaves half a file.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace(path, |file| file.write_all(contents.as_ref())).cannot("write", path)
}

/// Like [`write_atomically`], for contents that come piece by piece.
pub fn replace(path: &Path, write: impl FnOnce(&mut fs::File) -> io::Result<()>) -> io::Result<()> {
    // Renaming would put a file in the place of a link, a pipe or /dev/null.
    if path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
        return fs::File::create(path).and_then(|mut file| write(&mut file));
    }
    let draft =
        path.with_file_name(format!(".{}-{}.tmp", short_hash(path.as_os_str().as_encoded_bytes()), std::process::id()));
    let written =
        fs::File::create(&draft).and_then(|mut file| write(&mut file)).and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}

/// A file's size and hash.
pub fn sha256(path: &Path) -> Result<(u64, String)> {
    let mut reader = io::BufReader::with_capacity(1 << 16, fs::File::open(path).cannot("read", path)?);
    let (mut size, mut hash) = (0, Sha256::new());
    loop {
        let block = reader.fill_buf().cannot("read", path)?;
        let length = block.len();
        if length == 0 {
            return Ok((size, hex(&hash.finalize())));
        }
        hash.update(block);
        reader.consume(length);
        size += length as u64;
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// Sixteen hex digits that stay the same across releases and machines.
pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes)[..8])
}

/// `name` itself when it is fit to be one path component, else [`escaped_name`].
pub fn safe_name(name: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-.,:=+[]".contains(c);
    let fits = (1..=LONGEST_NAME).contains(&name.len()) && !name.starts_with(['.', '-']);
    if fits && name.chars().all(is_safe) && !name.contains("..") && !name.contains("::") {
        name.to_owned()
    } else {
        escaped_name(name, name)
    }
}

/// A readable component that needs no quoting anywhere. The hash of `identity` keeps look-alikes apart.
pub fn escaped_name(name: &str, identity: &str) -> String {
    const LONGEST_STEM: usize = 60;
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut stem = if words.is_empty() { "_".to_owned() } else { words.join("_") };
    stem.truncate(LONGEST_STEM);
    format!("{stem}-{}", short_hash(identity))
}

/// Whether `name`, less its extensions, is one of [`escaped_name`].
pub fn is_escaped_name(name: &str) -> bool {
    let hash = name.split('.').next().and_then(|stem| stem.rsplit_once('-')).map_or("", |(_, hash)| hash);
    hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// `path` seen from `base`, with `.` and leading `..` folded away. Links are not resolved.
pub fn resolve(base: &Path, path: impl AsRef<Path>) -> PathBuf {
    let mut resolved = base.to_owned();
    for component in path.as_ref().components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if resolved.file_name().is_some() && !resolved.is_symlink() => {
                resolved.pop();
            }
            other => resolved.push(other),
        }
    }
    resolved
}

/// Whether `path` is relative and cannot leave the folder that it is joined to.
pub fn stays_inside(path: &Path) -> bool {
    path.file_name().is_some() && path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Whether a folder is a cache, a build tree or a Python environment. A project that was built in place is none.
pub fn is_generated_folder(folder: &Path) -> bool {
    ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg", "conda-meta"].iter().any(|sign| folder.join(sign).exists())
        && !is_cmake_project(folder)
}

pub fn is_cmake_project(folder: &Path) -> bool {
    folder.join("CMakeLists.txt").exists()
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The sorted paths that match `pattern`, seen from `base`. Folders for which `skip` holds are not entered.
///
/// Unlike `glob::glob`, this survives link loops and glob characters in `base`.
pub fn glob(base: &Path, pattern: &str, case_sensitive: bool, skip: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let parts: Vec<&str> = pattern.split_inclusive('/').collect();
    let (fixed, wild) = parts.split_at(parts.iter().position(|part| is_glob(part)).unwrap_or(parts.len()));
    let start = resolve(base, fixed.concat());
    if wild.is_empty() {
        return Ok(start.exists().then_some(start).into_iter().collect());
    }
    let depth = if pattern.contains("**") { usize::MAX } else { wild.len() };
    let matcher = glob::Pattern::new(wild.concat().trim_end_matches('/'))
        .map_err(|error| Error::usage(format!("`{pattern}` is not a valid glob: {}", error.msg)))?;
    let options =
        glob::MatchOptions { case_sensitive, require_literal_separator: true, require_literal_leading_dot: true };
    // Links could lead `**` into one folder in countless ways. One way for each name that it has is enough.
    let mut entered = HashSet::new();
    let mut is_new = |folder: &DirEntry| {
        depth != usize::MAX
            || folder.path().canonicalize().is_ok_and(|real| entered.insert((real, folder.file_name().to_owned())))
    };
    let walk = WalkDir::new(&start).min_depth(1).max_depth(depth).follow_links(true);
    // Real folders come before links, so that a file is known by its real name.
    let walk = walk.sort_by_key(|entry| (entry.path().is_symlink(), entry.file_name().to_owned()));
    let mut places = HashSet::new();
    let mut found: Vec<PathBuf> = walk
        .into_iter()
        .filter_entry(|entry| !entry.file_type().is_dir() || !skip(entry.path()) && is_new(entry))
        .flatten()
        .map(DirEntry::into_path)
        .filter(|path| path.strip_prefix(&start).is_ok_and(|below| matcher.matches_path_with(below, options)))
        .filter(|path| places.insert(real_place(path)))
        .collect();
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
    use super::*;

    #[test]
    fn any_name_becomes_one_short_component_of_its_own() {
        let pieces = ["a", "B", "/", "..", ".", " ", "::", "[", "é", "\0", "\n", "-", "_", &"x".repeat(150)];
        let mut random = fastrand::Rng::with_seed(1);
        let mut owners = std::collections::HashMap::new();
        for _ in 0..5000 {
            let name: String = (0..random.usize(0..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let safe = safe_name(&name);
            assert!(
                matches!(Path::new(&safe).components().collect::<Vec<_>>()[..], [Component::Normal(_)]),
                "{name:?}"
            );
            assert!(safe.len() <= LONGEST_NAME);
            assert_eq!(*owners.entry(safe).or_insert(name.clone()), name);
        }
    }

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

//! Creates folders, and writes files in one step.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::hash::short_hash;
use super::remove::remove;
use crate::diagnostics::{IoContext, Result};

/// Hides a folder from git, and proves that this tool made it.
const GITIGNORE: &str = "# Made by backend-xtask.\n*\n";

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).cannot("create the folder", path)
}

/// Creates a folder that git will not see. One that holds somebody's files already is left as it is.
pub fn create_ignored_dir(path: &Path) -> Result<()> {
    create_dir(path)?;
    if fs::read_dir(path).cannot("read", path)?.next().is_none() {
        mark_as_own(path)?;
    }
    Ok(())
}

/// Hides a folder from git, and makes [`is_own_dir`] hold for it.
pub fn mark_as_own(path: &Path) -> Result<()> {
    let ignore = path.join(".gitignore");
    fs::write(&ignore, GITIGNORE).cannot("write", &ignore)
}

/// Whether [`create_ignored_dir`] found this folder empty.
pub fn is_own_dir(path: &Path) -> bool {
    fs::read(path.join(".gitignore")).is_ok_and(|ignored| ignored == GITIGNORE.as_bytes())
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
        let _ = remove(&draft);
    }
    written
}

/// Adds to a file, which is created if need be.
pub fn append(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let file = fs::File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(contents.as_ref())).cannot("write", path)
}

/// Creates the folder that `path` is in.
pub fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), create_dir)
}

/// Leaves a file that has these contents as it is, so that nothing takes it for new.
pub fn write_if_changed(path: &Path, contents: &str) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    create_parent(path)?;
    write_atomically(path, contents)
}

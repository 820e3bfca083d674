//! Removes what this tool made.

use std::path::Path;
use std::{fs, io};

use super::access::make_executable;
use crate::diagnostics::{IoContext, Result};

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
        if folder.symlink_metadata().is_ok_and(|it| it.is_dir()) && make_executable(&folder).is_ok() {
            pending.extend(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}

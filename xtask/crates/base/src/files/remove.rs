//! The one function that deletes. It never follows a link, and never crosses a mount point.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, chmodat, fchmod, openat, statat, unlinkat};
use rustix::io::Errno;

use crate::diagnostics::{Error, IoContext, Result};

/// Removes a file, a link or a whole folder that this tool made. An absent one is fine.
///
/// It stops at the first thing that it cannot remove. Folders go before files, so the files by which the tool knows a
/// folder of its own are then still there.
pub fn remove(path: &Path) -> Result<()> {
    // Without a last slash, which would make the kernel follow a link.
    let top: PathBuf = path.components().collect();
    let mut open: Vec<OpenFolder> = Vec::new();
    let mut name = OsString::from(top);
    loop {
        let parent = open.last().map_or(CWD, |folder| folder.descriptor.as_fd());
        match remove_or_open(parent, &name) {
            Ok(None) => {}
            Ok(Some(folder)) => open.push(folder),
            Err(cause) => return Err(explain(cause, &open, &name)),
        }
        name = loop {
            let Some(folder) = open.last_mut() else { return Ok(()) };
            if let Some(name) = folder.left.pop() {
                break name;
            }
            let emptied = std::mem::take(&mut folder.name);
            open.pop();
            let parent = open.last().map_or(CWD, |folder| folder.descriptor.as_fd());
            match unlinkat(parent, &emptied, AtFlags::REMOVEDIR) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(cause) => return Err(explain(cause, &open, &emptied)),
            }
        };
    }
}

/// A folder that is being emptied. Working through its descriptor, no link that appears meanwhile can lead astray.
struct OpenFolder {
    name: OsString,
    descriptor: OwnedFd,
    /// Its entries, the folders last.
    left: Vec<OsString>,
}

/// Removes `name`, unless it is a folder that has to be emptied first.
fn remove_or_open(parent: BorrowedFd<'_>, name: &OsString) -> Result<Option<OpenFolder>, Errno> {
    let removed = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).and_then(|stat| {
        let is_folder = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
        unlinkat(parent, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })
    });
    match removed {
        Ok(()) | Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        // For a mount point the kernel says "busy" instead, whatever is mounted there: also a folder of the same disk.
        Err(Errno::NOTEMPTY | Errno::EXIST) => open_folder(parent, name).map(Some),
        Err(cause) => Err(cause),
    }
}

fn open_folder(parent: BorrowedFd<'_>, name: &OsString) -> Result<OpenFolder, Errno> {
    let open = || openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    // Tests leave folders behind that cannot be read or written, as Go's and Nix's caches have them.
    let descriptor = match open() {
        Err(Errno::ACCESS) => chmodat(parent, name, Mode::RWXU, AtFlags::empty()).and_then(|()| open())?,
        opened => opened?,
    };
    let mode = Mode::from_raw_mode(rustix::fs::fstat(&descriptor)?.st_mode);
    if !mode.contains(Mode::RWXU) {
        fchmod(&descriptor, mode | Mode::RWXU)?;
    }
    let (mut left, mut folders) = (Vec::new(), Vec::new());
    for entry in Dir::read_from(&descriptor)? {
        let entry = entry?;
        match entry.file_name().to_bytes() {
            b"." | b".." => {}
            name if entry.file_type() == FileType::Directory => folders.push(OsString::from_vec(name.to_owned())),
            name => left.push(OsString::from_vec(name.to_owned())),
        }
    }
    left.append(&mut folders);
    Ok(OpenFolder { name: name.clone(), descriptor, left })
}

fn explain(cause: Errno, open: &[OpenFolder], name: &OsString) -> Error {
    let path: PathBuf = open.iter().map(|folder| &folder.name).chain([name]).collect();
    if cause == Errno::BUSY {
        let message = format!("cannot remove {}: something is mounted there, or it is in use", path.display());
        return Error::usage(message).help("unmount it; nothing below it was touched");
    }
    Error::usage(format!("cannot remove {}: {}", path.display(), std::io::Error::from(cause)))
}

/// A folder that is removed when this is dropped.
pub struct TempFolder(PathBuf);

impl TempFolder {
    pub fn new_in(parent: &Path, prefix: &str) -> Result<TempFolder> {
        let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(parent).cannot("create a folder in", parent)?;
        Ok(TempFolder(folder.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        let _ = remove(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn any_tree_goes_and_nothing_that_its_links_lead_to() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..50 {
            let scratch = TempFolder::new_in(&std::env::temp_dir(), "remove-").unwrap();
            let (data, top) = (scratch.path().join("data"), scratch.path().join("top"));
            fs::create_dir(&data).unwrap();
            fs::create_dir(&top).unwrap();
            fs::write(data.join("kept"), "").unwrap();
            let mut folders = vec![top.clone()];
            for name in 0..30 {
                let path = folders[random.usize(..folders.len())].join(name.to_string());
                match random.u8(..4) {
                    0 => fs::write(path, "").unwrap(),
                    1 => symlink(&data, path).unwrap(),
                    2 => symlink("nowhere", path).unwrap(),
                    _ => fs::create_dir(&path).map(|()| folders.push(path)).unwrap(),
                }
            }
            for folder in folders.iter().rev() {
                fs::set_permissions(folder, fs::Permissions::from_mode([0, 0o500, 0o755][random.usize(..3)])).unwrap();
            }
            symlink(&data, scratch.path().join("link")).unwrap();
            for path in [top, scratch.path().join("link/"), scratch.path().join("absent/below")] {
                remove(&path).unwrap();
            }
            assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
            assert!(data.join("kept").exists());
        }
    }
}

//! File locks. They die with their holder, so a killed run leaves none behind.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::diagnostics::{IoContext, Progress, Result};

/// Dropping it frees the lock.
#[must_use]
pub struct Lock(File);

impl Lock {
    /// Waits for the lock on a folder, or on a file, which is created if need be.
    pub fn wait(path: &Path) -> Result<Lock> {
        // NFS locks only what is open for writing.
        let file = if path.is_dir() { File::open(path) } else { File::options().create(true).append(true).open(path) };
        let file = file.cannot("lock", path)?;
        file.lock().cannot("lock", path)?;
        Ok(Lock(file))
    }

    /// For work that is worth doing without the lock: some network file systems have none.
    pub fn wait_or_warn(path: &Path, progress: &dyn Progress) -> Option<Lock> {
        match Lock::wait(path) {
            Ok(lock) => Some(lock),
            Err(error) => {
                progress.report(&error.help("do not start a second run here while this one lasts").into_warning());
                None
            }
        }
    }

    /// None while somebody else holds it. `path` is for the error.
    pub fn try_on(file: &File, path: &Path) -> Result<Option<Lock>> {
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file.try_clone().cannot("lock", path)?))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).cannot("lock", path),
        }
    }
}

impl Drop for Lock {
    /// Closing would not do: a child that is just starting, or a daemon that a build left, may share the open file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Opens a lock file that every user of the machine can lock, making it and its folder if need be.
pub fn open_shared_lock(path: &Path) -> io::Result<File> {
    let open_to_all = |path: &Path, mode| std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode));
    if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
        std::fs::create_dir_all(folder)?;
        let _ = open_to_all(folder, 0o1777);
    }
    match File::create_new(path) {
        Ok(file) => open_to_all(path, 0o666).map(|()| file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => File::open(path),
        Err(error) => Err(error),
    }
}

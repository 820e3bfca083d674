//! Tells when something in some folders may have changed, where the kernel can say so.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

/// It misses what another machine writes, and folders past the user's limit, so callers still look now and then.
pub struct FolderWatch(Option<OwnedFd>);

impl FolderWatch {
    #[cfg(target_os = "linux")]
    pub fn on<'f>(folders: impl Iterator<Item = &'f Path>) -> FolderWatch {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
        let changes =
            WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let Ok(watch) = init(CreateFlags::CLOEXEC) else { return FolderWatch(None) };
        for folder in folders {
            let _ = add_watch(&watch, folder, changes);
        }
        FolderWatch(Some(watch))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn on<'f>(_: impl Iterator<Item = &'f Path>) -> FolderWatch {
        FolderWatch(None)
    }

    /// Becomes readable at the first change.
    pub fn wake(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }
}

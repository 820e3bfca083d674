//! What a file system permits.

use std::path::Path;

/// Whether programs and libraries in this folder can be run and loaded.
#[cfg(target_os = "linux")]
pub fn allows_programs(folder: &Path) -> bool {
    use rustix::fs::{StatVfsMountFlags, statvfs};

    statvfs(folder).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Only Linux's `statvfs` tells.
#[cfg(not(target_os = "linux"))]
pub fn allows_programs(_folder: &Path) -> bool {
    true
}

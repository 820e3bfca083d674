//! What a file system permits.

use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};

/// Whether programs and libraries in this folder can be run and loaded.
pub fn allows_programs(folder: &Path) -> bool {
    statvfs(folder).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

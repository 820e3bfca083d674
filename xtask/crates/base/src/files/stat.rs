//! The attributes that show whether a file has changed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Times are nanoseconds since 1970, by the file system's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub modified: i64,
    /// When the file or its attributes last changed. No program can set this back.
    pub changed: i64,
    pub size: u64,
    pub inode: u64,
}

impl Stat {
    /// Follows links.
    pub fn of(path: &Path) -> Option<Stat> {
        let metadata = path.metadata().ok()?;
        let nanoseconds = |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        Some(Stat {
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
            size: metadata.len(),
            inode: metadata.ino(),
        })
    }
}

/// Whether both paths lead to one file, be it through links, hard links or `..`.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => (one.dev(), one.ino()) == (other.dev(), other.ino()),
        _ => false,
    }
}

//! Modes, links and mappings.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

pub fn make_executable(path: &Path) -> io::Result<()> {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755))
}

pub fn symlink(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// A regular file's contents without a copy. Anything else, or a file that has been read from, gives none.
#[allow(unsafe_code)]
pub fn map_file(mut file: &File) -> Option<memmap2::Mmap> {
    let is_whole = file.metadata().ok()?.is_file() && io::Seek::stream_position(&mut file).ok()? == 0;
    // SAFETY: the bytes are only read. As for any tool that maps files, truncating one meanwhile is fatal.
    is_whole.then(|| unsafe { memmap2::Mmap::map(file) }.ok()).flatten().filter(|map| !map.is_empty())
}

//! `.tar.gz` archives whose bytes depend only on names, contents and one date.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use flate2::{Compression, GzBuilder};
use xtask_base::{IoContext, Result, files};

pub enum ArchiveEntry {
    File(PathBuf),
    /// What the link points at.
    Link(PathBuf),
}

/// Writes `entries` under their names. An older archive is replaced in one step, or not at all.
pub fn write(path: &Path, entries: &BTreeMap<PathBuf, ArchiveEntry>, seconds: u64) -> Result<()> {
    files::replace(path, |output| {
        let mut archive = tar::Builder::new(GzBuilder::new().write(output, Compression::default()));
        for (name, entry) in entries {
            let mut header = tar::Header::new_gnu();
            header.set_mtime(seconds);
            header.set_uid(0);
            header.set_gid(0);
            match entry {
                ArchiveEntry::File(source) => {
                    let file = File::open(source)
                        .map_err(|error| io::Error::other(format!("{}: {error}", source.display())))?;
                    header.set_mode(if files::is_executable(source) { 0o755 } else { 0o644 });
                    header.set_size(file.metadata()?.len());
                    archive.append_data(&mut header, name, file)?;
                }
                ArchiveEntry::Link(original) => {
                    header.set_mode(0o777);
                    header.set_size(0);
                    header.set_entry_type(tar::EntryType::Symlink);
                    archive.append_link(&mut header, name, original)?;
                }
            }
        }
        archive.into_inner()?.finish().map(drop)
    })
    .cannot("write", path)
}

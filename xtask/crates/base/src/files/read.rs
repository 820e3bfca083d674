//! Reads text files and folders.

use std::io;
use std::path::{Path, PathBuf};

/// The byte order mark, with which some editors start a UTF-8 file.
pub const BOM: &str = "\u{feff}";

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes)
}

/// A file's text, less its BOM. Bytes that are not UTF-8 are replaced; `Span::read` refuses such a file instead.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(without_bom(&std::fs::read(path)?)).into_owned())
}

/// The paths in a folder, in no order. A folder that cannot be read has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

//! The data that a test may open in its working folder without naming it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Walk};

/// A board's temporary folder is often in its memory.
const MOST_BYTES: u64 = 64 << 20;
const MOST_FILES: usize = 2000;
/// What CMake, CTest and the build tools keep in a build folder.
const BUILD_NAMES: [&str; 6] =
    ["CMakeCache.txt", "CMakeFiles", "Makefile", "Testing", "_deps", "compile_commands.json"];
const BUILD_EXTENSIONS: [&str; 4] = ["a", "cmake", "ninja", "o"];

#[derive(Default)]
pub struct FolderData {
    pub files: Vec<PathBuf>,
    pub folders: BTreeSet<PathBuf>,
    /// Why none of it travels.
    pub why_unsent: Option<String>,
}

/// Hidden files stay, since they may hold secrets. So do a build's own files and programs.
pub fn data_in(top: &Path) -> FolderData {
    let is_build = top.ancestors().any(|folder| folder.join("CMakeCache.txt").exists());
    let walk = Walk::new(top).follow_links().without_hidden().without_generated().without_folders(files::is_own_dir);
    let (mut data, mut bytes) = (FolderData::default(), 0);
    for entry in walk.without(|entry| is_build && is_of_build(entry.path())).entries().flatten() {
        if entry.file_type().is_dir() {
            data.folders.insert(entry.into_path());
        } else if entry.file_type().is_file() {
            bytes += entry.metadata().map_or(0, |metadata| metadata.len());
            data.files.push(entry.into_path());
        }
        if bytes > MOST_BYTES || data.files.len() + data.folders.len() > MOST_FILES {
            let limit = format!("{} MiB or {MOST_FILES} files", MOST_BYTES >> 20);
            let why = format!("its working folder {} was not sent, since it has over {limit}", top.display());
            return FolderData { why_unsent: Some(why), ..FolderData::default() };
        }
    }
    data
}

fn is_of_build(path: &Path) -> bool {
    BUILD_NAMES.iter().any(|name| path.ends_with(name))
        || BUILD_EXTENSIONS.iter().any(|extension| path.extension() == Some(extension.as_ref()))
        || files::is_executable(path) && is_compiled(path)
}

fn is_compiled(path: &Path) -> bool {
    let mut start = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"\x7fELF"
}

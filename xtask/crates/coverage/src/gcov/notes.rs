//! A `.gcno` file: the functions of one object, and the lines of each.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use xtask_base::files;

use super::records::{Cursor, FUNCTION_TAG};

const LINES_TAG: u32 = 0x0145_0000;
/// What GCC writes to run static initialisers, and places on a file's last line.
const INITIALISERS: [&str; 2] = ["_GLOBAL__", "__static_initialization_and_destruction"];

pub struct Notes {
    pub stamp: u32,
    /// From where its relative names lead to the sources.
    pub folder: PathBuf,
    pub files: Vec<PathBuf>,
    pub functions: Vec<NotedFunction>,
}

/// A line is a place in [`Notes::files`] and a number.
pub struct NotedFunction {
    pub ident: u32,
    pub is_initialiser: bool,
    /// Its name is one that only the compiler may use. gcovr leaves out the lines of such a function of GCC's.
    pub is_reserved: bool,
    pub start: (usize, u32),
    /// With those of the functions that were inlined into it.
    pub lines: Vec<(usize, u32)>,
}

impl Notes {
    /// None if the file is missing or damaged. `source` is the backend's folder.
    pub fn read(path: &Path, source: &Path) -> Option<Notes> {
        let bytes = std::fs::read(path).ok()?;
        let (mut cursor, stamp) = Cursor::open(&bytes, b"gcno")?;
        let version = cursor.dialect.version;
        let stated_folder = if version >= 9 { as_path(cursor.text()?) } else { Path::new("") };
        if version >= 8 {
            let _marks_unexecuted_blocks = cursor.word()?;
        }
        let (mut names, mut places) = (Vec::new(), HashMap::new());
        let mut place_of = |name| {
            *places.entry(name).or_insert_with(|| {
                names.push(as_path(name));
                names.len() - 1
            })
        };
        let mut functions: Vec<NotedFunction> = Vec::new();
        while let Some(tag) = cursor.tag() {
            let length = cursor.word()?;
            let mut record = cursor.part(length)?;
            if tag == FUNCTION_TAG {
                let (ident, _checksums) = (record.word()?, record.bytes(8)?);
                let name = String::from_utf8_lossy(record.text()?);
                if version >= 8 {
                    let _is_artificial = record.word()?;
                }
                let start = (place_of(record.text()?), record.word()?);
                let is_initialiser = INITIALISERS.iter().any(|part| name.contains(part));
                let plain =
                    name.trim_start_matches("_Z").trim_start_matches(|it: char| it == 'L' || it.is_ascii_digit());
                let is_reserved = plain.starts_with("__") && version >= 9;
                functions.push(NotedFunction { ident, is_initialiser, is_reserved, start, lines: Vec::new() });
            } else if tag == LINES_TAG {
                let (function, _block) = (functions.last_mut()?, record.word()?);
                let mut file = function.start.0;
                while let Some(line) = record.word() {
                    if line != 0 {
                        function.lines.push((file, line));
                    } else if let name @ [_, ..] = record.text()? {
                        file = place_of(name);
                    }
                }
            }
        }
        // Clang does not say where it ran, and under `-ffile-prefix-map` the names start elsewhere.
        let candidates = [stated_folder].into_iter().chain(path.ancestors().skip(1)).chain(source.ancestors());
        let count_missing =
            |folder: &&Path| names.iter().filter(|it| it.is_relative() && !folder.join(it).is_file()).count();
        let folder = candidates.filter(|folder| folder.is_absolute() && folder.is_dir()).min_by_key(count_missing)?;
        let files = names.iter().map(|name| files::resolve(folder, name)).collect();
        Some(Notes { stamp, folder: folder.to_owned(), files, functions })
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

//! The files that a source embeds with the assembler's `.incbin`, which no compiler lists as dependencies.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::files;

use super::file_api::Compilation;

/// `INCBIN` is the usual macro for it.
const MARKS: [&str; 2] = [".incbin", "INCBIN"];

/// Those that a line with `.incbin` or a define names. `folder` is where the compiler runs.
pub fn embedded_by(source: &Path, compilation: &Compilation, folder: &Path) -> BTreeSet<PathBuf> {
    let (bytes, mut found) = (std::fs::read(source).unwrap_or_default(), BTreeSet::new());
    let text = String::from_utf8_lossy(&bytes);
    if !MARKS.iter().any(|mark| text.contains(mark)) {
        return found;
    }
    let lines = text.lines().filter(|line| line.contains("define") || MARKS.iter().any(|mark| line.contains(mark)));
    let defines = compilation.defines.iter().chain(compilation.flags.iter().filter(|flag| flag.starts_with("-D")));
    let values = defines.filter_map(|define| Some(define.split_once('=')?.1));
    let mut folders = vec![folder.to_owned()];
    folders.extend_from_slice(&compilation.includes);
    for flag in &compilation.flags {
        folders.extend(flag.trim_start_matches("-Wa,").strip_prefix("-I").map(|path| files::resolve(folder, path)));
    }
    for name in lines.chain(values).flat_map(|text| text.split(['"', '\\'])) {
        found.extend(folders.iter().map(|folder| files::resolve(folder, name)).find(|path| path.is_file()));
    }
    found
}

//! Whether a program has code of a static library that its linker was given. A linker takes only what is needed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol};
use xtask_base::files;

use crate::archive::{Archive, symbol_name};

#[derive(Default)]
struct Symbols {
    /// With the size of each definition.
    defined: HashMap<String, Vec<u64>>,
    undefined: HashSet<String>,
}

impl Symbols {
    /// Adds those of a program, an object file or all members of an archive. Anything else has none.
    fn add_file(&mut self, path: &Path) {
        let Some(contents) = File::open(path).ok().and_then(|file| files::map_file(&file)) else { return };
        let Ok(archive) = ArchiveFile::parse(&*contents) else { return self.add_object(&contents) };
        for member in archive.members().flatten() {
            self.add_object(member.data(&*contents).unwrap_or_default());
        }
    }

    fn add_object(&mut self, contents: &[u8]) {
        let Ok(file) = object::File::parse(contents) else { return };
        for symbol in file.symbols() {
            let Ok(name) = symbol_name(&file, &symbol) else { continue };
            if symbol.is_undefined() {
                self.undefined.insert(name);
            } else {
                self.defined.entry(name).or_default().push(symbol.size());
            }
        }
    }
}

/// `other_inputs` are the program's own objects, and the other archives that could have given it the same symbols.
pub fn has_code_of(program: &Path, archive: &Archive, other_inputs: &[PathBuf]) -> bool {
    let [mut own, mut offered, mut others]: [Symbols; 3] = Default::default();
    offered.add_file(&archive.path);
    own.add_file(program);
    for input in other_inputs {
        others.add_file(input);
    }
    // The size tells apart a copy whose object we cannot read, as under LTO. RISC-V's linker shortens code.
    let may_shrink = archive.architecture.starts_with("riscv");
    let is_taken = |name: &String| match (own.defined.get(name), offered.defined.get(name)) {
        (Some(sizes), Some(offered)) => may_shrink || sizes.iter().any(|size| offered.contains(size)),
        // A stripped program does not say what it has, but its objects say what they asked for.
        _ => own.defined.is_empty() && others.undefined.contains(name),
    };
    let mut exports = archive.exports.difference(&archive.incidental_exports);
    exports.any(|name| is_taken(name) && !others.defined.contains_key(name))
}

//! Which function of a program or library an address lies in, by its symbols.

use std::fs::File;
use std::path::Path;

use object::{Architecture, Object, ObjectSymbol, SymbolKind};
use xtask_base::files;

use crate::symbols::demangle;

#[derive(Default)]
pub struct Functions {
    /// For each address. None outside every function that has a symbol.
    pub names: Vec<Option<String>>,
    /// Whether it has debug information, or names a file that does.
    pub may_have_lines: bool,
}

impl Functions {
    /// None for what is no binary.
    pub fn at(path: &Path, addresses: &[u64]) -> Option<Functions> {
        let contents = files::map_file(&File::open(Some(path).filter(|path| path.is_file())?).ok()?)?;
        let file = object::File::parse(&*contents).ok()?;
        // The lowest bit of a Thumb function's address is no part of it.
        let mask = if file.architecture() == Architecture::Arm { !1 } else { !0 };
        let mut names = vec![None; addresses.len()];
        for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|it| it.kind() == SymbolKind::Text) {
            for (name, address) in names.iter_mut().zip(addresses) {
                if name.is_none() && address.wrapping_sub(symbol.address() & mask) < symbol.size() {
                    *name = symbol.name().ok().map(demangle);
                }
            }
        }
        let may_have_lines = [".debug_line", ".gnu_debuglink"].iter().any(|it| file.section_by_name(it).is_some());
        Some(Functions { names, may_have_lines })
    }
}

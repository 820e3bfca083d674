//! How much flash and RAM an ELF file takes, counted as binutils' `size` does.

use std::fs::File;
use std::path::Path;

use object::read::elf::{ElfFile, FileHeader, SectionHeader};
use object::{Object, ObjectSymbol, elf};
use xtask_base::files;

use crate::symbols::demangle;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Memory {
    /// `text` and `data`.
    Flash,
    /// `data` and `bss`.
    Ram,
}

#[derive(Default)]
pub struct Size {
    pub bytes: u64,
    /// The symbols in that memory, each after its size.
    symbols: Vec<(u64, String)>,
}

impl Size {
    /// The error is a sentence about the file.
    pub fn of(path: &Path, memory: Memory) -> Result<Size, String> {
        let refuse = |why: &str| format!("{} {why}", path.display());
        // Opening a FIFO could wait for ever.
        if !path.is_file() {
            return Err(refuse("is no file"));
        }
        let contents = files::map_file(&File::open(path).map_err(|error| refuse(&format!("cannot be read: {error}")))?);
        let contents = contents.as_deref().unwrap_or_default();
        if contents.starts_with(b"#!") {
            return Err(refuse("is a script; for the built file itself, write %{image.NAME}"));
        }
        let mut size = Size::default();
        match object::File::parse(contents) {
            Ok(object::File::Elf32(file)) if !file.elf_section_table().is_empty() => size.add(&file, memory),
            Ok(object::File::Elf64(file)) if !file.elf_section_table().is_empty() => size.add(&file, memory),
            _ => return Err(refuse("is no sound ELF file with sections")),
        }
        Ok(size)
    }

    fn add<H: FileHeader>(&mut self, file: &ElfFile<'_, H>, memory: Memory) {
        let endian = file.endian();
        let is_counted = |section: &H::SectionHeader| {
            let flags = section.sh_flags(endian);
            let is_text = flags.contains(elf::SHF_EXECINSTR) || !flags.contains(elf::SHF_WRITE);
            let is_in_memory = match memory {
                Memory::Flash => is_text || section.sh_type(endian) != elf::SHT_NOBITS,
                Memory::Ram => !is_text,
            };
            flags.contains(elf::SHF_ALLOC) && is_in_memory
        };
        let sections = file.elf_section_table();
        for section in sections.iter().filter(|section| is_counted(section)) {
            self.bytes = self.bytes.saturating_add(section.sh_size(endian).into());
        }
        for symbol in file.symbols().filter(|symbol| symbol.size() > 0) {
            if symbol.section_index().is_some_and(|index| sections.section(index).is_ok_and(is_counted)) {
                self.symbols.push((symbol.size(), symbol.name().unwrap_or("?").to_owned()));
            }
        }
    }

    /// A table of them, or None for a stripped file.
    pub fn largest_symbols(mut self) -> Option<String> {
        const SHOWN: usize = 10;
        self.symbols.sort_by(|one, other| other.0.cmp(&one.0).then_with(|| one.1.cmp(&other.1)));
        let lines = self.symbols.iter().take(SHOWN).map(|(bytes, name)| format!("\n{bytes:>9}  {}", demangle(name)));
        (!self.symbols.is_empty()).then(|| format!("the largest symbols, in bytes:{}", String::from_iter(lines)))
    }
}

//! Whether the segments of an ELF file can be mapped into memory.

use object::elf;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader};

/// No Linux machine has smaller pages.
const PAGE: u64 = 4096;

struct Segment {
    offset: u64,
    address: u64,
    file_size: u64,
    memory_size: u64,
}

impl Segment {
    fn end(&self) -> u64 {
        self.address.saturating_add(self.memory_size)
    }
}

fn segments_of<H: FileHeader>(file: &ElfFile<'_, H>, is_wanted: impl Fn(&H::ProgramHeader) -> bool) -> Vec<Segment> {
    let endian = file.endian();
    let describe = |header: &H::ProgramHeader| Segment {
        offset: header.p_offset(endian).into(),
        address: header.p_vaddr(endian).into(),
        file_size: header.p_filesz(endian).into(),
        memory_size: header.p_memsz(endian).into(),
    };
    file.elf_program_headers().iter().filter(|header| is_wanted(header)).map(describe).collect()
}

/// Why the loader would refuse the segments or crash on them, as the rest of a sentence about the file.
pub fn damage<H: FileHeader>(file: &ElfFile<'_, H>) -> Option<String> {
    /// More than any process can address.
    const ADDRESS_SPACE: u64 = 1 << 47;
    let loads = segments_of(file, |header| header.p_type(file.endian()) == elf::PT_LOAD);
    if loads.is_empty() {
        return Some("has no loadable segments".to_owned());
    }
    let mut previous_end = 0;
    for load in &loads {
        let flaw = if load.address.wrapping_sub(load.offset) % PAGE != 0 {
            "is not page-aligned with its place in the file"
        } else if load.file_size > 0 && load.offset.saturating_add(load.file_size) > file.data().len() as u64 {
            "reaches past the end of the file"
        } else if load.file_size > load.memory_size {
            "is larger in the file than in memory"
        } else if load.address < previous_end {
            "overlaps or precedes the one before it"
        } else if load.end() - loads[0].address >= ADDRESS_SPACE {
            "does not fit into the address space"
        } else {
            previous_end = load.end();
            continue;
        };
        return Some(format!("has a segment at {:#x} that {flaw}", load.address));
    }
    let is_loaded = |table: &Segment| loads.iter().any(|load| (load.address..load.end()).contains(&table.address));
    if !segments_of(file, |header| header.p_type(file.endian()) == elf::PT_DYNAMIC).iter().all(is_loaded) {
        return Some("has its dynamic section outside the loaded segments".to_owned());
    }
    None
}

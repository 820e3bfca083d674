//! What a file is, by its first bytes, and what glibc's loader makes of them.

/// The size of the smaller, 32-bit ELF header.
const SHORTEST: usize = 52;
const MAGIC: &[u8] = b"\x7fELF";

/// An ELF file's class and machine. The loader passes over a file in which either differs from its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Machine {
    class: u8,
    code: [u8; 2],
}

impl Machine {
    pub fn of(contents: &[u8]) -> Option<Machine> {
        if contents.len() < SHORTEST || !is_elf(contents) {
            return None;
        }
        Some(Machine { class: contents[4], code: [contents[18], contents[19]] })
    }
}

pub fn is_elf(contents: &[u8]) -> bool {
    contents.starts_with(MAGIC)
}

/// Why glibc refuses an ELF header, as the rest of a sentence about the file.
pub fn flaw(contents: &[u8]) -> Option<String> {
    const SYSTEM_V: u8 = 0;
    const GNU: u8 = 3;
    const NEWEST_GNU_ABI: u8 = 3;
    let (os, abi_version, padding) = (*contents.get(7)?, *contents.get(8)?, contents.get(9..16)?);
    if os != SYSTEM_V && os != GNU {
        return Some(format!("is for another operating system (OS ABI {os})"));
    }
    if abi_version > if os == GNU { NEWEST_GNU_ABI } else { 0 } {
        return Some(format!("has the unknown ABI version {abi_version}"));
    }
    if padding.iter().any(|byte| *byte != 0) {
        return Some("has a damaged ELF header".to_owned());
    }
    None
}

/// What a file that is no binary is instead, as the rest of a sentence about it.
pub fn describe_other(contents: &[u8]) -> &'static str {
    let start = String::from_utf8_lossy(&contents[..contents.len().min(1024)]);
    if contents.is_empty() {
        "is no ELF, Mach-O or PE file: it is empty"
    } else if start.starts_with("!<arch>") || start.starts_with("!<thin>") {
        "is a static library, which cannot be loaded"
    } else if start.starts_with("version https://git-lfs.") {
        "is a Git LFS pointer, not the file itself; run `git lfs pull`"
    } else if ["GNU ld script", "INPUT(", "GROUP ("].iter().any(|sign| start.contains(sign)) {
        "is a linker script, which cannot be loaded"
    } else {
        "is no ELF, Mach-O or PE file"
    }
}

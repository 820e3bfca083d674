//! Which NVIDIA GPUs a library has code for.
//!
//! nvcc leaves a fat binary for each source in one section. Each has an entry for each architecture.

use std::collections::BTreeSet;

use object::{Object, ObjectSection};

use crate::binary::Binary;

const MAGIC: u64 = 0xba55_ed50;
const ALIGNMENT: usize = 8;
const LEAST_HEADER: usize = 16;
const LEAST_ENTRY_HEADER: usize = 48;
/// Flags of code that runs on one architecture only (`sm_90a`), or on one family (`sm_100f`).
const SUFFIXES: [(u64, &str); 2] = [(1 << 20, "a"), (1 << 21, "f")];

/// Sorts machine code before PTX, and then by age.
type Architecture = (u8, u64, String);

pub fn parse(file: &object::File<'_>, binary: &mut Binary) {
    let mut found = BTreeSet::new();
    if let Some(section) = file.section_by_name(".nv_fatbin")
        && section.data().ok().and_then(|data| read_section(data, &mut found)).is_none()
    {
        binary.unread_gpu_code = Some("its section .nv_fatbin is damaged, or of an unknown format");
    }
    if file.section_by_name(".hip_fatbin").is_some() {
        binary.unread_gpu_code = Some("HIP's code is not read");
    }
    binary.gpu_architectures = found.into_iter().map(|(_, _, name)| name).collect();
}

/// Little-endian.
fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(bytes.get(offset..offset + size)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

/// Fat binaries and their entries both have the length of their contents at byte 8. Returns those, and what follows.
fn split(bytes: &[u8], header: u64, least_header: usize) -> Option<(&[u8], &[u8])> {
    let header = usize::try_from(header).ok().filter(|header| *header >= least_header)?;
    bytes.get(header..)?.split_at_checked(usize::try_from(number(bytes, 8, 8)?).ok()?)
}

fn read_section(mut rest: &[u8], found: &mut BTreeSet<Architecture>) -> Option<()> {
    while rest.len() >= ALIGNMENT {
        // A linker may pad between them.
        if number(rest, 0, ALIGNMENT)? == 0 {
            rest = &rest[ALIGNMENT..];
            continue;
        }
        if number(rest, 0, 4)? != MAGIC {
            return None;
        }
        let mut entries;
        (entries, rest) = split(rest, number(rest, 6, 2)?, LEAST_HEADER)?;
        while !entries.is_empty() {
            let (_, next) = split(entries, number(entries, 4, 4)?, LEAST_ENTRY_HEADER)?;
            found.extend(architecture(entries));
            entries = next;
        }
    }
    Some(())
}

/// None for what no driver runs, such as code for link-time optimisation.
fn architecture(entry: &[u8]) -> Option<Architecture> {
    let (order, prefix) = match number(entry, 0, 2)? {
        2 => (0, "sm"),
        1 => (1, "compute"),
        _ => return None,
    };
    let (version, flags) = (number(entry, 28, 4)?, number(entry, 40, 8)?);
    let suffix = SUFFIXES.iter().find(|(flag, _)| flags & flag != 0).map_or("", |(_, suffix)| suffix);
    Some((order, version, format!("{prefix}_{version}{suffix}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fat_binary(entries: &[(u16, u32, u64)]) -> Vec<u8> {
        let mut bytes = [0x0010_0001_ba55_ed50, entries.len() as u64 * 72].map(u64::to_le_bytes).concat();
        for &(kind, version, flags) in entries {
            let words = [u64::from(kind) | 64 << 32, 8, 0, u64::from(version) << 32, 0, flags, 0, 0, u64::MAX];
            bytes.extend(words.map(u64::to_le_bytes).concat());
        }
        bytes
    }

    #[test]
    fn every_fat_binary_of_a_section_counts_and_damage_never_panics_or_hangs() {
        let first = fat_binary(&[(1, 80, 0), (2, 100, 1 << 21), (8, 86, 0)]);
        let section = [first, vec![0; 24], fat_binary(&[(2, 90, 1 << 20), (1, 80, 0)])].concat();
        let mut found = BTreeSet::new();
        assert!(read_section(&section, &mut found).is_some());
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.2.as_str())), ["sm_90a", "sm_100f", "compute_80"]);

        assert!(read_section(&section[..section.len() - 1], &mut found).is_none());
        for place in 0..section.len() {
            for byte in [0, 1, 0xff] {
                let mut damaged = section.clone();
                damaged[place] = byte;
                read_section(&damaged, &mut found);
            }
        }
    }
}

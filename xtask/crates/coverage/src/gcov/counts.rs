//! A `.gcda` file: how often one object's branches were taken.

use std::collections::BTreeMap;

use super::records::{Cursor, Dialect, FUNCTION_TAG};

const ARCS_TAG: u32 = 0x01a1_0000;
const MOST_COUNTERS: usize = 1 << 24;

pub struct Counts {
    pub stamp: u32,
    dialect: Dialect,
    header: Vec<u8>,
    /// By each function's place in the file, which is the order that gcov expects.
    functions: BTreeMap<usize, Function>,
}

struct Function {
    ident: u32,
    /// The ident and the checksums.
    record: Vec<u8>,
    counters: Vec<u64>,
}

impl Counts {
    /// None if the file is damaged or cut short.
    pub fn parse(bytes: &[u8]) -> Option<Counts> {
        let (mut cursor, stamp) = Cursor::open(bytes, b"gcda")?;
        let (dialect, header) = (cursor.dialect, bytes[..bytes.len() - cursor.rest.len()].to_owned());
        let (mut functions, mut place) = (BTreeMap::new(), 0);
        while let Some(tag) = cursor.tag() {
            let length = cursor.word()?;
            // GCC writes counters that are all zero as a negative length.
            let zeros = (length as i32).min(0).unsigned_abs() as usize * dialect.length_unit() / 8;
            let mut record = cursor.part(if zeros > 0 { 0 } else { length })?;
            if tag == FUNCTION_TAG {
                place += 1;
                // An inline function's record is empty if the linker took another object's copy.
                let whole = record.rest.to_owned();
                if let Some(ident) = record.word() {
                    functions.insert(place, Function { ident, record: whole, counters: Vec::new() });
                }
            } else if tag == ARCS_TAG && zeros <= MOST_COUNTERS {
                let counters = &mut functions.get_mut(&place)?.counters;
                counters.resize(zeros, 0);
                while let (Some(low), Some(high)) = (record.word(), record.word()) {
                    counters.push(u64::from(high) << 32 | u64::from(low));
                }
            }
        }
        Some(Counts { stamp, dialect, header, functions })
    }

    /// The idents of the functions that have run.
    pub fn functions_run(&self) -> impl Iterator<Item = u32> {
        self.functions.values().filter(|it| it.counters.iter().any(|count| *count > 0)).map(|it| it.ident)
    }

    /// `other` must have the same stamp.
    pub fn add(&mut self, other: Counts) {
        for (place, function) in other.functions {
            let Some(own) = self.functions.get_mut(&place) else {
                self.functions.insert(place, function);
                continue;
            };
            for (sum, count) in own.counters.iter_mut().zip(function.counters) {
                *sum = sum.saturating_add(count);
            }
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut bytes, dialect) = (self.header.clone(), self.dialect);
        let head = |tag: u32, size: usize| [tag, (size / dialect.length_unit()) as u32].map(|it| dialect.bytes_of(it));
        for function in self.functions.values() {
            bytes.extend(head(FUNCTION_TAG, function.record.len()).as_flattened());
            bytes.extend(&function.record);
            bytes.extend(head(ARCS_TAG, function.counters.len() * 8).as_flattened());
            for count in &function.counters {
                bytes.extend([*count as u32, (count >> 32) as u32].map(|word| dialect.bytes_of(word)).as_flattened());
            }
        }
        bytes.extend([0; 8]);
        bytes
    }
}

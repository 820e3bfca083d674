//! Hashes that stay the same across releases and machines.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use sha2::{Digest, Sha256};

use super::stat::Stat;
use crate::diagnostics::{IoContext, Result};
use crate::sync::locked;

/// Remembers each file's hash for as long as its attributes stay the same.
#[derive(Default)]
pub struct Hashes(Mutex<BTreeMap<PathBuf, (Stat, String)>>);

impl Hashes {
    pub fn learn(&self, known: &BTreeMap<PathBuf, (Stat, String)>) {
        locked(&self.0).extend(known.clone());
    }

    pub fn of(&self, path: &Path, stat: Stat) -> Result<String> {
        if let Some((_, hash)) = locked(&self.0).get(path).filter(|(known, _)| *known == stat) {
            return Ok(hash.clone());
        }
        let (_, hash) = sha256(path)?;
        // A small file may be written again within one tick of the clock, and costs little to read.
        if stat.size > 1 << 14 {
            locked(&self.0).insert(path.to_owned(), (stat, hash.clone()));
        }
        Ok(hash)
    }
}

/// A file's size and hash.
pub fn sha256(path: &Path) -> Result<(u64, String)> {
    let mut reader = io::BufReader::with_capacity(1 << 16, fs::File::open(path).cannot("read", path)?);
    let (mut size, mut hash) = (0, Sha256::new());
    loop {
        let block = reader.fill_buf().cannot("read", path)?;
        let length = block.len();
        if length == 0 {
            return Ok((size, hex(&hash.finalize())));
        }
        hash.update(block);
        reader.consume(length);
        size += length as u64;
    }
}

/// None for what cannot be read, or is no regular file. Opening a pipe could wait for ever.
pub fn hash_of_regular(path: &Path) -> Option<String> {
    if path.is_file() { Some(sha256(path).ok()?.1) } else { None }
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// Sixteen hex digits that stay the same across releases and machines.
pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes)[..8])
}

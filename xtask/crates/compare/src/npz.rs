//! Lists the arrays of a `.npz` file, which is a zip archive of `.npy` files.

use std::fs::File;
use std::path::Path;

use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive};
use xtask_base::{Error, IoContext, Result};

use crate::header::Entry;
use crate::stream::{Member, Region};

const MOST_ARRAYS: usize = 100_000;
/// An archive may unpack to this much, or to [`LARGEST_RATIO`] times its own size.
const ALWAYS_UNPACKED_MIB: u64 = 512;
const LARGEST_RATIO: u64 = 100;

/// In the order in which they were saved. `size` is the file's.
pub fn list(path: &Path, size: u64) -> Result<Vec<Entry>> {
    let refuse = |why: &str| Error::usage(format!("{} {why}", path.display()));
    let broken = |error: rawzip::Error| refuse(&format!("is truncated, or is no zip archive: {error}"));
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let archive = ZipArchive::from_file(File::open(path).cannot("read", path)?, &mut buffer).map_err(broken)?;
    let mut entries = archive.entries(&mut buffer);
    let mut arrays = Vec::new();
    let (mut count, mut stored, mut unpacked) = (0, 0_u64, 0_u64);
    while let Some(entry) = entries.next_entry().map_err(broken)? {
        count += 1;
        if count > MOST_ARRAYS {
            return Err(refuse(&format!("holds more than the limit of {MOST_ARRAYS} arrays")));
        }
        if entry.is_dir() {
            continue;
        }
        let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
        let is_deflated = entry.compression_method() == CompressionMethod::DEFLATE;
        if !is_deflated && entry.compression_method() != CompressionMethod::STORE {
            let error = refuse(&format!("has packed `{name}` with {}", entry.compression_method()));
            return Err(error.help("save it with numpy.savez or numpy.savez_compressed"));
        }
        let (start, end) = archive.get_entry(entry.wayfinder()).map_err(broken)?.compressed_data_range();
        let member = Member { is_deflated, size: entry.uncompressed_size_hint(), crc: entry.crc32() };
        let region = Region { start, length: end.saturating_sub(start), member: Some(member) };
        stored = stored.saturating_add(region.length);
        unpacked = unpacked.saturating_add(member.size);
        if end > size || stored > size {
            return Err(refuse(&format!("is damaged: `{name}` overlaps other members, or the end of the file")));
        }
        arrays.push(Entry { key: Some(name.strip_suffix(".npy").unwrap_or(&name).to_owned()), region, header: None });
    }
    if count as u64 != archive.entries_hint() {
        return Err(refuse(&format!("is damaged: it has {count} of its {} members", archive.entries_hint())));
    }
    if unpacked > ALWAYS_UNPACKED_MIB << 20 && unpacked / LARGEST_RATIO > size {
        let limit = format!("{ALWAYS_UNPACKED_MIB} MiB and of {LARGEST_RATIO} times its size");
        let error = refuse(&format!("would unpack to {} MiB, which is over the limit of {limit}", unpacked >> 20));
        return Err(error.help("if it is no zip bomb, save it with numpy.savez, which does not compress"));
    }
    Ok(arrays)
}

//! Lists the tensors of a safetensors file: the length of a header, that header in JSON, then the data.
//!
//! The crate of that name wants the whole file in memory, and would add a second hash table crate to the build.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use xtask_base::{Error, IoContext, Result};
use xtask_tensor::Dtype;

use crate::header::{Entry, Header, Stored};
use crate::order::natural_key;
use crate::stream::Region;

const LONGEST_HEADER_MIB: u64 = 16;

/// The format's names, and NumPy's or ml_dtypes'. It does not say how `F6_E2M3` and `F6_E3M2` are packed.
const TYPES: [(&str, &str); 20] = [
    ("BOOL", "bool"),
    ("I8", "int8"),
    ("I16", "int16"),
    ("I32", "int32"),
    ("I64", "int64"),
    ("U8", "uint8"),
    ("U16", "uint16"),
    ("U32", "uint32"),
    ("U64", "uint64"),
    ("F4", "float4_e2m1fn"),
    ("F8_E4M3", "float8_e4m3fn"),
    ("F8_E4M3FNUZ", "float8_e4m3fnuz"),
    ("F8_E5M2", "float8_e5m2"),
    ("F8_E5M2FNUZ", "float8_e5m2fnuz"),
    ("F8_E8M0", "float8_e8m0fnu"),
    ("BF16", "bfloat16"),
    ("F16", "float16"),
    ("F32", "float32"),
    ("F64", "float64"),
    ("C64", "complex64"),
];

#[derive(Deserialize)]
struct Description {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

/// Unlike a map, this keeps both of two tensors that have one name.
struct Descriptions(Vec<(String, Description)>);

impl<'de> Deserialize<'de> for Descriptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Descriptions(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Descriptions {
    type Value = Descriptions;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Descriptions, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == "__metadata__" {
                map.next_value::<IgnoredAny>()?;
            } else {
                self.0.push((name, map.next_value()?));
            }
        }
        Ok(self)
    }
}

/// In the natural order of their names. `size` is the file's.
pub fn list(path: &Path, size: u64) -> Result<Vec<Entry>> {
    let refuse = |why: &str| Error::usage(format!("{} {why}", path.display()));
    let (mut descriptions, data_start) = read_descriptions(path, size)?;
    descriptions.sort_by_key(|(_, description)| description.data_offsets);
    let mut tensors = Vec::new();
    let (mut filled, length) = (0, size - data_start);
    for (name, Description { dtype, shape, data_offsets: (start, end) }) in descriptions {
        let known = TYPES.iter().find(|(own, _)| *own == dtype).and_then(|(_, name)| Dtype::named(name));
        let known = known.ok_or_else(|| refuse(&format!("holds `{name}` as {dtype}, which cannot be compared")))?;
        let stored = if dtype == "F4" { Stored::Nibbles(known) } else { Stored::Typed(known) };
        let header = Header { stored, shape, is_fortran: false };
        if start != filled {
            return Err(refuse(&format!("has a malformed header: `{name}` starts at byte {start}, not at {filled}")));
        }
        if end < start || header.data_size() != Some(end - start) {
            let why = format!("has a malformed header: the type and shape of `{name}` do not fit its offsets");
            return Err(refuse(&why));
        }
        if end > length {
            return Err(refuse(&format!("is truncated: it has {length} bytes of data, and `{name}` ends at {end}")));
        }
        filled = end;
        let region = Region { start: data_start + start, length: end - start, member: None };
        tensors.push(Entry { key: Some(name), region, header: Some(header) });
    }
    if filled < length {
        return Err(refuse(&format!("has {} bytes after its last tensor", length - filled)));
    }
    tensors.sort_by_cached_key(|entry| entry.key.as_deref().map(natural_key));
    Ok(tensors)
}

/// With the place where the data starts.
fn read_descriptions(path: &Path, size: u64) -> Result<(Vec<(String, Description)>, u64)> {
    let refuse = |why: &str| Error::usage(format!("{} {why}", path.display()));
    if size < 8 {
        return Err(refuse("is truncated"));
    }
    let mut file = File::open(path).cannot("read", path)?;
    let mut length = [0; 8];
    file.read_exact(&mut length).cannot("read", path)?;
    let length = u64::from_le_bytes(length);
    if length > size - 8 {
        return Err(refuse(&format!("is truncated, or is no safetensors file: it claims a header of {length} bytes")));
    }
    if length > LONGEST_HEADER_MIB << 20 {
        return Err(refuse(&format!("has a header over the limit of {LONGEST_HEADER_MIB} MiB")));
    }
    let mut text = vec![0; length as usize];
    file.read_exact(&mut text).cannot("read", path)?;
    let Descriptions(descriptions) =
        serde_json::from_slice(&text).map_err(|error| refuse(&format!("has a malformed header: {error}")))?;
    Ok((descriptions, 8 + length))
}

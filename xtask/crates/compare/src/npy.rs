//! Reads the header of a `.npy` file. The crates for this take longer to compile than the rest of this tool's I/O.

use std::io::Read;

use xtask_base::{Error, Result};
use xtask_tensor::Dtype;

use crate::header::{Header, Stored};

pub const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: u32 = 1 << 16;

/// The other spellings that `numpy.dtype` takes for a type, on a 64-bit machine.
const ALIASES: [(&str, &[&str]); 16] = [
    ("bool", &["?", "bool_"]),
    ("int8", &["b", "byte"]),
    ("int16", &["h", "short"]),
    ("int32", &["i", "intc"]),
    ("int64", &["l", "q", "n", "p", "int", "int_", "intp", "long", "longlong"]),
    ("uint8", &["B", "ubyte"]),
    ("uint16", &["H", "ushort"]),
    ("uint32", &["I", "uintc"]),
    ("uint64", &["L", "Q", "N", "P", "uint", "uintp", "ulong", "ulonglong"]),
    ("float16", &["e", "half"]),
    ("float32", &["f", "single"]),
    ("float64", &["d", "double", "float"]),
    ("float128", &["g", "longdouble"]),
    ("complex64", &["F", "csingle"]),
    ("complex128", &["D", "cdouble", "complex"]),
    ("complex256", &["G", "clongdouble"]),
];

/// Why a file cannot be compared.
pub enum Refusal {
    Truncated(Error),
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::Other(error)
    }
}

impl Refusal {
    pub fn into_error(self) -> Error {
        let (Refusal::Truncated(error) | Refusal::Other(error)) = self;
        error
    }
}

/// Leaves `stream` at the data, which must be all that is left of its `size` bytes. `place` names it in an error.
pub fn read_header(stream: &mut dyn Read, size: u64, place: &str) -> Result<Header, Refusal> {
    let refuse = |why: &str| Error::usage(format!("{place} {why}"));
    let mut present = size;
    let mut take = |length: u32| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = stream.take(length.into()).read_to_end(&mut bytes);
        present = present.saturating_sub(read.map_err(|error| refuse(&format!("cannot be read: {error}")))? as u64);
        Ok(bytes)
    };
    let width = match take(8)?.as_slice() {
        [magic @ .., 1, _] if magic == MAGIC => 2,
        [magic @ .., 2 | 3, _] if magic == MAGIC => 4,
        [0x80, ..] => return Err(pickled(place).into()),
        [b'P', b'K', ..] => {
            return Err(refuse("is a zip archive").help("if numpy.savez wrote it, end its name with .npz").into());
        }
        start if MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) && start.len() < 8 => {
            return Err(Refusal::Truncated(refuse("is truncated")));
        }
        _ => return Err(refuse("is not a .npy file of version 1, 2 or 3").into()),
    };
    let length = take(width)?.iter().rev().fold(0, |length, byte| length << 8 | u32::from(*byte));
    let text = take(length.min(LONGEST_HEADER))?;
    if text.is_empty() || text.len() < length as usize {
        return Err(Refusal::Truncated(refuse("is truncated, or has a header over the limit of 64 KiB")));
    }
    let header = parse(&String::from_utf8_lossy(&text), place)?;
    let wanted = header.data_size().ok_or_else(|| malformed(place))?;
    if present < wanted {
        return Err(Refusal::Truncated(refuse(&format!("is truncated: it has {present} of {wanted} bytes of data"))));
    }
    if present > wanted {
        let error = refuse(&format!("has {} bytes after its array", present - wanted));
        return Err(error.help("save each array in a file of its own").into());
    }
    Ok(header)
}

fn parse(text: &str, place: &str) -> Result<Header> {
    let field = |key: &str| field(text, key).ok_or_else(|| malformed(place));
    let quoted = field("descr")?.trim_start_matches('u').strip_prefix(['\'', '"']);
    let code = quoted.and_then(|rest| rest.split(['\'', '"']).next()).unwrap_or("a structure");
    let void_size =
        code.trim_start_matches(['<', '>', '|', '=']).strip_prefix('V').and_then(|it| it.parse::<u8>().ok());
    let stored = match (dtype_of(code), void_size) {
        (Some(dtype), _) => Stored::Typed(dtype),
        (None, Some(size @ 1..)) => Stored::Untyped { size: size.into(), is_big_endian: code.starts_with('>') },
        _ if code.contains('O') || code.starts_with("object") => return Err(pickled(place)),
        _ => return Err(Error::usage(format!("{place} holds {code}, but only numbers and booleans can be compared"))),
    };
    let sizes = field("shape")?.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let mut shape = Vec::new();
    for size in sizes.ok_or_else(|| malformed(place))?.0.split(',').map(str::trim).filter(|size| !size.is_empty()) {
        shape.push(size.trim_end_matches('L').parse().map_err(|_| malformed(place))?);
    }
    Ok(Header { stored, shape, is_fortran: field("fortran_order")?.starts_with("True") })
}

/// NumPy writes a code such as `<f4`. Other writers use any spelling that NumPy reads.
fn dtype_of(descr: &str) -> Option<Dtype> {
    let spelling = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let name = ALIASES.iter().find(|(_, aliases)| aliases.contains(&spelling)).map_or(spelling, |(name, _)| name);
    Dtype::named(name).map(|dtype| dtype.with_order(descr.starts_with('>'))).or_else(|| Dtype::from_code(descr))
}

/// What follows `'key':` in the header, which is a Python dictionary.
fn field<'h>(header: &'h str, key: &str) -> Option<&'h str> {
    let (_, after) = header.split_once(&format!("'{key}'")).or_else(|| header.split_once(&format!("\"{key}\"")))?;
    Some(after.trim_start().strip_prefix(':')?.trim_start())
}

fn malformed(place: &str) -> Error {
    Error::usage(format!("{place} has a malformed header"))
}

fn pickled(place: &str) -> Error {
    Error::usage(format!("{place} holds pickled Python objects, which are never loaded"))
        .help("save a numeric array with numpy.save")
}

//! Reads `.npy` files block by block. The crates for this take longer to compile than the rest of this tool's I/O.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use xtask_base::{Error, IoContext, Result, files};

use crate::element::Dtype;

const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: u32 = 1 << 16;

pub struct Tensor {
    path: PathBuf,
    file: File,
    data_start: usize,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub is_fortran: bool,
}

/// What follows `'key':` in the header, which is a Python dictionary.
fn field<'h>(header: &'h str, key: &str) -> Option<&'h str> {
    let (_, after) = header.split_once(&format!("'{key}'")).or_else(|| header.split_once(&format!("\"{key}\"")))?;
    Some(after.trim_start().strip_prefix(':')?.trim_start())
}

/// Whether a file ends before its array does. One of a type that cannot be compared gets the benefit of the doubt.
pub fn is_truncated(path: &Path) -> bool {
    matches!(Tensor::read_header(path), Err(Refusal::Truncated(_)))
}

/// Why a file cannot be compared.
enum Refusal {
    Truncated(Error),
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::Other(error)
    }
}

impl Tensor {
    pub fn open(path: &Path) -> Result<Tensor> {
        Tensor::read_header(path).map_err(|(Refusal::Truncated(error) | Refusal::Other(error))| error)
    }

    fn read_header(path: &Path) -> Result<Tensor, Refusal> {
        let refuse = |why: &str| Error::usage(format!("{} {why}", path.display()));
        let metadata = path.metadata().cannot("read", path)?;
        let mut file = metadata
            .is_file()
            .then(|| File::open(path))
            .ok_or_else(|| refuse("is not a regular file"))?
            .cannot("read", path)?;
        let mut take = |length: u32| {
            let mut bytes = Vec::new();
            (&mut file).take(length.into()).read_to_end(&mut bytes).cannot("read", path).map(|_| bytes)
        };
        let pickled = || {
            refuse("holds pickled Python objects, which are never loaded").help("save a numeric array with numpy.save")
        };
        let width = match take(8)?.as_slice() {
            [magic @ .., 1, _] if magic == MAGIC => 2,
            [magic @ .., 2 | 3, _] if magic == MAGIC => 4,
            [0x80, ..] => return Err(pickled().into()),
            [b'P', b'K', ..] => {
                return Err(refuse("is a zip archive, as .npz and .pt files are")
                    .help("save each array with numpy.save")
                    .into());
            }
            start if MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) && start.len() < 8 => {
                return Err(Refusal::Truncated(refuse("is truncated")));
            }
            _ => return Err(refuse("is not a .npy file of version 1, 2 or 3").into()),
        };
        let length = take(width)?.iter().rev().fold(0, |length, byte| length << 8 | u32::from(*byte));
        let header = take(length.min(LONGEST_HEADER))?;
        if header.is_empty() || header.len() < length as usize {
            return Err(Refusal::Truncated(refuse("is truncated, or has a header over the limit of 64 KiB")));
        }
        let header = String::from_utf8_lossy(&header);
        let malformed = || refuse("has a malformed header");
        let description = field(&header, "descr").ok_or_else(malformed)?;
        let description = description
            .strip_prefix(['\'', '"'])
            .and_then(|rest| rest.split(['\'', '"']).next())
            .unwrap_or("a structure");
        let dtype = Dtype::parse(description).ok_or_else(|| {
            if description.contains('O') {
                pickled()
            } else {
                refuse(&format!("holds {description}, but only integers, floats and booleans can be compared"))
            }
        })?;
        let sizes =
            field(&header, "shape").and_then(|rest| rest.strip_prefix('(')?.split_once(')')).ok_or_else(malformed)?.0;
        let sizes = sizes.split(',').map(|size| size.trim().trim_end_matches('L')).filter(|size| !size.is_empty());
        let shape: Vec<usize> = sizes.map(|size| size.parse().map_err(|_| malformed())).collect::<Result<_>>()?;
        let is_fortran = field(&header, "fortran_order").ok_or_else(malformed)?.starts_with("True");

        let data_start = file.stream_position().cannot("read", path)? as usize;
        let wanted = shape.iter().try_fold(dtype.size, |bytes, size| bytes.checked_mul(*size)).ok_or_else(malformed)?;
        let present = (metadata.len() as usize).saturating_sub(data_start);
        if present < wanted {
            return Err(Refusal::Truncated(refuse(&format!(
                "is truncated: it has {present} of {wanted} bytes of data"
            ))));
        }
        if present > wanted {
            let error = refuse(&format!("has {} bytes after its array", present - wanted));
            return Err(error.help("save each array in a file of its own").into());
        }
        Ok(Tensor { path: path.to_owned(), file, data_start, dtype, shape, is_fortran })
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The index of the element that is stored at `place`.
    pub fn index_of(&self, mut place: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for axis in self.fastest_first() {
            (index[axis], place) = (place % self.shape[axis], place / self.shape[axis]);
        }
        index
    }

    fn fastest_first(&self) -> Vec<usize> {
        if self.is_fortran { (0..self.shape.len()).collect() } else { (0..self.shape.len()).rev().collect() }
    }

    /// Reads the elements in the order in which `leader` stores its own. A single value repeats.
    pub fn reader(&self, leader: &Tensor) -> Result<Reader<'_>> {
        if self.shape == leader.shape && (self.is_fortran == leader.is_fortran || self.shape.len() < 2) {
            return Ok(Reader { tensor: self, gather: None });
        }
        let contents = files::map_file(&File::open(&self.path).cannot("read", &self.path)?);
        let contents =
            contents.ok_or_else(|| Error::usage(format!("cannot map {} into memory", self.path.display())))?;
        let mut strides = vec![0; leader.shape.len()];
        self.fastest_first().into_iter().fold(self.dtype.size, |stride, axis| {
            strides[axis] = stride;
            stride * self.shape[axis]
        });
        let axes = leader.fastest_first().into_iter().map(|axis| Axis {
            size: leader.shape[axis],
            stride: strides[axis],
            at: 0,
        });
        Ok(Reader { tensor: self, gather: Some(Gather { contents, axes: axes.collect(), offset: self.data_start }) })
    }
}

pub struct Reader<'t> {
    tensor: &'t Tensor,
    gather: Option<Gather>,
}

struct Gather {
    contents: memmap2::Mmap,
    axes: Vec<Axis>,
    offset: usize,
}

struct Axis {
    size: usize,
    stride: usize,
    at: usize,
}

impl Reader<'_> {
    /// Fills `block` with the next `count` elements.
    pub fn read(&mut self, count: usize, block: &mut Vec<u8>) -> Result<()> {
        let size = self.tensor.dtype.size;
        block.resize(count * size, 0);
        let Some(Gather { contents, axes, offset }) = &mut self.gather else {
            return (&self.tensor.file).read_exact(block).cannot("read", &self.tensor.path);
        };
        for element in block.chunks_exact_mut(size) {
            element.copy_from_slice(&contents[*offset..*offset + size]);
            for axis in axes.iter_mut() {
                (axis.at, *offset) = (axis.at + 1, *offset + axis.stride);
                if axis.at < axis.size {
                    break;
                }
                (axis.at, *offset) = (0, *offset - axis.size * axis.stride);
            }
        }
        Ok(())
    }
}

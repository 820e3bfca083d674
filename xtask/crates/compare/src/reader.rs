//! Reads a tensor block by block, in the order in which it is compared.

use std::io::{self, Read};

use memmap2::Mmap;
use xtask_base::{Error, Result};
use xtask_tensor::{Gather, unpack_nibbles};

use crate::file::Tensor;
use crate::header::Stored;

/// The shape in which two tensors are compared, and the order of its elements.
pub struct Layout {
    pub shape: Vec<usize>,
    is_fortran: bool,
}

impl Layout {
    /// Raw data takes the other side's shape, in C order. An error says how the shapes differ.
    pub fn common(actual: &Tensor, reference: &Tensor) -> Result<Layout, String> {
        let (ours, theirs) = (&actual.header, &reference.header);
        if actual.is_raw || reference.is_raw {
            let (count, wanted) = (actual.elements(), reference.elements());
            if count != wanted {
                let (ours, theirs) = (actual.dtype, reference.dtype);
                return Err(format!("it has {count} elements of {ours}, but the reference has {wanted} of {theirs}"));
            }
            return Ok(Layout { shape: if actual.is_raw { theirs } else { ours }.shape.clone(), is_fortran: false });
        }
        if ours.shape != theirs.shape {
            return Err(format!("the shape is {:?}, but the reference's is {:?}", ours.shape, theirs.shape));
        }
        Ok(Layout { shape: ours.shape.clone(), is_fortran: ours.is_fortran && theirs.is_fortran })
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The index of the element that comes after `place` others.
    pub fn index_of(&self, mut place: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for step in 0..index.len() {
            let axis = if self.is_fortran { step } else { index.len() - 1 - step };
            (index[axis], place) = (place % self.shape[axis], place / self.shape[axis]);
        }
        index
    }
}

pub struct Reader {
    tensor: Tensor,
    /// For a tensor that is stored in another order: with its mapping, and where in that its data starts.
    gather: Option<(Gather, Mmap, usize)>,
    block: Vec<u8>,
}

impl Reader {
    pub fn new(mut tensor: Tensor, layout: &Layout) -> Result<Reader> {
        let (header, elements) = (&tensor.header, tensor.elements());
        let is_turned = header.is_fortran && !layout.is_fortran && header.shape.len() > 1 && elements > 0;
        let mut gather = None;
        if is_turned {
            let size = (elements * tensor.dtype.size) as u64;
            let (map, start) = tensor.stream.map(size).map_err(|error| unreadable(&tensor.place, &error))?;
            gather = Some((Gather::new(&header.shape, tensor.dtype.size), map, start));
        }
        Ok(Reader { tensor, gather, block: Vec::new() })
    }

    /// The next `count` elements. Only the last count may be odd.
    pub fn read(&mut self, count: usize) -> Result<&[u8]> {
        let Reader { tensor, gather, block } = self;
        if block.len() != count * tensor.dtype.size {
            *block = vec![0; count * tensor.dtype.size];
        }
        if let Some((gather, map, start)) = gather {
            gather.read(&map[*start..], block);
        } else {
            let is_packed = matches!(tensor.header.stored, Stored::Nibbles(_));
            let stored = if is_packed { count / 2 } else { block.len() };
            tensor.stream.read_exact(&mut block[..stored]).map_err(|error| unreadable(&tensor.place, &error))?;
            if is_packed {
                unpack_nibbles(block);
            }
        }
        if !tensor.dtype.can_decode(block) {
            let why = "that no double can hold, or that may be in another machine's layout";
            let error = Error::usage(format!("{} has {} values {why}", tensor.place, tensor.dtype));
            return Err(error.help("save it as float64 or complex128"));
        }
        Ok(block)
    }

    pub fn finish(mut self) -> Result<()> {
        self.tensor.stream.finish().map_err(|error| unreadable(&self.tensor.place, &error))
    }
}

fn unreadable(place: &str, error: &io::Error) -> Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        return Error::usage(format!("{place} is truncated"));
    }
    Error::usage(format!("cannot read {place}: {error}"))
}

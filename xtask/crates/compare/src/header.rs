//! What a file says about one of its tensors.

use xtask_base::{Error, Result};
use xtask_tensor::Dtype;

use crate::stream::Region;

const MOST_AXES: usize = 64;

/// Where one tensor is in its file.
pub struct Entry {
    /// None in a file that is one tensor.
    pub key: Option<String>,
    pub region: Region,
    /// None where the region begins with it, or is raw data.
    pub header: Option<Header>,
}

#[derive(Clone)]
pub struct Header {
    pub stored: Stored,
    pub shape: Vec<usize>,
    pub is_fortran: bool,
}

#[derive(Clone, Copy)]
pub enum Stored {
    Typed(Dtype),
    /// Two elements to a byte.
    Nibbles(Dtype),
    /// NumPy's void, which is how it saves most types of ml_dtypes.
    Untyped {
        size: usize,
        is_big_endian: bool,
    },
}

impl Header {
    /// None if no file could hold it.
    pub fn data_size(&self) -> Option<u64> {
        let bits = match self.stored {
            Stored::Typed(dtype) => 8 * dtype.size,
            Stored::Nibbles(_) => 4,
            Stored::Untyped { size, .. } => 8 * size,
        };
        let bits = self.shape.iter().try_fold(bits, |bits, size| bits.checked_mul(*size))?;
        (bits % 8 == 0 && self.shape.len() <= MOST_AXES).then_some(bits as u64 / 8)
    }

    /// `given` are the types that the user has named. `place` names the tensor in an error.
    pub fn dtype(&self, given: &[Dtype], place: &str) -> Result<Dtype> {
        let (size, is_big_endian) = match self.stored {
            Stored::Typed(dtype) | Stored::Nibbles(dtype) => return Ok(dtype),
            Stored::Untyped { size, is_big_endian } => (size, is_big_endian),
        };
        if let Some(dtype) = given.iter().find(|dtype| dtype.size == size) {
            return Ok(dtype.with_order(is_big_endian));
        }
        let lack = if given.is_empty() { "no `dtype` says what they are" } else { "`dtype` has no type of that size" };
        let example = match size {
            1 => ", such as float8_e4m3fn or int4",
            2 => ", such as bfloat16",
            _ => "",
        };
        let error = Error::usage(format!("{place} holds untyped elements of {size} byte(s), and {lack}"));
        Err(error.help(format!("name their type{example}, with the key `dtype` or the flag --dtype")))
    }
}

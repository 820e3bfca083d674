//! A file of tensors in any format, and one tensor of it.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use xtask_base::{Error, IoContext, Result};
use xtask_tensor::Dtype;

use crate::header::{Entry, Header, Stored};
use crate::npy::{self, Refusal};
use crate::stream::{Region, Stream};
use crate::{npz, safetensors};

const WITH_HEADER: [&str; 3] = ["npy", "npz", "safetensors"];
const RAW: [&str; 2] = ["bin", "raw"];
/// These hold tensors too, and are never raw data.
const NOT_READ: [&str; 7] = ["pt", "pth", "pkl", "pb", "gguf", "h5", "hdf5"];
const COMPRESSED: [&str; 7] = ["gz", "bz2", "xz", "zst", "lz4", "lzma", "zip"];

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
    Raw,
}

pub struct TensorFile {
    path: PathBuf,
    pub format: Format,
    /// In the order in which they are compared.
    pub entries: Vec<Entry>,
}

pub struct Tensor {
    /// For errors.
    pub place: String,
    pub header: Header,
    pub dtype: Dtype,
    /// It has no shape of its own, only a length.
    pub is_raw: bool,
    /// At the first element.
    pub stream: Stream,
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether a file's name says that it holds tensors.
pub fn is_tensor_file(path: &Path) -> bool {
    is_readable(path, true) || NOT_READ.contains(&extension(path).as_str()) || is_compressed(path)
}

/// As `x.npy.gz` is.
fn is_compressed(path: &Path) -> bool {
    COMPRESSED.contains(&extension(path).as_str()) && is_tensor_file(&path.with_extension(""))
}

/// Whether a file's name says that it holds tensors in a format that is read.
pub fn is_readable(path: &Path, has_dtype: bool) -> bool {
    let extension = extension(path);
    WITH_HEADER.contains(&extension.as_str()) || has_dtype && RAW.contains(&extension.as_str())
}

/// Whether a `.npy` file ends before its array does. One of a type that cannot be compared gets the benefit of the doubt.
pub fn is_truncated(path: &Path) -> bool {
    let Ok((mut file, size)) = open_regular(path) else { return false };
    matches!(npy::read_header(&mut file, size, ""), Err(Refusal::Truncated(_)))
}

/// With its size. Opening a FIFO could wait for ever.
fn open_regular(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata().cannot("read", path)?;
    if !metadata.is_file() {
        return Err(Error::usage(format!("{} is not a regular file", path.display())));
    }
    Ok((File::open(path).cannot("read", path)?, metadata.len()))
}

fn format_of(path: &Path, file: File) -> Result<Format> {
    const LFS_POINTER: &[u8] = b"version https://git-lfs";
    let mut start = Vec::new();
    file.take(LFS_POINTER.len() as u64).read_to_end(&mut start).cannot("read", path)?;
    if start == LFS_POINTER {
        return Err(Error::usage(format!("{} is a Git LFS pointer", path.display())).help("run `git lfs pull`"));
    }
    match extension(path).as_str() {
        _ if start.starts_with(npy::MAGIC) => Ok(Format::Npy),
        "npy" => Ok(Format::Npy),
        "npz" => Ok(Format::Npz),
        "safetensors" => Ok(Format::Safetensors),
        other if NOT_READ.contains(&other) || is_compressed(path) => {
            let error = Error::usage(format!("{} cannot be compared: .{other} files are not read", path.display()));
            Err(error.help("save the tensors as .npy, .npz or .safetensors"))
        }
        _ => Ok(Format::Raw),
    }
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<TensorFile> {
        let (file, size) = open_regular(path)?;
        let format = format_of(path, file)?;
        let whole = Region { start: 0, length: size, member: None };
        let entries = match format {
            Format::Npy | Format::Raw => vec![Entry { key: None, region: whole, header: None }],
            Format::Npz => npz::list(path, size)?,
            Format::Safetensors => safetensors::list(path, size)?,
        };
        let mut keys = HashSet::new();
        if let Some(key) = entries.iter().filter_map(|entry| entry.key.as_deref()).find(|key| !keys.insert(*key)) {
            return Err(Error::usage(format!("{} holds two tensors named `{key}`", path.display())));
        }
        Ok(TensorFile { path: path.to_owned(), format, entries })
    }

    /// `dtypes` say what raw or untyped data holds.
    pub fn tensor(&self, entry: &Entry, dtypes: &[Dtype]) -> Result<Tensor> {
        let place = match &entry.key {
            Some(key) => format!("`{key}` in {}", self.path.display()),
            None => self.path.display().to_string(),
        };
        let mut stream = Stream::open(&self.path, entry.region).cannot("read", &self.path)?;
        let is_raw = self.format == Format::Raw;
        let header = match &entry.header {
            Some(header) => header.clone(),
            None if is_raw => raw_header(entry.region.size(), dtypes, &place)?,
            None => npy::read_header(&mut stream, entry.region.size(), &place).map_err(Refusal::into_error)?,
        };
        Ok(Tensor { dtype: header.dtype(dtypes, &place)?, place, header, is_raw, stream })
    }
}

fn raw_header(size: u64, dtypes: &[Dtype], place: &str) -> Result<Header> {
    let refuse = |why: &str| Error::usage(format!("{place} {why}"));
    let dtype = match dtypes {
        [dtype] => *dtype,
        [] => {
            let error = refuse("is not a .npy, .npz or .safetensors file, and no `dtype` says what it holds");
            return Err(error.help("if it is raw data, name its type with the key `dtype` or the flag --dtype"));
        }
        _ => return Err(refuse("is raw data, which could be any of the types of `dtype`").help("name only one")),
    };
    if size == 0 {
        return Err(refuse("is empty"));
    }
    if !size.is_multiple_of(dtype.size as u64) {
        return Err(refuse(&format!("has {size} bytes, which is no whole number of {dtype} elements")));
    }
    Ok(Header { stored: Stored::Typed(dtype), shape: vec![size as usize / dtype.size], is_fortran: false })
}

impl Tensor {
    pub fn elements(&self) -> usize {
        self.header.shape.iter().product()
    }

    pub fn has_own_type(&self) -> bool {
        !self.is_raw && !matches!(self.header.stored, Stored::Untyped { .. })
    }
}

//! A tensor's bytes, from a part of a file or from a member of a zip archive.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::path::Path;

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use memmap2::Mmap;
use xtask_base::files;

#[derive(Clone, Copy)]
pub struct Region {
    pub start: u64,
    /// In the file.
    pub length: u64,
    pub member: Option<Member>,
}

/// What a zip archive's directory says about a member.
#[derive(Clone, Copy)]
pub struct Member {
    pub is_deflated: bool,
    pub size: u64,
    pub crc: u32,
}

impl Region {
    /// Once unpacked.
    pub fn size(&self) -> u64 {
        self.member.map_or(self.length, |member| member.size)
    }
}

pub enum Stream {
    Plain(Take<File>),
    Member(CrcReader<Box<dyn Read>>, Member),
}

impl Stream {
    pub fn open(path: &Path, region: Region) -> io::Result<Stream> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(region.start))?;
        let stored = file.take(region.length);
        let Some(member) = region.member else { return Ok(Stream::Plain(stored)) };
        let unpacked: Box<dyn Read> =
            if member.is_deflated { Box::new(DeflateDecoder::new(stored)) } else { Box::new(stored) };
        Ok(Stream::Member(CrcReader::new(unpacked), member))
    }

    /// Call when all has been read.
    pub fn finish(&mut self) -> io::Result<()> {
        let Stream::Member(reader, member) = self else { return Ok(()) };
        if reader.read(&mut [0])? > 0 {
            return Err(io::Error::other("it unpacks to more than the archive says"));
        }
        if reader.crc().sum() != member.crc {
            return Err(io::Error::other("it is damaged: its checksum is wrong"));
        }
        Ok(())
    }

    /// The last `size` bytes, for reading in any order: a mapping, and where in it they start.
    pub fn map(&mut self, size: u64) -> io::Result<(Mmap, usize)> {
        let (mut file, start) = match self {
            Stream::Plain(stored) => (stored.get_ref().try_clone()?, stored.get_mut().stream_position()?),
            Stream::Member(..) => {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut self.take(size), &mut copy)?;
                (copy, 0)
            }
        };
        file.rewind()?;
        let map = files::map_file(&file).ok_or_else(|| io::Error::other("it cannot be mapped into memory"))?;
        if (map.len() as u64) < start + size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((map, start as usize))
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Stream::Plain(stored) => stored.read(buffer),
            Stream::Member(reader, _) => reader.read(buffer),
        }
    }
}

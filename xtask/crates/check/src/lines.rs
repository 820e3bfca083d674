//! Reads a log of any size in bounded memory, as blocks of whole lines without CRs and colour codes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use memchr::{memchr2, memrchr};
use xtask_base::{Error, Exit, IoContext, Result, count_lines, line_around};
use xtask_process::enlarge_pipe;

const LONGEST_LINE_MIB: usize = 16;
/// In bytes. No longer line is judged.
pub const LONGEST_LINE: usize = LONGEST_LINE_MIB << 20;
const FIRST_BLOCK: usize = 8 << 10;
/// Small enough to stay in the processor's cache while each assertion looks at it.
const USUAL_BLOCK: usize = 128 << 10;
/// How much of a stream is kept, at each end, to explain a failure with.
const KEPT_OF_STREAM: usize = 1 << 20;
const ESCAPE: u8 = 0x1b;

type Clean = fn(&mut [u8]) -> usize;

/// Whole lines, each with its newline, and the number of the first.
pub struct Block<'t> {
    pub text: &'t [u8],
    pub first_line: u64,
}

impl Block<'_> {
    /// The number and the extent, less the newline, of the line that holds `offset`.
    pub fn line_at(&self, offset: usize) -> (u64, Range<usize>) {
        let line = line_around(self.text, offset);
        (self.first_line + count_lines(&self.text[..line.start]), line)
    }
}

/// A log that can be scanned more than once. A pipe's later scans see only its two ends.
pub struct Log {
    path: PathBuf,
    file: File,
    /// Where the log starts in a regular file. Standard input may have been read from already.
    start: Option<u64>,
    kept: Option<Vec<(Vec<u8>, u64)>>,
    /// Turns raw lines into text, in place, and returns the new length.
    clean: Clean,
}

impl Log {
    pub fn open(path: &Path) -> Result<Log> {
        Log::from_file(File::open(path).cannot("read", path)?, path)
    }

    pub fn from_file(mut file: File, path: &Path) -> Result<Log> {
        let is_regular = file.metadata().cannot("read", path)?.is_file();
        let start = is_regular.then(|| file.stream_position()).transpose().cannot("read", path)?;
        Ok(Log { path: path.to_owned(), file, start, kept: None, clean: strip_decoration })
    }

    /// Each state of a line that is drawn again and again becomes a line of its own.
    pub fn with_updates_as_lines(self) -> Log {
        Log { clean: split_updates, ..self }
    }

    /// Shows every block to `visit`. A line past the limit is an error with [`Exit::Failed`].
    pub fn scan(&mut self, visit: &mut dyn FnMut(Block<'_>)) -> Result<()> {
        if let Some(start) = self.start {
            self.file.seek(SeekFrom::Start(start)).cannot("read", &self.path)?;
            return read_blocks(&mut self.file, &self.path, self.clean, visit);
        }
        if let Some(kept) = &self.kept {
            for (text, first_line) in kept {
                visit(Block { text, first_line: *first_line });
            }
            return Ok(());
        }
        enlarge_pipe(&self.file);
        let mut ends: [(Vec<u8>, u64); 3] = Default::default();
        read_blocks(&mut self.file, &self.path, self.clean, &mut |block| {
            if ends[2].0.len() >= KEPT_OF_STREAM {
                ends.swap(1, 2);
                ends[2].0.clear();
            }
            let (text, first_line) = &mut ends[if ends[0].0.len() < KEPT_OF_STREAM { 0 } else { 2 }];
            if text.is_empty() {
                *first_line = block.first_line;
            }
            text.extend_from_slice(&block.text[..block.text.len().min(KEPT_OF_STREAM)]);
            visit(block);
        })?;
        self.kept = Some(ends.into());
        Ok(())
    }
}

fn read_blocks(reader: &mut impl Read, path: &Path, clean: Clean, visit: &mut dyn FnMut(Block<'_>)) -> Result<()> {
    let mut buffer = vec![0; FIRST_BLOCK];
    let (mut filled, mut first_line) = (0, 1);
    loop {
        let searched = filled;
        let read = match reader.read(&mut buffer[filled..]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read.cannot("read", path)?,
        };
        filled += read;
        if read == 0 && filled > 0 {
            buffer[filled] = b'\n';
            filled += 1;
        }
        let was_full = filled == buffer.len();
        if let Some(newline) = memrchr(b'\n', &buffer[searched..filled]) {
            let end = searched + newline + 1;
            let start = if first_line == 1 { skip_byte_order_mark(&buffer[..end], path)? } else { 0 };
            let length = clean(&mut buffer[start..end]);
            let text = &buffer[start..start + length];
            visit(Block { text, first_line });
            first_line += count_lines(text);
            buffer.copy_within(end..filled, 0);
            filled -= end;
        }
        if read == 0 {
            return Ok(());
        }
        if filled > LONGEST_LINE_MIB << 20 {
            let message =
                format!("line {first_line} of {} is longer than the limit of {LONGEST_LINE_MIB} MiB", path.display());
            return Err(Error::new(Exit::Failed, message));
        }
        if filled == buffer.len() || was_full && buffer.len() < USUAL_BLOCK {
            buffer.resize((buffer.len() * 2).min((LONGEST_LINE_MIB << 20) + 1), 0);
        }
    }
}

fn skip_byte_order_mark(start: &[u8], path: &Path) -> Result<usize> {
    match start {
        [0xef, 0xbb, 0xbf, ..] => Ok(3),
        [0xff, 0xfe, 1..=0xff, 0, _, 0, ..] | [0xfe, 0xff, 0, 1..=0xff, 0, ..] => {
            Err(Error::usage(format!("{} is UTF-16 text", path.display()))
                .help("convert it with `iconv -f UTF-16 -t UTF-8`"))
        }
        _ => Ok(0),
    }
}

/// Ends the line wherever the cursor returns to its start, and then strips the decoration.
fn split_updates(text: &mut [u8]) -> usize {
    let mut from = 0;
    while let Some(offset) = memchr2(b'\r', ESCAPE, &text[from..]) {
        from += offset;
        let length = decoration_length(&text[from..]);
        if matches!(&text[from..from + length], b"\r" | b"\x1b[G" | b"\x1b[0G" | b"\x1b[1G") {
            text[from..from + length].fill(b'\n');
        }
        from += length;
    }
    strip_decoration(text)
}

/// Removes CRs and terminal escape sequences in place, and returns the new length.
pub fn strip_decoration(text: &mut [u8]) -> usize {
    let (mut read, mut written) = (0, 0);
    loop {
        let plain = memchr2(b'\r', ESCAPE, &text[read..]).unwrap_or(text.len() - read);
        if read != written {
            text.copy_within(read..read + plain, written);
        }
        read += plain;
        written += plain;
        if read == text.len() {
            return written;
        }
        read += decoration_length(&text[read..]);
    }
}

/// A broken sequence loses only its first byte, so that it cannot swallow the text after it.
fn decoration_length(text: &[u8]) -> usize {
    let first = |stops: fn(u8) -> bool| text.iter().copied().enumerate().skip(2).find(|(_, byte)| stops(*byte));
    match text {
        [ESCAPE, b'[', ..] => match first(|byte| !(0x20..0x40).contains(&byte)) {
            Some((end, 0x40..=0x7e)) => end + 1,
            _ => 1,
        },
        [ESCAPE, b']', ..] => match first(|byte| matches!(byte, 0x07 | ESCAPE | b'\n')) {
            Some((end, 0x07)) => end + 1,
            Some((end, ESCAPE)) if text.get(end + 1) == Some(&b'\\') => end + 2,
            _ => 1,
        },
        [ESCAPE, b'(' | b')', 0x30..=0x7e, ..] => 3,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(mut raw: &[u8]) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        read_blocks(&mut raw, Path::new("log"), strip_decoration, &mut |block| {
            assert_eq!(block.first_line, 1 + count_lines(&all));
            all.extend_from_slice(block.text);
        })?;
        Ok(all)
    }

    #[test]
    fn decoration_goes_and_everything_else_stays() {
        let raw = b"\xef\xbb\xbf\x1b[1;31mred\x1b(B\x1b[m\r\n\x1b]8;;url\x1b\\link\0\xff\n\x1b]broken\nlast";
        assert_eq!(clean(raw).unwrap(), b"red\nlink\0\xff\n]broken\nlast\n");
    }

    #[test]
    fn blocks_add_up_to_the_log_wherever_lines_end() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..30 {
            let lengths = [0, 1, FIRST_BLOCK - 1, FIRST_BLOCK, random.usize(..40_000)];
            let log: String = (0..random.usize(1..8)).map(|_| "x".repeat(lengths[random.usize(..5)]) + "\n").collect();
            assert_eq!(clean(log.replace('\n', "\r\n").as_bytes()).unwrap(), log.as_bytes());
        }
    }

    #[test]
    fn the_line_limit_is_exact() {
        let mut line = vec![b'x'; LONGEST_LINE_MIB << 20];
        assert!(clean(&line).is_ok());
        line.push(b'x');
        assert_eq!(clean(&line).unwrap_err().message, "line 1 of log is longer than the limit of 16 MiB");
    }
}

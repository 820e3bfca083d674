//! The pipe that commands write to, and the log that it is copied into.
//!
//! Commands never get the file itself: `echo >/dev/stderr` would truncate it.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xtask_base::{IoContext, Result};

use crate::pipes::{must_wait, set_nonblocking, wait_readable};

pub type Echo<'r> = dyn Fn(&[u8]) + Sync + 'r;

/// What becomes of output.
#[derive(Clone, Copy)]
pub struct Logging<'r> {
    /// Past this many bytes in one log, output is thrown away.
    pub limit: u64,
    /// Sees all output as it comes, for `--no-capture`.
    pub echo: Option<&'r Echo<'r>>,
}

pub struct Capture {
    reader: PipeReader,
    writer: Option<PipeWriter>,
    is_drained: bool,
    /// One that is appended to is opened only when there is something to write.
    log: Option<File>,
    /// Whether the log is a new one that is yet to be created.
    is_log_due: bool,
    pub log_path: PathBuf,
    /// With what was thrown away.
    pub length: u64,
}

impl Capture {
    pub fn new(log_path: &Path) -> Result<Capture> {
        let (reader, writer) = io::pipe().cannot("open a pipe for", log_path)?;
        set_nonblocking(&reader).cannot("open a pipe for", log_path)?;
        let log = File::create(log_path).cannot("create the log", log_path)?;
        Ok(Capture {
            reader,
            writer: Some(writer),
            is_drained: false,
            log: Some(log),
            is_log_due: false,
            log_path: log_path.to_owned(),
            length: 0,
        })
    }

    pub fn reader(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }

    pub fn writer(&self) -> Option<BorrowedFd<'_>> {
        self.writer.as_ref().map(AsFd::as_fd)
    }

    /// A new log is created later, while the process works, since that takes longer than all else between two tests.
    pub fn switch_log(&mut self, path: &Path, appends: bool) -> Result<()> {
        self.create_due_log()?;
        (self.log, self.is_log_due) = (None, !appends);
        (self.log_path, self.length) = (path.to_owned(), 0);
        Ok(())
    }

    pub fn create_due_log(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_log_due) {
            self.log = Some(File::create(&self.log_path).cannot("create the log", &self.log_path)?);
        }
        Ok(())
    }

    /// Stores some of the pending output, and says whether there was any.
    pub fn copy(&mut self, logging: Logging<'_>) -> Result<bool> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 1 << 16]));
        BUFFER.with_borrow_mut(|buffer| {
            let length = match self.reader.read(buffer) {
                Err(error) if must_wait(&error) => return Ok(false),
                read => read.cannot("read the output for", &self.log_path)?,
            };
            self.is_drained = length == 0;
            self.store(&buffer[..length], logging).map(|()| length > 0)
        })
    }

    pub fn store(&mut self, output: &[u8], logging: Logging<'_>) -> Result<()> {
        self.create_due_log()?;
        let room = logging.limit.saturating_sub(self.length);
        let kept = &output[..output.len().min(usize::try_from(room).unwrap_or(usize::MAX))];
        self.length += output.len() as u64;
        if kept.is_empty() {
            return Ok(());
        }
        if let Some(echo) = logging.echo {
            echo(kept);
        }
        self.write(kept).cannot("write the log", &self.log_path)
    }

    fn write(&mut self, output: &[u8]) -> io::Result<()> {
        let log = match &mut self.log {
            Some(log) => log,
            None => self.log.insert(File::options().create(true).append(true).open(&self.log_path)?),
        };
        log.write_all(output)
    }

    /// Takes no more commands, and copies until all that have the pipe have closed it, or `patience` has run out.
    pub fn drain(&mut self, patience: Duration, logging: Logging<'_>) -> Result<()> {
        self.writer = None;
        let start = Instant::now();
        while !self.is_drained {
            let had_output = self.copy(logging)?;
            let Some(remaining) = patience.checked_sub(start.elapsed()) else { break };
            if !had_output && !self.is_drained {
                wait_readable([Some(self.reader())], remaining);
            }
        }
        Ok(())
    }
}

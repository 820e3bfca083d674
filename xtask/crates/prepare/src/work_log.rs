//! The log of a build or an installation, which is also its lock.
//!
//! A lock belongs to the open file, and the helpers have that file as their output. So when this process is killed,
//! the work that it leaves running keeps the next run out until it ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xtask_base::files::{self, Lock};
use xtask_base::{Error, IoContext, Progress, Result, shown_text};
use xtask_process::{Helper, end_of_output, interrupt, wait_readable};

/// Runs that start together wait for each other's check of a tree, which is not worth a word.
pub const SILENT_WAIT: Duration = Duration::from_millis(500);
/// The rest of a longer line is skipped.
const LONGEST_LINE: u64 = 1 << 16;

pub struct WorkLog {
    pub path: PathBuf,
    file: File,
    _lock: Lock,
}

impl WorkLog {
    /// Waits until no other run is working on `subject`.
    pub fn lock(path: &Path, subject: &str, progress: &dyn Progress) -> Result<WorkLog> {
        WorkLog::lock_beside(path, path, subject, progress)
    }

    /// The same for a mere lock, whose holder writes into `log`.
    pub fn lock_beside(path: &Path, log: &Path, subject: &str, progress: &dyn Progress) -> Result<WorkLog> {
        files::create_parent(path)?;
        let file = File::options().create(true).append(true).open(path).cannot("write", path)?;
        let (started, mut has_said_so) = (Instant::now(), false);
        loop {
            if let Some(_lock) = Lock::try_on(&file, path)? {
                return Ok(WorkLog { path: path.to_owned(), file, _lock });
            }
            if !has_said_so && started.elapsed() > SILENT_WAIT {
                progress.status("Waiting", &format!("for another run's work on {subject} (log: {})", log.display()));
                has_said_so = true;
            }
            wait_readable([interrupt::wake()], Duration::from_millis(20));
            interrupt::check()?;
        }
    }

    pub fn clear(&self) -> Result<()> {
        self.truncate(0)
    }

    pub fn length(&self) -> Result<u64> {
        Ok(self.file.metadata().cannot("read", &self.path)?.len())
    }

    pub fn truncate(&self, length: u64) -> Result<()> {
        self.file.set_len(length).cannot("write", &self.path)
    }

    /// Moves the rest to the front. Replacing the file would lose its lock.
    pub fn drop_start(&self, length: u64) -> Result<()> {
        let shift = || {
            let mut rest = File::open(&self.path)?;
            rest.seek(SeekFrom::Start(length))?;
            io::copy(&mut rest, &mut File::options().write(true).open(&self.path)?)
        };
        self.truncate(shift().cannot("write", &self.path)?)
    }

    /// Says whether the helper succeeded.
    pub fn run(&self, helper: &Helper) -> Result<bool> {
        writeln!(&self.file, "$ {}", helper.line()).cannot("write", &self.path)?;
        helper.run_into(&self.file)
    }

    /// Puts the names of `variables` in place of their values, in the commands that the log has so far.
    pub fn name_variables(&self, variables: &[(&str, &str)]) -> Result<()> {
        if variables.is_empty() {
            return Ok(());
        }
        let text = std::fs::read(&self.path).cannot("read", &self.path)?;
        self.clear()?;
        let mut named = Vec::new();
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            // The `cmake` crate announces its commands too.
            if line.starts_with(b"$ ") || line.starts_with(b"running: ") {
                named.extend(shown_text(&String::from_utf8_lossy(line), variables).bytes());
            } else {
                named.extend(line);
            }
        }
        (&self.file).write_all(&named).cannot("write", &self.path)
    }

    /// Runs one step of an installation.
    pub fn install(&self, helper: &Helper, failure: &str) -> Result<()> {
        if self.run(helper)? {
            return Ok(());
        }
        let mut ending = String::new();
        for line in self.lines() {
            ending = end_of_output(&format!("{ending}\n{line}"));
        }
        Err(Error::missing(format!("{failure}\n{ending}")).help(self.pointer()))
    }

    /// One at a time, since a log can be larger than memory.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let mut reader = File::open(&self.path).ok().map(BufReader::new);
        std::iter::from_fn(move || {
            let (reader, mut line) = (reader.as_mut()?, Vec::new());
            if reader.take(LONGEST_LINE).read_until(b'\n', &mut line).ok()? == 0 {
                return None;
            }
            if line.pop_if(|byte| *byte == b'\n').is_none() {
                reader.skip_until(b'\n').ok()?;
            }
            line.pop_if(|byte| *byte == b'\r');
            Some(String::from_utf8_lossy(&line).into_owned())
        })
    }

    pub fn pointer(&self) -> String {
        format!("the whole log is {}", self.path.display())
    }
}

impl Drop for WorkLog {
    /// Masks the secrets in place, since replacing the file would lose its lock.
    fn drop(&mut self) {
        if let Ok(Some(mut masked)) = files::masked_copy(&self.path)
            && self.clear().is_ok()
        {
            let _ = io::copy(&mut masked, &mut self.file);
        }
    }
}

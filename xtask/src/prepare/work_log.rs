//! The log of a build or an installation, which is also its lock.
//!
//! A lock belongs to the open file, and the helpers have that file as their output. So when this process is killed,
//! the work that it leaves running keeps the next run out until it ends.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::{Helper, last_lines};
use crate::error::{Error, IoContext, Result};
use crate::files;
use crate::report::console;
use crate::sys::{self, interrupt};

pub struct WorkLog {
    pub path: PathBuf,
    file: File,
}

impl WorkLog {
    /// Waits until no other run is working on `subject`.
    pub fn lock(path: &Path, subject: &str) -> Result<WorkLog> {
        path.parent().map_or(Ok(()), files::create_dir)?;
        let file = File::options().create(true).append(true).open(path).cannot("write", path)?;
        let mut announced = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(WorkLog { path: path.to_owned(), file }),
                Err(TryLockError::Error(error)) => return Err(error).cannot("lock", path),
                Err(TryLockError::WouldBlock) => {}
            }
            if !std::mem::replace(&mut announced, true) {
                console::status("Waiting", format!("for another run's work on {subject} (log: {})", path.display()));
            }
            sys::wait_readable([interrupt::wake()], Duration::from_millis(50));
            interrupt::check()?;
        }
    }

    pub fn clear(&self) -> Result<()> {
        self.file.set_len(0).cannot("write", &self.path)
    }

    /// Says whether the helper succeeded.
    pub fn run(&self, helper: &Helper) -> Result<bool> {
        writeln!(&self.file, "$ {}", helper.line()).cannot("write", &self.path)?;
        helper.run_into(&self.file)
    }

    /// Runs one step of an installation.
    pub fn install(&self, helper: &Helper, failure: &str) -> Result<()> {
        if self.run(helper)? {
            return Ok(());
        }
        Err(Error::missing(format!("{failure}\n{}", last_lines(&self.text()))).help(self.pointer()))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.path).unwrap_or_default()).into_owned()
    }

    pub fn pointer(&self) -> String {
        format!("the whole log is {}", self.path.display())
    }
}

impl Drop for WorkLog {
    /// Closing would not do: a daemon that the build started may still have the file open.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

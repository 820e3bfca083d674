//! The log of a build or an installation, which is also its lock.
//!
//! A lock belongs to the open file, and the helpers have that file as their output. So when this process is killed,
//! the work that it leaves running keeps the next run out until it ends.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_base::files::{self, Lock};
use xtask_base::{Error, IoContext, Progress, Result};
use xtask_process::{Helper, end_of_output, interrupt, wait_readable};

pub struct WorkLog {
    pub path: PathBuf,
    file: File,
    _lock: Lock,
}

impl WorkLog {
    /// Waits until no other run is working on `subject`.
    pub fn lock(path: &Path, subject: &str, progress: &dyn Progress) -> Result<WorkLog> {
        files::create_parent(path)?;
        let file = File::options().create(true).append(true).open(path).cannot("write", path)?;
        let mut has_waited = false;
        loop {
            if let Some(_lock) = Lock::try_on(&file, path)? {
                return Ok(WorkLog { path: path.to_owned(), file, _lock });
            }
            if !has_waited {
                progress.status("Waiting", &format!("for another run's work on {subject} (log: {})", path.display()));
                has_waited = true;
            }
            wait_readable([interrupt::wake()], Duration::from_millis(50));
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
        Err(Error::missing(format!("{failure}\n{}", end_of_output(&self.text()))).help(self.pointer()))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.path).unwrap_or_default()).into_owned()
    }

    pub fn pointer(&self) -> String {
        format!("the whole log is {}", self.path.display())
    }
}

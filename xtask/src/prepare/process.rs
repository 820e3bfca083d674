//! Runs helper programs so that none can hang on the terminal or outlive an interrupt.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use crate::error::{IoContext, Result};
use crate::load::Environment;
use crate::sys::tree::{self, Signal};
use crate::sys::{self, Child, Launch, interrupt};

/// How often to look when the kernel cannot wake us.
const POLL: Duration = Duration::from_millis(20);
/// Time for Make to delete a half-written file.
const GRACE: Duration = Duration::from_secs(2);
const MOST_KEPT_BYTES: usize = 1 << 20;

pub struct Helper {
    program: PathBuf,
    words: Vec<String>,
    variables: BTreeMap<OsString, OsString>,
    cwd: PathBuf,
}

pub struct Captured {
    /// None after a timeout.
    pub status: Option<ExitStatus>,
    /// The end of stdout and stderr.
    pub text: String,
}

impl Captured {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// What a program that failed said last, and how it ended if it had no say in that.
    pub fn last_words(&self) -> String {
        let ending = match self.status {
            None => "it did not finish in time".to_owned(),
            Some(status) if status.code().is_none() || self.text.trim().is_empty() => format!("it ended with {status}"),
            Some(_) => String::new(),
        };
        last_lines(&format!("{}\n{ending}", self.text))
    }
}

pub fn last_lines(text: &str) -> String {
    const SHOWN: usize = 8;
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(SHOWN)..].join("\n")
}

impl Helper {
    pub fn new(program: &Path, environment: &Environment, cwd: &Path) -> Helper {
        Helper {
            program: program.to_owned(),
            words: vec![program.display().to_string()],
            variables: environment.variables.clone(),
            cwd: cwd.to_owned(),
        }
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Helper {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_string_lossy().into_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Helper {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub fn without_env(mut self, name: &str) -> Helper {
        self.variables.remove(OsStr::new(name));
        self
    }

    /// The command as a shell would take it.
    pub fn line(&self) -> String {
        shlex::try_join(self.words.iter().map(String::as_str)).unwrap_or_else(|_| self.words.join(" "))
    }

    /// Runs for as long as it takes, and says whether it succeeded.
    pub fn run_into(&self, output: &File) -> Result<bool> {
        let child = self.spawn(output.as_fd())?;
        Ok(self.wait(&child, Duration::MAX, None, || {})?.is_some_and(|status| status.success()))
    }

    pub fn capture(&self, timeout: Duration) -> Result<Captured> {
        // Our own copy of the writing end stays open, so that the pipe is readable only when it holds something.
        let (reader, writer) = io::pipe().cannot("start", &self.program)?;
        sys::set_nonblocking(&reader).cannot("start", &self.program)?;
        let child = self.spawn(writer.as_fd())?;
        let mut bytes = Vec::new();
        let status = self.wait(&child, timeout, Some(reader.as_fd()), || {
            let _would_block = (&reader).take(MOST_KEPT_BYTES as u64).read_to_end(&mut bytes);
            bytes.drain(..bytes.len().saturating_sub(MOST_KEPT_BYTES));
        })?;
        Ok(Captured { status, text: String::from_utf8_lossy(&bytes).into_owned() })
    }

    fn spawn(&self, output: BorrowedFd<'_>) -> Result<Child> {
        interrupt::check()?;
        let entry = |(name, value): (&OsString, &OsString)| {
            CString::new([name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat()).ok()
        };
        let entries: Vec<CString> = self.variables.iter().filter_map(entry).collect();
        let environment: Vec<_> = entries.iter().map(CString::as_c_str).collect();
        Launch {
            program: &self.program,
            arguments: &self.words,
            environment: &environment,
            cwd: &self.cwd,
            output,
            channel: None,
        }
        .spawn()
        .cannot("start", &self.program)
    }

    fn wait(
        &self,
        child: &Child,
        timeout: Duration,
        output: Option<BorrowedFd<'_>>,
        mut drain: impl FnMut(),
    ) -> Result<Option<ExitStatus>> {
        let started = Instant::now();
        loop {
            let status = child.try_wait().cannot("wait for", &self.program)?;
            drain();
            if status.is_some() {
                return interrupt::check().map(|()| status);
            }
            let left = timeout.saturating_sub(started.elapsed());
            if interrupt::requested() || left.is_zero() {
                stop(child);
                return interrupt::check().map(|()| None);
            }
            let patience = if child.exit_watch().is_some() { left } else { POLL };
            sys::wait_readable([child.exit_watch(), interrupt::wake(), output], patience);
        }
    }
}

/// Ends the whole tree. Ninja gives each compiler a process group of its own, so the group alone is not enough.
fn stop(child: &Child) {
    let mut left = vec![child.pid()];
    for signal in [Signal::TERM, Signal::KILL] {
        left = tree::with_descendants(left);
        left.iter().for_each(|pid| tree::signal(*pid, signal));
        tree::signal_group(child.pid(), signal);
        let sent = Instant::now();
        while !left.is_empty() && sent.elapsed() < GRACE {
            std::thread::sleep(POLL);
            left.retain(|pid| !tree::reap(*pid) || *pid != child.pid() && sys::is_running(*pid));
        }
    }
}

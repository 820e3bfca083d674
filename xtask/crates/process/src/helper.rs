//! Runs helper programs so that none can hang on the terminal or outlive an interrupt.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output};
use std::time::Duration;

use xtask_base::{Environment, Error, Exit, IoContext, Result, files, shown_line};

use crate::dialogue::Dialogue;
use crate::launcher::{Launch, Launcher};
use crate::pipes::{set_nonblocking, wait_readable};
use crate::stop::stop_tree;
use crate::suspend::running_time;
use crate::{daemons, interrupt};

/// How often to look when the kernel cannot wake us.
const POLL: Duration = Duration::from_millis(20);
const MOST_KEPT_BYTES: usize = 1 << 20;

pub struct Helper {
    program: PathBuf,
    words: Vec<String>,
    /// Its variables, and the folder that it starts in.
    environment: Environment,
    daemons: Daemons,
}

/// What becomes of the processes that a helper leaves running.
enum Daemons {
    Ignored,
    Adopted,
    Spared,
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

    /// The error for a program that failed: `what` went wrong, and then its last words.
    pub fn failure(&self, exit: Exit, what: &str) -> Error {
        Error::new(exit, format!("{what}\n{}", self.last_words()))
    }

    /// What a program that failed said last, and how it ended if it had no say in that.
    pub fn last_words(&self) -> String {
        let ending = match self.status {
            None => "it did not finish in time".to_owned(),
            Some(status) if status.code().is_none() || self.text.trim().is_empty() => format!("it ended with {status}"),
            Some(_) => String::new(),
        };
        end_of_output(&format!("{}\n{ending}", self.text))
    }
}

pub fn end_of_output(text: &str) -> String {
    const SHOWN: usize = 8;
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(SHOWN)..].join("\n")
}

impl Helper {
    pub fn new(program: &Path, environment: &Environment, cwd: &Path) -> Helper {
        Helper {
            program: program.to_owned(),
            words: vec![program.display().to_string()],
            environment: Environment { variables: environment.variables.clone(), cwd: cwd.to_owned() },
            daemons: Daemons::Ignored,
        }
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Helper {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_string_lossy().into_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Helper {
        self.environment.variables.insert(name.into(), value.into());
        self
    }

    pub fn without_env(mut self, name: &str) -> Helper {
        self.environment.variables.remove(OsStr::new(name));
        self
    }

    /// Has what it leaves running ended when the tool ends. Not for builds, whose compiler cache is meant to stay.
    pub fn adopting_daemons(self) -> Helper {
        Helper { daemons: Daemons::Adopted, ..self }
    }

    /// Lets what it leaves running outlive the run that it is a part of.
    pub fn sparing_daemons(self) -> Helper {
        Helper { daemons: Daemons::Spared, ..self }
    }

    /// The command as a shell would take it.
    pub fn line(&self) -> String {
        shown_line(&self.words, &[])
    }

    /// Runs for as long as it takes, and says whether it succeeded.
    pub fn run_into(&self, output: &File) -> Result<bool> {
        Ok(self.run(output.as_fd(), Duration::MAX, None, || {})?.is_some_and(|status| status.success()))
    }

    /// Like [`Helper::capture`], for a program that may leave a daemon which goes on writing.
    pub fn capture_in(&self, log: &Path, timeout: Duration) -> Result<Captured> {
        files::remove(log)?;
        let file = File::options().create(true).append(true).open(log).cannot("create", log)?;
        let status = self.run(file.as_fd(), timeout, None, || {})?;
        files::mask_file(log)?;
        Ok(Captured { status, text: files::read_text(log).unwrap_or_default() })
    }

    pub fn capture(&self, timeout: Duration) -> Result<Captured> {
        // Our own copy of the writing end stays open, so that the pipe is readable only when it holds something.
        let (reader, writer) = io::pipe().cannot("start", &self.program)?;
        set_nonblocking(&reader).cannot("start", &self.program)?;
        let mut bytes = Vec::new();
        let status = self.run(writer.as_fd(), timeout, Some(reader.as_fd()), || {
            let _would_block = (&reader).take(MOST_KEPT_BYTES as u64).read_to_end(&mut bytes);
            bytes.drain(..bytes.len().saturating_sub(MOST_KEPT_BYTES));
        })?;
        Ok(Captured { status, text: String::from_utf8_lossy(&bytes).into_owned() })
    }

    /// For a program whose stdout is data. The error says how the program failed, or that an interrupt ended it.
    pub fn capture_stdout(&self, timeout: Duration) -> Result<String, String> {
        self.with_mark(|mark| self.read_stdout(mark, timeout))
    }

    fn read_stdout(&self, mark: Option<&str>, timeout: Duration) -> Result<String, String> {
        let launcher = Launcher::new(&self.environment, |_| false);
        let launch = Launch::in_folder(&self.environment.cwd);
        let mut dialogue = Dialogue::start(&launcher, &self.words, launch, mark)?;
        dialogue.close_input();
        let deadline = running_time() + timeout;
        let left = || deadline.saturating_duration_since(running_time());
        let (mut bytes, mut block) = (Vec::new(), [0; 1 << 14]);
        while let Ok(length @ 1..) = dialogue.read_until_exit(&mut block, left()) {
            bytes.extend_from_slice(&block[..length]);
            if bytes.len() > MOST_KEPT_BYTES {
                return Err(format!("it printed more than {} MiB", MOST_KEPT_BYTES >> 20));
            }
        }
        interrupt::check().map_err(|error| error.message)?;
        let ended = Captured { status: dialogue.finish(left()), text: dialogue.complaints() };
        if ended.succeeded() { Ok(String::from_utf8_lossy(&bytes).into_owned()) } else { Err(ended.last_words()) }
    }

    fn with_mark<T>(&self, run: impl FnOnce(Option<&str>) -> T) -> T {
        match self.daemons {
            Daemons::Ignored => run(None),
            Daemons::Adopted => daemons::adopt_during(|| run(Some(daemons::mark()))),
            Daemons::Spared => daemons::spare_during(|| run(None)),
        }
    }

    /// It writes to `output`. `drain` is called whenever `reader` can be read.
    fn run(
        &self,
        output: BorrowedFd<'_>,
        timeout: Duration,
        reader: Option<BorrowedFd<'_>>,
        mut drain: impl FnMut(),
    ) -> Result<Option<ExitStatus>> {
        interrupt::check()?;
        let launcher = Launcher::new(&self.environment, |_| false);
        self.with_mark(|mark| {
            let child = launcher.spawn(&self.words, Launch::in_folder(&self.environment.cwd), mark, output, None);
            let (child, started) = (child.map_err(Error::usage)?, running_time());
            loop {
                let status = child.try_wait().cannot("wait for", &self.program)?;
                drain();
                if status.is_some() {
                    return interrupt::check().map(|()| status);
                }
                let left = timeout.saturating_sub(running_time().duration_since(started));
                if interrupt::requested() || left.is_zero() {
                    stop_tree(&child);
                    return interrupt::check().map(|()| None);
                }
                let patience = if child.exit_watch().is_some() { left } else { POLL };
                wait_readable([child.exit_watch(), interrupt::wake(), reader], patience);
            }
        })
    }
}

/// Runs a short program such as git to its end. It also starts after an interrupt, for cleaning up.
///
/// The error is why it could not start.
#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn output_of(program: &Path, arguments: &[impl AsRef<OsStr>], folder: &Path) -> Result<Output, String> {
    let shell = xshell::Shell::new().map_err(|error| error.to_string())?;
    shell.change_dir(folder);
    shell.cmd(program).args(arguments).quiet().ignore_status().output().map_err(|error| error.to_string())
}

/// What such a program prints on stdout. If it fails, the error is what it printed on stderr.
pub fn read_output(program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<String, String> {
    let output = output_of(program, arguments, Path::new("."))?;
    if !output.status.success() {
        let text = String::from_utf8_lossy(&output.stderr).into_owned();
        return Err(Captured { status: Some(output.status), text }.last_words());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

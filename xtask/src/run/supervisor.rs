//! Runs commands into one log, under a deadline, and ends everything that they started.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::launch::Launcher;
use super::orphans::{Orphanage, Owner};
use super::stage::Stages;
use crate::check::End;
use crate::error::{IoContext, Result};
use crate::load::Environment;
use crate::plan::Process;
use crate::sys::tree::{self, Signal};
use crate::sys::{self, Child, interrupt};

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long a child that still holds the log, such as a `tee`, has to finish after its case has.
const LINGER: Duration = Duration::from_millis(250);
/// For waits that no descriptor can end.
const TICK: Duration = Duration::from_millis(5);
/// The exit codes by which a shell reports signals 1 to 31.
const SHELL_SIGNALS: std::ops::RangeInclusive<i32> = 129..=159;

type Echo<'r> = dyn Fn(&[u8]) + Sync + 'r;

/// What all supervisors of a run share.
pub struct Surroundings<'r> {
    pub launcher: Launcher<'r>,
    pub orphanage: Orphanage,
    stages: Stages,
    pub log_limit: u64,
    /// Sees all output as it comes, for `--no-capture`.
    pub echo: Option<&'r Echo<'r>>,
}

impl<'r> Surroundings<'r> {
    pub fn new(environment: &'r Environment, log_limit: u64, echo: Option<&'r Echo<'r>>) -> Self {
        Surroundings {
            launcher: Launcher::new(environment),
            orphanage: Orphanage::open(),
            stages: Stages::default(),
            log_limit,
            echo,
        }
    }

    /// Makes the mirror, the folders and the files that a process expects to find.
    pub fn lay_out(&self, process: &Process) -> Result<()> {
        process.stage.iter().try_for_each(|stage| self.stages.provide(stage))?;
        super::launch::lay_out(process)
    }
}

/// Why a wait is over.
pub enum Waited {
    Ended(End),
    ChannelIsReadable,
}

pub struct Supervisor<'r> {
    surroundings: &'r Surroundings<'r>,
    owner: Owner,
    // Commands write to a pipe, never to the file: `echo >/dev/stderr` would truncate that.
    reader: PipeReader,
    writer: Option<PipeWriter>,
    is_drained: bool,
    log: File,
    log_path: PathBuf,
    log_length: u64,
    /// A teardown has to run even after Ctrl-C.
    pub is_interruptible: bool,
}

impl<'r> Supervisor<'r> {
    pub fn new(log_path: &Path, surroundings: &'r Surroundings<'r>) -> Result<Self> {
        let (reader, writer) = io::pipe().cannot("open a pipe for", log_path)?;
        sys::set_nonblocking(&reader).cannot("open a pipe for", log_path)?;
        Ok(Supervisor {
            surroundings,
            owner: surroundings.orphanage.new_owner(),
            reader,
            writer: Some(writer),
            is_drained: false,
            log: File::create(log_path).cannot("create the log", log_path)?,
            log_path: log_path.to_owned(),
            log_length: 0,
            is_interruptible: true,
        })
    }

    /// Runs `steps` in turn, all within the process's one timeout. What they leave running lives until the finish.
    pub fn run(&mut self, steps: &[Vec<String>], process: &Process) -> Result<End> {
        let deadline = Instant::now() + process.timeout;
        for (index, words) in steps.iter().enumerate() {
            let child = match self.spawn(words, process, None) {
                Ok(child) => child,
                Err(why) => return Ok(End::NotStarted(why)),
            };
            let Waited::Ended(end) = self.wait(&child, deadline, process.timeout, None)? else { continue };
            match end {
                End::Exited(0) => {}
                End::Exited(code) if process.is_script && SHELL_SIGNALS.contains(&code) => {
                    return Ok(End::Crashed(sys::signal_name(code - 128)));
                }
                End::Exited(code) if index + 1 < steps.len() => {
                    return Ok(End::StepFailed { step: index + 1, of: steps.len(), code });
                }
                end => return Ok(end),
            }
        }
        Ok(End::Exited(0))
    }

    pub fn spawn(
        &mut self,
        words: &[String],
        process: &Process,
        channel: Option<BorrowedFd<'_>>,
    ) -> Result<Child, String> {
        let writer = self.writer.as_ref().ok_or("the log is closed")?;
        let child = self.surroundings.launcher.spawn(
            words,
            process,
            &self.surroundings.orphanage.mark(&self.owner),
            writer.as_fd(),
            channel,
        )?;
        self.owner.sessions.push(child.pid());
        Ok(child)
    }

    pub fn wait(
        &mut self,
        child: &Child,
        deadline: Instant,
        timeout: Duration,
        channel: Option<BorrowedFd<'_>>,
    ) -> Result<Waited> {
        let end = loop {
            let remaining = deadline.saturating_duration_since(Instant::now());
            let patience = if child.exit_watch().is_some() { remaining } else { remaining.min(TICK) };
            let wake = interrupt::wake().filter(|_| self.is_interruptible);
            let [has_output, has_ended, _, has_message] =
                sys::wait_readable([Some(self.reader.as_fd()), child.exit_watch(), wake, channel], patience);
            if has_output && let Err(error) = self.copy_output() {
                self.terminate(child);
                return Err(error);
            }
            if has_message {
                return Ok(Waited::ChannelIsReadable);
            }
            if (has_ended || child.exit_watch().is_none())
                && let Some(status) = child.try_wait().cannot("wait for the process of", &self.log_path)?
            {
                return Ok(Waited::Ended(End::of(status)));
            }
            if self.is_over_limit() {
                break End::LogTooLarge(self.surroundings.log_limit);
            } else if self.is_interruptible && interrupt::requested() {
                break End::Interrupted;
            } else if remaining.is_zero() {
                break End::TimedOut(timeout);
            }
        };
        self.terminate(child);
        Ok(Waited::Ended(end))
    }

    /// TERM to the whole tree, then KILL to whatever is left of it after the grace.
    pub fn terminate(&mut self, child: &Child) {
        let orphanage = &self.surroundings.orphanage;
        let mut has_ended = false;
        for signal in [Signal::TERM, Signal::KILL] {
            let mut processes = tree::with_descendants((!has_ended).then(|| child.pid()).into_iter().collect());
            processes.extend(orphanage.processes_of(&self.owner));
            self.owner.claim(&processes);
            // A stopped process handles no TERM until it is continued.
            processes
                .iter()
                .for_each(|pid| [signal, Signal::CONT].into_iter().for_each(|signal| tree::signal(*pid, signal)));
            if signal == Signal::KILL && !has_ended {
                tree::signal_group(child.pid(), signal);
            }
            let start = Instant::now();
            while start.elapsed() < GRACE {
                has_ended = has_ended || !matches!(child.try_wait(), Ok(None));
                if has_ended && (signal == Signal::KILL || orphanage.processes_of(&self.owner).is_empty()) {
                    orphanage.kill(&mut self.owner);
                    return;
                }
                sys::wait_readable([Some(self.reader.as_fd())], TICK);
                // The verdict is settled; last words that cannot be stored change nothing.
                let _ = self.copy_output();
            }
        }
    }

    /// Sends further output to another file, for a process that serves several cases and is now between two.
    pub fn switch_log(&mut self, path: &Path, appends: bool) -> Result<()> {
        let start = Instant::now();
        while self.copy_output()? && start.elapsed() < LINGER {}
        let log = File::options().create(true).write(true).append(appends).truncate(!appends).open(path);
        (self.log, self.log_path, self.log_length) = (log.cannot("create the log", path)?, path.to_owned(), 0);
        Ok(())
    }

    /// Kills what a forked test, which led a session of its own, has left, and returns its names.
    pub fn kill_session(&mut self, leader: i32) -> Vec<String> {
        let mut owner = self.surroundings.orphanage.new_owner();
        owner.sessions.extend(tree::Pid::from_raw(leader));
        self.surroundings.orphanage.kill(&mut owner)
    }

    pub fn is_over_limit(&self) -> bool {
        self.log_length > self.surroundings.log_limit
    }

    pub fn has_processes(&self) -> bool {
        !self.surroundings.orphanage.processes_of(&self.owner).is_empty()
    }

    /// Keeps the pipe from filling up until `stop` can be read, for a fixture's servers.
    pub fn copy_output_until(&mut self, stop: BorrowedFd<'_>) -> Result<()> {
        while !sys::wait_readable([Some(self.reader.as_fd()), Some(stop)], Duration::MAX)[1] {
            self.copy_output()?;
        }
        Ok(())
    }

    /// Stores some of the pending output, and says whether there was any. Past the limit it is thrown away.
    fn copy_output(&mut self) -> Result<bool> {
        thread_local!(static BUFFER: std::cell::RefCell<Vec<u8>> = std::cell::RefCell::new(vec![0; 1 << 16]));
        BUFFER.with_borrow_mut(|buffer| {
            let length = match self.reader.read(buffer) {
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    return Ok(false);
                }
                read => read.cannot("read the output for", &self.log_path)?,
            };
            self.is_drained = length == 0;
            let room = self.surroundings.log_limit.saturating_sub(self.log_length);
            let kept = &buffer[..length.min(usize::try_from(room).unwrap_or(usize::MAX))];
            self.log_length += length as u64;
            self.surroundings.echo.iter().filter(|_| !kept.is_empty()).for_each(|echo| echo(kept));
            self.log.write_all(kept).cannot("write the log", &self.log_path)?;
            Ok(length > 0)
        })
    }

    /// Completes the log, kills what is still running, and returns its names.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        self.writer = None;
        let mut copied = self.drain(LINGER);
        let leftovers = self.surroundings.orphanage.kill(&mut self.owner);
        copied = copied.and_then(|()| self.drain(TICK));
        copied.map(|()| leftovers)
    }

    fn drain(&mut self, patience: Duration) -> Result<()> {
        let start = Instant::now();
        while !self.is_drained {
            let had_output = self.copy_output()?;
            let Some(remaining) = patience.checked_sub(start.elapsed()) else { break };
            if !had_output && !self.is_drained {
                sys::wait_readable([Some(self.reader.as_fd())], remaining);
            }
        }
        Ok(())
    }
}

//! Runs commands into one log, under a deadline, and ends everything that they started.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use super::capture::{Capture, Echo, Logging};
use super::launch::Launcher;
use super::orphans::{Orphanage, Owner};
use super::stage::Stages;
use crate::check::End;
use crate::error::{IoContext, Result};
use crate::load::Environment;
use crate::plan::Process;
use crate::sys::tree::{self, Signal};
use crate::sys::{self, Child, interrupt};

/// Between one signal and the next, harsher one.
const GRACE: Duration = Duration::from_secs(2);
/// How long a child that still holds the log, such as a `tee`, has to finish after its case has.
const LINGER: Duration = Duration::from_millis(250);
/// For waits that no descriptor can end.
const TICK: Duration = Duration::from_millis(5);
/// The exit codes by which a shell reports signals 1 to 31.
const SHELL_SIGNALS: std::ops::RangeInclusive<i32> = 129..=159;

/// What all supervisors of a run share.
pub struct Surroundings<'r> {
    pub launcher: Launcher<'r>,
    pub orphanage: Orphanage,
    stages: Stages,
    pub logging: Logging<'r>,
}

impl<'r> Surroundings<'r> {
    pub fn new(environment: &'r Environment, log_limit: u64, echo: Option<&'r Echo<'r>>) -> Self {
        Surroundings {
            launcher: Launcher::new(environment),
            orphanage: Orphanage::open(),
            stages: Stages::default(),
            logging: Logging { limit: log_limit, echo },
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
    pub surroundings: &'r Surroundings<'r>,
    owner: Owner,
    capture: Capture,
    /// A teardown has to run even after Ctrl-C, unless that is repeated.
    pub is_interruptible: bool,
    /// Whether INT comes before TERM. Python unwinds on that, and so can clean up.
    pub asks_first: bool,
}

/// A supervisor whose processes outlive the surroundings that they were started in.
pub struct Detached(Owner, Capture);

impl Detached {
    pub fn attach<'r>(self, surroundings: &'r Surroundings<'r>) -> Supervisor<'r> {
        Supervisor { surroundings, owner: self.0, capture: self.1, is_interruptible: true, asks_first: false }
    }
}

impl<'r> Supervisor<'r> {
    pub fn new(log_path: &Path, surroundings: &'r Surroundings<'r>) -> Result<Self> {
        Ok(Detached(Owner::new(), Capture::new(log_path)?).attach(surroundings))
    }

    pub fn detach(self) -> Detached {
        Detached(self.owner, self.capture)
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
        let writer = self.capture.writer().ok_or("the log is closed")?;
        let child = self.surroundings.launcher.spawn(words, process, &self.owner.variable(), writer, channel)?;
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
            let patience =
                if child.exit_watch().is_some() && self.is_interruptible { remaining } else { remaining.min(TICK) };
            let wake = interrupt::wake().filter(|_| self.is_interruptible);
            let [has_output, has_ended, _, has_message] =
                sys::wait_readable([Some(self.capture.reader()), child.exit_watch(), wake, channel], patience);
            if has_output && let Err(error) = self.copy_output() {
                self.terminate(child);
                return Err(error);
            }
            if has_message {
                return Ok(Waited::ChannelIsReadable);
            }
            if (has_ended || child.exit_watch().is_none())
                && let Some(status) = child.try_wait().cannot("wait for the process of", &self.capture.log_path)?
            {
                return Ok(Waited::Ended(End::of(status)));
            }
            if self.is_over_limit() {
                break End::LogTooLarge(self.surroundings.logging.limit);
            } else if self.is_interruptible && interrupt::requested() || interrupt::repeated() == Some(true) {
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
        for signal in self.asks_first.then_some(Signal::INT).into_iter().chain([Signal::TERM, Signal::KILL]) {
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
                sys::wait_readable([Some(self.capture.reader())], TICK);
                // The verdict is settled; last words that cannot be stored change nothing.
                let _ = self.copy_output();
            }
        }
    }

    /// Sends further output to another file, for a process that serves several cases and is now between two.
    pub fn switch_log(&mut self, path: &Path, appends: bool) -> Result<()> {
        let start = Instant::now();
        while self.copy_output()? && start.elapsed() < LINGER {}
        self.capture.switch_log(path, appends)
    }

    /// Kills what a forked test, which led a session of its own, has left, and returns its names.
    pub fn kill_session(&mut self, leader: i32) -> Vec<String> {
        let mut owner = Owner::new();
        owner.sessions.extend(tree::Pid::from_raw(leader));
        self.surroundings.orphanage.kill(&mut owner)
    }

    pub fn is_over_limit(&self) -> bool {
        self.capture.length > self.surroundings.logging.limit
    }

    pub fn has_processes(&self) -> bool {
        !self.surroundings.orphanage.processes_of(&self.owner).is_empty()
    }

    /// Keeps the pipe from filling up until `stop` can be read, for a fixture's servers.
    pub fn copy_output_until(&mut self, stop: BorrowedFd<'_>) -> Result<()> {
        while !sys::wait_readable([Some(self.capture.reader()), Some(stop)], Duration::MAX)[1] {
            self.copy_output()?;
        }
        Ok(())
    }

    fn copy_output(&mut self) -> Result<bool> {
        self.capture.copy(self.surroundings.logging)
    }

    /// Completes the log, and leaves what is still running to the end of the run.
    pub fn abandon(&mut self) -> Result<()> {
        self.capture.drain(LINGER, self.surroundings.logging)
    }

    /// Completes the log, kills what is still running, and returns its names.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        let logging = self.surroundings.logging;
        let copied = self.capture.drain(LINGER, logging);
        let leftovers = self.surroundings.orphanage.kill(&mut self.owner);
        copied.and_then(|()| self.capture.drain(TICK, logging)).map(|()| leftovers)
    }
}

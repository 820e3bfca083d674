//! Runs commands into one log, under a deadline, and ends everything that they started.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use xtask_base::{IoContext, Result};

use crate::capture::{Capture, Echo, Logging};
use crate::end::End;
use crate::forked::Forker;
use crate::interrupt;
use crate::launcher::{Launch, Launcher};
use crate::orphans::{Orphans, Owner};
use crate::pipes::wait_readable;
use crate::spawn::Child;
use crate::stacks::{self, RawStack};
use crate::stop::{Family, stop};
use crate::suspend::running_time;
use crate::tree::{self, Pid, Signal};

/// How long a child that still holds the log, such as a `tee`, has to finish after its case has.
const LINGER: Duration = Duration::from_millis(250);
/// For waits that no descriptor can end.
const TICK: Duration = Duration::from_millis(5);

/// What all supervisors of a run share.
pub struct Supervision<'r> {
    pub launcher: Launcher<'r>,
    pub orphans: Orphans,
    pub logging: Logging<'r>,
}

impl<'r> Supervision<'r> {
    pub fn new(launcher: Launcher<'r>, log_limit: u64, echo: Option<&'r Echo<'r>>) -> Self {
        Supervision { launcher, orphans: Orphans::open(), logging: Logging { limit: log_limit, echo } }
    }
}

/// Why a wait is over.
pub enum Waited {
    Ended(End),
    ChannelIsReadable,
    /// Only after [`Supervisor::follow`].
    LogHasGrown,
}

pub struct Supervisor<'r> {
    pub supervision: &'r Supervision<'r>,
    owner: Owner,
    capture: Capture,
    /// A teardown has to run even after Ctrl-C, unless that is repeated.
    pub is_interruptible: bool,
    /// Whether INT comes before TERM. Python unwinds on that, and so can clean up.
    pub asks_first: bool,
    /// Whether a timeout is a hang, whose stacks are wanted.
    pub is_timeout_a_hang: bool,
    is_followed: bool,
    /// It has been told the next command already, and forks in place of a new process for it.
    pub forker: Option<Forker>,
}

/// A supervisor whose processes outlive the supervision that they were started in.
pub struct Detached(Owner, Capture);

impl Detached {
    pub fn attach<'r>(self, supervision: &'r Supervision<'r>) -> Supervisor<'r> {
        let Detached(owner, capture) = self;
        Supervisor {
            supervision,
            owner,
            capture,
            is_interruptible: true,
            asks_first: false,
            is_timeout_a_hang: true,
            is_followed: false,
            forker: None,
        }
    }
}

impl<'r> Supervisor<'r> {
    pub fn new(log_path: &Path, supervision: &'r Supervision<'r>) -> Result<Self> {
        Ok(Detached(Owner::new(), Capture::new(log_path)?).attach(supervision))
    }

    pub fn detach(self) -> Detached {
        Detached(self.owner, self.capture)
    }

    pub fn spawn(
        &mut self,
        words: &[String],
        launch: Launch<'_>,
        channel: Option<BorrowedFd<'_>>,
    ) -> Result<Child, String> {
        let writer = self.capture.writer().ok_or("the log is closed")?;
        let mark = self.owner.variable();
        let child = match self.forker.take() {
            None => self.supervision.launcher.spawn(words, launch, Some(&mark), writer, channel)?,
            Some(forker) => {
                let descriptors = Vec::from_iter([writer].into_iter().chain(channel));
                let forked = forker.fork(&mark, &descriptors);
                let (child, parent) =
                    forked.map_err(|error| format!("the preloading process did not fork: {error}"))?;
                self.owner.forked = Some((parent, child.pid()));
                child
            }
        };
        self.owner.sessions.push(child.pid());
        Ok(child)
    }

    /// `deadline` is by [`running_time`].
    pub fn wait(
        &mut self,
        child: &Child,
        deadline: Instant,
        timeout: Duration,
        channel: Option<BorrowedFd<'_>>,
    ) -> Result<Waited> {
        self.capture.create_due_log().inspect_err(|_| self.terminate(child))?;
        let end = loop {
            let remaining = deadline.saturating_duration_since(running_time());
            let patience =
                if child.exit_watch().is_some() && self.is_interruptible { remaining } else { remaining.min(TICK) };
            let wake = if self.is_interruptible { interrupt::wake() } else { None };
            let [has_output, has_ended, _, has_message] =
                wait_readable([Some(self.capture.reader()), child.exit_watch(), wake, channel], patience);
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
                break End::LogTooLarge(self.supervision.logging.limit);
            } else if self.is_interruptible && interrupt::requested() || interrupt::repeated() == Some(true) {
                break End::Interrupted;
            } else if remaining.is_zero() {
                if let (true, Some(folder)) = (self.is_timeout_a_hang, stacks::folder_of(&self.owner.mark)) {
                    stacks::ask(&Terminating { supervisor: self, child, has_ended: false }.living(), &folder);
                }
                break End::TimedOut(timeout);
            } else if has_output && self.is_followed {
                return Ok(Waited::LogHasGrown);
            }
        };
        self.terminate(child);
        Ok(Waited::Ended(end))
    }

    /// What its threads have recorded since the last call, the latest first.
    pub fn take_stacks(&self) -> Vec<RawStack> {
        stacks::folder_of(&self.owner.mark).map_or(Vec::new(), |folder| stacks::take(&folder))
    }

    /// For a caller that reads the log as it grows. Showing it under `--no-capture` is then up to that caller.
    pub fn follow(&mut self) {
        self.is_followed = true;
    }

    /// Lets the log grow by the whole limit again, when it serves another case.
    pub fn renew_log_limit(&mut self) {
        self.capture.length = 0;
    }

    /// Ends the child and all that it has started.
    pub fn terminate(&mut self, child: &Child) {
        let warnings: &[Signal] = if self.asks_first { &[Signal::INT, Signal::TERM] } else { &[Signal::TERM] };
        stop(&mut Terminating { supervisor: self, child, has_ended: false }, warnings);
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
        owner.forked = self.owner.forked;
        owner.sessions.extend(tree::Pid::from_raw(leader));
        self.supervision.orphans.kill(&mut owner)
    }

    /// Logs what a process on another machine has printed.
    pub fn log(&mut self, output: &[u8]) -> Result<()> {
        self.capture.store(output, self.logging())
    }

    pub fn is_over_limit(&self) -> bool {
        self.capture.length > self.supervision.logging.limit
    }

    /// A process that has exited by itself may still have printed too much.
    pub fn unless_over_limit(&self, end: End) -> End {
        match end {
            End::Exited(_) if self.is_over_limit() => End::LogTooLarge(self.supervision.logging.limit),
            end => end,
        }
    }

    pub fn has_processes(&self) -> bool {
        !self.supervision.orphans.processes_of(&self.owner).is_empty()
    }

    /// Keeps the pipe from filling up until `stop` can be read, for a fixture's servers.
    pub fn copy_output_until(&mut self, stop: BorrowedFd<'_>) -> Result<()> {
        while !wait_readable([Some(self.capture.reader()), Some(stop)], Duration::MAX)[1] {
            self.copy_output()?;
        }
        Ok(())
    }

    fn copy_output(&mut self) -> Result<bool> {
        self.capture.copy(self.logging())
    }

    fn logging(&self) -> Logging<'r> {
        let logging = self.supervision.logging;
        if self.is_followed { Logging { echo: None, ..logging } } else { logging }
    }

    /// Completes the log, and leaves what is still running to the end of the run.
    pub fn abandon(&mut self) -> Result<()> {
        self.capture.drain(LINGER, self.logging())
    }

    /// Completes the log, kills what is still running, and returns its names.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        let logging = self.logging();
        let copied = self.capture.drain(LINGER, logging);
        let leftovers = self.supervision.orphans.kill(&mut self.owner);
        copied.and_then(|()| self.capture.drain(TICK, logging)).map(|()| leftovers)
    }
}

struct Terminating<'t, 'r> {
    supervisor: &'t mut Supervisor<'r>,
    child: &'t Child,
    has_ended: bool,
}

impl Family for Terminating<'_, '_> {
    fn living(&mut self) -> Vec<Pid> {
        self.has_ended = self.has_ended || !matches!(self.child.try_wait(), Ok(None));
        let mut processes = if self.has_ended { Vec::new() } else { tree::with_descendants(vec![self.child.pid()]) };
        let owner = &mut self.supervisor.owner;
        processes.extend(self.supervisor.supervision.orphans.processes_of(owner));
        owner.claim(&processes);
        processes
    }

    fn pause(&mut self) {
        wait_readable([Some(self.supervisor.capture.reader())], TICK);
        // The verdict is settled; last words that cannot be stored change nothing.
        let _ = self.supervisor.copy_output();
    }
}

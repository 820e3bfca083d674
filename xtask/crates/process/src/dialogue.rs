//! A program that is talked to through its stdin and stdout. No wait for it is without a limit.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use crate::launcher::{Launch, Launcher};
use crate::pipes::{enlarge_pipe, must_wait, set_nonblocking, wait_readable};
use crate::spawn::{Child, Streams};
use crate::stop::stop_tree;
use crate::suspend::running_time;
use crate::{interrupt, tree};

const MOST_KEPT_ERRORS: usize = 1 << 14;
/// For waits that no descriptor ends.
const TICK: Duration = Duration::from_millis(20);

/// Dropping it ends the program.
pub struct Dialogue {
    child: Child,
    has_ended: bool,
    input: Option<PipeWriter>,
    output: PipeReader,
    errors: Option<PipeReader>,
    complaints: Vec<u8>,
    /// Whether Ctrl-C ends a wait, with [`io::ErrorKind::ConnectionAborted`].
    pub is_interruptible: bool,
}

impl Dialogue {
    /// `mark` is one more `NAME=value`. The error is the reason why it could not start.
    pub fn start(
        launcher: &Launcher<'_>,
        words: &[String],
        launch: Launch<'_>,
        mark: Option<&str>,
    ) -> Result<Dialogue, String> {
        let open = || -> io::Result<_> {
            let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
            set_nonblocking(&input.1).and(set_nonblocking(&output.0)).and(set_nonblocking(&errors.0))?;
            Ok((input, output, errors))
        };
        let (input, output, errors) = open().map_err(|error| format!("cannot open a pipe: {error}"))?;
        enlarge_pipe(&input.1);
        let streams = Streams { input: Some(input.0.as_fd()), output: output.1.as_fd(), errors: errors.1.as_fd() };
        Ok(Dialogue {
            child: launcher.spawn_with(words, launch, mark, streams, None)?,
            has_ended: false,
            input: Some(input.1),
            output: output.0,
            errors: Some(errors.0),
            complaints: Vec::new(),
            is_interruptible: true,
        })
    }

    /// Gives 0 once its output has ended, and [`io::ErrorKind::TimedOut`] if nothing comes within `patience`.
    pub fn read(&mut self, buffer: &mut [u8], patience: Duration) -> io::Result<usize> {
        let deadline = running_time() + patience;
        loop {
            self.check_interrupt()?;
            match self.output.read(buffer) {
                Err(error) if must_wait(&error) => {}
                read => return read,
            }
            let left = deadline.checked_duration_since(running_time()).ok_or(io::ErrorKind::TimedOut)?;
            let wake = if self.is_interruptible { interrupt::wake() } else { None };
            if wait_readable([Some(self.output.as_fd()), self.errors.as_ref().map(AsFd::as_fd), wake], left)[1] {
                self.take_complaints();
            }
        }
    }

    /// Like [`Dialogue::read`], but the output also ends with the program, though a child of it may hold the pipe.
    pub fn read_until_exit(&mut self, buffer: &mut [u8], patience: Duration) -> io::Result<usize> {
        let deadline = running_time() + patience;
        loop {
            let has_exited = !tree::is_running(self.child.pid()) && tree::SEES_PROCESSES;
            match self.read(buffer, TICK) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut && has_exited => return Ok(0),
                Err(error) if error.kind() == io::ErrorKind::TimedOut && running_time() < deadline => {}
                read => return read,
            }
        }
    }

    /// Gives [`io::ErrorKind::TimedOut`] if it takes nothing for as long as `patience`.
    pub fn write(&mut self, mut bytes: &[u8], patience: Duration) -> io::Result<()> {
        let mut deadline = running_time() + patience;
        while !bytes.is_empty() {
            self.check_interrupt()?;
            let input = self.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
            match input.write(bytes) {
                Ok(length) => (bytes, deadline) = (&bytes[length..], running_time() + patience),
                Err(error) if !must_wait(&error) => return Err(error),
                Err(_) if running_time() > deadline => return Err(io::ErrorKind::TimedOut.into()),
                Err(_) => {
                    let _ = poll(&mut [PollFd::new(input, PollFlags::OUT)], TICK.try_into().ok().as_ref());
                    self.take_complaints();
                }
            }
        }
        Ok(())
    }

    fn check_interrupt(&self) -> io::Result<()> {
        // `Interrupted` would have the standard library try again for ever.
        if self.is_interruptible && interrupt::requested() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(())
    }

    fn take_complaints(&mut self) {
        let Some(errors) = &self.errors else { return };
        if let Ok(0) = errors.take(MOST_KEPT_ERRORS as u64).read_to_end(&mut self.complaints) {
            self.errors = None;
        }
        self.complaints.drain(..self.complaints.len().saturating_sub(MOST_KEPT_ERRORS));
    }

    /// The end of what it has written to stderr since this was last asked.
    pub fn complaints(&mut self) -> String {
        self.take_complaints();
        String::from_utf8_lossy(&std::mem::take(&mut self.complaints)).into_owned()
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Closes its input, and waits for it to end. What it still prints is thrown away.
    pub fn finish(&mut self, patience: Duration) -> Option<ExitStatus> {
        self.close_input();
        let deadline = running_time() + patience;
        while !self.has_ended && running_time() < deadline && interrupt::repeated() != Some(true) {
            // Once the thread that started it has ended, it is collected like any orphan, and the wait is an error.
            let ended = self.child.try_wait().transpose();
            self.has_ended = ended.is_some();
            if let Some(status) = ended {
                return status.ok();
            }
            self.take_complaints();
            if !matches!(self.output.read(&mut [0; 1 << 14]), Ok(1..)) {
                wait_readable([self.child.exit_watch()], TICK);
            }
        }
        None
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        if !self.has_ended && matches!(self.child.try_wait(), Ok(None)) {
            stop_tree(&self.child);
        }
    }
}

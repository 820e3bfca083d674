//! One pytest process that has collected its tests, and the conversation with `pytest_plugin.py` in it.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;

use super::supervisor::{Detached, Supervisor, Surroundings, Waited};
use crate::check::{End, Status};
use crate::error::{IoContext, Result};
use crate::native::pytest;
use crate::plan::Process;
use crate::sys::tree::Pid;
use crate::sys::{self, Channel, Child};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    collected: Vec<String>,
    status: Option<Status>,
    reason: String,
    /// Whether the verdict on a forked test is followed by word of its process's end.
    was_forked: bool,
    child: Option<i32>,
    wait_status: i32,
}

/// `S` watches over the process: a [`Supervisor`], or [`Detached`] while nothing does.
pub struct Session<S> {
    pub supervisor: S,
    /// The ids of the tests that it can run.
    pub collected: Vec<String>,
    child: Child,
    channel: Channel,
    received: Vec<u8>,
    /// For starting and for ending.
    timeout: Duration,
}

pub struct Answer {
    pub end: End,
    /// What the test left running.
    pub leftovers: Vec<String>,
    pub can_go_on: bool,
}

impl<S> Session<S> {
    pub fn pid(&self) -> Pid {
        self.child.pid()
    }

    /// Tells pytest that no more tests will come.
    pub fn hang_up(&self) {
        let _ = self.channel.shutdown(std::net::Shutdown::Write);
    }

    fn handed_over<T>(self, hand_over: impl FnOnce(S) -> T) -> Session<T> {
        let Session { supervisor, collected, child, channel, received, timeout } = self;
        Session { supervisor: hand_over(supervisor), collected, child, channel, received, timeout }
    }
}

impl Session<Detached> {
    pub fn attach<'r>(self, surroundings: &'r Surroundings<'r>) -> Session<Supervisor<'r>> {
        self.handed_over(|detached| detached.attach(surroundings))
    }
}

impl<'r> Session<Supervisor<'r>> {
    /// Waits until pytest has collected `files`, or all files, or has ended instead.
    pub fn start(
        mut process: Process,
        files: Option<&[PathBuf]>,
        log: &Path,
        surroundings: &'r Surroundings<'r>,
    ) -> Result<Result<Self, End>> {
        process.env.insert(pytest::CHANNEL_VARIABLE.to_owned(), sys::CHANNEL_DESCRIPTOR.to_string());
        surroundings.lay_out(&process)?;
        let mut supervisor = Supervisor::new(log, surroundings)?;
        let (channel, theirs) = Channel::pair().cannot("open a socket for", log)?;
        let child = match supervisor.spawn(&process.steps[0], &process, Some(theirs.as_fd())) {
            Ok(child) => child,
            Err(why) => return Ok(Err(End::NotStarted(why))),
        };
        drop(theirs);
        let timeout = process.timeout;
        let mut session = Session { supervisor, collected: Vec::new(), child, channel, received: Vec::new(), timeout };
        session.send(&json!({ "files": files }), timeout);
        match session.receive(Instant::now() + timeout, timeout)? {
            Ok(message) => Ok(Ok(Session { collected: message.collected, ..session })),
            Err(end) => session.supervisor.finish().map(|_| Err(end)),
        }
    }

    pub fn detach(self) -> Session<Detached> {
        self.handed_over(Supervisor::detach)
    }

    /// Has one test run.
    pub fn ask(&mut self, request: &serde_json::Value, timeout: Duration) -> Result<Answer> {
        self.send(request, timeout);
        let deadline = Instant::now() + timeout;
        self.supervisor.asks_first = true;
        let mut reported = None;
        loop {
            let message = match self.receive(deadline, timeout)? {
                Ok(message) => message,
                Err(end) => return Ok(Answer { end, leftovers: self.supervisor.finish()?, can_go_on: false }),
            };
            reported = message.status.map(|status| End::Reported(status, message.reason)).or(reported);
            if !message.was_forked {
                return Ok(Answer {
                    end: reported.unwrap_or_else(|| End::of(sys::exit_status(message.wait_status))),
                    leftovers: message.child.map(|child| self.supervisor.kill_session(child)).unwrap_or_default(),
                    can_go_on: true,
                });
            }
        }
    }

    /// Lets pytest end by itself, which tears session-wide fixtures down. Returns what it left running.
    pub fn close(mut self, judges_exit: bool, complain: &mut dyn FnMut(String)) -> Result<Vec<String>> {
        self.hang_up();
        let deadline = Instant::now() + self.timeout;
        loop {
            match self.receive(deadline, self.timeout)? {
                Ok(message) => complain(message.reason),
                Err(End::Exited(code)) if code == 0 || !judges_exit => return self.supervisor.finish(),
                Err(End::Interrupted) => return self.supervisor.finish(),
                Err(end) => {
                    complain(format!("pytest ended badly after its last test: {}", end.describe()));
                    return self.supervisor.finish();
                }
            }
        }
    }

    /// A process that cannot be written to has ended or hangs, which the wait for its answer will show.
    fn send(&mut self, message: &serde_json::Value, timeout: Duration) {
        let _ = self
            .channel
            .set_write_timeout(Some(timeout))
            .and_then(|()| self.channel.write_all(format!("{message}\n").as_bytes()));
    }

    /// The next message, or how the process ended instead.
    fn receive(&mut self, deadline: Instant, timeout: Duration) -> Result<Result<Message, End>> {
        let (mut is_open, mut searched) = (true, 0);
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.received[searched..]) {
                let line: Vec<u8> = self.received.drain(..=searched + end).collect();
                return Ok(Ok(serde_json::from_slice(&line).unwrap_or_default()));
            }
            searched = self.received.len();
            if let Waited::Ended(end) =
                self.supervisor.wait(&self.child, deadline, timeout, is_open.then(|| self.channel.as_fd()))?
            {
                return Ok(Err(end));
            }
            let mut buffer = [0; 8192];
            match self.channel.read(&mut buffer) {
                Ok(length @ 1..) => self.received.extend_from_slice(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => is_open = false,
            }
        }
    }
}

//! The socket on which xtask and a server, such as pytest's or lit's, exchange lines of JSON.
//!
//! xtask names the files to collect, and then sends a [`Request`] for each test. The server sends [`Message`]s.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use xtask_base::{IoContext, Result};
use xtask_check::{CaseEnd, Status};
use xtask_model::{Process, Server};
use xtask_process::{CHANNEL_DESCRIPTOR, Channel, Child, End, Supervisor, Waited, exit_status, running_time, tree};

use crate::context::Awaited;

#[derive(Serialize)]
pub struct Request<'r> {
    pub test: &'r str,
    /// The test that will follow in this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<&'r str>,
    /// The variables that differ from case to case.
    pub env: &'r BTreeMap<String, String>,
    /// Unless the folder is the server's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<&'r Path>,
    /// Whether [`Answer::was_called`] matters. Finding out costs a message.
    pub asks_if_called: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    /// In the first message: the ids of the tests, and why a test of this process may hang.
    collected: Vec<String>,
    hang_hint: String,
    /// The test's set-up is over, and its verdict is yet to come.
    is_calling: bool,
    status: Option<Status>,
    reason: String,
    /// The exception of an expected failure, which is in no log.
    cause: String,
    /// Whether the verdict on a forked test is followed by a message on its process's end.
    was_forked: bool,
    child: Option<i32>,
    wait_status: i32,
    /// In the last message: the runner's closing words.
    summary: String,
}

pub struct Answer {
    pub end: CaseEnd,
    /// What the test left running.
    pub leftovers: Vec<String>,
    pub can_go_on: bool,
    /// Whether the test's set-up came to an end, so that the test itself began.
    pub was_called: bool,
}

/// Its methods take the supervisor that has started the server.
pub struct Conversation {
    name: &'static str,
    unwinds_on_interrupt: bool,
    child: Child,
    channel: Channel,
    received: Vec<u8>,
    write_timeout: Option<Duration>,
    /// For starting and for ending.
    patience: Duration,
    hang_hint: String,
    /// The ids of the tests that the server can run.
    pub collected: Vec<String>,
    /// What the last test ended with, where its log does not show that.
    pub unlogged_cause: String,
    /// The runner's closing words, which name tests and so are kept from the assertions.
    pub summary: String,
}

impl Conversation {
    /// Starts `process`, and waits until it has collected `files`, or all files.
    pub fn start(
        server: &dyn Server,
        supervisor: &mut Supervisor<'_>,
        mut process: Process,
        files: Option<&[PathBuf]>,
    ) -> Result<Awaited<Conversation>> {
        process.env.insert(server.channel_variable().to_owned(), CHANNEL_DESCRIPTOR.to_string());
        let (channel, theirs) = Channel::pair().cannot("open a socket in", &process.cwd)?;
        let child = match supervisor.spawn(&process.steps[0], process.launch(), Some(theirs.as_fd())) {
            Ok(child) => child,
            Err(why) => return Ok(Awaited::Ended(End::NotStarted(why))),
        };
        drop(theirs);
        let mut conversation = Conversation {
            name: server.name(),
            unwinds_on_interrupt: server.unwinds_on_interrupt(),
            child,
            channel,
            received: Vec::new(),
            write_timeout: None,
            patience: process.timeout,
            hang_hint: String::new(),
            collected: Vec::new(),
            unlogged_cause: String::new(),
            summary: String::new(),
        };
        conversation.send(&BTreeMap::from([("files", files)]), process.timeout);
        Ok(match conversation.receive(supervisor, running_time() + process.timeout, process.timeout)? {
            Awaited::Ready(Message { collected, hang_hint, .. }) => {
                Awaited::Ready(Conversation { collected, hang_hint, ..conversation })
            }
            Awaited::Ended(end) => Awaited::Ended(end),
        })
    }

    pub fn pid(&self) -> tree::Pid {
        self.child.pid()
    }

    pub fn run_test(
        &mut self,
        supervisor: &mut Supervisor<'_>,
        request: &Request,
        timeout: Duration,
    ) -> Result<Answer> {
        self.send(request, timeout);
        let deadline = running_time() + timeout;
        supervisor.asks_first = self.unwinds_on_interrupt;
        let (mut reported, mut was_called) = (None, false);
        loop {
            let message = match self.receive(supervisor, deadline, timeout)? {
                Awaited::Ready(message) => message,
                Awaited::Ended(end) => {
                    let leftovers = supervisor.finish()?;
                    if matches!(end, End::TimedOut(_)) && !self.hang_hint.is_empty() {
                        supervisor.log(format!("\n{}\n", self.hang_hint).as_bytes())?;
                    }
                    return Ok(Answer { end: CaseEnd::Process(end), leftovers, can_go_on: false, was_called });
                }
            };
            was_called |= message.is_calling;
            if let Some(status) = message.status {
                reported = Some(CaseEnd::Reported(status, message.reason));
                self.unlogged_cause = message.cause;
            }
            if message.is_calling || message.was_forked {
                continue;
            }
            let end = reported.unwrap_or_else(|| match message.child {
                Some(_) => CaseEnd::Process(End::of(exit_status(message.wait_status))),
                None => CaseEnd::reported(Status::Error, format!("{} gave no verdict", self.name)),
            });
            let leftovers = message.child.map(|child| supervisor.kill_session(child)).unwrap_or_default();
            return Ok(Answer { end, leftovers, can_go_on: true, was_called });
        }
    }

    /// Tells the server that no more tests will come.
    pub fn hang_up(&self) {
        let _ = self.channel.shutdown(std::net::Shutdown::Write);
    }

    /// Lets the server end by itself, which tears its fixtures down. Returns what went wrong meanwhile.
    pub fn close(&mut self, supervisor: &mut Supervisor<'_>) -> Result<Vec<String>> {
        self.hang_up();
        let deadline = running_time() + self.patience;
        let mut problems = Vec::new();
        loop {
            match self.receive(supervisor, deadline, self.patience)? {
                Awaited::Ready(Message { status: None, summary, .. }) => self.summary += &summary,
                Awaited::Ready(message) => problems.push(message.reason),
                Awaited::Ended(End::Exited(0) | End::Interrupted) => return Ok(problems),
                Awaited::Ended(end) => {
                    problems.push(format!("{} ended badly after its last test: {}", self.name, end.describe()));
                    return Ok(problems);
                }
            }
        }
    }

    /// A server that cannot be written to has ended or hangs, which the wait for its answer will show.
    fn send(&mut self, message: &impl Serialize, timeout: Duration) {
        if self.write_timeout != Some(timeout) && self.channel.set_write_timeout(Some(timeout)).is_err() {
            return;
        }
        self.write_timeout = Some(timeout);
        let _ = self.channel.write_all((serde_json::to_string(message).unwrap_or_default() + "\n").as_bytes());
    }

    fn receive(
        &mut self,
        supervisor: &mut Supervisor<'_>,
        deadline: Instant,
        timeout: Duration,
    ) -> Result<Awaited<Message>> {
        let (mut is_open, mut searched) = (true, 0);
        loop {
            if let Some(length) = memchr::memchr(b'\n', &self.received[searched..]) {
                let message = serde_json::from_slice(&self.received[..searched + length]).unwrap_or_default();
                self.received.drain(..=searched + length);
                return Ok(Awaited::Ready(message));
            }
            searched = self.received.len();
            let channel = is_open.then(|| self.channel.as_fd());
            if let Waited::Ended(end) = supervisor.wait(&self.child, deadline, timeout, channel)? {
                return Ok(Awaited::Ended(end));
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

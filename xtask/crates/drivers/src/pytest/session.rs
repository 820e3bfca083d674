//! One pytest process that has collected its tests, and the conversation with `xtask_pytest` in it.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;
use xtask_base::{IoContext, Result};
use xtask_check::{CaseEnd, Status};
use xtask_model::{Answer, Process, Session, TestRequest};
use xtask_process::{CHANNEL_DESCRIPTOR, Channel, Child, End, Supervisor, exit_status, running_time, tree};

use crate::conversation::Conversation;

const CHANNEL_VARIABLE: &str = "XTASK_PYTEST_CHANNEL";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    collected: Vec<String>,
    /// Why a test of this process may hang.
    hang_hint: String,
    /// pytest's closing words, in its last message.
    summary: String,
    status: Option<Status>,
    reason: String,
    /// The exception of an expected failure, which is in no log.
    cause: String,
    /// Whether the verdict on a forked test is followed by word of its process's end.
    was_forked: bool,
    /// The test's set-up is over, and its verdict is yet to come.
    is_calling: bool,
    child: Option<i32>,
    wait_status: i32,
}

impl Message {
    fn read(line: &[u8]) -> Message {
        // Nearly every message is this one, `PASSED` of `server.py`.
        if line == b"{\"status\": \"passed\"}\n" {
            return Message { status: Some(Status::Passed), ..Message::default() };
        }
        serde_json::from_slice(line).unwrap_or_default()
    }
}

pub struct PytestSession {
    collected: Vec<String>,
    hang_hint: String,
    summary: String,
    child: Child,
    conversation: Conversation,
    cause: String,
    /// For starting and for ending.
    timeout: Duration,
}

impl PytestSession {
    pub fn start(
        supervisor: &mut Supervisor<'_>,
        mut process: Process,
        files: Option<&[PathBuf]>,
    ) -> Result<Result<Self, End>> {
        process.env.insert(CHANNEL_VARIABLE.to_owned(), CHANNEL_DESCRIPTOR.to_string());
        let (channel, theirs) = Channel::pair().cannot("open a socket for pytest in", &process.cwd)?;
        let child = match supervisor.spawn(&process.steps[0], process.launch(), Some(theirs.as_fd())) {
            Ok(child) => child,
            Err(why) => return Ok(Err(End::NotStarted(why))),
        };
        drop(theirs);
        let timeout = process.timeout;
        let mut session = PytestSession {
            collected: Vec::new(),
            hang_hint: String::new(),
            summary: String::new(),
            child,
            conversation: Conversation::new(channel),
            cause: String::new(),
            timeout,
        };
        session.conversation.send_files(files, timeout);
        let received = session.receive(supervisor, running_time() + timeout, timeout)?;
        Ok(received.map(|message| PytestSession {
            collected: message.collected,
            hang_hint: message.hang_hint,
            ..session
        }))
    }

    /// The next message, or how the process ended instead.
    fn receive(
        &mut self,
        supervisor: &mut Supervisor<'_>,
        deadline: Instant,
        timeout: Duration,
    ) -> Result<Result<Message, End>> {
        let line = self.conversation.receive(supervisor, &self.child, deadline, timeout)?;
        Ok(line.map(|line| Message::read(&line)))
    }
}

impl Session for PytestSession {
    fn pid(&self) -> tree::Pid {
        self.child.pid()
    }

    fn collected(&self) -> &[String] {
        &self.collected
    }

    fn run_test(&mut self, supervisor: &mut Supervisor<'_>, request: &TestRequest<'_>) -> Result<Answer> {
        let timeout = request.timeout;
        self.conversation.send(&request.to_line(), timeout);
        let deadline = running_time() + timeout;
        supervisor.asks_first = true;
        let (mut reported, mut was_called) = (None, false);
        loop {
            let message = match self.receive(supervisor, deadline, timeout)? {
                Ok(message) => message,
                Err(end) => {
                    let leftovers = supervisor.finish()?;
                    if matches!(end, End::TimedOut(_)) && !self.hang_hint.is_empty() {
                        supervisor.log(format!("\n{}\n", self.hang_hint).as_bytes())?;
                    }
                    return Ok(Answer { end: CaseEnd::Process(end), leftovers, can_go_on: false, was_called });
                }
            };
            if message.is_calling {
                was_called = true;
                continue;
            }
            if let Some(status) = message.status {
                reported = Some(CaseEnd::Reported(status, message.reason));
                self.cause = message.cause;
            }
            if !message.was_forked {
                return Ok(Answer {
                    end: reported.unwrap_or_else(|| CaseEnd::Process(End::of(exit_status(message.wait_status)))),
                    leftovers: message.child.map(|child| supervisor.kill_session(child)).unwrap_or_default(),
                    can_go_on: true,
                    was_called,
                });
            }
        }
    }

    fn unlogged_cause(&self) -> &str {
        &self.cause
    }

    fn summary(&self) -> &str {
        &self.summary
    }

    fn hang_up(&self) {
        self.conversation.hang_up();
    }

    /// Ending by itself, pytest tears session-wide fixtures down.
    fn close(&mut self, supervisor: &mut Supervisor<'_>) -> Result<Vec<String>> {
        self.hang_up();
        let deadline = running_time() + self.timeout;
        let mut problems = Vec::new();
        let end = loop {
            match self.receive(supervisor, deadline, self.timeout)? {
                Ok(Message { status: None, summary, .. }) => self.summary += &summary,
                Ok(message) => problems.push(message.reason),
                Err(end) => break end,
            }
        };
        match end {
            End::Exited(0) | End::Interrupted => {}
            end => problems.push(format!("pytest ended badly after its last test: {}", end.describe())),
        }
        Ok(problems)
    }
}

//! One pytest process that has collected its tests, and the conversation with `xtask_pytest` in it.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;
use xtask_base::{IoContext, Result};
use xtask_check::{CaseEnd, Status};
use xtask_model::{Answer, Isolation, Process, Session, Streak, StreakEnd, TestRequest};
use xtask_process::{CHANNEL_DESCRIPTOR, Channel, Child, End, Supervisor, exit_status, running_time, tree};

use super::streak::StreakNotes;
use crate::conversation::Conversation;

const CHANNEL_VARIABLE: &str = "XTASK_PYTEST_CHANNEL";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    collected: Vec<String>,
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
    isolation: Isolation,
    collected: Vec<String>,
    child: Child,
    conversation: Conversation,
    cause: String,
    /// Whether a streak has led to a test whose verdict is yet to be read.
    has_begun: bool,
    /// For starting and for ending.
    timeout: Duration,
}

impl PytestSession {
    pub fn start(
        supervisor: &mut Supervisor<'_>,
        mut process: Process,
        files: Option<&[PathBuf]>,
        isolation: Isolation,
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
            isolation,
            collected: Vec::new(),
            child,
            conversation: Conversation::new(channel),
            cause: String::new(),
            has_begun: false,
            timeout,
        };
        session.conversation.send_files(files, timeout);
        let received = session.receive(supervisor, running_time() + timeout, timeout)?;
        Ok(received.map(|message| PytestSession { collected: message.collected, ..session }))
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

    fn run_streak(&mut self, supervisor: &Supervisor<'_>, streak: &Streak<'_>) -> Result<Option<StreakEnd>> {
        // Only Linux tells a pipe's writer how much is in it.
        if !cfg!(target_os = "linux") {
            return Ok(None);
        }
        let notes = StreakNotes::new_in(streak.folder)?;
        self.conversation.send(&notes.request(streak.tests), streak.tests[0].timeout);
        self.has_begun = true;
        let has_verdict = supervisor.wait_for_news(&self.child, self.conversation.socket(), streak.longest);
        Ok(Some(StreakEnd { passes: notes.close(streak.tests.len())?, has_verdict }))
    }

    fn has_begun(&self) -> bool {
        self.has_begun
    }

    fn run_test(&mut self, supervisor: &mut Supervisor<'_>, request: &TestRequest<'_>) -> Result<Answer> {
        let timeout = request.timeout;
        if !std::mem::take(&mut self.has_begun) {
            self.conversation.send(&request.to_line(), timeout);
        }
        let deadline = running_time() + timeout;
        supervisor.asks_first = true;
        let (mut reported, mut was_called) = (None, false);
        loop {
            let message = match self.receive(supervisor, deadline, timeout)? {
                Ok(message) => message,
                Err(end) => {
                    return Ok(Answer {
                        end: CaseEnd::Process(end),
                        leftovers: supervisor.finish()?,
                        can_go_on: false,
                        was_called,
                    });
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
                // The run has ended with an error before it could ask for this verdict.
                Ok(_) if std::mem::take(&mut self.has_begun) => {}
                Ok(message) => problems.push(message.reason),
                Err(end) => break end,
            }
        };
        match end {
            End::Exited(0) | End::Interrupted => {}
            // One that only forks has seen no result, which a hook that sums them up may not survive.
            End::Exited(_) if self.isolation == Isolation::Fork => {}
            end => problems.push(format!("pytest ended badly after its last test: {}", end.describe())),
        }
        Ok(problems)
    }
}

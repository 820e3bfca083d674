//! One lit process that has found its tests, and runs them on request.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use xtask_base::{IoContext, Result};
use xtask_check::{CaseEnd, Status};
use xtask_model::{Answer, Process, Session, TestRequest};
use xtask_process::{CHANNEL_DESCRIPTOR, Channel, Child, End, Supervisor, running_time, tree};

use crate::conversation::Conversation;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    collected: Vec<String>,
    status: Option<Status>,
    reason: String,
}

pub struct LitSession {
    collected: Vec<String>,
    child: Child,
    conversation: Conversation,
    /// For starting and for ending.
    timeout: Duration,
}

impl LitSession {
    pub fn start(
        supervisor: &mut Supervisor<'_>,
        mut process: Process,
        files: Option<&[PathBuf]>,
    ) -> Result<Result<Self, End>> {
        process.env.insert("XTASK_LIT_CHANNEL".to_owned(), CHANNEL_DESCRIPTOR.to_string());
        let (channel, theirs) = Channel::pair().cannot("open a socket for lit in", &process.cwd)?;
        let child = match supervisor.spawn(&process.steps[0], process.launch(), Some(theirs.as_fd())) {
            Ok(child) => child,
            Err(why) => return Ok(Err(End::NotStarted(why))),
        };
        drop(theirs);
        let timeout = process.timeout;
        let mut session =
            LitSession { collected: Vec::new(), child, conversation: Conversation::new(channel), timeout };
        session.conversation.send_files(files, timeout);
        let received = session.receive(supervisor, timeout)?;
        Ok(received.map(|message| LitSession { collected: message.collected, ..session }))
    }

    fn receive(&mut self, supervisor: &mut Supervisor<'_>, timeout: Duration) -> Result<Result<Message, End>> {
        let line = self.conversation.receive(supervisor, &self.child, running_time() + timeout, timeout)?;
        Ok(line.map(|line| serde_json::from_slice(&line).unwrap_or_default()))
    }
}

impl Session for LitSession {
    fn pid(&self) -> tree::Pid {
        self.child.pid()
    }

    fn collected(&self) -> &[String] {
        &self.collected
    }

    fn run_test(&mut self, supervisor: &mut Supervisor<'_>, request: &TestRequest<'_>) -> Result<Answer> {
        self.conversation.send(&request.to_line(), request.timeout);
        let (end, leftovers, can_go_on) = match self.receive(supervisor, request.timeout)? {
            Ok(Message { status, reason, .. }) => {
                (CaseEnd::Reported(status.unwrap_or(Status::Error), reason), Vec::new(), true)
            }
            Err(end) => (CaseEnd::Process(end), supervisor.finish()?, false),
        };
        Ok(Answer { end, leftovers, can_go_on, was_called: true })
    }

    fn hang_up(&self) {
        self.conversation.hang_up();
    }

    fn close(&mut self, supervisor: &mut Supervisor<'_>) -> Result<Vec<String>> {
        self.hang_up();
        loop {
            match self.receive(supervisor, self.timeout)? {
                Ok(_) => {}
                Err(End::Exited(0) | End::Interrupted) => return Ok(Vec::new()),
                Err(end) => return Ok(vec![format!("lit ended badly after its last test: {}", end.describe())]),
            }
        }
    }
}

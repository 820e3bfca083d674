//! A driver's server, and whatever watches over its processes.

mod conversation;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::Result;
use xtask_base::files::TempFolder;
use xtask_model::{Process, Seat, Server};
use xtask_process::{Detached, Supervisor, stacks};

use self::conversation::Conversation;
pub use self::conversation::Request;
use crate::context::{Awaited, RunContext};
use crate::loads::{ServerTrace, with_tracing};
use crate::preload::{Preloader, Preloads};

/// `S` is a [`Supervisor`], or [`Detached`] between a listing and the run.
pub struct ServerProcess<S> {
    pub supervisor: S,
    pub conversation: Conversation,
    /// The log of the process that it is a fork of.
    pub preload_log: Option<PathBuf>,
    trace: Option<ServerTrace>,
}

pub struct Closed {
    pub problems: Vec<String>,
    /// What it left running.
    pub leftovers: Vec<String>,
    /// See [`Conversation::summary`].
    pub summary: String,
}

impl<'r> ServerProcess<Supervisor<'r>> {
    /// See [`Conversation::start`].
    pub fn start(
        server: &dyn Server,
        seat: &Seat<'_>,
        mut process: Process,
        files: Option<&[PathBuf]>,
        log: &Path,
        preloads: &Preloads,
        context: &'r RunContext<'r>,
    ) -> Result<Awaited<Self>> {
        server.take_seat(seat, &mut process);
        context.lay_out(&process)?;
        let mut supervisor = context.supervisor(log)?;
        let mut trace = None;
        if process.traces_loads {
            let folder = TempFolder::new_in(log.parent().unwrap_or(log), "loads-")?;
            process = with_tracing(&process, folder.path(), context.environment)?.into_owned();
            trace = Some(ServerTrace::new(folder));
        }
        // The reason is told if a stack turns out to be needed.
        let _ = stacks::preload_into(&mut process.env, context.environment);
        let mut preload_log = None;
        // A preloading process would count what it imports for no case, and outlive the run.
        if context.counter.is_none()
            && let Some(command) = server.preloader(&process)
        {
            match preloads.forker(&command, &process, log, context)? {
                Awaited::Ready(Preloader { forker, log }) => {
                    (supervisor.forker, preload_log) = (Some(forker), Some(log))
                }
                Awaited::Ended(end) => return Ok(Awaited::Ended(end)),
            }
        }
        match Conversation::start(server, &mut supervisor, process, files)? {
            Awaited::Ready(conversation) => {
                Ok(Awaited::Ready(ServerProcess { supervisor, conversation, preload_log, trace }))
            }
            Awaited::Ended(end) => supervisor.finish().map(|_| Awaited::Ended(end)),
        }
    }

    /// What the test that has just ended had loaded.
    pub fn take_loads(&mut self) -> Result<BTreeSet<PathBuf>> {
        match &mut self.trace {
            Some(trace) => trace.take(self.conversation.pid().as_raw_pid()),
            None => Ok(BTreeSet::new()),
        }
    }

    pub fn detach(self) -> ServerProcess<Detached> {
        let ServerProcess { supervisor, conversation, preload_log, trace } = self;
        ServerProcess { supervisor: supervisor.detach(), conversation, preload_log, trace }
    }

    pub fn close(mut self) -> Result<Closed> {
        let problems = self.conversation.close(&mut self.supervisor)?;
        Ok(Closed { problems, leftovers: self.supervisor.finish()?, summary: self.conversation.summary })
    }
}

impl ServerProcess<Detached> {
    pub fn attach<'r>(self, context: &'r RunContext<'r>) -> ServerProcess<Supervisor<'r>> {
        let ServerProcess { supervisor, conversation, preload_log, trace } = self;
        ServerProcess { supervisor: supervisor.attach(&context.supervision), conversation, preload_log, trace }
    }
}

//! A driver's server, and whatever watches over its processes.

use std::path::{Path, PathBuf};

use xtask_base::Result;
use xtask_model::{Process, Server, Session};
use xtask_process::{Detached, End, Supervisor};

use crate::context::RunContext;

/// `S` is a [`Supervisor`], or [`Detached`] between a listing and the run.
pub struct ServerProcess<S> {
    pub supervisor: S,
    pub session: Box<dyn Session>,
}

pub struct Closed {
    pub problems: Vec<String>,
    /// What it left running.
    pub leftovers: Vec<String>,
}

impl<'r> ServerProcess<Supervisor<'r>> {
    /// See [`Server::start`].
    pub fn start(
        server: &dyn Server,
        process: Process,
        files: Option<&[PathBuf]>,
        log: &Path,
        context: &'r RunContext<'r>,
    ) -> Result<Result<Self, End>> {
        context.lay_out(&process)?;
        let mut supervisor = context.supervisor(log)?;
        match server.start(&mut supervisor, process, files)? {
            Ok(session) => Ok(Ok(ServerProcess { supervisor, session })),
            Err(end) => supervisor.finish().map(|_| Err(end)),
        }
    }

    pub fn detach(self) -> ServerProcess<Detached> {
        ServerProcess { supervisor: self.supervisor.detach(), session: self.session }
    }

    pub fn close(mut self) -> Result<Closed> {
        let problems = self.session.close(&mut self.supervisor)?;
        Ok(Closed { problems, leftovers: self.supervisor.finish()? })
    }
}

impl ServerProcess<Detached> {
    pub fn attach<'r>(self, context: &'r RunContext<'r>) -> ServerProcess<Supervisor<'r>> {
        ServerProcess { supervisor: self.supervisor.attach(&context.supervision), session: self.session }
    }
}

//! A driver's server, and whatever watches over its processes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::Result;
use xtask_base::files::TempFolder;
use xtask_model::{Process, Seat, Server, Session};
use xtask_process::{Detached, End, Supervisor};

use crate::context::RunContext;
use crate::loads::{ServerTrace, with_tracing};
use crate::preload::{Preloader, Preloads};

/// `S` is a [`Supervisor`], or [`Detached`] between a listing and the run.
pub struct ServerProcess<S> {
    pub supervisor: S,
    pub session: Box<dyn Session>,
    /// The log of the process that it is a fork of.
    pub preload_log: Option<PathBuf>,
    trace: Option<ServerTrace>,
}

pub struct Closed {
    pub problems: Vec<String>,
    /// What it left running.
    pub leftovers: Vec<String>,
    /// See [`Session::summary`].
    pub summary: String,
}

impl<'r> ServerProcess<Supervisor<'r>> {
    /// See [`Server::start`].
    pub fn start(
        server: &dyn Server,
        seat: &Seat<'_>,
        mut process: Process,
        files: Option<&[PathBuf]>,
        log: &Path,
        preloads: &Preloads,
        context: &'r RunContext<'r>,
    ) -> Result<Result<Self, End>> {
        server.take_seat(seat, &mut process);
        context.lay_out(&process)?;
        let mut supervisor = context.supervisor(log)?;
        let mut trace = None;
        if process.traces_loads {
            let folder = TempFolder::new_in(log.parent().unwrap_or(log), "loads-")?;
            process = with_tracing(&process, folder.path(), context.environment)?.into_owned();
            trace = Some(ServerTrace::new(folder));
        }
        let mut preload_log = None;
        if let Some(command) = server.preloader(&process) {
            match preloads.forker(&command, &process, log, context)? {
                Ok(Preloader { forker, log }) => (supervisor.forker, preload_log) = (Some(forker), Some(log)),
                Err(end) => return Ok(Err(end)),
            }
        }
        match server.start(&mut supervisor, process, files)? {
            Ok(session) => Ok(Ok(ServerProcess { supervisor, session, preload_log, trace })),
            Err(end) => supervisor.finish().map(|_| Err(end)),
        }
    }

    /// What the test that has just ended had loaded.
    pub fn take_loads(&mut self) -> Result<BTreeSet<PathBuf>> {
        match &mut self.trace {
            Some(trace) => trace.take(self.session.pid().as_raw_pid()),
            None => Ok(BTreeSet::new()),
        }
    }

    pub fn detach(self) -> ServerProcess<Detached> {
        ServerProcess {
            supervisor: self.supervisor.detach(),
            session: self.session,
            preload_log: self.preload_log,
            trace: self.trace,
        }
    }

    pub fn close(mut self) -> Result<Closed> {
        let problems = self.session.close(&mut self.supervisor)?;
        Ok(Closed { problems, leftovers: self.supervisor.finish()?, summary: self.session.summary().to_owned() })
    }
}

impl ServerProcess<Detached> {
    pub fn attach<'r>(self, context: &'r RunContext<'r>) -> ServerProcess<Supervisor<'r>> {
        ServerProcess {
            supervisor: self.supervisor.attach(&context.supervision),
            session: self.session,
            preload_log: self.preload_log,
            trace: self.trace,
        }
    }
}

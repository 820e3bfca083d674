//! Servers that were started for a listing, and wait to run its tests. They save a first run one import.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use tempfile::TempPath;
use xtask_base::{Environment, IoContext, Result, locked};
use xtask_model::{Process, Seat, SessionJob, Spread};
use xtask_process::{Detached, Supervisor};

use super::LOG_LIMIT;
use crate::context::RunContext;
use crate::server::ServerProcess;

/// Which processes a listing leaves for the run.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Nothing,
    /// The one that lists.
    Lister,
    /// Also one for each job that is idle meanwhile, for a run that is going to need them.
    ListerAndSpares,
}

struct Standby {
    suite: String,
    /// Its worker's number, and how many workers there are.
    seat: (usize, usize),
    template: Process,
    server: ServerProcess<Detached>,
    /// What it printed while it started.
    log: TempPath,
    is_left_over: bool,
}

pub struct Standbys<'e> {
    pub reuse: Reuse,
    environment: &'e Environment,
    waiting: Mutex<Vec<Standby>>,
}

impl<'e> Standbys<'e> {
    pub fn new(reuse: Reuse, environment: &'e Environment) -> Self {
        Standbys { reuse, environment, waiting: Mutex::default() }
    }

    /// Ends them all. No listing or run may be under way.
    pub fn dismiss(&self) {
        if self.count() > 0 {
            self.narrow(|_| false, &RunContext::new(self.environment, LOG_LIMIT, None));
        }
    }

    pub fn count(&self) -> usize {
        self.waiting().len()
    }

    pub fn add(
        &self,
        seat: &Seat<'_>,
        template: &Process,
        server: ServerProcess<Supervisor<'_>>,
        log: TempPath,
    ) -> Result<()> {
        // A daemon that the import started will be killed when the listings end.
        if server.supervisor.has_processes() {
            return server.close().map(drop);
        }
        server.supervisor.supervision.orphans.exempt(server.conversation.pid());
        let (suite, seat, template) = (seat.suite.to_owned(), (seat.worker, seat.workers), template.clone());
        self.waiting().push(Standby { suite, seat, template, server: server.detach(), log, is_left_over: false });
        Ok(())
    }

    /// Offers one to the run for each time that `suites` names its suite, and ends those of other suites.
    ///
    /// What is left over ends after the run: its closing hooks could clear away what its twins still need.
    pub fn allot(&self, mut suites: Vec<&str>, context: &RunContext<'_>) {
        self.narrow(|suite| suites.contains(&suite), context);
        for standby in self.waiting().iter_mut() {
            standby.is_left_over =
                suites.iter().position(|it| *it == standby.suite).map(|at| suites.remove(at)).is_none();
        }
    }

    /// Ends those of the suites that `is_wanted` refuses, and lets the others live in `context`.
    pub fn narrow<'r>(&self, is_wanted: impl Fn(&str) -> bool, context: &'r RunContext<'r>) {
        let mut waiting = self.waiting();
        for standby in waiting.iter() {
            context.supervision.orphans.exempt(standby.server.conversation.pid());
        }
        let unwanted: Vec<Standby> = waiting.extract_if(.., |standby| !is_wanted(&standby.suite)).collect();
        for standby in &unwanted {
            standby.server.conversation.hang_up();
        }
        // They have run no test, so how they end is of no interest.
        for standby in unwanted {
            let _ = standby.server.attach(context).close();
        }
    }

    /// A process that is the same as a new one for `wanted` would be. Its output so far is put into `log`.
    pub fn take<'r>(
        &self,
        wanted: &SessionJob<'_>,
        seat: &Seat<'_>,
        log: &Path,
        context: &'r RunContext<'r>,
    ) -> Result<Option<ServerProcess<Supervisor<'r>>>> {
        let is_fit = |standby: &mut Standby| {
            // Only spread tests are told their worker's number.
            let may_have_it = match wanted.server.spread() {
                Some(Spread::Test) => standby.seat == (seat.worker, seat.workers),
                _ => !standby.is_left_over,
            };
            may_have_it && standby.suite == wanted.suite && standby.template == *wanted.template
        };
        let Some(standby) = self.waiting().extract_if(.., is_fit).next() else { return Ok(None) };
        let mut server = standby.server.attach(context);
        server.supervisor.switch_log(log, true)?;
        std::fs::copy(&standby.log, log).cannot("write", log)?;
        Ok(Some(server))
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Standby>> {
        locked(&self.waiting)
    }
}

impl Drop for Standbys<'_> {
    fn drop(&mut self) {
        self.dismiss();
    }
}

//! pytest processes that were started for a listing, and wait to run its tests. They save a first run one import.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempPath;

use super::session::Session;
use super::supervisor::{Detached, Supervisor, Surroundings};
use crate::error::{IoContext, Result};
use crate::load::Environment;
use crate::plan::{Process, SessionJob};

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
    template: Process,
    session: Session<Detached>,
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
            self.narrow(|_| false, &Surroundings::new(self.environment, super::discovery::LOG_LIMIT, None));
        }
    }

    pub fn count(&self) -> usize {
        self.waiting().len()
    }

    pub(super) fn add(
        &self,
        suite: &str,
        template: &Process,
        session: Session<Supervisor<'_>>,
        log: TempPath,
    ) -> Result<()> {
        // A daemon that the import started will be killed when the listings end.
        if session.supervisor.has_processes() {
            return session.close(false, &mut drop).map(drop);
        }
        session.supervisor.surroundings.orphanage.exempt(session.pid());
        let session = session.detach();
        self.waiting().push(Standby {
            suite: suite.to_owned(),
            template: template.clone(),
            session,
            log,
            is_left_over: false,
        });
        Ok(())
    }

    /// Offers one to the run for each time that `suites` names its suite, and ends those of other suites.
    ///
    /// What is left over ends after the run: its closing hooks could clear away what its twins still need.
    pub(super) fn allot(&self, mut suites: Vec<&str>, surroundings: &Surroundings<'_>) {
        self.narrow(|suite| suites.contains(&suite), surroundings);
        for standby in self.waiting().iter_mut() {
            standby.is_left_over =
                suites.iter().position(|it| *it == standby.suite).map(|at| suites.remove(at)).is_none();
        }
    }

    /// Ends those of the suites that `is_wanted` refuses, and lets the others live in `surroundings`.
    pub(super) fn narrow(&self, is_wanted: impl Fn(&str) -> bool, surroundings: &Surroundings<'_>) {
        let mut waiting = self.waiting();
        waiting.iter().for_each(|standby| surroundings.orphanage.exempt(standby.session.pid()));
        let unwanted: Vec<Standby> = waiting.extract_if(.., |standby| !is_wanted(&standby.suite)).collect();
        unwanted.iter().for_each(|standby| standby.session.hang_up());
        // They have run no test, so how they end is of no interest.
        unwanted.into_iter().for_each(|standby| drop(standby.session.attach(surroundings).close(false, &mut drop)));
    }

    /// A process that is the same as a new one for `wanted` would be. Its output so far is put into `log`.
    pub(super) fn take<'r>(
        &self,
        wanted: &SessionJob<'_>,
        log: &Path,
        surroundings: &'r Surroundings<'r>,
    ) -> Result<Option<Session<Supervisor<'r>>>> {
        let is_fit = |standby: &mut Standby| {
            !standby.is_left_over && standby.suite == wanted.suite && standby.template == wanted.template
        };
        let Some(standby) = self.waiting().extract_if(.., is_fit).next() else { return Ok(None) };
        let mut session = standby.session.attach(surroundings);
        session.supervisor.switch_log(log, true)?;
        std::fs::copy(&standby.log, log).cannot("write", log)?;
        Ok(Some(session))
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Standby>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Standbys<'_> {
    fn drop(&mut self) {
        self.dismiss();
    }
}

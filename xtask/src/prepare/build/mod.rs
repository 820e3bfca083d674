//! Builds backends in the order of their dependencies, side by side within `-j`.

mod driver;
mod failure;
mod file_api;
mod graph;
mod listing;
mod needs;
mod presets;
mod recipe;
mod record;
mod update;
mod variant;

use std::collections::VecDeque;
use std::sync::mpsc;

use serde::Serialize;

pub use driver::drive_cmake;
pub use needs::Availability;
pub use variant::Variant;

use self::recipe::Recipe;
use super::{Artifact, Machine};
use crate::error::{Error, Exit, Result};
use crate::load::Backend;
use crate::plan::Facts;
use crate::sys::interrupt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BuildStatus {
    Built,
    Fresh,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct BuildOutcome {
    pub name: String,
    pub status: BuildStatus,
    /// Why it was skipped or failed.
    pub reason: Option<String>,
    pub artifacts: Vec<Artifact>,
    /// For a failure: the compiler's first error and the log's path.
    #[serde(skip)]
    pub error: Option<Error>,
}

impl BuildOutcome {
    fn new(name: &str, status: BuildStatus, artifacts: Vec<Artifact>) -> BuildOutcome {
        BuildOutcome { name: name.to_owned(), status, reason: None, artifacts, error: None }
    }

    fn failed(name: &str, error: Error) -> BuildOutcome {
        let reason = Some(error.to_string());
        BuildOutcome { reason, error: Some(error), ..BuildOutcome::new(name, BuildStatus::Failed, Vec::new()) }
    }

    /// Fails if the build did.
    pub fn check(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }
}

/// What becomes of a backend once its dependencies are done.
enum Next<'m> {
    Done(BuildOutcome),
    Update(Recipe<'m>),
}

impl<'p> Machine<'p> {
    /// Builds `backends` and all that they need. The outcomes come dependencies first.
    pub fn build(&self, backends: &[&str]) -> Result<Vec<BuildOutcome>> {
        let names = self.with_dependencies(backends)?;
        let _building = self.building.lock();
        let waiting = names.iter().filter(|name| self.outcome(name).is_none());
        self.schedule(waiting.map(|name| self.backend(name)).collect::<Result<_>>()?)?;
        Ok(names.iter().filter_map(|name| self.outcome(name).cloned()).collect())
    }

    /// Like [`Machine::build`], but the first failure is the error. A skipped backend is no failure.
    pub fn build_or_fail(&self, backends: &[&str]) -> Result<()> {
        self.build(backends)?.iter().try_for_each(BuildOutcome::check)
    }

    /// How many backends have had work done on them so far.
    pub fn built_count(&self) -> usize {
        self.outcomes.values().filter_map(|slot| slot.get()).filter(|it| it.status == BuildStatus::Built).count()
    }

    pub(super) fn outcome(&self, backend: &str) -> Option<&BuildOutcome> {
        self.outcomes.get(backend)?.get()
    }

    /// What CMake says about a backend that has been built.
    pub fn describe_build(&self, backend: &Backend) -> Option<file_api::Model> {
        file_api::read(&backend.source, &self.build_dir(&backend.name))
    }

    fn conclude(&self, mut outcome: BuildOutcome) {
        if let Some(bundle) = self.settings.bundles.get(&outcome.name).filter(|_| outcome.reason.is_none()) {
            outcome.artifacts.retain(|built| bundle.artifacts.iter().all(|bundled| bundled.name != built.name));
            outcome.artifacts.extend_from_slice(&bundle.artifacts);
        }
        if let Some(slot) = self.outcomes.get(outcome.name.as_str()) {
            slot.get_or_init(|| outcome);
        }
    }

    /// `waiting` has dependencies first. After an error, the builds that are under way still finish.
    fn schedule(&self, mut waiting: Vec<&'p Backend>) -> Result<()> {
        let jobs = self.settings.jobs.max(1);
        let (mut free, mut ready) = (jobs, VecDeque::new());
        let (finished, results) = mpsc::channel();
        std::thread::scope(|threads| {
            loop {
                for backend in std::mem::take(&mut waiting) {
                    interrupt::check()?;
                    match self.next_step(backend)? {
                        None => waiting.push(backend),
                        Some(Next::Done(outcome)) => self.conclude(outcome),
                        Some(Next::Update(recipe)) => ready.push_back(recipe),
                    }
                }
                while free > 0
                    && let Some(recipe) = ready.pop_front()
                {
                    let (share, finished) = (free.div_ceil(ready.len() + 1), finished.clone());
                    free -= share;
                    threads.spawn(move || {
                        // Without an answer, the scheduler would wait for ever.
                        let update = std::panic::AssertUnwindSafe(|| recipe.update(share));
                        let _ = finished.send((share, std::panic::catch_unwind(update)));
                    });
                }
                let Some((share, outcome)) = (free < jobs).then(|| results.recv().ok()).flatten() else {
                    return Ok(());
                };
                free += share;
                self.conclude(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
        })
    }

    /// None while a dependency is not done.
    fn next_step(&self, backend: &'p Backend) -> Result<Option<Next<'_>>> {
        let name = backend.name.as_str();
        let dependencies: Option<Vec<_>> = self.dependencies(backend)?.iter().map(|it| self.outcome(it)).collect();
        let Some(dependencies) = dependencies else { return Ok(None) };
        if let Some(failed) = dependencies.iter().find(|outcome| outcome.status == BuildStatus::Failed) {
            let message = format!("the backend `{name}` was not built, because `{}` failed", failed.name);
            return Ok(Some(Next::Done(BuildOutcome::failed(name, Error::new(Exit::Build, message)))));
        }
        if let reason @ Some(_) = self.backend_absence(name)? {
            let skipped = BuildOutcome { reason, ..BuildOutcome::new(name, BuildStatus::Skipped, Vec::new()) };
            return Ok(Some(Next::Done(skipped)));
        }
        if self.settings.bundles.get(name).is_some_and(|bundle| bundle.is_whole) {
            return Ok(Some(Next::Done(BuildOutcome::new(name, BuildStatus::Fresh, Vec::new()))));
        }
        let recipe = self.recipe(backend, &dependencies)?;
        Ok(Some(recipe.if_fresh().map_or(Next::Update(recipe), Next::Done)))
    }
}

//! What the workers of a run share.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use xtask_base::{Result, locked};
use xtask_check::{Expectation, Obstacle, Outcome, Policy, Status};
use xtask_metrics::Readings;
use xtask_model::{Case, Event, Finished, FoundResult, History, Job, Task};
use xtask_plan::Planner;
use xtask_process::interrupt;

use super::RunSettings;
use super::batch_sizes::BatchSizes;
use super::events::Events;
use super::idle::IdleTime;
use super::scheduler::Scheduler;
use super::sessions;
use super::spread::SharedPieces;
use crate::context::RunContext;
use crate::device::Fleet;
use crate::loads::LoadJudge;
use crate::stacks::StackFinder;

pub struct Run<'p> {
    pub planner: &'p Planner<'p>,
    pub cases: &'p [Case<'p>],
    /// By a case's place, until a worker takes the case.
    pub jobs: Vec<Mutex<Option<Box<Job<'p>>>>>,
    pub tasks: &'p [Task<'p>],
    pub batch_sizes: BatchSizes<'p>,
    pub settings: &'p RunSettings,
    pub context: &'p RunContext<'p>,
    pub fleet: &'p Fleet,
    pub scheduler: Scheduler<'p>,
    pub events: &'p Events,
    pub sessions: sessions::Shared<'p>,
    /// By task, for the tasks that several workers share.
    pub pieces: HashMap<usize, SharedPieces<'p>>,
    pub idle: IdleTime,
    pub readings: Readings,
    pub loads: LoadJudge,
    pub stacks: StackFinder,
    pub failures: AtomicUsize,
    /// By the id of each case that has failed: its status, which is `Xfailed` if it failed as known.
    pub failed_as: Mutex<HashMap<&'p str, Status>>,
}

impl Run<'_> {
    pub fn send(&self, event: Event) {
        self.events.send(event);
    }

    /// `expectation` is that of `case`, or of a case that was found in its output.
    pub fn policy<'e>(&self, case: &Case<'_>, expectation: &'e Expectation) -> Policy<'e> {
        let settings = self.settings;
        let is_last_failure = settings.max_fail.is_some_and(|most| self.failures.load(Ordering::Relaxed) + 1 >= most);
        let (rounds, repeat) = self.planner.settings.rounds_and_repeats(case);
        Policy {
            retries: settings.retries,
            repeat,
            stops_at_failure: is_last_failure || settings.debug_wrapper.is_some(),
            rounds: if settings.debug_wrapper.is_some() { 1 } else { rounds },
            xfail: expectation.xfail.as_deref(),
            known: expectation.known.as_deref(),
            has_known_files: self.planner.manifest.known.is_some(),
            forbids_skips: settings.forbids_skips,
            is_interrupted: interrupt::requested(),
        }
    }

    pub fn finish_case(&self, finished: Finished) -> Result<()> {
        let (id, outcome) = (self.cases[finished.case].id.as_str(), &finished.outcome);
        // What other cases need of a case is there if it passed, whatever was known.
        if outcome.ended.unwrap_or(outcome.verdict.status).is_failure() {
            locked(&self.failed_as).insert(id, outcome.verdict.status);
        }
        self.note_verdict(finished.case, id, outcome)?;
        self.send(Event::Finished(Box::new(finished)));
        Ok(())
    }

    pub fn finish_found(&self, found: FoundResult) -> Result<()> {
        self.note_verdict(found.program, &found.id, &found.outcome)?;
        self.send(Event::Found(Box::new(found)));
        Ok(())
    }

    /// `id` is that of the case at `place`, or of a case that was found in its output.
    fn note_verdict(&self, place: usize, id: &str, outcome: &Outcome) -> Result<()> {
        // For the cases whose reference this case is.
        if let Some(measured) = &outcome.verdict.measured {
            self.readings.record(id, &measured.metrics);
        }
        if outcome.verdict.status.is_failure() {
            History::forget_pass(self.planner.work, self.cases[place].id.as_str())?;
            let failures = self.failures.fetch_add(1, Ordering::Relaxed) + 1;
            if self.settings.max_fail.is_some_and(|most| failures >= most) {
                self.scheduler.stop();
            }
        }
        Ok(())
    }

    pub fn failed_prerequisite(&self, case: &Case<'_>) -> Option<Obstacle> {
        let mut obstacle = None;
        for id in case.prerequisites() {
            match locked(&self.failed_as).get(id.as_str()) {
                Some(Status::Xfailed) => obstacle = Some(Obstacle::PrerequisiteFailsAsKnown(id)),
                Some(_) => return Some(Obstacle::PrerequisiteFailed(id)),
                None => {}
            }
        }
        obstacle
    }
}

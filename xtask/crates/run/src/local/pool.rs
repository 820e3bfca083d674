//! The workers of a run. Each takes a task, runs its cases and tells the reporting thread.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use xtask_base::{Diagnostic, Error, Result, workers};
use xtask_check::{Status, Verdict};
use xtask_metrics::Readings;
use xtask_model::{Case, Event, Finished, Origin, Outcome, Task};
use xtask_plan::Planner;
use xtask_process::{interrupt, running_time};

use super::RunSettings;
use super::attempts::{CaseRunner, leftover_note};
use super::batch_sizes::BatchSizes;
use super::events::Events;
use super::fixtures::Fixtures;
use super::idle::IdleTime;
use super::scheduler::Scheduler;
use super::sessions::{self, Sessions};
use super::spread::SharedPieces;
use super::turns::Turn;
use crate::changed::Memory;
use crate::context::RunContext;
use crate::device::Fleet;
use crate::loads::LoadJudge;

pub struct WorkerPool<'c, 'p> {
    pub planner: &'c Planner<'p>,
    pub cases: &'c [Case<'p>],
    pub tasks: &'c [Task<'p>],
    pub batch_sizes: &'c BatchSizes<'p>,
    pub settings: &'c RunSettings,
    pub fleet: &'c Fleet,
    pub scheduler: &'c Scheduler<'c, 'p>,
    pub events: &'c Events,
    pub sessions: sessions::Shared<'c>,
    /// By task, for those that several workers share.
    pub pieces: HashMap<usize, SharedPieces<'c>>,
    pub idle: IdleTime,
    pub readings: Readings,
    pub failures: AtomicUsize,
    /// For each case that has failed: its status, which is `Xfailed` if it failed as known.
    pub failed_as: Vec<OnceLock<Status>>,
}

impl WorkerPool<'_, '_> {
    pub fn work(&self, context: &RunContext<'_>) -> Result<()> {
        let start = running_time();
        let worked = thread::scope(|fixture_threads| {
            let fixtures = Fixtures::new(context, fixture_threads);
            let runner = CaseRunner {
                planner: self.planner,
                settings: self.settings,
                context,
                fleet: self.fleet,
                readings: &self.readings,
                loads: LoadJudge::default(),
                fixtures,
            };
            let mut worked = self.run_workers(&runner);
            if worked.is_ok() && !self.is_over() {
                worked = self.sessions.summaries.run(context, &|event| self.send(event));
            }
            match self.sessions.end_preloaders(context) {
                Ok(errors) => errors.into_iter().for_each(|error| self.send(Event::Diagnostic(error))),
                Err(error) => worked = worked.and(Err(error)),
            }
            for broken in runner.fixtures.tear_down()? {
                let help = format!("its log is {}", broken.log.display());
                self.send(Event::Diagnostic(Diagnostic::error(broken.reason).help(help)));
            }
            worked
        });
        self.fleet.close(true);
        if let Some(note) = leftover_note(&context.supervision.orphans.kill_strays()) {
            self.send(Event::Diagnostic(Diagnostic::warning(note)));
        }
        if let Some(advice) = self.idle.advice(self.cases, running_time().duration_since(start)) {
            self.send(Event::Diagnostic(advice));
        }
        worked
    }

    fn run_workers<'r>(&'r self, runner: &CaseRunner<'r, '_>) -> Result<()> {
        thread::scope(|threads| {
            let mut running = Vec::new();
            for worker in 0..self.settings.jobs.min(self.tasks.iter().map(Task::most_workers).sum()) {
                let started = workers::spawn(threads, move || {
                    // If a worker fails, the others must not wait for a task that it will never finish.
                    let worked = std::panic::catch_unwind(AssertUnwindSafe(|| self.work_as(worker, runner)));
                    let worked = worked.unwrap_or_else(|_| Err(Error::usage("a worker thread panicked")));
                    worked.inspect_err(|_| self.scheduler.stop())
                });
                running.push(started.inspect_err(|_| self.scheduler.stop())?);
            }
            for worker in running {
                worker.join().unwrap_or(Ok(()))?;
            }
            Ok(())
        })
    }

    fn work_as<'r>(&'r self, worker: usize, runner: &CaseRunner<'r, '_>) -> Result<()> {
        let mut sessions = Sessions::new(runner.context, &self.sessions, worker);
        let worked = self.take_tasks(worker, runner, &mut sessions);
        let closed = sessions.close_all_but(0);
        for diagnostic in sessions.diagnostics {
            self.send(Event::Diagnostic(diagnostic));
        }
        worked.and(closed)
    }

    fn take_tasks<'r>(&'r self, worker: usize, runner: &CaseRunner<'r, '_>, sessions: &mut Sessions<'_>) -> Result<()> {
        while let Some((index, mut held)) = self.scheduler.take()? {
            let others = self.take_companions(index);
            if !others.is_empty() {
                self.run_batch(worker, &[&[index], &others[..]].concat(), &held, runner, sessions)?;
                self.scheduler.finish_along(&others);
                self.scheduler.finish(index, held);
                continue;
            }
            let task = &self.tasks[index];
            match self.pieces.get(&index) {
                None if task.takes_turns => self.run_rounds(worker, index, &mut held, runner, sessions)?,
                None => self.run_cases(&Turn { worker, index, held: &held }, 0..task.cases.len(), runner, sessions)?,
                Some(pieces) => {
                    let turn = Turn { worker, index, held: &held };
                    while let Some(piece) = pieces.take(worker).filter(|_| !self.is_over()) {
                        self.run_cases(&turn, piece.places.clone(), runner, sessions)?;
                    }
                }
            }
            if task.devices.is_some() {
                sessions.release_devices()?;
            }
            // Each holds a whole framework in memory.
            sessions.close_all_but(1)?;
            self.scheduler.finish(index, held);
        }
        Ok(())
    }

    /// For its next round, and for the cases whose reference it is.
    pub(super) fn note_metrics(&self, finished: &Finished) {
        if let Some(measured) = &finished.outcome.verdict.measured {
            self.readings.record(self.cases[finished.case].id.as_str(), &measured.metrics);
        }
    }

    pub(super) fn finish_case(&self, finished: Finished) -> Result<()> {
        self.note_metrics(&finished);
        let status = finished.outcome.verdict.status;
        // What others need of it is there if it passed, whatever was known.
        if finished.outcome.ended.unwrap_or(status).is_failure() {
            let _ = self.failed_as[finished.case].set(status);
        }
        if status.is_failure() {
            Memory::note_failure(self.planner.work, self.cases[finished.case].id.as_str())?;
            self.failures.fetch_add(1, Ordering::Relaxed);
        }
        if self.has_failed_enough() {
            self.scheduler.stop();
        }
        self.send(Event::Finished(Box::new(finished)));
        Ok(())
    }

    /// The outcome of a case that cannot run at all.
    pub(super) fn obstacle(&self, case: usize, task: &Task<'_>) -> Option<Outcome> {
        if let Origin::Broken(breakage) = self.cases[case].origin {
            return Some(Outcome { log: breakage.log.clone(), ..Verdict::new(Status::Error, &breakage.reason).into() });
        }
        let mut skip = None;
        for &required in &task.requires {
            let Some(&status) = self.failed_as[required].get() else { continue };
            let id = self.cases[required].id.as_str();
            if !self.cases[case].prerequisites().iter().any(|needed| needed == id) {
                continue;
            }
            if status != Status::Xfailed {
                return Some(Verdict::new(Status::Error, format!("it needs {id}, which failed")).into());
            }
            let verdict = Verdict::new(Status::Skipped, format!("it needs {id}, which fails as known"));
            skip = Some(Outcome { lacks_prerequisite: true, ..verdict.into() });
        }
        skip
    }

    pub(super) fn is_over(&self) -> bool {
        interrupt::requested() || self.scheduler.is_stopped()
    }

    fn has_failed_enough(&self) -> bool {
        self.settings.max_fail.is_some_and(|most| self.failures.load(Ordering::Relaxed) >= most)
    }

    pub(super) fn send(&self, event: Event) {
        self.events.send(event);
    }
}

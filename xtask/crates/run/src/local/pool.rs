//! The workers of a run. Each takes a task, runs its cases and tells the reporting thread.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::SyncSender;
use std::thread;

use xtask_base::{Diagnostic, Error, Result, workers};
use xtask_check::{Status, Verdict};
use xtask_model::{Case, Event, Finished, Group, Origin, Outcome, Task};
use xtask_plan::Planner;
use xtask_process::{interrupt, running_time};

use super::RunSettings;
use super::attempts::{CaseRunner, leftover_note};
use super::devices::Held;
use super::fixtures::Fixtures;
use super::scheduler::Scheduler;
use super::sessions::{self, Sessions};
use crate::changed::Memory;
use crate::context::RunContext;
use crate::loads::LoadJudge;

pub struct WorkerPool<'c, 'p> {
    pub planner: &'c Planner<'p>,
    pub cases: &'c [Case<'p>],
    pub tasks: &'c [Task<'p>],
    pub settings: &'c RunSettings,
    pub scheduler: &'c Scheduler<'c, 'p>,
    pub events: &'c SyncSender<Event>,
    pub sessions: sessions::Shared<'c>,
    pub failures: AtomicUsize,
    /// For each case.
    pub has_failed: Vec<AtomicBool>,
}

impl WorkerPool<'_, '_> {
    pub fn work(&self, context: &RunContext<'_>) -> Result<()> {
        let worked = thread::scope(|fixture_threads| {
            let fixtures = Fixtures::new(context, fixture_threads);
            let runner = CaseRunner {
                planner: self.planner,
                settings: self.settings,
                context,
                loads: LoadJudge::default(),
                fixtures,
            };
            let worked = self.run_workers(&runner);
            for broken in runner.fixtures.tear_down()? {
                let help = format!("its log is {}", broken.log.display());
                self.send(Event::Diagnostic(Diagnostic::error(broken.reason).help(help)));
            }
            worked
        });
        if let Some(note) = leftover_note(&context.supervision.orphans.kill_strays()) {
            self.send(Event::Diagnostic(Diagnostic::warning(note)));
        }
        worked
    }

    fn run_workers(&self, runner: &CaseRunner<'_, '_>) -> Result<()> {
        thread::scope(|threads| {
            let mut running = Vec::new();
            for worker in 0..self.settings.jobs.min(self.tasks.len()) {
                let started = workers::spawn(threads, move || {
                    // However a worker ends, the others must not wait for a task that it will never finish.
                    let worked = std::panic::catch_unwind(AssertUnwindSafe(|| self.work_as(worker, runner)));
                    self.scheduler.stop();
                    worked.unwrap_or_else(|_| Err(Error::usage("a worker thread panicked")))
                });
                running.push(started.inspect_err(|_| self.scheduler.stop())?);
            }
            for worker in running {
                worker.join().unwrap_or(Ok(()))?;
            }
            Ok(())
        })
    }

    fn work_as(&self, worker: usize, runner: &CaseRunner<'_, '_>) -> Result<()> {
        let mut sessions = Sessions::new(runner.context, &self.sessions);
        let worked = self.take_tasks(worker, runner, &mut sessions);
        let closed = sessions.close_all_but(0);
        for diagnostic in sessions.diagnostics {
            self.send(Event::Diagnostic(diagnostic));
        }
        worked.and(closed)
    }

    fn take_tasks(&self, worker: usize, runner: &CaseRunner<'_, '_>, sessions: &mut Sessions<'_>) -> Result<()> {
        while let Some((index, held)) = self.scheduler.take()? {
            let task = &self.tasks[index];
            for place in 0..task.cases.len() {
                if place > 0 && (self.has_failed_enough() || interrupt::requested()) {
                    break;
                }
                self.run_case(worker, index, place, &held, runner, sessions)?;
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

    /// `index` is the task's, and `place` the case's within it.
    fn run_case(
        &self,
        worker: usize,
        index: usize,
        place: usize,
        held: &Held<'_>,
        runner: &CaseRunner<'_, '_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<()> {
        let task = &self.tasks[index];
        let case = task.cases[place];
        self.send(Event::Started { case });
        let started = running_time();
        let (outcome, dir, commands) = match self.obstacle(case, task) {
            Some(outcome) => (outcome, None, Vec::new()),
            None => {
                let job = self.planner.job(&self.cases[case], &held.devices)?;
                let next = task.cases.get(place + 1).copied().or_else(|| self.next_in_process(index));
                let next = next.and_then(|next| self.cases[next].native());
                let outcome = runner.run(&job, sessions, next.map(|test| test.id.as_str()))?;
                (outcome, job.process.tmp.or(job.collate).filter(|dir| dir.is_dir()), job.process.steps)
            }
        };
        if outcome.verdict.status.is_failure() {
            Memory::note_failure(self.planner.work, self.cases[case].id.as_str())?;
            self.has_failed[case].store(true, Ordering::Relaxed);
            self.failures.fetch_add(1, Ordering::Relaxed);
        }
        if self.has_failed_enough() {
            self.scheduler.stop();
        }
        let devices = held.devices.iter().map(|device| (*device).to_owned()).collect();
        let duration = running_time().duration_since(started);
        self.send(Event::Finished(Box::new(Finished {
            case,
            outcome,
            started,
            duration,
            worker,
            devices,
            dir,
            commands,
        })));
        Ok(())
    }

    /// The case that the server of this task is likely to run after it.
    fn next_in_process(&self, index: usize) -> Option<usize> {
        // A process that holds a device ends with its task.
        let process_of = |task: &Task<'_>| match self.cases[task.cases[0]].session() {
            Some(Group::Session(suite, target, _)) if task.devices.is_none() => Some((suite, target)),
            _ => None,
        };
        let process = process_of(&self.tasks[index])?;
        Some(self.scheduler.peek(index, |task| process_of(task) == Some(process))?.cases[0])
    }

    /// The outcome of a case that cannot run at all.
    fn obstacle(&self, case: usize, task: &Task<'_>) -> Option<Outcome> {
        if let Origin::Broken(breakage) = self.cases[case].origin {
            return Some(Outcome { log: breakage.log.clone(), ..Verdict::new(Status::Error, &breakage.reason).into() });
        }
        let failed = task.requires.iter().find(|required| {
            self.has_failed[**required].load(Ordering::Relaxed)
                && self.cases[case].prerequisites().iter().any(|id| id == self.cases[**required].id.as_str())
        })?;
        Some(Verdict::new(Status::Error, format!("it needs {}, which failed", self.cases[*failed].id)).into())
    }

    fn has_failed_enough(&self) -> bool {
        self.settings.max_fail.is_some_and(|most| self.failures.load(Ordering::Relaxed) >= most)
    }

    fn send(&self, event: Event) {
        // The receiver lives as long as the workers do.
        let _ = self.events.send(event);
    }
}

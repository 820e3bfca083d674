//! The workers of a run. Each takes a task, runs its cases and tells the reporting thread.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::SyncSender;
use std::thread;
use std::time::Instant;

use super::attempts::{CaseRunner, Outcome, leftover_note};
use super::fixtures::Fixtures;
use super::scheduler::Scheduler;
use super::sessions::{self, Sessions};
use super::supervisor::Surroundings;
use super::{Event, Finished, Settings};
use crate::check::{Status, Verdict};
use crate::error::{Error, Exit, Result};
use crate::plan::{Planner, Task};
use crate::select::{Case, Origin};
use crate::sys::interrupt;

pub struct Crew<'c, 'p> {
    pub planner: &'c Planner<'p>,
    pub cases: &'c [Case<'p>],
    pub tasks: &'c [Task<'p>],
    pub settings: &'c Settings,
    pub scheduler: &'c Scheduler<'c, 'p>,
    pub events: &'c SyncSender<Event>,
    pub sessions: sessions::Shared<'c>,
    pub failures: AtomicUsize,
    /// For each case.
    pub has_failed: Vec<AtomicBool>,
}

impl Crew<'_, '_> {
    pub fn work(&self, surroundings: &Surroundings<'_>) -> Result<()> {
        let worked = thread::scope(|fixture_threads| {
            let runner = CaseRunner {
                settings: self.settings,
                surroundings,
                fixtures: Fixtures::new(surroundings, fixture_threads),
            };
            let worked = thread::scope(|threads| {
                let runner = &runner;
                let start = |worker| {
                    threads.spawn(move || {
                        // However a worker ends, the others must not wait for a task that it will never finish.
                        let worked = std::panic::catch_unwind(AssertUnwindSafe(|| self.work_as(worker, runner)));
                        self.scheduler.stop();
                        worked.unwrap_or_else(|_| Err(Error::usage("a worker thread panicked")))
                    })
                };
                let workers: Vec<_> = (0..self.settings.jobs.min(self.tasks.len())).map(start).collect();
                workers.into_iter().try_for_each(|worker| worker.join().unwrap_or(Ok(())))
            });
            for broken in runner.fixtures.tear_down()? {
                self.send(Event::Trouble(
                    Error::new(Exit::Failed, broken.reason).help(format!("its log is {}", broken.log.display())),
                ));
            }
            worked
        });
        if let Some(note) = leftover_note(&surroundings.orphanage.kill_strays()) {
            self.send(Event::Trouble(Error::new(Exit::Success, note)));
        }
        worked
    }

    fn work_as(&self, worker: usize, runner: &CaseRunner<'_, '_>) -> Result<()> {
        let mut sessions = Sessions::new(runner.surroundings, &self.sessions);
        let worked = self.take_tasks(worker, runner, &mut sessions);
        let closed = sessions.close_all_but(0);
        sessions.troubles.into_iter().for_each(|trouble| self.send(Event::Trouble(trouble)));
        worked.and(closed)
    }

    fn take_tasks(&self, worker: usize, runner: &CaseRunner<'_, '_>, sessions: &mut Sessions<'_>) -> Result<()> {
        while let Some((index, held)) = self.scheduler.take()? {
            let task = &self.tasks[index];
            for (place, &case) in task.cases.iter().enumerate() {
                if place > 0 && (self.has_failed_enough() || interrupt::requested()) {
                    break;
                }
                self.send(Event::Started { case });
                let started = Instant::now();
                let (outcome, job) = match self.obstacle(case, task) {
                    Some(outcome) => (outcome, None),
                    None => {
                        let job = self.planner.job(&self.cases[case], &held.devices)?;
                        let next = task.cases.get(place + 1).and_then(|next| self.cases[*next].native());
                        (runner.run(&job, sessions, next.map(|test| test.id.as_str()))?, Some(job))
                    }
                };
                if outcome.verdict.status.is_failure() {
                    self.has_failed[case].store(true, Ordering::Relaxed);
                    self.failures.fetch_add(1, Ordering::Relaxed);
                }
                if self.has_failed_enough() {
                    self.scheduler.stop();
                }
                let (dir, commands) = job
                    .map(|job| (job.process.tmp.or(job.collate).filter(|dir| dir.is_dir()), job.process.steps))
                    .unwrap_or_default();
                let devices = held.devices.iter().map(|device| (*device).to_owned()).collect();
                self.send(Event::Finished(Box::new(Finished {
                    case,
                    outcome,
                    started,
                    duration: started.elapsed(),
                    worker,
                    devices,
                    dir,
                    commands,
                })));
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

    /// The outcome of a case that cannot run at all.
    fn obstacle(&self, case: usize, task: &Task<'_>) -> Option<Outcome> {
        if let Origin::Broken(breakage) = self.cases[case].origin {
            return Some(Outcome {
                log: Some(breakage.log.clone()),
                ..Verdict::new(Status::Error, &breakage.reason).into()
            });
        }
        let failed = task.requires.iter().find(|required| {
            self.has_failed[**required].load(Ordering::Relaxed)
                && self.cases[case].prerequisites().contains(&self.cases[**required].id)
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

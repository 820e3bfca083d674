//! Runs the planned cases: a thread for each job, and one channel of events to the caller's thread.

mod attempts;
mod devices;
mod fixtures;
mod launch;
mod orphans;
mod scheduler;
mod supervisor;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

pub use attempts::Outcome;
pub use orphans::{WATCHDOG_COMMAND, watch_over_run};

use self::attempts::{CaseRunner, leftover_note};
use self::devices::Devices;
use self::fixtures::Fixtures;
use self::launch::Launcher;
use self::orphans::Orphanage;
use self::scheduler::Scheduler;
use self::supervisor::Surroundings;
use crate::error::{Error, Exit, Result};
use crate::plan::{Planner, Task};
use crate::select::{Case, usable_slots};

/// Events are handled in batches: waking this thread for each would slow short cases down.
const TICK: Duration = Duration::from_millis(20);
const MOST_PENDING_EVENTS: usize = 512;

#[derive(Debug)]
pub struct Settings {
    pub jobs: usize,
    pub retries: u32,
    pub repeat: u32,
    pub max_fail: Option<usize>,
    pub log_limit: u64,
    pub echoes_output: bool,
    pub debug_wrapper: Option<Vec<String>>,
}

/// A case that a worker is done with. `case` is its place among the selected ones, here and in [`Event`].
#[derive(Debug)]
pub struct Finished {
    pub case: usize,
    pub outcome: Outcome,
    pub started: Instant,
    pub duration: Duration,
    pub worker: usize,
    pub devices: Vec<String>,
    pub dir: Option<PathBuf>,
    pub commands: Vec<Vec<String>>,
}

#[derive(Debug)]
pub enum Event {
    Started {
        case: usize,
    },
    /// Only under `--no-capture`.
    Output(Vec<u8>),
    Finished(Box<Finished>),
    /// Other processes hold every device that the remaining cases could use.
    Stalled {
        pool: String,
    },
    /// Something that belongs to no one case. With [`Exit::Failed`] it fails the run.
    Trouble(Error),
    /// A batch of events is complete.
    Tick,
}

/// Runs `tasks`, and calls `report` on this thread. After an error no more cases start, but all is still torn down.
pub fn run<'p>(
    planner: &Planner<'p>,
    cases: &[Case<'p>],
    tasks: &[Task<'p>],
    settings: &Settings,
    report: &mut dyn FnMut(Event) -> Result<()>,
) -> Result<()> {
    let environment = planner.facts.environment();
    let mut pools = HashMap::new();
    for pool in planner.manifest.pools.iter() {
        pools.insert(pool.name.as_str(), Devices::new(pool, usable_slots(pool, planner.facts)?, environment));
    }
    let scheduler = Scheduler::new(tasks, pools, settings.jobs);
    let (events, received) = mpsc::sync_channel(MOST_PENDING_EVENTS);
    let reporting_thread = thread::current();
    let echo = |output: &[u8]| {
        let _ = events.send(Event::Output(output.to_owned()));
        reporting_thread.unpark();
    };
    let surroundings = Surroundings {
        launcher: Launcher::new(environment),
        orphanage: Orphanage::open(),
        log_limit: settings.log_limit,
        echo: settings.echoes_output.then_some(&echo),
    };
    let crew =
        Crew { planner, cases, tasks, settings, scheduler: &scheduler, events: &events, failures: AtomicUsize::new(0) };
    let (done, is_done) = mpsc::channel();

    thread::scope(|threads| {
        let working = threads.spawn(|| {
            let _ = done.send(crew.work(&surroundings));
            reporting_thread.unpark();
        });
        let (mut reported, mut worked) = (Ok(()), None);
        while worked.is_none() {
            thread::park_timeout(TICK);
            worked =
                working.is_finished().then(|| is_done.try_recv().unwrap_or(Ok(()))).or_else(|| is_done.try_recv().ok());
            // A test may be waiting for its daemon to vanish, which a zombie never does.
            surroundings.orphanage.living();
            let stalled = scheduler.stalled_on().map(|pool| Event::Stalled { pool: pool.to_owned() });
            let batch: Vec<Event> =
                received.try_iter().take(MOST_PENDING_EVENTS).chain(stalled).chain([Event::Tick]).collect();
            for event in batch {
                reported = reported.and(report(event));
            }
            if reported.is_err() {
                scheduler.stop();
            }
        }
        worked.unwrap_or(Ok(())).and(reported)
    })
}

struct Crew<'c, 'p> {
    planner: &'c Planner<'p>,
    cases: &'c [Case<'p>],
    tasks: &'c [Task<'p>],
    settings: &'c Settings,
    scheduler: &'c Scheduler<'c, 'p>,
    events: &'c SyncSender<Event>,
    failures: AtomicUsize,
}

impl Crew<'_, '_> {
    fn work(&self, surroundings: &Surroundings<'_>) -> Result<()> {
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
        while let Some((task, held)) = self.scheduler.take()? {
            let case = self.tasks[task].case;
            self.send(Event::Started { case });
            let started = Instant::now();
            let job = self.planner.job(&self.cases[case], &held.devices)?;
            let outcome = runner.run(&job)?;
            if outcome.verdict.status.is_failure() {
                let failures = 1 + self.failures.fetch_add(1, Ordering::Relaxed);
                if self.settings.max_fail.is_some_and(|most| failures >= most) {
                    self.scheduler.stop();
                }
            }
            self.send(Event::Finished(Box::new(Finished {
                case,
                outcome,
                started,
                duration: started.elapsed(),
                worker,
                devices: held.devices.iter().map(|device| (*device).to_owned()).collect(),
                dir: job.process.tmp.or(job.collate).filter(|dir| dir.is_dir()),
                commands: job.process.steps,
            })));
            self.scheduler.finish(task, held);
        }
        Ok(())
    }

    fn send(&self, event: Event) {
        // The receiver lives as long as the workers do.
        let _ = self.events.send(event);
    }
}

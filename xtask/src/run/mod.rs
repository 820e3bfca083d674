//! Runs the planned cases: a thread for each job, and one channel of events to the caller's thread.

mod attempts;
mod capture;
mod crew;
mod devices;
mod discovery;
mod fixtures;
mod launch;
mod named_files;
mod orphans;
mod passes;
mod scheduler;
mod session;
mod sessions;
pub mod slurm;
mod stage;
mod standby;
mod supervisor;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub use attempts::Outcome;
pub use discovery::{Listed, listings_dir};
pub use launch::Launcher;
pub use orphans::{WATCHDOG_COMMAND, watch_over_run};
pub use passes::Passes;
pub use standby::Reuse;

use self::crew::Crew;
use self::devices::Devices;
use self::scheduler::Scheduler;
use self::supervisor::Surroundings;
use crate::error::{Error, Result};
use crate::plan::{Planner, Task};
use crate::select::{Case, Origin, usable_slots};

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
    /// Something that belongs to no one case. It fails the run, unless its exit code is 0.
    Trouble(Error),
    /// A batch of events is complete.
    Tick,
}

/// The suite of each collected test that starts at once. Any other must import what the cases before it have left.
fn opening_suites<'p>(cases: &[Case<'p>], tasks: &[Task<'p>], jobs: usize) -> Vec<&'p str> {
    let mut busy = 0;
    let opening = tasks.iter().filter(|task| task.after.is_empty()).take_while(|task| {
        busy += task.threads.min(jobs);
        busy <= jobs
    });
    let suite_of = |task: &Task<'p>| {
        if let Origin::Native { suite, .. } = cases[task.cases[0]].origin { Some(suite) } else { None }
    };
    opening.filter_map(suite_of).collect()
}

/// Runs `tasks`, and calls `report` on this thread. After an error no more cases start, but all is still torn down.
pub fn run<'p>(
    planner: &Planner<'p>,
    cases: &[Case<'p>],
    tasks: &[Task<'p>],
    listed: &Listed<'_>,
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
    let surroundings = Surroundings::new(environment, settings.log_limit, settings.echoes_output.then_some(&echo));
    let sessions = sessions::Shared::new(cases, listed, &planner.run_dir, &planner.work_dir);
    let mut openers = opening_suites(cases, tasks, settings.jobs);
    // They have imported every file, which a new process would do only for a whole suite.
    openers.retain(|suite| sessions.is_whole(suite));
    listed.standbys.allot(openers, &surroundings);
    let crew = Crew {
        planner,
        cases,
        tasks,
        settings,
        scheduler: &scheduler,
        events: &events,
        sessions,
        failures: 0.into(),
        has_failed: cases.iter().map(|_| false.into()).collect(),
    };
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

//! The [`Executor`] for this machine: a thread for each job, and one channel of events to the caller's thread.

mod attempt;
mod batch_logs;
mod batch_sizes;
mod batches;
mod events;
mod evidence;
mod finder;
mod fixtures;
mod found_cases;
mod idle;
mod open_case;
mod outside;
mod pool;
mod queue;
mod refusals;
mod resources;
mod run;
mod scheduler;
mod sessions;
mod spread;
mod summaries;
mod worker;

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use xtask_base::{Error, Progress, Result, workers};
use xtask_coverage::Counter;
use xtask_model::{Case, Event, Executor, History, Job, Origin, Results, Task};
use xtask_plan::{Planner, Selected, plan_tasks};

use self::batch_sizes::BatchSizes;
use self::events::{Events, MOST_PENDING};
use self::queue::Queue;
use self::run::Run;
use self::scheduler::Scheduler;
use self::spread::SharedPieces;
use crate::changed::{Passes, Surroundings};
use crate::context::RunContext;
use crate::device::Devices;
use crate::listing::Listings;

/// The longest that an event waits to be reported.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Default)]
pub struct RunSettings {
    pub jobs: usize,
    pub retries: u32,
    pub max_fail: Option<usize>,
    /// `--no-skips`.
    pub forbids_skips: bool,
    pub log_limit: u64,
    pub echoes_output: bool,
    pub debug_wrapper: Option<Vec<String>>,
    /// `--changed`.
    pub skips_unchanged: bool,
    /// The seed of a random order.
    pub shuffle: Option<u64>,
    /// One of shrinking's runs, whose passes nobody remembers.
    pub is_trial: bool,
}

pub struct Local<'r, 'p> {
    planner: &'r Planner<'p>,
    cases: &'r [Case<'p>],
    /// By a case's place. The run takes them.
    jobs: Cell<Vec<Option<Box<Job<'p>>>>>,
    listings: &'r Listings<'r>,
    settings: &'r RunSettings,
    passes: Passes<'r>,
    /// The places of the cases that need not run.
    unchanged: BTreeSet<usize>,
    tasks: Vec<Task<'p>>,
    history: History,
    /// Under `--coverage`.
    pub counter: Option<&'r Counter>,
}

impl<'r, 'p> Local<'r, 'p> {
    /// Plans every case, so that a mistake in any is an error here.
    pub fn new(
        planner: &'r Planner<'p>,
        selected: &'r Selected<'p>,
        listings: &'r Listings<'r>,
        settings: &'r RunSettings,
        surroundings: Surroundings,
        progress: &'r dyn Progress,
    ) -> Result<Self> {
        let cases = &selected.cases;
        let (mut passes, mut is_remote) = (Passes::load(planner, surroundings)?, false);
        let jobs = planner.plan_all(selected, settings.jobs)?;
        for job in jobs.iter().flatten() {
            is_remote |= job.process.remote.is_some();
            if job.process.is_flashed() && settings.debug_wrapper.is_some() {
                let help = "attach a debugger to the board's probe, or debug the case on a simulator";
                return Err(Error::usage("--debug needs a program of this machine, but the case is flashed").help(help));
            }
        }
        if !settings.is_trial {
            passes.note(cases, &jobs, settings.jobs)?;
        }
        if is_remote && settings.debug_wrapper.is_some() {
            let help = "put gdbserver, or the like, into the target's `launcher`, and pass --no-capture";
            return Err(Error::usage("--debug needs this machine's terminal, but the case runs on a device").help(help));
        }
        if is_remote {
            listings.fleet.finder.hashes.learn(passes.hashes());
        }
        // A bundle counts as tested only by a case that really runs.
        let may_skip = settings.skips_unchanged
            && planner.selection.bundled.is_empty()
            && planner.settings.repeat == 1
            && settings.debug_wrapper.is_none();
        let history = History::load(planner.work).unwrap_or_default();
        let unchanged = if may_skip { passes.unchanged(cases, &history) } else { BTreeSet::new() };
        if let Some(seed) = settings.shuffle {
            progress.status("Shuffling", &format!("with --shuffle={seed}"));
        }
        let tasks = plan_tasks(cases, planner.manifest, &history, settings.shuffle, &unchanged)?;
        let jobs = Cell::new(jobs);
        Ok(Local { planner, cases, jobs, listings, settings, passes, unchanged, tasks, history, counter: None })
    }

    /// The files and folders that the cases name, for `--watch`.
    pub fn named_paths(&self) -> impl Iterator<Item = &std::path::Path> {
        self.passes.named_paths()
    }

    fn scheduler(&self) -> Result<Scheduler<'_>> {
        let facts = self.planner.facts;
        let mut pools = HashMap::new();
        // Finding a pool's slots may take a program that this machine lacks.
        let mut names = BTreeSet::from_iter(self.tasks.iter().filter_map(|task| Some(task.devices?.0)));
        for case in self.tasks.iter().filter(|task| task.takes_turns).flat_map(|task| &task.cases) {
            names.extend(self.cases[*case].devices(self.planner.manifest).map(|(pool, _)| pool.name.as_str()));
        }
        for name in names {
            let plans = self.planner.devices(self.planner.manifest.pools.find("pool", name)?)?;
            pools.insert(name, Devices::new(&plans, &self.listings.fleet, facts.environment()));
        }
        Ok(Scheduler::new(Queue::new(&self.tasks, self.settings.jobs), pools))
    }

    fn shared_pieces(&self) -> HashMap<usize, SharedPieces<'_>> {
        let spread = self.tasks.iter().enumerate().filter(|(_, task)| !task.pieces.is_empty());
        spread.map(|(index, task)| (index, SharedPieces::new(&task.pieces, self.settings.jobs))).collect()
    }

    fn run_tasks(&self, report: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let Local { planner, cases, listings, settings, .. } = *self;
        let (events, received) = Events::open();
        let echo = |output: &[u8]| {
            events.send(Event::Output(output.to_owned()));
            events.wake_reporter();
        };
        let environment = planner.facts.environment();
        let mut context = RunContext::new(environment, settings.log_limit, settings.echoes_output.then_some(&echo));
        context.counter = self.counter;
        let sessions = sessions::Shared::new(cases, listings, &planner.run_dir, settings.jobs);
        let mut openers = opening_suites(cases, &self.tasks, settings.jobs);
        // They have imported every file, which a new process would do only for a whole suite.
        openers.retain(|suite| sessions.is_whole(suite));
        listings.standbys.allot(openers, &context);
        // A debugger gets one test at a time.
        let batched = if settings.debug_wrapper.is_none() { &self.tasks[..] } else { &[] };
        let run = Run {
            planner,
            cases,
            jobs: self.jobs.take().into_iter().map(Mutex::new).collect(),
            tasks: &self.tasks,
            batch_sizes: BatchSizes::new(cases, batched, &self.history, settings.jobs),
            settings,
            context: &context,
            fleet: &listings.fleet,
            scheduler: self.scheduler()?,
            events: &events,
            sessions,
            pieces: self.shared_pieces(),
            idle: Default::default(),
            readings: Default::default(),
            loads: Default::default(),
            stacks: Default::default(),
            failures: 0.into(),
            failed_as: Mutex::default(),
        };
        let (done, is_done) = mpsc::channel();
        thread::scope(|threads| {
            let working = workers::spawn(threads, || {
                let _ = done.send(pool::work(&run));
                events.wake_reporter();
            })?;
            let mut reported = Ok(());
            loop {
                thread::park_timeout(TICK);
                // A thread that has panicked sends nothing. The scope passes its panic on.
                let has_ended = working.is_finished();
                let worked = is_done.try_recv().ok();
                // A test may be waiting for its daemon to vanish, which a zombie never does.
                context.supervision.orphans.living();
                for event in next_events(&received, &run.scheduler).into_iter().chain(listings.fleet.news()) {
                    reported = reported.and(report(event));
                }
                if reported.is_err() {
                    run.scheduler.stop();
                }
                if has_ended || worked.is_some() {
                    return worked.unwrap_or(Ok(())).and(reported);
                }
            }
        })
    }
}

impl Executor for Local<'_, '_> {
    fn run(&self, report: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let count: usize = self.tasks.iter().map(|task| task.cases.len()).sum();
        report(Event::Status {
            verb: "Starting",
            subject: format!("{count} case(s), {} at a time", self.settings.jobs),
        })?;
        for case in (0..self.cases.len()).filter(|case| self.cases[*case].skip.is_some()) {
            report(Event::Skipped { case })?;
        }
        for &case in &self.unchanged {
            for record in
                self.history.passes[self.cases[case].id.as_str()].records(&self.cases[case]).unwrap_or_default()
            {
                report(Event::Recorded { case, record: Box::new(record) })?;
            }
        }
        self.run_tasks(report)
    }

    fn remember(&self, results: &Results, history: &mut History) -> Result<()> {
        self.passes.save(self.cases, results, history)
    }
}

fn next_events(received: &Receiver<Event>, scheduler: &Scheduler<'_>) -> Vec<Event> {
    let mut batch: Vec<Event> = received.try_iter().take(MOST_PENDING).collect();
    if let Some(pool) = scheduler.stalled_on() {
        batch.push(Event::Stalled { pool: pool.to_owned() });
    }
    batch.push(Event::Tick);
    batch
}

/// The suite of each collected test that starts at once. Any other must import what the cases before it have left.
fn opening_suites<'p>(cases: &[Case<'p>], tasks: &[Task<'p>], jobs: usize) -> Vec<&'p str> {
    let mut busy = 0;
    let ready = tasks.iter().filter(|task| task.after.is_empty());
    let opening = ready.flat_map(|task| std::iter::repeat_n(task, task.most_workers())).take_while(|task| {
        busy += task.threads.min(jobs);
        busy <= jobs
    });
    let suite_of = |task: &Task<'p>| {
        if let Origin::Native { suite, .. } = cases[task.cases[0]].origin { Some(suite) } else { None }
    };
    opening.filter_map(suite_of).collect()
}

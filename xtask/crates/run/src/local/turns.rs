//! A worker's turn at a task whose cases run one after another, as a file's tests do in a server.

use std::fs::File;
use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use xtask_base::{IoContext, Result};
use xtask_check::{CaseEnd, Status};
use xtask_model::{Event, Finished, Job, Task};
use xtask_process::{End, running_time};

use super::attempts::CaseRunner;
use super::ended::Ended;
use super::idle::IdleTime;
use super::lease::Lease;
use super::moves::Placed;
use super::pool::WorkerPool;
use super::sessions::Sessions;

/// Between two quick tests their process has pushed the planner out of the CPU's caches, so several plans are
/// made at once, and freed at once.
const MOST_PLANNED_AHEAD: usize = 64;
/// A streak's cases are reported when it ends, and the clock of its last one starts only then.
const LONGEST_STREAK: Duration = Duration::from_millis(100);
/// Beside this, that delay is nothing.
const SHORTEST_TIMEOUT_IN_STREAK: Duration = Duration::from_secs(10);

/// One worker on one task.
#[derive(Clone, Copy)]
pub struct Turn<'t> {
    pub worker: usize,
    /// The task's.
    pub index: usize,
    pub held: &'t Lease<'t>,
}

/// One case of a turn.
struct Step<'s> {
    /// Among the task's cases.
    place: usize,
    /// The test that is likely to follow it in its process.
    next: Option<&'s str>,
    started: Instant,
    /// The time that it has had in a streak.
    spent: Duration,
    /// Whether that is all there is to it.
    has_passed: bool,
}

impl WorkerPool<'_, '_> {
    pub(super) fn run_cases<'r>(
        &'r self,
        turn: &Turn<'_>,
        places: Range<usize>,
        runner: &CaseRunner<'r, '_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<()> {
        let task = &self.tasks[turn.index];
        // A case's devices are known only as it starts.
        let at_once = if task.devices.is_none() { MOST_PLANNED_AHEAD } else { 1 };
        let has_streaks = task.devices.is_none() && task.requires.is_empty() && self.settings.repeat == 1;
        let next_after = |place: usize| {
            let next = if place + 1 < places.end { Some(task.cases[place + 1]) } else { self.next_in_process(turn) };
            Some(self.cases[next?].native()?.id.as_str())
        };
        let (mut place, mut planned) = (places.start, Vec::new());
        while place < places.end && (place == places.start || !self.is_over()) {
            let offset = (place - places.start) % at_once;
            if offset == 0 {
                planned = self.plan_ahead(&task.cases[place..places.end.min(place + at_once)], turn.held, runner);
            }
            let mut started = running_time();
            let jobs = planned[offset..].iter().map_while(|placed| Some(&placed.as_ref().ok()?.job));
            let jobs = jobs.take_while(|job| has_streaks && fits_streak(job));
            let streak = sessions.run_streak(jobs.zip((place..).map(next_after)), LONGEST_STREAK)?;
            let ended = running_time();
            let (passed, rest) = planned[offset..].split_at_mut(streak.passes.len());
            for (placed, spent) in passed.iter_mut().zip(streak.passes) {
                // The server's clock also runs while Ctrl-Z has stopped ours.
                let spent = spent.min(ended.duration_since(started));
                let step = Step { place, next: None, started, spent, has_passed: true };
                self.run_case(turn, step, placed, runner, sessions)?;
                (place, started) = (place + 1, started + spent);
            }
            // This one may have begun, so it runs even if the run is over by now.
            let spent = if streak.has_verdict { ended } else { running_time() }.duration_since(started);
            let step = Step { place, next: next_after(place), started, spent, has_passed: false };
            self.run_case(turn, step, &mut rest[0], runner, sessions)?;
            place += 1;
        }
        Ok(())
    }

    fn plan_ahead<'t, 'r>(
        &'r self,
        cases: &[usize],
        held: &'t Lease<'t>,
        runner: &CaseRunner<'r, '_>,
    ) -> Vec<Result<Placed<'t, 'r>>>
    where
        'r: 't,
    {
        let mut planned: Vec<Result<Placed<'t, 'r>>> = Vec::with_capacity(cases.len());
        for &case in cases {
            let mut placed = Placed::plan(runner.planner, &self.cases[case], held);
            if let (Ok(placed), Some(Ok(earlier))) = (&mut placed, planned.last()) {
                placed.job.share_template_with(&earlier.job);
            }
            planned.push(placed);
        }
        planned
    }

    /// A case that cannot run at all needs no plan, so `placed` may then be an error.
    fn run_case<'r>(
        &'r self,
        turn: &Turn<'_>,
        step: Step<'_>,
        placed: &mut Result<Placed<'_, 'r>>,
        runner: &CaseRunner<'r, '_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<()> {
        let Turn { worker, index, held } = *turn;
        let Step { place, next, started, spent, has_passed } = step;
        let task = &self.tasks[index];
        let case = task.cases[place];
        let keeps_job_idle = place > 0
            && task.devices.is_none()
            && IdleTime::would_gain_by_spreading(&self.cases[case])
            && self.scheduler.has_idle_job();
        self.send(Event::Started { case });
        let resumed = running_time();
        let (outcome, devices, dir, commands) = match self.obstacle(case, task) {
            Some(outcome) => (outcome, held.slots(), None, Vec::new()),
            None => {
                let placed = placed.as_mut().map_err(|error| error.clone())?;
                let first = if has_passed { Some(silent_pass(&placed.job)?) } else { None };
                let outcome = runner.run(first, placed, sessions, next)?;
                let Placed { job, slots, .. } = placed;
                let dir = job.process.tmp.take().or(job.collate.take()).filter(|dir| dir.is_dir());
                (outcome, mem::take(slots), dir, mem::take(&mut job.process.steps))
            }
        };
        let duration = if has_passed { spent } else { spent + running_time().duration_since(resumed) };
        if keeps_job_idle {
            self.idle.add(task.cases[0], duration);
        }
        let recoveries = held.recoveries.take();
        self.finish_case(Finished { case, outcome, started, duration, worker, devices, dir, commands, recoveries })
    }

    /// The case that the server of this task is likely to run after the piece that it is on.
    fn next_in_process(&self, turn: &Turn<'_>) -> Option<usize> {
        let task = &self.tasks[turn.index];
        if let Some(piece) = self.pieces.get(&turn.index).and_then(|pieces| pieces.peek(turn.worker)) {
            return Some(task.cases[piece.places.start]);
        }
        // A process that holds a device ends with its task.
        let process_of = |task: &Task<'_>| {
            let case = &self.cases[task.cases[0]];
            case.served_by().filter(|_| task.devices.is_none() && (case.session().is_some() || case.is_spread()))
        };
        let process = process_of(task)?;
        Some(self.scheduler.peek(turn.index, |task| process_of(task) == Some(process))?.cases[0])
    }
}

/// Whether there is nothing to do for it before it starts, nor after it has passed without output.
fn fits_streak(job: &Job<'_>) -> bool {
    let process = &job.process;
    let has_own_files = job.collate.is_some() || process.tmp.is_some() || !process.files.is_empty();
    !has_own_files
        && process.folders.is_empty()
        && job.fixtures.is_empty()
        && !process.traces_loads
        && process.timeout >= SHORTEST_TIMEOUT_IN_STREAK
        && job.expectation.accepts_silent_pass()
}

fn silent_pass(job: &Job<'_>) -> Result<Ended> {
    File::create(&job.log).cannot("create the log", &job.log)?;
    Ok(Ended { end: CaseEnd::Reported(Status::Passed, String::new()), ..End::Exited(0).into() })
}

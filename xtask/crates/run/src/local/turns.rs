//! A worker's turn at a task whose cases run one after another, as a file's tests do in a server.

use std::mem;
use std::ops::Range;

use xtask_base::Result;
use xtask_check::Status;
use xtask_model::{Case, Event, Finished, Job, Task};
use xtask_process::running_time;

use super::attempts::CaseRunner;
use super::idle::IdleTime;
use super::lease::Lease;
use super::moves::Placed;
use super::pool::WorkerPool;
use super::sessions::Sessions;

/// Between two quick tests their process has pushed the planner out of the CPU's caches, so several plans are
/// made at once, and freed at once.
const MOST_PLANNED_AHEAD: usize = 64;

/// One worker on one task.
#[derive(Clone, Copy)]
pub struct Turn<'t> {
    pub worker: usize,
    /// The task's.
    pub index: usize,
    pub held: &'t Lease<'t>,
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
        let next_after = |place: usize| {
            let next = if place + 1 < places.end { Some(task.cases[place + 1]) } else { self.next_in_process(turn) };
            Some(self.cases[next?].native()?.id.as_str())
        };
        let mut planned = Vec::new();
        for place in places.clone() {
            if place > places.start && self.is_over() {
                break;
            }
            let offset = (place - places.start) % at_once;
            if offset == 0 {
                planned = self.plan_ahead(&task.cases[place..places.end.min(place + at_once)], turn.held, runner);
            }
            self.run_case(turn, place, next_after(place), &mut planned[offset], runner, sessions)?;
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
    ///
    /// `next` is the test that is likely to follow the case in its process.
    fn run_case<'r>(
        &'r self,
        turn: &Turn<'_>,
        place: usize,
        next: Option<&str>,
        placed: &mut Result<Placed<'_, 'r>>,
        runner: &CaseRunner<'r, '_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<()> {
        let Turn { worker, index, held } = *turn;
        let task = &self.tasks[index];
        let case = task.cases[place];
        let keeps_job_idle = place > 0
            && task.devices.is_none()
            && IdleTime::would_gain_by_spreading(&self.cases[case])
            && self.scheduler.has_idle_job();
        self.send(Event::Started { case });
        let started = running_time();
        let (outcome, devices, dir, commands) = match self.obstacle(case, task) {
            Some(outcome) => (outcome, held.slots(), None, Vec::new()),
            None => {
                let placed = placed.as_mut().map_err(|error| error.clone())?;
                if is_expected_to_die(&self.cases[case], &placed.job) {
                    sessions.close_process_for(&placed.job)?;
                }
                let outcome = runner.run(None, placed, sessions, next)?;
                let Placed { job, slots, .. } = placed;
                let dir = job.process.tmp.take().or(job.collate.take()).filter(|dir| dir.is_dir());
                (outcome, mem::take(slots), dir, mem::take(&mut job.process.steps))
            }
        };
        let duration = running_time().duration_since(started);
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

/// Such a case would excuse the end of a process that has yet to tear down what earlier tests have used.
fn is_expected_to_die(case: &Case<'_>, job: &Job<'_>) -> bool {
    let excused = job.expectation.failure.iter().flat_map(|failure| failure.statuses.iter().copied());
    excused.chain(case.known_status()).any(|status| matches!(status, Status::Crashed | Status::Timeout))
}

//! `rounds`: a case and the same case on the other targets take turns, so that the machine's moods reach all alike.

use std::time::{Duration, Instant};

use xtask_base::Result;
use xtask_check::Status;
use xtask_model::{Event, Finished, Outcome, Recovery};
use xtask_process::running_time;

use super::attempts::CaseRunner;
use super::lease::Lease;
use super::moves::Placed;
use super::pool::WorkerPool;
use super::sessions::Sessions;

/// A case's rounds so far.
#[derive(Default)]
struct Series {
    case: usize,
    rounds: u32,
    started: Option<Instant>,
    duration: Duration,
    attempts: u32,
    notes: Vec<String>,
    /// The reason of a round that passed only on a retry.
    flaky: Option<String>,
    recoveries: Vec<Recovery>,
}

impl Series {
    /// Makes a round's outcome that of the whole series.
    fn add(&mut self, outcome: &mut Outcome) {
        self.rounds += 1;
        self.attempts += outcome.attempts;
        outcome.notes.retain(|note| !self.notes.contains(note));
        self.notes.append(&mut outcome.notes);
        (outcome.attempts, outcome.notes) = (self.attempts, self.notes.clone());
        match outcome.verdict.status {
            Status::Flaky => self.flaky.clone_from(&outcome.verdict.reason),
            Status::Passed if self.flaky.is_some() => {
                (outcome.verdict.status, outcome.verdict.reason) = (Status::Flaky, self.flaky.clone());
            }
            _ => {}
        }
    }
}

impl<'c> WorkerPool<'c, '_> {
    /// The task's cases are in the order of their turns. Those of one pool keep the same device throughout.
    pub(super) fn run_rounds<'r>(
        &'r self,
        worker: usize,
        index: usize,
        held: &mut Lease<'c>,
        runner: &CaseRunner<'r, '_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<()> {
        let (task, no_devices) = (&self.tasks[index], Lease::default());
        let mut holding = task.devices;
        let mut waiting = std::collections::VecDeque::new();
        for &case in &task.cases {
            waiting.push_back(Series { case, ..Series::default() });
        }
        while let Some(mut series) = waiting.pop_front().filter(|_| !self.is_over()) {
            let case = &self.cases[series.case];
            let wanted = case.devices(self.planner.manifest).map(|(pool, cards)| (pool.name.as_str(), cards));
            if let Some(devices) = wanted.filter(|_| wanted != holding) {
                sessions.release_devices()?;
                if !self.scheduler.exchange(held, devices)? {
                    break;
                }
                holding = wanted;
            }
            let lease = if wanted.is_some() || task.devices.is_none() { &*held } else { &no_devices };
            let finished = self.run_round(&mut series, worker, index, lease, runner, sessions)?;
            // An expected failure may be that of a metric, which only the last round shows.
            let has_run_well =
                matches!(finished.outcome.verdict.status, Status::Passed | Status::Flaky | Status::Xpassed);
            if has_run_well && Some(series.rounds) < case.test.rounds && self.settings.debug_wrapper.is_none() {
                self.note_metrics(&finished);
                self.send(Event::Paused { case: series.case });
                waiting.push_back(series);
            } else {
                self.finish_case(finished)?;
            }
        }
        Ok(())
    }

    fn run_round<'r>(
        &'r self,
        series: &mut Series,
        worker: usize,
        index: usize,
        lease: &Lease<'_>,
        runner: &CaseRunner<'r, '_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<Finished> {
        let case = series.case;
        self.send(Event::Started { case });
        let now = running_time();
        let (mut outcome, devices, dir, commands) = match self.obstacle(case, &self.tasks[index]) {
            Some(outcome) => (outcome, lease.slots(), None, Vec::new()),
            None => {
                let mut placed = Placed::plan(runner.planner, &self.cases[case], lease)?;
                placed.has_run = series.rounds > 0;
                let outcome = runner.run(None, &mut placed, sessions, None)?;
                let Placed { job, slots, .. } = placed;
                (outcome, slots, job.process.tmp.or(job.collate).filter(|dir| dir.is_dir()), job.process.steps)
            }
        };
        series.add(&mut outcome);
        series.duration += running_time().duration_since(now);
        let (started, duration) = (*series.started.get_or_insert(now), series.duration);
        series.recoveries.extend(lease.recoveries.take());
        let recoveries = series.recoveries.clone();
        Ok(Finished { case, outcome, started, duration, worker, devices, dir, commands, recoveries })
    }
}

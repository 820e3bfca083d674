//! A worker's turn at a task whose case may share a process: it takes further tasks along, and reports each case.

use std::ops::ControlFlow;

use xtask_base::{Diagnostic, Result};
use xtask_model::{Event, Finished};
use xtask_process::running_time;

use super::attempts::CaseRunner;
use super::batches::{BatchRunner, Batched, Member};
use super::lease::Lease;
use super::moves::Placed;
use super::pool::WorkerPool;
use super::sessions::Sessions;

impl<'p> WorkerPool<'_, 'p> {
    /// The tasks whose cases go into one batch with that of the task `first`, which is taken already.
    pub(super) fn take_companions(&self, first: usize) -> Vec<usize> {
        let Some(mut joins) = self.batch_sizes.chooser(self.cases, self.tasks[first].cases[0]) else {
            return Vec::new();
        };
        let case = &self.cases[self.tasks[first].cases[0]];
        if let Some((pool, _)) = case.devices(self.planner.manifest).filter(|(pool, _)| pool.is_watched()) {
            let why =
                format!("each test gets a process of its own, since the pool {} has `connect` or `health`", pool.name);
            if let Some(suite) = self.batch_sizes.first_warning(case, &why) {
                self.send(Event::Diagnostic(Diagnostic::warning(format!("{suite}: {why}"))));
            }
            return Vec::new();
        }
        self.scheduler.take_along(first, &mut |task| match task.cases[..] {
            [case] => joins(case),
            _ => ControlFlow::Continue(false),
        })
    }

    pub(super) fn run_batch<'r>(
        &'r self,
        worker: usize,
        tasks: &[usize],
        held: &Lease<'_>,
        runner: &CaseRunner<'r, '_>,
        sessions: &mut Sessions<'_>,
    ) -> Result<()> {
        let mut cases: Vec<usize> = tasks.iter().map(|task| self.tasks[*task].cases[0]).collect();
        cases.sort_unstable();
        let mut members = Vec::new();
        let devices = held.slots();
        let slots = Vec::from_iter(devices.iter().map(String::as_str));
        for case in cases {
            members.push(Member { case, job: Box::new(self.planner.job(&self.cases[case], &slots)?) });
        }
        let mut conclude = |Member { case, job }: Member<'p>, batched: Option<Batched>| {
            let now = running_time();
            let (started, spent) = batched.as_ref().map_or((now, Default::default()), |it| (it.started, it.duration));
            if batched.is_none() {
                self.send(Event::Started { case });
            }
            let mut placed = Placed::new(&self.cases[case], held, *job);
            placed.is_pinned = true;
            let outcome = runner.run(batched.map(|batched| batched.ended), &mut placed, sessions, None)?;
            let job = placed.job;
            self.finish_case(Finished {
                case,
                outcome,
                started,
                duration: spent + running_time().duration_since(now),
                worker,
                devices: devices.clone(),
                dir: job.process.tmp.or(job.collate).filter(|dir| dir.is_dir()),
                commands: job.process.steps,
                recoveries: held.recoveries.take(),
            })
        };
        let is_over = || self.is_over();
        let (cases, sizes, events) = (self.cases, self.batch_sizes, self.events);
        BatchRunner { cases, runner, sizes, events, is_over: &is_over, conclude: &mut conclude }.run(members)
    }
}

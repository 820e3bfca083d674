//! The one loop of a worker: take a task, make attempts at its cases, and do what `decide` says after each.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use xtask_base::{IoContext, Result, locked};
use xtask_check::{Attempt, CaseEnd, Decision, Obstacle, Policy, Status, decide, outcome_without_attempt};
use xtask_model::{Event, Fate, Finished, Origin, Task};

use super::attempt::Attempts;
use super::batches::{groups_that_can_share, smaller_groups};
use super::idle::IdleTime;
use super::open_case::{Due, OpenCase};
use super::queue::Turn;
use super::run::Run;
use super::sessions::Sessions;
use crate::device::Lease;

/// Cases that one process runs. Only a driver's batch has more than one.
type Group<'p> = Vec<OpenCase<'p>>;

pub struct Worker<'w, 'f, 'p, 'e> {
    number: usize,
    run: &'w Run<'p>,
    attempts: &'w Attempts<'f, 'p, 'e>,
    sessions: Sessions<'w>,
    /// What is left of the present task.
    agenda: VecDeque<Group<'p>>,
}

impl<'w, 'f, 'p, 'e> Worker<'w, 'f, 'p, 'e> {
    pub fn work(number: usize, attempts: &'w Attempts<'f, 'p, 'e>) -> Result<()> {
        let run = attempts.run;
        let sessions = Sessions::new(run.context, &run.sessions, number);
        let mut worker = Worker { number, run, attempts, sessions, agenda: VecDeque::new() };
        let worked = worker.take_tasks();
        let closed = worker.sessions.close_all_but(0);
        for diagnostic in worker.sessions.diagnostics {
            run.send(Event::Diagnostic(diagnostic));
        }
        worked.and(closed)
    }

    fn take_tasks(&mut self) -> Result<()> {
        let run = self.run;
        while let Some((mut turn, mut lease)) = run.scheduler.take()? {
            self.open_task(&mut turn)?;
            let mut held_pool = run.tasks[turn.task].devices;
            while let Some(group) = self.next_group(&turn)? {
                let wanted =
                    group[0].case.devices(run.planner.manifest).map(|(pool, cards)| (pool.name.as_str(), cards));
                // Cases that take turns may be of different pools, or of none.
                let Some((pool, cards)) = wanted else {
                    self.run_group(group, &turn, &mut Lease::default())?;
                    continue;
                };
                if wanted != held_pool {
                    self.sessions.release_devices()?;
                    (lease, held_pool) = (Lease::default(), None);
                    let Some(other) = run.scheduler.wait_for_devices(pool, cards)? else { continue };
                    (lease, held_pool) = (other, wanted);
                }
                self.run_group(group, &turn, &mut lease)?;
            }
            if held_pool.is_some() {
                self.sessions.release_devices()?;
            }
            // Each server holds a whole framework in memory.
            self.sessions.close_all_but(1)?;
            run.scheduler.finish(turn, lease);
        }
        Ok(())
    }

    /// Puts a task's cases on the agenda, with those of further tasks that can share their process.
    fn open_task(&mut self, turn: &mut Turn) -> Result<()> {
        let (run, task) = (self.run, &self.run.tasks[turn.task]);
        if let Some(mut joins) = run.batch_sizes.chooser(run.cases, task.cases[0]) {
            run.scheduler.queue().take_along(turn, &mut |other| match other.cases[..] {
                [case] => joins(case),
                _ => ControlFlow::Continue(false),
            });
        }
        if !turn.companions.is_empty() {
            let mut places = Vec::from_iter(turn.companions.iter().map(|other| run.tasks[*other].cases[0]));
            places.push(task.cases[0]);
            places.sort_unstable();
            self.agenda = groups_that_can_share(self.open(&places)?, run).into();
        } else if task.pieces.is_empty() {
            self.agenda = self.open(&task.cases)?.into_iter().map(|case| vec![case]).collect();
        }
        Ok(())
    }

    fn open(&self, places: &[usize]) -> Result<Vec<OpenCase<'p>>> {
        let mut opened = Vec::with_capacity(places.len());
        for &place in places {
            let case = &self.run.cases[place];
            if let Some(job) = locked(&self.run.jobs[place]).take() {
                opened.push(OpenCase::new(place, case, job));
            } else if let Origin::Broken(breakage) = case.origin {
                let obstacle = Obstacle::Broken(breakage.reason.clone(), breakage.log.clone());
                let outcome = outcome_without_attempt(obstacle, &Policy::default());
                self.run.finish_case(Finished::without_attempt(place, outcome, self.number))?;
            }
        }
        Ok(opened)
    }

    /// Once the run is over, only a case that is in the middle of its attempts goes on.
    fn next_group(&mut self, turn: &Turn) -> Result<Option<Group<'p>>> {
        loop {
            let is_over = self.run.scheduler.is_over();
            match self.agenda.pop_front() {
                Some(group) if !is_over || group[0].due != Due::First => return Ok(Some(group)),
                Some(group) => {
                    for mut open in group {
                        let Some(attempt) = open.unconfirmed.take() else { continue };
                        if let Some(again) = self.settle(open, attempt)? {
                            self.agenda.push_front(vec![again]);
                        }
                    }
                }
                None => {
                    let piece = self.run.pieces.get(&turn.task).and_then(|pieces| pieces.take(self.number));
                    let (Some(piece), false) = (piece, is_over) else { return Ok(None) };
                    let places = &self.run.tasks[turn.task].cases[piece.places.clone()];
                    self.agenda = self.open(places)?.into_iter().map(|case| vec![case]).collect();
                }
            }
        }
    }

    fn run_group(&mut self, mut group: Group<'p>, turn: &Turn, lease: &mut Lease<'_>) -> Result<()> {
        let (run, task, size) = (self.run, &self.run.tasks[turn.task], group.len());
        let keeps_job_idle = group[0].place != task.cases[0]
            && task.devices.is_none()
            && IdleTime::would_gain_by_spreading(group[0].case)
            && run.scheduler.has_idle_job();
        let next = self.next_in_process(turn).and_then(|place| run.cases[place].native()).map(|test| test.id.as_str());
        let fates = self.attempts.make(&mut group, &turn.granted, lease, &mut self.sessions, next)?;
        group[0].recoveries.append(&mut lease.recoveries);
        if keeps_job_idle {
            run.idle.add(task.cases[0], group[0].latest_time.1);
        }

        let (mut alone, mut to_confirm, mut doubtful, mut rest) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (mut open, fate) in group.into_iter().zip(fates) {
            if !matches!(fate, Fate::NotReached) {
                open.unconfirmed = None;
            }
            match fate {
                Fate::Settled(attempt) => alone.extend(self.settle(open, attempt)?),
                Fate::Unconfirmed(attempt) => {
                    let has_failed =
                        matches!(&attempt, Attempt::Made(it) if matches!(it.end, CaseEnd::Reported(Status::Failed, _)));
                    let expectation = &open.job.expectation;
                    if has_failed && expectation.xfail.is_none() && expectation.known.is_none() {
                        alone.extend(self.settle(open, attempt)?);
                        continue;
                    }
                    open.unconfirmed = Some(attempt);
                    // A failure may be what stopped the process, and would stop the next process too.
                    if has_failed { &mut alone } else { &mut to_confirm }.push(open);
                }
                Fate::NotReached => rest.push(open),
                Fate::Doubtful => doubtful.push(open),
                Fate::Alone => alone.push(open),
            }
        }
        let alone = alone.into_iter().map(|open| vec![open]);
        let together = [to_confirm, doubtful, rest].into_iter().flat_map(|cases| smaller_groups(size, cases));
        for group in alone.chain(together).rev() {
            self.agenda.push_front(group);
        }
        Ok(())
    }

    /// Does what `decide` says. Returns the case if it has to run again at once.
    fn settle(&mut self, mut open: OpenCase<'p>, attempt: Attempt) -> Result<Option<OpenCase<'p>>> {
        let run = self.run;
        let policy = run.policy(open.case, &open.job.expectation);
        let decision = match &mut open.found {
            Some(found) => found.decide(&mut open.past, attempt, &policy, &open.job.log, run)?,
            None => decide(&mut open.past, attempt, &policy),
        };
        open.count_latest_time();
        match decision {
            Decision::Repeat { kept_log } => {
                if let Some(kept_log) = kept_log {
                    open.keep_failed_attempt(&kept_log)?;
                }
                open.due = Due::Again;
            }
            Decision::Move => open.due = Due::AgainElsewhere,
            Decision::Retry { kept_log } => {
                self.sessions.close_process_for(&open.job)?;
                std::fs::rename(&open.job.log, &kept_log).cannot("write", &kept_log)?;
                open.due = Due::AgainElsewhere;
            }
            Decision::NextRound(metrics) => {
                run.readings.record(open.case.id.as_str(), &metrics.unwrap_or_default());
                run.send(Event::Paused { case: open.place });
                open.due = Due::First;
                self.agenda.push_back(vec![open]);
                return Ok(None);
            }
            Decision::Done(outcome) => return run.finish_case(open.finish(*outcome, self.number)).map(|()| None),
        }
        Ok(Some(open))
    }

    /// The case that this task's server is likely to run after the present one.
    fn next_in_process(&self, turn: &Turn) -> Option<usize> {
        let (run, task) = (self.run, &self.run.tasks[turn.task]);
        if task.takes_turns {
            return None;
        } else if let Some(group) = self.agenda.front() {
            return Some(group[0].place);
        } else if let Some(piece) = run.pieces.get(&turn.task).and_then(|pieces| pieces.peek(self.number)) {
            return Some(task.cases[piece.places.start]);
        }
        // A server that holds a device ends with its task.
        let server_of = |task: &Task<'_>| {
            let case = &run.cases[task.cases[0]];
            if task.devices.is_none() && (case.session().is_some() || case.is_spread()) {
                case.served_by()
            } else {
                None
            }
        };
        let server = server_of(task)?;
        let next = run.scheduler.queue().peek(turn.task, |other| server_of(other) == Some(server))?;
        Some(run.tasks[next].cases[0])
    }
}

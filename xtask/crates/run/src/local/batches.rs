//! Cases whose driver runs many in one process: which go together, and which must run again when that process fails.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use xtask_base::{Diagnostic, Key, Result, files};
use xtask_check::{CaseEnd, Status, Verdict};
use xtask_model::{Batch, BatchEnd, BatchTest, BatchWatcher, Case, Event, Fate, Job, Kind, Placeholder, Process, Ran};
use xtask_process::{End, running_time};

use super::attempts::CaseRunner;
use super::batch_sizes::BatchSizes;
use super::ended::Ended;
use super::events::Events;
use crate::loads::{read_traces, trace_folder, with_tracing};

/// After a batch of no more tests has failed as a whole, each runs alone.
const FEW: usize = 16;

pub struct Member<'p> {
    pub case: usize,
    /// Boxed, since members go from list to list.
    pub job: Box<Job<'p>>,
}

/// A case's first attempt, made in a batch.
pub struct Batched {
    pub ended: Ended,
    pub started: Instant,
    pub duration: Duration,
}

pub struct BatchRunner<'b, 'p, 'r, 'e> {
    pub cases: &'b [Case<'p>],
    pub runner: &'b CaseRunner<'r, 'e>,
    pub sizes: &'b BatchSizes<'p>,
    pub events: &'b Events,
    /// Whether no more cases should start.
    pub is_over: &'b dyn Fn() -> bool,
    /// Judges a case and reports it. Without an attempt, it runs the case in a process of its own.
    pub conclude: &'b mut dyn FnMut(Member<'p>, Option<Batched>) -> Result<()>,
}

impl<'p> BatchRunner<'_, 'p, '_, '_> {
    /// `members` are of one suite, in the order of its listing.
    pub fn run(&mut self, members: Vec<Member<'p>>) -> Result<()> {
        let mut groups: Vec<Vec<Member<'p>>> = Vec::new();
        let mut group_of_key = HashMap::new();
        for member in members {
            let key = self.key(&member);
            let group = key.map_or(groups.len(), |key| *group_of_key.entry(key).or_insert(groups.len()));
            if group == groups.len() {
                // Serial cases keep their order, so none joins an earlier group than the last.
                if self.cases[member.case].test.serial {
                    group_of_key.retain(|_, kept| *kept == group);
                }
                groups.push(Vec::new());
            }
            groups[group].push(member);
        }
        for group in groups {
            self.run_until_settled(group)?;
        }
        Ok(())
    }

    /// Cases with equal keys can share the first one's process, fixtures and `%{tmp}`.
    fn key(&self, member: &Member<'_>) -> Option<String> {
        let (case, job) = (&self.cases[member.case], &member.job);
        if job.collate.is_some() || !job.expectation.files.is_empty() {
            let why = "`%{collate}` and `expect.files` need a process for each test, so those tests do not share one";
            self.warn(member, why, None);
            return None;
        }
        let mut key = Key::ignoring(&self.runner.planner.folder_of(case));
        key.add(&[&template(job)?]);
        for fixture in &job.fixtures {
            key.add(&[&shareable(fixture.process.clone(), job), &fixture.teardown]);
        }
        Some(key.finish())
    }

    fn run_until_settled(&mut self, members: Vec<Member<'p>>) -> Result<()> {
        let mut waiting = vec![members];
        // By case: the attempts whose process died before its teardown. They count only if the run ends early.
        let mut unconfirmed = HashMap::new();
        let mut left = Vec::new();
        while let Some(group) = waiting.pop() {
            if (self.is_over)() {
                left.extend(group);
                continue;
            }
            let size = group.len();
            let (mut rest, mut doubtful, mut to_confirm, mut alone) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            let (fates, shared) = self.run_process(&group)?;
            let Ended { mut leftovers, loaded, .. } = shared;
            for (member, fate) in group.into_iter().zip(fates) {
                let mut attempt = |Ran { end, started, duration }| {
                    let ended = Ended { end, leftovers: std::mem::take(&mut leftovers), loaded: loaded.clone() };
                    Batched { ended, started, duration }
                };
                let expectation = &member.job.expectation;
                let may_be_excused = expectation.failure.is_some() || expectation.has_known_failure;
                match fate {
                    Fate::Unconfirmed(ran) if !matches!(ran.end, CaseEnd::Reported(Status::Failed, _)) => {
                        unconfirmed.insert(member.case, attempt(ran));
                        to_confirm.push(member);
                    }
                    // Its failure may be what stopped the process, and would stop the next one too.
                    Fate::Unconfirmed(ran) if may_be_excused => {
                        unconfirmed.insert(member.case, attempt(ran));
                        alone.push(member);
                    }
                    Fate::Settled(ran) | Fate::Unconfirmed(ran) => (self.conclude)(member, Some(attempt(ran)))?,
                    Fate::NotReached => rest.push(member),
                    Fate::Doubtful => {
                        unconfirmed.remove(&member.case);
                        doubtful.push(member);
                    }
                    Fate::Alone => alone.push(member),
                }
            }
            for member in alone {
                if (self.is_over)() {
                    left.push(member);
                } else {
                    // It may have been the first of a batch, whose folder all used.
                    member.job.process.tmp.as_deref().map_or(Ok(()), files::remove)?;
                    (self.conclude)(member, None)?;
                }
            }
            for again in [rest, doubtful, to_confirm] {
                waiting.extend(smaller_than(size, again).into_iter().rev());
            }
        }
        for member in left {
            if let Some(attempt) = unconfirmed.remove(&member.case) {
                (self.conclude)(member, Some(attempt))?;
            }
        }
        Ok(())
    }

    /// Returns each member's fate, and what the process as a whole has loaded and left.
    fn run_process(&self, group: &[Member<'p>]) -> Result<(Vec<Fate>, Ended)> {
        let mut shared = Ended::from(End::Exited(0));
        let mut fates = None;
        let first = &group[0];
        if group.len() > 1 && self.sizes.is_possible(&self.cases[first.case]) {
            let outcome = self.runner.attempt(&first.job, true, &mut |_| {
                fates = self.run_with_fixtures(group, &mut shared)?;
                Ok(Verdict::new(Status::Passed, "").into())
            })?;
            // A fixture has failed, which each case has to show for itself.
            if outcome.verdict.status != Status::Passed {
                fates = None;
            }
        }
        Ok((fates.unwrap_or_else(|| group.iter().map(|_| Fate::Alone).collect()), shared))
    }

    fn run_with_fixtures(&self, group: &[Member<'p>], shared: &mut Ended) -> Result<Option<Vec<Fate>>> {
        let (first, context) = (&group[0], self.runner.context);
        let batcher = first.job.native.as_ref().and_then(|native| native.driver.batcher());
        let (Some(batcher), Some(template)) = (batcher, template(&first.job)) else { return Ok(None) };
        let output = self.runner.planner.run_dir.join(format!("batch-{}.log", self.sizes.next_number()));
        let traces = trace_folder(&output);
        context.lay_out(&template)?;
        let template = with_tracing(&template, &traces, context.environment)?;
        let tests = group.iter().filter_map(|Member { job, .. }| {
            Some(BatchTest { test: job.native.as_ref()?.test, log: &job.log, timeout: job.process.timeout })
        });
        let shuffle = self.runner.settings.shuffle;
        let batch = Batch { template: &template, tests: tests.collect(), output: &output, shuffle };
        let mut watcher = Watcher { group, runner: self.runner, events: self.events };
        let started = running_time();
        let BatchEnd { fates, trouble, is_opaque, leftovers } =
            batcher.run(&mut context.supervisor(&output)?, &batch, &mut watcher)?;
        self.sizes.learn(&self.cases[first.case], &fates, running_time().duration_since(started), is_opaque);

        shared.leftovers = leftovers;
        if template.traces_loads {
            shared.loaded = read_traces(&traces);
            for fixture in &first.job.fixtures {
                shared.loaded.extend(read_traces(&trace_folder(&fixture.log())));
            }
            files::remove(&traces)?;
        }
        let help = Some(format!("that process's log is {}", output.display()));
        if is_opaque {
            let why = "its output does not show where tests start and end, so each gets a process of its own";
            self.warn(first, why, help);
        } else if let Some(trouble) = trouble {
            self.warn(first, &format!("tests that shared a process run again in smaller groups: {trouble}"), help);
        } else {
            files::remove(&output)?;
        }
        Ok(Some(fates))
    }

    fn warn(&self, member: &Member<'_>, message: &str, help: Option<String>) {
        if let Some(suite) = self.sizes.first_warning(&self.cases[member.case], message) {
            let warning = Diagnostic::warning(format!("{suite}: {message}"));
            self.events.send(Event::Diagnostic(help.into_iter().fold(warning, Diagnostic::help)));
        }
    }
}

fn template(job: &Job<'_>) -> Option<Process> {
    let native = job.native.as_ref()?;
    Some(shareable(native.driver.batcher()?.template(native.test, &job.process)?, job))
}

/// `process` less what differs from test to test without keeping them apart.
fn shareable(mut process: Process, job: &Job<'_>) -> Process {
    for (name, _) in job.native.iter().flat_map(|native| &native.test.params) {
        process.env.remove(&Placeholder::new(Kind::Param, name).variable());
    }
    Process { timeout: Duration::ZERO, inputs: Vec::new(), declares_inputs: false, ..process }
}

/// Groups for those of a batch of `size` that must run again. Each is smaller, so that there is an end to it.
fn smaller_than<T>(size: usize, again: Vec<T>) -> Vec<Vec<T>> {
    let most = match again.len() {
        count if count < size => count,
        ..=FEW => 1,
        count => count.isqrt(),
    };
    let mut groups: Vec<Vec<T>> = Vec::new();
    for member in again {
        match groups.last_mut().filter(|group| group.len() < most) {
            Some(group) => group.push(member),
            None => groups.push(vec![member]),
        }
    }
    groups
}

struct Watcher<'w, 'p, 'r, 'e> {
    group: &'w [Member<'p>],
    runner: &'w CaseRunner<'r, 'e>,
    events: &'w Events,
}

impl BatchWatcher for Watcher<'_, '_, '_, '_> {
    fn started(&mut self, place: usize) {
        self.events.send(Event::Started { case: self.group[place].case });
    }

    fn ended(&mut self, place: usize, has_failed: bool) -> bool {
        let Member { case, job } = &self.group[place];
        self.events.send(Event::Paused { case: *case });
        // Only a verdict counts towards `--max-fail`, and that waits for the end of the process.
        let may_end_run = self.runner.settings.max_fail.is_some() && job.expectation.failure.is_none();
        // A log that cannot be read will fail its case.
        let is_broken = || !matches!(job.expectation.breaks_process(&job.log, ""), Ok(None));
        !(has_failed && (may_end_run || is_broken()))
    }
}

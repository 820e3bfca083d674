//! Turns a run's events into records, and hands each to the terminal, the store and the dump.

use std::sync::Arc;
use std::time::Instant;

use xtask_base::{Diagnostic, Environment, Result, Severity, files, secrets, shown_line};
use xtask_check::{Obstacle, Outcome, Policy, Stacks, Status, outcome_without_attempt};
use xtask_coverage::Coverage;
use xtask_model::{
    Case, Document, Event, Finished, FoundResult, INCOMPLETE, NOTHING_RAN, Outage, Placement, RESULTS_FORMAT, Record,
    Recovery, Repeat, Results, RunStore, SetAside, Setting, Smallest, Summary, mentioned_variables, says_nothing_ran,
    sort_as_planned,
};
use xtask_plan::Selected;
use xtask_process::{interrupt, running_time};

use crate::console;
use crate::dump::Dump;
use crate::listing::describe_deselected;
use crate::python_stack::log_tail;
use crate::terminal::{Terminal, last_line};

/// Of a failed case's log.
const LINES_KEPT: usize = 50;
const LINES_KEPT_IF_EXPECTED: usize = 10;

pub struct Recorder<'r, 'p> {
    selected: &'r Selected<'p>,
    terminal: Terminal,
    /// None for one of shrinking's runs.
    store: Option<&'r mut RunStore>,
    dump: Option<Dump>,
    /// The command that runs one case again, given its id.
    rerun: &'r dyn Fn(&str) -> String,
    /// `--no-skips`: a case that lacks something fails.
    forbids_skips: bool,
    environment: &'r Environment,
    start: Instant,
    /// In the order in which they came.
    pub records: Vec<Record>,
    /// For each selected case.
    has_record: Vec<bool>,
    summary: Summary,
    /// What fails the run, but belongs to no case.
    problems: Vec<String>,
    set_aside: Vec<SetAside>,
    pub coverage: Option<Arc<Coverage>>,
}

/// To whole microseconds.
fn rounded(seconds: f64) -> f64 {
    (seconds * 1e6).trunc() / 1e6
}

/// Masks the log of a case that has been judged, and keeps the end of a failure's log.
fn with_log(mut record: Record) -> Result<Record> {
    let Some(log) = &record.log else { return Ok(record) };
    if record.attempts > 0 {
        files::mask_file(log)?;
    }
    if record.status.is_failure() {
        record.log_tail = log_tail(log, LINES_KEPT);
    } else if record.status == Status::Xfailed {
        record.log_tail = log_tail(log, LINES_KEPT_IF_EXPECTED);
    }
    Ok(record)
}

impl<'r, 'p> Recorder<'r, 'p> {
    pub fn new(
        selected: &'r Selected<'p>,
        terminal: Terminal,
        store: Option<&'r mut RunStore>,
        dump: Option<Dump>,
        rerun: &'r dyn Fn(&str) -> String,
        forbids_skips: bool,
        environment: &'r Environment,
    ) -> Self {
        let summary = Summary { deselected: selected.deselected.values().sum(), ..Summary::default() };
        Recorder {
            selected,
            terminal,
            store,
            dump,
            rerun,
            forbids_skips,
            environment,
            start: running_time(),
            records: Vec::with_capacity(selected.cases.len()),
            has_record: vec![false; selected.cases.len()],
            summary,
            problems: Vec::new(),
            set_aside: Vec::new(),
            coverage: None,
        }
    }

    /// Whether something has failed the run outside any case.
    pub fn has_problems(&self) -> bool {
        !self.problems.is_empty()
    }

    fn record_skip(&mut self, index: usize) -> Result<()> {
        let case = &self.selected.cases[index];
        let record = match &case.skip {
            Some(skip) if skip.is_missing => self.prevented(case, Obstacle::Missing(skip.reason.clone())),
            _ => Record::of(case),
        };
        self.record(index, record)
    }

    fn prevented(&self, case: &Case<'_>, obstacle: Obstacle) -> Record {
        let policy = Policy { forbids_skips: self.forbids_skips, ..Policy::default() };
        self.judged(Record::of(case), case, outcome_without_attempt(obstacle, &policy), &[])
    }

    /// Fails the run as one that tested nothing, which is said once at its end.
    pub fn note_nothing_ran(&mut self, why: &str) {
        self.problems.push(secrets::mask(&format!("{NOTHING_RAN}: {why}")).into_owned());
    }

    pub fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Started { case } => self.terminal.started(case, self.selected.cases[case].id.as_str()),
            Event::Paused { case } => self.terminal.paused(case),
            Event::Output(bytes) => self.terminal.output(&bytes)?,
            Event::Finished(finished) => self.record_finished(*finished)?,
            Event::Found(found) => {
                let FoundResult { program, id, known, outcome, seconds } = *found;
                let case = &self.selected.cases[program];
                let record = Record { seconds: rounded(seconds), ..Record::found_in(case, &id, known) };
                self.record(program, with_log(self.judged(record, case, outcome, &[]))?)?;
            }
            Event::Stalled { pool } => self.terminal.stalled(pool),
            Event::Status { verb, subject } => self.terminal.status(verb, &subject),
            Event::Skipped { case } => self.record_skip(case)?,
            Event::Recorded { case, record } => self.record(case, *record)?,
            Event::SetAside(device) => {
                let masked = secrets::masked_json(&device).and_then(|masked| serde_json::from_value(masked).ok());
                let device: SetAside = masked.unwrap_or(device);
                self.terminal.report(&Diagnostic::warning(device.describe()))?;
                self.set_aside.push(device);
            }
            Event::Diagnostic(diagnostic) => {
                if diagnostic.severity == Severity::Error {
                    self.problems.push(secrets::mask(&diagnostic.to_string()).into_owned());
                }
                self.terminal.report(&diagnostic)?;
            }
            Event::Tick => self.terminal.tick(&self.summary).and(self.with_store(RunStore::flush))?,
        }
        Ok(())
    }

    fn with_store(&mut self, write: impl FnOnce(&mut RunStore) -> Result<()>) -> Result<()> {
        self.store.as_deref_mut().map_or(Ok(()), write)
    }

    /// `place` is among the records.
    pub fn note_smallest(&mut self, place: usize, smallest: Smallest) {
        let record = Record { smallest: Some(Box::new(smallest)), ..self.records[place].clone() }.masked();
        if let (Some(store), Some(smallest)) = (&mut self.store, &record.smallest) {
            store.smallest.insert(record.id.clone(), smallest.clone());
        }
        self.records[place] = record;
    }

    fn record_finished(&mut self, finished: Finished) -> Result<()> {
        let Finished { case, outcome, started, duration, worker, devices, is_on_host, dir, commands, recoveries } =
            finished;
        let microseconds = |duration: std::time::Duration| rounded(duration.as_secs_f64());
        let outage = |Recovery { device, why, was_reset, is_back, started, duration }| {
            let start = microseconds(started.duration_since(self.start));
            Outage { device, why, was_reset, is_back, start, seconds: microseconds(duration) }
        };
        let record = Record {
            seconds: microseconds(duration),
            dir,
            ran: Some(Box::new(Placement {
                start: microseconds(started.duration_since(self.start)),
                shard: self.selected.share.as_ref().map(|share| share.shard.index),
                worker,
                devices,
                on_host: is_on_host,
                outages: recoveries.into_iter().map(outage).collect(),
            })),
            ..Record::of(&self.selected.cases[case])
        };
        self.record(case, with_log(self.judged(record, &self.selected.cases[case], outcome, &commands))?)
    }

    /// `record` is that of `case`, or of a case that was found in its output.
    fn judged(&self, record: Record, case: &Case<'_>, outcome: Outcome, commands: &[Vec<String>]) -> Record {
        let Outcome {
            verdict,
            attempts,
            log,
            notes,
            bundles,
            cause,
            stacks,
            ended,
            unrecordable,
            rate,
            has_kept_log: _,
        } = outcome;
        let Stacks { stack, threads, remark } = stacks.map(|stacks| *stacks).unwrap_or_default();
        let record = Record { stack, threads, stack_remark: remark, ..record };
        let place = &case.test.name.span;
        let mentions = || case.test.recipe.mentions.iter().chain(case.target.iter().flat_map(|it| &it.mentions));
        let variables = || mentioned_variables(mentions(), self.environment);
        let repeat = (verdict.status.is_failure() || verdict.status == Status::Xfailed).then(|| Repeat {
            file: place.source.path.clone(),
            line: place.line(),
            steps: commands.iter().map(|words| shown_line(words, &variables())).collect(),
            command: (self.rerun)(&record.id),
        });
        Record {
            repeat: repeat.map(Box::new),
            attempts,
            log,
            notes,
            bundles,
            cause,
            ended,
            unrecordable,
            rate,
            ..record.with(verdict)
        }
    }

    fn record(&mut self, index: usize, record: Record) -> Result<()> {
        let record = record.masked();
        self.terminal.finished(index, &record);
        self.keep(index, record)
    }

    fn keep(&mut self, index: usize, record: Record) -> Result<()> {
        self.summary.count(record.status);
        self.summary.cached += usize::from(record.cached);
        self.has_record[index] |= record.found_in.is_none();
        let stored = self.with_store(|store| store.append(&record));
        let stored = stored.and_then(|()| self.dump.as_mut().map_or(Ok(()), |it| it.append(&record)));
        self.records.push(record);
        stored
    }

    /// Cases that never ran are skipped with `why_stopped`. The totals are printed even if they cannot be stored.
    pub fn finish(mut self, why_stopped: &str, setting: Setting, json: bool) -> Result<Results> {
        let unrun: Vec<usize> = (0..self.has_record.len()).filter(|&index| !self.has_record[index]).collect();
        let mut stored = Ok(());
        for &index in &unrun {
            let record = self.prevented(&self.selected.cases[index], Obstacle::RunStopped(why_stopped.to_owned()));
            stored = stored.and(self.keep(index, record.masked()));
        }
        let mut records = self.records;
        sort_as_planned(&mut records, self.selected.cases.iter().map(|case| case.id.as_str()));
        let mut remarks = vec![format!("in {:.2}s", running_time().duration_since(self.start).as_secs_f64())];
        if !unrun.is_empty() {
            remarks.push(format!("{} not run: {why_stopped}", unrun.len()));
        }
        if self.summary.cached > 0 {
            remarks.push(format!("{} unchanged", self.summary.cached));
        }
        if !self.problems.iter().all(|problem| says_nothing_ran(problem)) {
            remarks.push("an error outside any case fails the run".to_owned());
        }
        remarks.extend(self.set_aside.iter().map(|it| format!("{} was set aside", it.device)));
        remarks.extend(describe_deselected(&self.selected.deselected));
        if interrupt::requested() || !unrun.is_empty() && self.summary.failed == 0 {
            self.problems.push(format!("{INCOMPLETE}: {why_stopped}"));
            self.terminal.update_command = None;
        }
        let (problems, set_aside, coverage) = (self.problems, self.set_aside, self.coverage);
        let mut results = Results { records, problems, set_aside, setting, coverage };
        if self.selected.is_empty_by_mistake && results.problems.is_empty() && !results.setting.allows_no_tests {
            results.problems.push(format!("{NOTHING_RAN}: no test has a case for this selection"));
        }
        results.require_tests();
        self.terminal.finish(&results, &self.summary, &remarks)?;
        if json {
            console::out_masked_json(&Document {
                format: RESULTS_FORMAT,
                cases: &results.records,
                summary: &self.summary,
                deselected: &self.selected.deselected,
                problems: &results.problems,
                set_aside: &results.set_aside,
                coverage: results.coverage.as_deref().map(Coverage::summary),
                setting: &results.setting,
            })?;
        }
        stored.and(self.store.map_or(Ok(()), |store| store.finish(&results.problems, &results.set_aside)))?;
        let ending: Vec<String> =
            results.set_aside.iter().map(SetAside::describe).chain([last_line(&self.summary)]).collect();
        self.dump.map(|dump| dump.finish(&ending.join("\n"))).transpose()?;
        Ok(results)
    }
}

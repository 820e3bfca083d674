//! Turns a run's events into records, and hands each to the terminal, the store and the dump.

use std::time::Instant;

use xtask_base::{Diagnostic, Environment, Result, Severity, files, secrets, shown_line};
use xtask_check::{Obstacle, Outcome, Policy, Status, outcome_without_attempt};
use xtask_model::{
    Case, Document, Event, Finished, INCOMPLETE, NOTHING_RAN, Outage, Placement, RESULTS_FORMAT, Record, Recovery,
    Repeat, Results, RunStore, SetAside, Setting, Summary, mentioned_variables,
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
    store: &'r mut RunStore,
    dump: Option<Dump>,
    /// The command that runs one case again, given its id.
    rerun: &'r dyn Fn(&str) -> String,
    /// `--no-skips`: a case that lacks something fails.
    forbids_skips: bool,
    environment: &'r Environment,
    start: Instant,
    records: Vec<Option<Record>>,
    summary: Summary,
    /// What fails the run, but belongs to no case.
    problems: Vec<String>,
    set_aside: Vec<SetAside>,
}

impl<'r, 'p> Recorder<'r, 'p> {
    pub fn new(
        selected: &'r Selected<'p>,
        terminal: Terminal,
        store: &'r mut RunStore,
        dump: Option<Dump>,
        rerun: &'r dyn Fn(&str) -> String,
        forbids_skips: bool,
        environment: &'r Environment,
    ) -> Self {
        let summary = Summary { deselected: selected.deselected.values().sum(), ..Summary::default() };
        let records = vec![None; selected.cases.len()];
        Recorder {
            selected,
            terminal,
            store,
            dump,
            rerun,
            forbids_skips,
            environment,
            start: running_time(),
            records,
            summary,
            problems: Vec::new(),
            set_aside: Vec::new(),
        }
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
        self.judged(case, outcome_without_attempt(obstacle, &policy), &[])
    }

    pub fn skipped_ids(&self) -> impl Iterator<Item = &str> {
        self.records.iter().flatten().filter(|record| record.status == Status::Skipped).map(|record| record.id.as_str())
    }

    pub fn has_used_bundle(&self, backend: &str) -> bool {
        self.records.iter().flatten().any(|record| record.bundles.iter().any(|used| used == backend))
    }

    pub fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Started { case } => self.terminal.started(case, self.selected.cases[case].id.as_str()),
            Event::Paused { case } => self.terminal.paused(case),
            Event::Output(bytes) => self.terminal.output(&bytes)?,
            Event::Finished(finished) => self.record_finished(*finished)?,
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
            Event::Tick => self.terminal.tick(&self.summary).and(self.store.flush())?,
        }
        Ok(())
    }

    fn record_finished(&mut self, finished: Finished) -> Result<()> {
        let Finished { case, outcome, started, duration, worker, devices, is_on_host, dir, commands, recoveries } =
            finished;
        let microseconds = |duration: std::time::Duration| duration.as_micros() as f64 / 1e6;
        let outage = |Recovery { device, why, was_reset, is_back, started, duration }| {
            let start = microseconds(started.duration_since(self.start));
            Outage { device, why, was_reset, is_back, start, seconds: microseconds(duration) }
        };
        // The case has been judged, so nothing needs its raw log any more.
        if let Some(log) = &outcome.log
            && outcome.attempts > 0
        {
            files::mask_file(log)?;
        }
        let log_tail = match (&outcome.log, outcome.verdict.status) {
            (Some(log), status) if status.is_failure() => log_tail(log, LINES_KEPT),
            (Some(log), Status::Xfailed) => log_tail(log, LINES_KEPT_IF_EXPECTED),
            _ => Vec::new(),
        };
        let record = Record {
            seconds: microseconds(duration),
            log_tail,
            dir,
            ran: Some(Placement {
                start: microseconds(started.duration_since(self.start)),
                shard: self.selected.share.as_ref().map(|share| share.shard.index),
                worker,
                devices,
                on_host: is_on_host,
                outages: recoveries.into_iter().map(outage).collect(),
            }),
            ..self.judged(&self.selected.cases[case], outcome, &commands)
        };
        self.record(case, record)
    }

    fn judged(&self, case: &Case<'_>, outcome: Outcome, commands: &[Vec<String>]) -> Record {
        let Outcome { verdict, attempts, log, notes, bundles, cause, ended, unrecordable } = outcome;
        let place = &case.test.name.span;
        let mentions = || case.test.recipe.mentions.iter().chain(case.target.iter().flat_map(|it| &it.mentions));
        let variables = || mentioned_variables(mentions(), self.environment);
        let repeat = (verdict.status.is_failure() || verdict.status == Status::Xfailed).then(|| Repeat {
            file: place.source.path.clone(),
            line: place.line(),
            steps: commands.iter().map(|words| shown_line(words, &variables())).collect(),
            command: (self.rerun)(case.id.as_str()),
        });
        Record { repeat, attempts, log, notes, bundles, cause, ended, unrecordable, ..Record::of(case).with(verdict) }
    }

    fn record(&mut self, index: usize, record: Record) -> Result<()> {
        let record = record.masked();
        self.terminal.finished(index, &record);
        self.keep(index, record)
    }

    fn keep(&mut self, index: usize, record: Record) -> Result<()> {
        self.summary.count(record.status);
        self.summary.cached += usize::from(record.cached);
        let record = self.records[index].insert(record);
        self.store.append(record)?;
        if let Some(dump) = &mut self.dump {
            dump.append(record)?;
        }
        Ok(())
    }

    /// Cases that never ran are skipped with `why_stopped`. The totals are printed even if they cannot be stored.
    pub fn finish(mut self, why_stopped: &str, setting: Setting, json: bool) -> Result<Results> {
        let unrun: Vec<usize> = (0..self.records.len()).filter(|&index| self.records[index].is_none()).collect();
        let mut stored = Ok(());
        for &index in &unrun {
            let record = self.prevented(&self.selected.cases[index], Obstacle::RunStopped(why_stopped.to_owned()));
            stored = stored.and(self.keep(index, record.masked()));
        }
        let records: Vec<Record> = self.records.into_iter().flatten().collect();
        let mut remarks = vec![format!("in {:.2}s", running_time().duration_since(self.start).as_secs_f64())];
        if !unrun.is_empty() {
            remarks.push(format!("{} not run: {why_stopped}", unrun.len()));
        }
        if self.summary.cached > 0 {
            remarks.push(format!("{} unchanged", self.summary.cached));
        }
        if !self.problems.is_empty() {
            remarks.push("an error outside any case fails the run".to_owned());
        }
        remarks.extend(self.set_aside.iter().map(|it| format!("{} was set aside", it.device)));
        remarks.extend(describe_deselected(&self.selected.deselected));
        if interrupt::requested() || !unrun.is_empty() && self.summary.failed == 0 {
            self.problems.push(format!("{INCOMPLETE}: {why_stopped}"));
            self.terminal.update_command = None;
        }
        let mut results = Results { records, problems: self.problems, set_aside: self.set_aside, setting };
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
                setting: &results.setting,
            })?;
        }
        stored.and(self.store.finish(&results.problems, &results.set_aside))?;
        let ending: Vec<String> =
            results.set_aside.iter().map(SetAside::describe).chain([last_line(&self.summary)]).collect();
        self.dump.map(|dump| dump.finish(&ending.join("\n"))).transpose()?;
        Ok(results)
    }
}

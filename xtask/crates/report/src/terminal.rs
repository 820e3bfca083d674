//! A run as a person watches it: a line for each case that runs, and a live bar when stderr is a terminal.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use xtask_base::secrets::StreamMasker;
use xtask_base::{Diagnostic, Result, abridged, printable};
use xtask_check::Status;
use xtask_compare::closest_call;
use xtask_model::{INCOMPLETE, NOTHING_RAN, Record, Results, Summary, says_nothing_ran};
use xtask_process::{interrupt, running_time};

use crate::causes::Causes;
use crate::console::{self, BAD, DIM, GOOD, NOTICE, labelled};
use crate::coverage;
use crate::failure::{render_failure, render_smallest};
use crate::listing::describe_affected_by;
use crate::recap::{label, recap};

/// A running case is named after this long, and again each time its time doubles.
const SLOW: Duration = Duration::from_secs(10);
/// In characters, on the line of a case that failed as known.
const LONGEST_KNOWN_REASON: usize = 120;

/// So many found cases that do not fail get a line in one run. The line of their program counts them all.
const MOST_FOUND_SHOWN: usize = 100;

struct Running {
    id: String,
    since: Instant,
    slow_after: Duration,
}

/// Where what cases print goes.
#[derive(Clone, Copy, PartialEq)]
pub enum CaseOutput {
    Logged,
    /// `--no-capture`: we copy it to the screen.
    Echoed,
    /// `--debug`: the case has the terminal, so any line of ours would land in the middle of its own.
    Direct,
}

pub struct Terminal {
    /// Under `--json`, stdout is taken.
    uses_stdout: bool,
    case_output: CaseOutput,
    bar: ProgressBar,
    pending: String,
    /// For what cases print under `--no-capture`.
    masker: StreamMasker,
    running: BTreeMap<usize, Running>,
    stalled_pool: Option<String>,
    is_stopping: bool,
    causes: Causes,
    /// By a program's id.
    found: BTreeMap<String, Summary>,
    found_shown: usize,
    /// What updates the known results from this run, if the project has any.
    pub update_command: Option<String>,
}

pub fn last_line(summary: &Summary) -> String {
    format!("{} passed, {} failed, {} skipped", summary.passed, summary.failed, summary.skipped)
}

impl Terminal {
    pub fn new(cases: usize, json: bool, case_output: CaseOutput) -> Terminal {
        let bar =
            if case_output == CaseOutput::Logged { ProgressBar::new(cases as u64) } else { ProgressBar::hidden() };
        if let Ok(style) = ProgressStyle::with_template("    Running [{elapsed:>8}] [{bar:20}] {pos}/{len} {wide_msg}")
        {
            bar.set_style(style.progress_chars("=> "));
        }
        Terminal {
            uses_stdout: !json,
            case_output,
            bar,
            pending: String::new(),
            masker: StreamMasker::default(),
            running: BTreeMap::new(),
            stalled_pool: None,
            is_stopping: false,
            causes: Causes::default(),
            found: BTreeMap::new(),
            found_shown: 0,
            update_command: None,
        }
    }

    pub fn started(&mut self, case: usize, id: &str) {
        match self.case_output {
            CaseOutput::Logged => {}
            CaseOutput::Echoed => self.pending += &labelled(GOOD, "START", id),
            CaseOutput::Direct => return,
        }
        self.running.insert(case, Running { id: id.to_owned(), since: running_time(), slow_after: SLOW });
    }

    pub fn paused(&mut self, case: usize) {
        self.running.remove(&case);
    }

    pub fn output(&mut self, bytes: &[u8]) -> Result<()> {
        self.flush()?;
        let bytes = &self.masker.push(bytes);
        if self.uses_stdout {
            return console::out_raw(bytes);
        }
        console::err_raw(bytes);
        Ok(())
    }

    pub fn finished(&mut self, case: usize, record: &Record) {
        match &record.found_in {
            Some(program) if !self.count_found(program, record) => return,
            Some(_) => {}
            None => {
                self.running.remove(&case);
                self.bar.inc(1);
            }
        }
        if self.case_output == CaseOutput::Echoed {
            self.pending += &String::from_utf8_lossy(&self.masker.finish());
        }
        // Skips are counted at the end, but a case whose output is on the screen needs its last word.
        let was_watched = record.attempts > 0 && self.case_output != CaseOutput::Logged;
        if record.status == Status::Skipped && record.notes.is_empty() && !was_watched {
            return;
        }
        let (style, label) = label(record.status);
        let time = if record.attempts > 0 {
            &format!("{:7.3}s", record.seconds)
        } else if record.cached {
            "cached"
        } else {
            ""
        };
        let (mut remark, is_shown_in_full) = self.remark_on(record);
        if let Some(found) = self.found.remove(&record.id) {
            remark = Some(format!("{}its cases: {}", remark.map_or(String::new(), |it| it + "; "), last_line(&found)));
        }
        let reason = remark.map_or(String::new(), |it| format!(" {DIM}({}){DIM:#}", printable(it.replace('\n', " "))));
        self.pending += &format!("{style}{label:>11}{style:#} [{time:>8}] {}{reason}\n", printable(&record.id));
        // The findings of a failure that is shown in full have its metrics' figures.
        for (name, metric) in record.metrics.iter().filter(|(_, metric)| metric.passed || !is_shown_in_full) {
            self.pending += &labelled(DIM, "metric", &format!("{name} {}", metric.describe()));
        }
        if let (Some(reasons), None) = (describe_affected_by(&record.affected_by), &record.found_in) {
            self.pending += &labelled(DIM, "because", &reasons);
        }
        for note in &record.notes {
            self.pending += &labelled(NOTICE, "note", note);
        }
        if is_shown_in_full {
            self.pending += &render_failure(record, self.case_output == CaseOutput::Logged);
        }
    }

    /// Returns whether the found case gets a line.
    fn count_found(&mut self, program: &str, record: &Record) -> bool {
        match self.found.get_mut(program) {
            Some(summary) => summary.count(record.status),
            None => self.found.entry(program.to_owned()).or_default().count(record.status),
        }
        if record.status.is_failure() || record.status == Status::Flaky {
            return true;
        } else if record.status == Status::Skipped || record.cached {
            return false;
        }
        self.found_shown += 1;
        if self.found_shown == MOST_FOUND_SHOWN + 1 {
            self.pending += &labelled(DIM, "", "further cases that pass within a program are only counted");
        }
        self.found_shown <= MOST_FOUND_SHOWN
    }

    /// What follows a case's id, and whether it is the first failure of its cause.
    fn remark_on(&mut self, record: &Record) -> (Option<String>, bool) {
        if record.ended.is_some() {
            let first_line = record.reason.iter().flat_map(|reason| reason.lines()).next();
            return (first_line.map(|line| abridged(line, LONGEST_KNOWN_REASON)), false);
        } else if !record.status.is_failure() {
            return (record.reason.clone().or_else(|| closest_call(&record.tensors)), false);
        }
        let cause = self.causes.add(record);
        if cause.count == 1 {
            return (None, true);
        }
        let shared = cause.example.rmatch_indices("::").find(|(at, _)| record.id.starts_with(&cause.example[..at + 2]));
        (Some(format!("same cause as {}", &cause.example[shared.map_or(0, |(at, _)| at + 2)..])), false)
    }

    pub fn status(&self, verb: &str, subject: &str) {
        self.bar.suspend(|| console::status(verb, subject));
    }

    pub fn stalled(&mut self, pool: String) {
        if self.stalled_pool.as_ref() != Some(&pool) {
            self.bar.suspend(|| {
                console::status("Waiting", format!("for a device of the pool {pool}, which another run holds"))
            });
            self.stalled_pool = Some(pool);
        }
    }

    pub fn report(&mut self, diagnostic: &Diagnostic) -> Result<()> {
        self.flush()?;
        self.bar.suspend(|| console::report(diagnostic));
        Ok(())
    }

    pub fn tick(&mut self, summary: &Summary) -> Result<()> {
        self.flush()?;
        if !self.is_stopping && interrupt::repeated().is_some() {
            self.is_stopping = true;
            self.status("Stopping", "cases and fixtures; Ctrl-C again gives their teardowns up");
        }
        let is_slow = |running: &&mut Running| running_time().duration_since(running.since) >= running.slow_after;
        for running in self.running.values_mut().filter(is_slow) {
            let subject = format!("[>{:6}s] {}", running.slow_after.as_secs(), running.id);
            self.bar.suspend(|| console::err(labelled(NOTICE, "SLOW", &subject)));
            running.slow_after *= 2;
        }
        if !self.bar.is_hidden() {
            let failed = if summary.failed > 0 { format!("{} failed; ", summary.failed) } else { String::new() };
            let ids: Vec<&str> = self.running.values().map(|running| running.id.as_str()).collect();
            self.bar.set_message(failed + &printable(ids.join(", ")));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let text = std::mem::take(&mut self.pending);
        match (text.is_empty(), self.uses_stdout) {
            (true, _) => Ok(()),
            (false, true) => self.bar.suspend(|| console::out(text)),
            (false, false) => {
                self.bar.suspend(|| console::err(text));
                Ok(())
            }
        }
    }

    pub fn finish(&mut self, results: &Results, summary: &Summary, remarks: &[String]) -> Result<()> {
        self.bar.finish_and_clear();
        if let Some(problem) = results.problems.iter().find(|problem| says_nothing_ran(problem)) {
            self.report(&Diagnostic::error(problem).help("if that is as it should be, pass --no-tests=pass"))?;
        } else if results.has_only_skips() && !results.problems.iter().any(|problem| problem.contains(INCOMPLETE)) {
            self.report(&Diagnostic::warning(format!("{NOTHING_RAN}: every selected case was skipped")))?;
        }
        self.pending += &format!("{DIM}{}{DIM:#}\n", "-".repeat(11));
        self.pending += &recap(results, &self.causes, self.update_command.as_deref());
        for record in &results.records {
            self.pending.extend(record.smallest.as_ref().map(|smallest| render_smallest(&record.id, smallest)));
        }
        self.pending.extend(results.coverage.as_deref().map(coverage::render));
        self.pending += &labelled(GOOD, "Finished", &remarks.join("; "));
        let style = if results.is_success() { GOOD } else { BAD };
        self.pending += &format!("{style}{}{style:#}\n", last_line(summary));
        self.flush()
    }
}

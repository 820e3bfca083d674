//! After a run: shrinks one drawn failure for each cause. Each trial is a small run of its own, of which nothing is
//! stored but the smallest case, so no trial can change a verdict.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use xtask_base::{Diagnostic, Error, Exit, Result, Severity, files};
use xtask_model::{
    BASE_VARIABLE, Case, Discoveries, Discovery, Draw, DrawnPoint, Event, Executor, Record, Smallest, Suites,
    is_id_below, scaled_timeout,
};
use xtask_plan::{Planner, Selected, Selection, Selector, rows_at, shrink, size_of};
use xtask_process::{interrupt, running_time};
use xtask_report::{CaseOutput, Recorder, Terminal, console, have_same_cause};
use xtask_run::{Listings, Local, RunSettings, Surroundings};

use crate::request::TestRequest;

const MOST_CAUSES: usize = 10;
/// For all causes together, before `--timeout-scale`. Each trial of a hang takes its whole timeout.
const MOST_SECONDS: f64 = 600.0;

/// What a run was made from.
#[derive(Clone, Copy)]
pub struct RunParts<'r> {
    pub request: &'r TestRequest,
    pub planner: &'r Planner<'r>,
    pub selected: &'r Selected<'r>,
    pub surroundings: &'r dyn Fn() -> Surroundings,
    pub suites: &'r Suites,
    pub listings: &'r Listings<'r>,
}

/// The drawn cases of one test that have failed with one cause.
struct Failure<'r> {
    case: &'r Case<'r>,
    draw: &'r Draw,
    /// The place among the run's records of the first, which `case` is the case of.
    first: usize,
    id_before_row: String,
    /// The smallest of those that differ from the first only in their rows, and its record.
    point: DrawnPoint,
    record: Record,
}

pub fn shrink_failures(parts: &RunParts<'_>, recorder: &mut Recorder<'_, '_>) -> Result<()> {
    let request = parts.request;
    // Trials would add their cases to a collated tree.
    let is_collating = parts.planner.facts.environment().get_path(BASE_VARIABLE).is_some();
    let is_elsewhere = request.slurm.is_some() || request.output.is_slurm_task;
    if request.shrink_runs == 0 || request.case_output() != CaseOutput::Logged || is_collating || is_elsewhere {
        return Ok(());
    }
    let deadline = running_time() + scaled_timeout(MOST_SECONDS, request.plan.timeout_scale.max(1.0));
    let mut request = request.clone();
    request.shrink_runs = 0;
    request.plan.bless = None;
    let RunSettings { jobs, log_limit, forbids_skips, .. } = request.run;
    request.run = RunSettings { jobs, log_limit, forbids_skips, is_trial: true, ..RunSettings::default() };

    for (number, failure) in failures(parts.selected, &recorder.records).into_iter().enumerate() {
        if interrupt::requested() {
            break;
        }
        if number == MOST_CAUSES || running_time() > deadline {
            let message = format!("shrinking has stopped after {number} cause(s)");
            let warning = Diagnostic::warning(message).help("to shrink another failure, run its `rerun` command");
            return recorder.handle(Event::Diagnostic(warning));
        }
        let subject = format!("{}, in at most {} runs", failure.record.id, parts.request.shrink_runs);
        recorder.handle(Event::Status { verb: "Shrinking", subject })?;
        let (best, folder, caveat) = (failure.record.clone(), None, None);
        let trials =
            Trials { parts, request: &request, failure: &failure, number, deadline, runs: 0, best, folder, caveat };
        recorder.note_smallest(failure.first, trials.find_smallest());
    }
    Ok(())
}

/// In plan order. A known or expected failure has another status, and an error says nothing about its row.
fn failures<'r>(selected: &'r Selected<'r>, records: &[Record]) -> Vec<Failure<'r>> {
    let mut failed: HashMap<&str, Vec<usize>> = HashMap::new();
    for (place, record) in records.iter().enumerate().filter(|(_, record)| record.status.can_be_known_failure()) {
        failed.entry(record.found_in.as_deref().unwrap_or(&record.id)).or_default().push(place);
    }
    let mut failures: Vec<Failure<'r>> = Vec::new();
    // An existing suite would have to be listed anew for each trial.
    for case in selected.cases.iter().filter(|case| case.native().is_none()) {
        let (Some(places), Some(draw)) = (failed.get(case.id.as_str()), case.test.draw()) else { continue };
        let Some(id_before_row) = case.id_before_row() else { continue };
        let is_written = case.row.is_some_and(|row| row.span.range() != draw.span.range());
        let (false, Some(point)) = (is_written, draw.parse(&case.id.as_str()[id_before_row.len()..])) else { continue };
        for &place in places {
            let (record, point, id_before_row) = (records[place].clone(), point.clone(), id_before_row.clone());
            let is_alike = |other: &Failure<'_>| {
                other.case.id.test_prefix() == case.id.test_prefix() && have_same_cause(&other.record, &record)
            };
            match failures.iter().position(is_alike) {
                Some(index) => {
                    let other = &mut failures[index];
                    if other.id_before_row == id_before_row && size_of(draw, &point) < size_of(draw, &other.point) {
                        (other.point, other.record) = (point, record);
                    }
                }
                // One more than are shrunk, to know that some were left.
                None if failures.len() <= MOST_CAUSES => {
                    failures.push(Failure { case, draw, first: place, id_before_row, point, record });
                }
                None => {}
            }
        }
    }
    failures
}

/// The runs that shrink one failure.
struct Trials<'t> {
    parts: &'t RunParts<'t>,
    /// The run's request, as it is for a trial.
    request: &'t TestRequest,
    failure: &'t Failure<'t>,
    number: usize,
    deadline: Instant,
    runs: u32,
    /// The latest record with the failure's cause, and its trial's folder.
    best: Record,
    folder: Option<PathBuf>,
    caveat: Option<String>,
}

impl Trials<'_> {
    fn find_smallest(mut self) -> Smallest {
        const FLAKY: &str = "it did not fail in the same way when it ran again, so it may be flaky";
        let Failure { draw, point: start, .. } = self.failure;
        let mut point = start.clone();
        let mut fails_again = self.fails(start);
        if fails_again == Some(true) {
            point = shrink(draw, point, &mut |point| self.fails(point));
            if point != *start && self.caveat.is_none() {
                fails_again = self.fails(&point);
            }
        }
        let caveat = if fails_again == Some(false) { Some(FLAKY.to_owned()) } else { self.caveat };
        let Record { id, params, log, .. } = self.best;
        let (row, command) = (draw.written_row(&point), self.request.rerun_command(&id));
        Smallest { id, params, row, command, log, runs: self.runs, caveat }
    }

    /// Whether the case at `point` fails with the failure's cause. None if there are to be no more trials.
    fn fails(&mut self, point: &DrawnPoint) -> Option<bool> {
        let tried = if self.runs == self.parts.request.shrink_runs {
            Err(Error::usage("--shrink-runs was reached"))
        } else if running_time() > self.deadline {
            Err(Error::usage("its time was up"))
        } else {
            self.try_point(point)
        };
        tried.inspect_err(|why| self.caveat = Some(format!("shrinking stopped early: {why}"))).ok()
    }

    fn try_point(&mut self, point: &DrawnPoint) -> Result<bool> {
        interrupt::check()?;
        self.runs += 1;
        let folder = self.parts.planner.run_dir.join(format!("shrink-{}-{}", self.number + 1, self.runs));
        files::create_dir(&folder)?;
        let records = self.run(point, folder.clone())?;
        interrupt::check()?;
        let alike = records.into_iter().find(|record| have_same_cause(&self.failure.record, record));
        // Only the smallest case keeps its log and its files. Any that stay behind go with the run's folder.
        let unwanted = if alike.is_some() { self.folder.replace(folder) } else { Some(folder) };
        let _ = unwanted.map(|folder| files::remove(&folder));
        Ok(alike.map(|record| self.best = record).is_some())
    }

    /// Runs the case at `point`, after any reference. Returns its record and those of its found cases, if it ran.
    fn run(&self, point: &DrawnPoint, run_dir: PathBuf) -> Result<Vec<Record>> {
        let (RunParts { planner, surroundings, suites, listings, .. }, request) = (*self.parts, self.request);
        let Failure { case, draw, id_before_row, .. } = self.failure;
        let (test, id) = (case.id.test_prefix(), format!("{id_before_row}{}]", draw.row(point).id.unwrap_or_default()));
        let mut discoveries = Discoveries::new();
        for (key, listed) in &listings.discoveries {
            if matches!(listed, Discovery::Rows(_)) && is_id_below(key, &test) {
                discoveries.insert(key.clone(), Discovery::Rows(rows_at(case.test, draw, std::slice::from_ref(point))));
            }
        }
        // The run's filters, -E and --target chose among the drawn cases. They may well leave a trial out.
        let Selection { tiers, test_level, problem_level, bundled, .. } = request.selection.clone();
        let targets = Vec::from_iter(case.target.map(|target| target.name.value.clone()));
        let (filters, rest) = (vec![id.clone()], Selection::default());
        let selection = &Selection { filters, exact: true, tiers, test_level, problem_level, bundled, targets, ..rest };
        let Planner { manifest, known, facts, .. } = *planner;
        let selector = Selector { manifest, suites, known, discoveries: &discoveries, selection, facts };
        let mut selected = match selector.select() {
            // A [[test.case]] has taken this row off the target.
            Err(error) if error.exit == Exit::NoCases => return Ok(Vec::new()),
            selected => selected?,
        };
        selected.cases.retain(|case| case.id.test_prefix() == test);

        let planner = Planner { selection, settings: &request.plan, run_dir, ..*planner };
        let local = Local::new(&planner, &selected, listings, &request.run, surroundings(), &console::Console)?;
        // It is given no `Tick`, so it prints nothing.
        let terminal = Terminal::new(0, true, CaseOutput::Direct);
        let rerun = |id: &str| request.rerun_command(id);
        let mut recorder = Recorder::new(&selected, terminal, None, None, &rerun, false, facts.environment());
        let mut trouble = None;
        local.run(&mut |event| {
            match event {
                Event::Finished(_) | Event::Found(_) => recorder.handle(event)?,
                Event::SetAside(device) => trouble = Some(device.describe()),
                Event::Diagnostic(error) if error.severity == Severity::Error => trouble = Some(error.to_string()),
                _ => {}
            }
            Ok(())
        })?;
        if let Some(trouble) = trouble {
            return Err(Error::usage(format!("at {id}, {trouble}")));
        }
        recorder.records.retain(|record| *record.found_in.as_ref().unwrap_or(&record.id) == id);
        Ok(recorder.records)
    }
}

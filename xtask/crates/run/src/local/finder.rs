//! Listens to the reader of a program with `cases_from`: names each case, writes its log and examines it.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use xtask_base::{IoContext, Result, abridged, files, printable, secrets};
use xtask_check::{CaseEnd, Expectation, LastWords, Status, Tally, search};
use xtask_model::{Account, Found, FoundJob, Heard};
use xtask_plan::FoundPlan;
use xtask_process::{End, running_time};

use super::evidence::own_folders;
use super::found_cases::{Examined, FoundCases};
use super::open_case::OpenCase;
use super::run::Run;
use crate::printed_files::unpack;
use crate::reading::{Listener, Order, Output, Reading};
use crate::site::{Remains, Site, Trip};

const MOST_FOUND: usize = 1_000_000;
/// In characters.
const LONGEST_NAME: usize = 1000;
const LONGEST_REASON: usize = 10_000;

struct Finder<'f, 'p> {
    run: &'f Run<'p>,
    program: &'f OpenCase<'p>,
    cases: &'f mut FoundCases,
    /// None if all found cases are wanted.
    filters: Option<Vec<&'f str>>,
    /// How often each name has come.
    names: HashMap<String, usize>,
    latest: Option<(String, Instant)>,
    started: Instant,
    tally: Tally,
    failures: usize,
    /// Of the cases that the filters want.
    wanted: usize,
    skipped: usize,
    account: Account,
}

/// Runs a program once. In the end that this returns, an exit code which failed cases explain is 0.
pub fn run_program<'p>(
    run: &Run<'p>,
    program: &OpenCase<'p>,
    job: &FoundJob,
    cases: &mut FoundCases,
    site: &dyn Site,
    trip: Trip<'_>,
) -> Result<(End, Remains, Tally)> {
    cases.attempt += 1;
    let (filters, started) = (run.planner.selection.filters_within(program.case), running_time());
    let (names, latest, tally, account) = Default::default();
    let mut finder = Finder {
        run,
        program,
        cases,
        filters,
        names,
        latest,
        started,
        tally,
        failures: 0,
        wanted: 0,
        skipped: 0,
        account,
    };
    let mut reader = xtask_readers::reader_for(&job.format);
    let reading = Reading::new(trip.log, &mut *reader, &mut finder, run.context.supervision.logging.echo)?;
    let mut reading = reading.ending_at(&program.job.expectation.endings);
    let (end, remains) = site.run(&trip, Some(&mut reading))?;
    let (mut end, output) = reading.finish(end)?;
    if finder.tally.results > MOST_FOUND {
        end = End::NotStarted(format!("it has more results than the limit of {MOST_FOUND}"));
    } else if let End::Exited(code) = end
        && finder.failures > 0
        && (code == 1
            || job.exit.accepts(code)
            || [finder.failures, finder.account.failures].iter().any(|it| is_count(code, *it)))
        // The failures may be an earlier step's, and a sanitizer exits with 1 too.
        && trip.process.steps.len() == 1
        && search(std::slice::from_ref(&job.sanitizer_report), trip.log)?.is_none()
    {
        end = End::Exited(0);
    }
    let tally = finder.finish(&end, &output)?;
    Ok((end, remains, tally))
}

/// An exit code has eight bits. Programs let a larger count wrap, or cap it.
fn is_count(code: i32, count: usize) -> bool {
    [count % 256, count.min(255), count.min(254)].contains(&(code as usize))
}

impl Listener for Finder<'_, '_> {
    fn hear(&mut self, heard: Heard, output: &Output) -> Result<Order> {
        match heard {
            Heard::Found(mut found) => {
                self.tally.results += 1;
                if self.tally.results > MOST_FOUND {
                    return Ok(Order::Stop);
                }
                self.failures += usize::from(found.status == Status::Failed);
                let reason = std::mem::take(&mut found.reason);
                let reason = if reason.len() > LONGEST_REASON {
                    abridged(&secrets::mask(&reason), LONGEST_REASON)
                } else {
                    reason
                };
                self.take(&found, CaseEnd::Reported(found.status, reason), output)?;
            }
            Heard::Done(account) => self.account = account,
            _ => {}
        }
        Ok(Order::GoOn)
    }
}

impl Finder<'_, '_> {
    fn take(&mut self, found: &Found, mut end: CaseEnd, output: &Output) -> Result<()> {
        let (run, program, name, now) = (self.run, self.program, self.unique_name(&found.name), running_time());
        let mut plan = run.planner.found_case(program.case, &program.slots, &name, &found.figures)?;
        let since = self.latest.replace((name, now)).map_or(self.started, |(_, time)| time);
        let has_passed = matches!(end, CaseEnd::Reported(Status::Passed, _));
        self.tally.passes += usize::from(has_passed);
        let is_wanted =
            |filters: &Vec<&str>| filters.iter().any(|it| run.planner.selection.filter_matches(it, &plan.id));
        if !self.filters.as_ref().is_none_or(is_wanted) {
            return Ok(());
        }
        if let Some(why) = plan.skip.take() {
            (end, plan.expectation) = (CaseEnd::Reported(Status::Skipped, why), None);
        }
        let is_skipped = matches!(end, CaseEnd::Reported(Status::Skipped, _));
        self.wanted += 1;
        self.skipped += usize::from(is_skipped);
        if self.cases.reported.as_ref().is_some_and(|reported| reported.contains(&plan.id)) {
            if !has_passed && !is_skipped {
                self.tally.problems.push(format!("{} had passed on a device that then failed, but fails now", plan.id));
            }
            return Ok(());
        } else if has_passed && self.cases.is_decided(&plan.id) {
            return Ok(());
        }
        // A file for each of a million silent passes would cost more than all else.
        let has_output = found.has_own_output || !found.text.is_empty();
        let needs_log = has_output || !(has_passed || is_skipped) || plan.expectation.is_some();
        let log = if needs_log { Some(self.write_log(&plan, found, output)?) } else { None };
        let (asks_nothing, path) = (Expectation::default(), log.clone().unwrap_or_default());
        let mut evidence =
            plan.expectation.as_deref().unwrap_or(&asks_nothing).examine(end, &path, &path, &run.readings)?;
        evidence.log = log;
        if evidence.has_fault() {
            evidence.last_words = Some(LastWords::read(&path, own_folders(run, &program.job)));
        }
        let is_sure = evidence.verdict.status == Status::Passed;
        self.tally.passes -= usize::from(has_passed && !is_sure);
        let result =
            Examined { plan, evidence, seconds: found.seconds.unwrap_or(now.duration_since(since).as_secs_f64()) };
        if is_sure || self.cases.reported.is_none() {
            return self.cases.judge(result, run);
        }
        self.cases.doubtful.push(result);
        Ok(())
    }

    /// A name is one line of text with no secret in it. The second of one name gets `#2`.
    fn unique_name(&mut self, printed: &str) -> String {
        let mut name = printable(secrets::mask(printed).replace(['\n', '\r'], " ").trim());
        if name.is_empty() {
            name = self.tally.results.to_string();
        } else if name.len() > LONGEST_NAME {
            name = abridged(&name, LONGEST_NAME);
        }
        while let Some(count) = self.names.get_mut(&name) {
            *count += 1;
            let count = *count;
            let numbered = format!("{name}#{count}");
            if !self.names.contains_key(&numbered) {
                name = numbered;
            }
        }
        self.names.insert(name.clone(), 1);
        name
    }

    fn write_log(&self, plan: &FoundPlan, found: &Found, output: &Output) -> Result<PathBuf> {
        let name = &plan.id[self.program.case.id.as_str().len() + "::".len()..];
        let name = files::escaped_name(name, &format!("{} {}", plan.id, self.cases.attempt));
        let path = self.run.planner.run_dir.join(name).with_added_extension("log");
        let written = File::create(&path).and_then(|mut log| {
            output.copy(found.output.clone(), &mut log)?;
            log.write_all(found.text.as_bytes())?;
            // The program answers for what is wrong with a printed file.
            unpack(&path, &self.run.planner.folder_of(self.program.case)).map(drop)
        });
        written.cannot("write", &path).map(|()| path)
    }

    /// Blames the program's `end` on the cases that had begun.
    fn finish(mut self, end: &End, output: &Output) -> Result<Tally> {
        let Account { mut problems, unfinished, skip, .. } = std::mem::take(&mut self.account);
        let word = if unfinished.is_empty() { "after" } else { "in" };
        for found in unfinished {
            let own_end = match end {
                End::Exited(_) | End::StepFailed { .. } => {
                    CaseEnd::reported(Status::Failed, "it began, but has no result")
                }
                end => CaseEnd::Process(end.clone()),
            };
            self.tally.results += 1;
            self.take(&found, own_end, output)?;
        }
        problems.extend(self.tally.problems.drain(..).take(1));
        let all_skipped =
            (self.wanted > 0 && self.skipped == self.wanted).then(|| "every case of it was skipped".to_owned());
        let place = self.latest.map(|(name, _)| format!("{word} `{name}`"));
        Ok(Tally { problems, skip: skip.or(all_skipped), place, ..self.tally })
    }
}

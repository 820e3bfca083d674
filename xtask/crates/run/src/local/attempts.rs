//! Runs one case: its fixtures, its commands and its verdict, as often as retries and repeats ask.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::{Finding, IoContext, Result, files};
use xtask_check::{CaseEnd, Expectation, Status, Verdict, cause_of, last_lines_in_full};
use xtask_metrics::Readings;
use xtask_model::{Case, Job, KnownEntry, Outcome, Process, Traces};
use xtask_plan::Planner;
use xtask_process::{End, interrupt};

use super::RunSettings;
use super::ended::Ended;
use super::fixtures::{Broken, Fixtures, tear_down_all};
use super::moves::Placed;
use super::sessions::Sessions;
use crate::context::{RunContext, run_steps};
use crate::device::Fleet;
use crate::loads::{LoadJudge, Proof, read_traces, trace_folder, with_tracing};

/// The fewest retries of a case that is known as flaky.
const FLAKY_RETRIES: u32 = 2;

impl From<Broken> for Outcome {
    fn from(broken: Broken) -> Outcome {
        let verdict = match broken.end {
            End::Interrupted => Verdict::new(Status::Skipped, broken.end.describe()),
            _ => Verdict::new(Status::Error, broken.reason),
        };
        Outcome { log: Some(broken.log), ..verdict.into() }
    }
}

pub struct CaseRunner<'r, 'e> {
    pub planner: &'r Planner<'r>,
    pub settings: &'r RunSettings,
    pub context: &'r RunContext<'r>,
    pub fleet: &'r Fleet,
    pub readings: &'r Readings,
    pub loads: LoadJudge,
    pub fixtures: Fixtures<'r, 'e>,
}

impl<'r> CaseRunner<'r, '_> {
    /// `first` is its first attempt, if a batch has made that. `next` is the collected test that will follow this one
    /// in the same process.
    pub fn run(
        &self,
        first: Option<Ended>,
        placed: &mut Placed<'_, 'r>,
        sessions: &mut Sessions<'_>,
        next: Option<&str>,
    ) -> Result<Outcome> {
        let mut outcome = self.run_attempts(first, placed, sessions, next)?;
        let Some(entry) = placed.case.known else { return Ok(outcome) };
        match (entry.judge(&outcome.verdict, outcome.cause.as_deref()), &outcome.unrecordable) {
            (Some(verdict), None) => {
                outcome.ended = Some(outcome.verdict.status);
                let Verdict { compared, measured, .. } = outcome.verdict;
                outcome.verdict = Verdict { compared, measured, ..verdict };
            }
            (Some(_), Some(why)) if outcome.verdict.status.is_failure() => {
                outcome.verdict.findings.push(Finding::new(format!("its known entry does not excuse this: {why}")));
            }
            (None, _) => outcome.verdict.findings.extend(outcome.cause.as_ref().and_then(|it| entry.contrast(it))),
            _ => {}
        }
        Ok(outcome)
    }

    /// `retries` are those that it has had.
    fn is_retried(&self, outcome: &Outcome, retries: u32, placed: &Placed<'_, '_>) -> Result<bool> {
        let status = outcome.verdict.status;
        if !status.can_be_known_failure() || interrupt::requested() {
            return Ok(false);
        }
        let is_excused = is_known(outcome, placed.case);
        if is_excused && placed.case.known_status() == Some(Status::Flaky) {
            return Ok(retries < self.settings.retries.max(FLAKY_RETRIES));
        }
        Ok(!is_excused
            && retries < self.settings.retries
            && placed.job.expectation.deserves_retry(&outcome.verdict, &placed.job.log)?)
    }

    fn run_attempts(
        &self,
        mut first: Option<Ended>,
        placed: &mut Placed<'_, 'r>,
        sessions: &mut Sessions<'_>,
        next: Option<&str>,
    ) -> Result<Outcome> {
        let (mut attempts, mut passes, mut retries) = (0, 0, 0);
        let mut notes = Vec::new();
        let mut failure: Option<Outcome> = None;
        loop {
            attempts += 1;
            let mut outcome = match first.take() {
                Some(ended) => self.judge(&placed.job, ended)?,
                None => match self.attempt_on_sound_devices(placed, attempts > 1 || placed.has_run, sessions, next)? {
                    Ok(outcome) => outcome,
                    Err(ending) => {
                        notes.append(&mut placed.notes);
                        // An earlier failure stands when its retry finds no device.
                        let outcome = failure.filter(|_| ending.verdict.status != Status::Crashed).unwrap_or(ending);
                        return Ok(Outcome { attempts, notes, ..outcome });
                    }
                },
            };
            notes.append(&mut placed.notes);
            let job = &placed.job;
            notes.append(&mut outcome.notes);
            let status = outcome.verdict.status;
            let is_retried = self.is_retried(&outcome, retries, placed)?;
            if (status.is_failure() || status == Status::Xfailed)
                && outcome.log.as_ref() == Some(&job.log)
                && let Some(line) = sessions.after_failure(job, is_retried)?
            {
                notes.push(format!("its process is not used again, because of: {}", line.trim()));
            }
            if status.is_pass() {
                (passes, retries) = (passes + 1, 0);
                if passes < self.settings.repeat {
                    continue;
                }
            } else if is_retried {
                let kept = job.log.with_extension(format!("{attempts}.log"));
                std::fs::rename(&job.log, &kept).cannot("write", &kept)?;
                retries += 1;
                let why = outcome.verdict.reason.as_deref().unwrap_or_default();
                notes.push(format!("attempt {attempts} failed ({why}); its log is {}", kept.display()));
                // A new failure is not forgotten over a known one.
                if failure.is_none() || !is_known(&outcome, placed.case) {
                    failure = Some(Outcome { log: Some(kept), ..outcome });
                }
                placed.prefer_other_devices(sessions)?;
                continue;
            }
            let is_expected = |it: &Outcome| it.verdict.status == Status::Xfailed || is_known(it, placed.case);
            match failure {
                // A retry may skip itself because the failure took its device down. The failure then stands.
                Some(failure) if outcome.verdict.status == Status::Skipped => outcome = failure,
                // No attempt has passed, so failing as expected makes up for nothing.
                Some(failure) if is_expected(&outcome) && !is_expected(&failure) => outcome = failure,
                Some(failure) if outcome.verdict.status.is_pass() => {
                    let why = failure.verdict.reason.unwrap_or_default();
                    outcome.verdict.status = Status::Flaky;
                    outcome.verdict.reason = Some(format!("passed on a retry, after: {why}"));
                }
                _ => {}
            }
            return Ok(Outcome { attempts, notes, ..outcome });
        }
    }

    pub fn attempt(
        &self,
        job: &Job<'_>,
        is_again: bool,
        execute: &mut dyn FnMut(&Job<'_>) -> Result<Outcome>,
    ) -> Result<Outcome> {
        for folder in job.process.tmp.iter().filter(|_| is_again).chain(&job.collate) {
            files::remove(folder)?;
        }
        if let Some(folder) = &job.collate {
            files::create_dir(folder)?;
        }
        let mut own_fixtures = Vec::new();
        let outcome = self.fixtures.provide(&job.fixtures, &mut own_fixtures).and_then(|broken| match broken {
            Some(broken) => Ok(broken.into()),
            None => execute(job),
        });
        let failed_teardown = tear_down_all(own_fixtures)?.into_iter().next();
        let mut outcome = outcome?;
        match failed_teardown {
            Some(broken) if outcome.verdict.status.is_failure() => {
                outcome.verdict.findings.push(Finding::new(&broken.reason));
                outcome.unrecordable = Some(broken.reason);
            }
            Some(broken) => outcome = broken.into(),
            None => {}
        }
        Ok(outcome)
    }

    pub fn execute(&self, job: &Job<'_>, sessions: &mut Sessions<'_>, next: Option<&str>) -> Result<Outcome> {
        self.context.lay_out(&job.process)?;
        if let Some(wrapper) = &self.settings.debug_wrapper {
            let end = CaseEnd::Process(self.execute_wrapped(wrapper, job));
            let mut verdict = Expectation::default().judge(&end, &job.log, self.readings)?;
            if verdict.status == Status::Passed && !job.expectation.asks_only_for_success() {
                let why = "it exited with 0, but its assertions cannot be judged under --debug";
                verdict = Verdict::new(Status::Error, why);
            }
            return Ok(Outcome {
                notes: vec![format!("this verdict comes from the exit code of {}", wrapper[0])],
                unrecordable: Some("it ran under --debug".to_owned()),
                ..verdict.into()
            });
        }
        let ended = match job.native.as_ref().and_then(|native| native.session.as_ref()) {
            Some(session) => sessions.run(job, session, next)?,
            None => self.supervise(job)?,
        };
        self.judge(job, ended)
    }

    pub fn judge(&self, job: &Job<'_>, Ended { end, leftovers, loaded }: Ended) -> Result<Outcome> {
        let end = match (end, &job.native) {
            (CaseEnd::Process(End::Exited(code)), Some(native)) => {
                native.driver.judge(native.test, &Traces { code, log: &job.log, report: &native.report })?
            }
            (end, _) => end,
        };
        let mut notes = Vec::from_iter(leftover_note(&leftovers));
        let mut verdict = self.judge_own_output(job, &end)?;
        if let Some(report) = &mut verdict.compared {
            notes.append(&mut report.warnings);
        }
        let mut unrecordable = None;
        if verdict.status.can_be_known_failure() && self.planner.manifest.known.is_some() {
            unrecordable = job.expectation.why_inexcusable(&end, &job.log)?;
        }
        if verdict.status.is_failure() && job.process.remote.is_none() {
            let explained = self.explain_load_failure(&job.process, &job.log);
            unrecordable = unrecordable.or_else(|| Some(explained.first()?.summary.clone()));
            verdict.findings.extend(explained);
        }
        let proof = self.prove_loads(loaded, job);
        unrecordable = unrecordable.or_else(|| Some(proof.findings.first()?.summary.clone()));
        if !proof.findings.is_empty() {
            // They would be another library's figures.
            verdict.measured = None;
        }
        if verdict.status == Status::Failed && verdict.measured.is_some() {
            unrecordable = Some("only a metric fails; `--update-known=metrics` stores those".to_owned());
        }
        if verdict.status.is_failure() {
            verdict.findings.extend(proof.findings);
        } else if !proof.findings.is_empty() && end != CaseEnd::Process(End::Interrupted) {
            verdict = Verdict { compared: verdict.compared, ..Verdict::from_findings(proof.findings) };
        }
        let cause = verdict.status.can_be_known_failure().then(|| self.cause_of(job, &end, &verdict));
        Ok(Outcome { log: Some(job.log.clone()), notes, bundles: proof.bundles, cause, unrecordable, ..verdict.into() })
    }

    /// What the runner prints itself, such as the test's name and time, must neither satisfy an assertion nor break one.
    fn judge_own_output(&self, job: &Job<'_>, end: &CaseEnd) -> Result<Verdict> {
        let expectation = &job.expectation;
        let has_patterns = expectation.failure.is_some() || !expectation.skip_matches.is_empty();
        let reads_log = has_patterns || expectation.log.demands_text() || !expectation.log.rules.is_empty();
        if let Some(native) = &job.native
            && (reads_log || expectation.metrics.is_some())
            && job.log.is_file()
        {
            let copy = job.log.with_added_extension("judged");
            if native.driver.copy_test_output(native.test, &job.log, &copy)? {
                let verdict = expectation.judge(end, &copy, self.readings);
                return files::remove(&copy).and(verdict);
            }
        }
        expectation.judge(end, &job.log, self.readings)
    }

    fn cause_of(&self, job: &Job<'_>, end: &CaseEnd, verdict: &Verdict) -> String {
        let root = job.process.env.get("XTASK_ROOT").map(String::as_str);
        let mut folders = Vec::from_iter(self.planner.work.root().to_str().into_iter().chain(root));
        folders.retain(|folder| *folder != "/");
        cause_of(end, verdict, &job.log, &folders)
    }

    /// A fixture may be the server that loads the plugin for its case.
    fn prove_loads(&self, mut loaded: BTreeSet<PathBuf>, job: &Job<'_>) -> Proof {
        if !job.process.traces_loads {
            return Proof::default();
        }
        for fixture in &job.fixtures {
            loaded.extend(read_traces(&trace_folder(&fixture.log())));
        }
        self.loads.judge(&loaded, job, self.planner)
    }

    fn supervise(&self, job: &Job<'_>) -> Result<Ended> {
        // An earlier attempt's report must not pass for this one's.
        if let Some(native) = &job.native {
            files::remove(&native.report)?;
        }
        let traces = trace_folder(&job.log);
        let process = with_tracing(&job.process, &traces, self.context.environment)?;
        let mut supervisor = self.context.supervisor(&job.log)?;
        let end = run_steps(&mut supervisor, &process);
        let keeps_children = job.native.as_ref().is_some_and(|native| native.test.schedule.keeps_children);
        let leftovers = if keeps_children { supervisor.abandon().map(|()| Vec::new()) } else { supervisor.finish() }?;
        let end = match end? {
            End::Exited(_) if supervisor.is_over_limit() => End::LogTooLarge(self.context.supervision.logging.limit),
            end => end,
        };
        let mut ended = Ended { leftovers, ..end.into() };
        if process.traces_loads {
            ended.loaded = read_traces(&traces);
            // What it has left running may yet start programs, whose loaders need the folder.
            if !keeps_children {
                files::remove(&traces)?;
            }
        }
        Ok(ended)
    }

    /// For `--debug`: at the terminal, with no timeout and no log.
    fn execute_wrapped(&self, wrapper: &[String], job: &Job<'_>) -> End {
        if let Some(why) = job.process.why_not_started() {
            return End::NotStarted(why);
        }
        for step in &job.process.steps {
            match self.context.supervision.launcher.run_at_terminal(&[wrapper, step].concat(), job.process.launch()) {
                Ok(status) if status.success() => {}
                Ok(status) => return End::of(status),
                Err(why) => return End::NotStarted(why),
            }
        }
        End::Exited(0)
    }

    /// If a log ends with a complaint of the dynamic loader, what an audit of the case's libraries makes of it.
    fn explain_load_failure(&self, process: &Process, log: &Path) -> Vec<Finding> {
        const LINES_READ: usize = 200;
        let given = process.env.iter().filter(|(name, _)| *name == "XTASK_PLUGIN" || name.starts_with("XTASK_LIB_"));
        let libraries: Vec<PathBuf> = given.map(|(_, path)| path.into()).collect();
        let library_path = process.variable("LD_LIBRARY_PATH", self.context.environment);
        let library_path = Vec::from_iter(library_path.into_iter().flat_map(std::env::split_paths));
        let built = process.env.iter().find(|(name, _)| name.starts_with("XTASK_EXE_")).map(|(_, path)| path.into());
        let started =
            || self.context.supervision.launcher.find_program(process.steps.last()?.first()?, process.launch()).ok();
        let program = built.or_else(started).unwrap_or_default();
        xtask_audit::explain_load_failure(&last_lines_in_full(log, LINES_READ), &program, &libraries, &library_path)
    }
}

/// Whether the case's known entry excuses this outcome.
fn is_known(outcome: &Outcome, case: &Case<'_>) -> bool {
    let excuses = |entry: &KnownEntry| entry.excuses(outcome.verdict.status, outcome.cause.as_deref());
    outcome.unrecordable.is_none() && case.known.is_some_and(excuses)
}

pub fn leftover_note(names: &[String]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let shown = names[..names.len().min(MOST_NAMED)].join(", ");
    (!names.is_empty()).then(|| format!("killed {} process(es) left running: {shown}", names.len()))
}

//! Runs one case: its fixtures, its commands and its verdict, as often as retries and repeats ask.

use std::path::PathBuf;

use super::Settings;
use super::fixtures::{Broken, Fixtures, tear_down_all};
use super::sessions::Sessions;
use super::supervisor::{Supervisor, Surroundings};
use crate::check::{End, Expectation, Finding, Status, Verdict};
use crate::error::{IoContext, Result};
use crate::files;
use crate::native::Traces;
use crate::plan::Job;
use crate::sys::interrupt;

/// What became of a case.
#[derive(Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    pub attempts: u32,
    /// The case's log, or that of the fixture that kept it from running.
    pub log: Option<PathBuf>,
    /// Worth knowing, but no part of the verdict.
    pub notes: Vec<String>,
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Outcome {
        Outcome { verdict, attempts: 0, log: None, notes: Vec::new() }
    }
}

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
    pub settings: &'r Settings,
    pub surroundings: &'r Surroundings<'r>,
    pub fixtures: Fixtures<'r, 'e>,
}

impl CaseRunner<'_, '_> {
    /// `next` is the collected test that will follow this one in the same process.
    pub fn run(&self, job: &Job<'_>, sessions: &mut Sessions<'_>, next: Option<&str>) -> Result<Outcome> {
        let (mut attempts, mut passes, mut retries) = (0, 0, 0);
        let mut notes = Vec::new();
        let mut failure: Option<Outcome> = None;
        loop {
            attempts += 1;
            let mut outcome = self.attempt(job, attempts > 1, &mut |job| self.execute(job, sessions, next))?;
            notes.append(&mut outcome.notes);
            if outcome.verdict.status.is_pass() {
                (passes, retries) = (passes + 1, 0);
                if passes < self.settings.repeat {
                    continue;
                }
            } else if retries < self.settings.retries
                && !interrupt::requested()
                && job.expectation.deserves_retry(&outcome.verdict, &job.log)?
            {
                let kept = job.log.with_extension(format!("{attempts}.log"));
                std::fs::rename(&job.log, &kept).cannot("write", &kept)?;
                retries += 1;
                let why = outcome.verdict.reason.as_deref().unwrap_or_default();
                notes.push(format!("attempt {attempts} failed ({why}); its log is {}", kept.display()));
                failure = Some(Outcome { log: Some(kept), ..outcome });
                continue;
            }
            match failure {
                // A device that the failure took down is no reason to forget it.
                Some(failure) if outcome.verdict.status == Status::Skipped => outcome = failure,
                Some(failure) if outcome.verdict.status.is_pass() => {
                    let why = failure.verdict.reason.unwrap_or_default();
                    outcome.verdict = Verdict::new(Status::Flaky, format!("passed on a retry, after: {why}"));
                }
                _ => {}
            }
            return Ok(Outcome { attempts, notes, ..outcome });
        }
    }

    fn attempt(
        &self,
        job: &Job<'_>,
        is_again: bool,
        execute: &mut dyn FnMut(&Job<'_>) -> Result<Outcome>,
    ) -> Result<Outcome> {
        for folder in job.process.tmp.iter().filter(|_| is_again).chain(&job.collate) {
            files::remove_dir(folder)?;
        }
        job.collate.iter().try_for_each(|folder| files::create_dir(folder))?;
        let mut own_fixtures = Vec::new();
        let outcome = self.fixtures.provide(&job.fixtures, &mut own_fixtures).and_then(|broken| match broken {
            Some(broken) => Ok(broken.into()),
            None => execute(job),
        });
        let failed_teardown = tear_down_all(own_fixtures)?.into_iter().next();
        let mut outcome = outcome?;
        match failed_teardown {
            Some(broken) if outcome.verdict.status.is_failure() => {
                outcome.verdict.findings.push(Finding::new(broken.reason))
            }
            Some(broken) => outcome = broken.into(),
            None => {}
        }
        Ok(outcome)
    }

    fn execute(&self, job: &Job<'_>, sessions: &mut Sessions<'_>, next: Option<&str>) -> Result<Outcome> {
        self.surroundings.lay_out(&job.process)?;
        if let Some(wrapper) = &self.settings.debug_wrapper {
            let verdict = Expectation::default().judge(&self.execute_wrapped(wrapper, job), &job.log)?;
            let note = format!("this verdict is the exit code of {}; `expect` was not judged", wrapper[0]);
            return Ok(Outcome { notes: vec![note], ..verdict.into() });
        }
        let (end, leftovers) = match job.native.as_ref().and_then(|native| native.session.as_ref()) {
            Some(session) => sessions.run(job, session, next)?,
            None => self.supervise(job)?,
        };
        let end = match (end, &job.native) {
            (End::Exited(code), Some(native)) => {
                native.driver.judge(native.test, &Traces { code, log: &job.log, report: &native.report })?
            }
            (end, _) => end,
        };
        let notes = leftover_note(&leftovers).into_iter().collect();
        let mut verdict = job.expectation.judge(&end, &job.log)?;
        if verdict.status.is_failure() {
            verdict.findings.extend(self.surroundings.launcher.explain_load_failure(&job.process, &job.log));
        }
        Ok(Outcome { log: Some(job.log.clone()), notes, ..verdict.into() })
    }

    /// Returns the end, and what was left running.
    fn supervise(&self, job: &Job<'_>) -> Result<(End, Vec<String>)> {
        // An earlier attempt's report must not pass for this one's.
        job.native.iter().for_each(|native| drop(std::fs::remove_file(&native.report)));
        let mut supervisor = Supervisor::new(&job.log, self.surroundings)?;
        let end = supervisor.run(&job.process.steps, &job.process);
        let keeps_children = job.native.as_ref().is_some_and(|native| native.test.schedule.keeps_children);
        let leftovers = if keeps_children { supervisor.abandon().map(|()| Vec::new()) } else { supervisor.finish() }?;
        match end? {
            End::Exited(_) if supervisor.is_over_limit() => {
                Ok((End::LogTooLarge(self.surroundings.logging.limit), leftovers))
            }
            end => Ok((end, leftovers)),
        }
    }

    /// For `--debug`: at the terminal, with no timeout and no log.
    fn execute_wrapped(&self, wrapper: &[String], job: &Job<'_>) -> End {
        for step in &job.process.steps {
            let command = self.surroundings.launcher.interactive(&[wrapper, step].concat(), &job.process);
            match command.and_then(|mut command| {
                command.status().map_err(|error| format!("cannot start `{}`: {error}", wrapper[0]))
            }) {
                Ok(status) if status.success() => {}
                Ok(status) => {
                    return End::of(status);
                }
                Err(why) => return End::NotStarted(why),
            }
        }
        End::Exited(0)
    }
}

pub fn leftover_note(names: &[String]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let shown = names[..names.len().min(MOST_NAMED)].join(", ");
    (!names.is_empty()).then(|| format!("killed {} process(es) left running: {shown}", names.len()))
}

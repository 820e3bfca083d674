//! The facts about one attempt at a case. `decide` makes the verdict of them.

use std::path::PathBuf;

use xtask_base::Finding;
use xtask_process::End;

use crate::cause::LastWords;
use crate::stack::Stacks;
use crate::status::{CaseEnd, Status, Verdict};

pub enum Attempt {
    Made(Box<Evidence>),
    /// The device failed, so the attempt says nothing about the case.
    Lost(Fault),
    Prevented(Obstacle),
}

/// A device has failed while a case held it.
#[derive(Clone, Debug)]
pub struct Fault {
    pub device: String,
    pub why: String,
    /// Whether the case had started, and so may be the cause.
    pub had_started: bool,
    /// Where the lost attempt's log is kept.
    pub log: Option<PathBuf>,
}

/// Why a case could not start. Each text is a reason, or the id of a prerequisite.
pub enum Obstacle {
    /// The machine lacks something that the case needs.
    Missing(String),
    /// The case's suite could not be listed, or no shard has run the case.
    Broken(String, Option<PathBuf>),
    PrerequisiteFailed(String),
    PrerequisiteFailsAsKnown(String),
    NoDevice(String),
    RunStopped(String),
}

/// A fixture's set-up or teardown has failed.
#[derive(Clone, Debug)]
pub struct FixtureFailure {
    pub reason: String,
    pub log: PathBuf,
    pub is_interrupted: bool,
}

/// What the output of a program with `cases_from` shows as a whole.
#[derive(Debug, Default)]
pub struct Tally {
    /// How many results the program gave, and how many of those were passes.
    pub results: usize,
    pub passes: usize,
    /// Why the program counts as skipped, if nothing went wrong.
    pub skip: Option<String>,
    /// Such as a missing end, or a count that differs from the program's own.
    pub problems: Vec<String>,
    /// How far the program came, such as "after `conv`".
    pub place: Option<String>,
}

/// What an attempt's end, log and files show.
#[derive(Debug)]
pub struct Evidence {
    pub end: CaseEnd,
    /// By the case's own assertions, as if no failure were expected.
    pub verdict: Verdict,
    pub log: Option<PathBuf>,
    /// Whether `xfail_*` has no say, as after a sanitizer's report.
    pub overrules_xfail: bool,
    /// Whether the log has a line of `xfail_matches`, or there are no such patterns.
    pub matches_xfail: bool,
    /// The same for `retry_matches`.
    pub matches_retry: bool,
    /// Where the log of an attempt that did not pass breaks the manifest's `absent`.
    pub forbidden: Vec<Finding>,
    /// Why no known entry may excuse a failure, such as a program that never started.
    pub inexcusable: Option<String>,
    /// Why the known files have no say at all.
    pub unrecordable: Option<String>,
    /// What an audit makes of a complaint of the dynamic loader.
    pub load_failures: Vec<Finding>,
    /// One for each library in whose place another copy was loaded.
    pub wrong_libraries: Vec<Finding>,
    /// The backends of the bundles of which a file was loaded or executed.
    pub bundles: Vec<String>,
    /// What is wrong with the files that it has printed.
    pub broken_files: Vec<String>,
    /// That it has started none of the wrappers that it names, and so has taken them for data.
    pub unstarted_wrapper: Option<String>,
    pub failed_teardown: Option<FixtureFailure>,
    pub tally: Option<Box<Tally>>,
    /// The end of the log, in which the cause of a failure is sought.
    pub last_words: Option<LastWords>,
    pub stacks: Option<Box<Stacks>>,
    pub notes: Vec<String>,
}

impl Evidence {
    pub fn new(end: CaseEnd, verdict: Verdict) -> Evidence {
        Evidence {
            end,
            verdict,
            log: None,
            overrules_xfail: false,
            matches_xfail: true,
            matches_retry: true,
            forbidden: Vec::new(),
            inexcusable: None,
            unrecordable: None,
            load_failures: Vec::new(),
            wrong_libraries: Vec::new(),
            bundles: Vec::new(),
            broken_files: Vec::new(),
            unstarted_wrapper: None,
            failed_teardown: None,
            tally: None,
            last_words: None,
            stacks: None,
            notes: Vec::new(),
        }
    }

    /// Whether anything went wrong, excused or not.
    pub fn has_fault(&self) -> bool {
        let has_findings =
            !self.forbidden.is_empty() || !self.wrong_libraries.is_empty() || !self.broken_files.is_empty();
        let has_problems = self.tally.as_ref().is_some_and(|tally| tally.results == 0 || !tally.problems.is_empty());
        self.verdict.status.is_failure() || has_findings || has_problems || self.failed_teardown.is_some()
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.end == CaseEnd::Process(End::Interrupted)
    }
}

impl From<FixtureFailure> for Evidence {
    fn from(failure: FixtureFailure) -> Evidence {
        let (status, end) = if failure.is_interrupted {
            (Status::Skipped, End::Interrupted)
        } else {
            (Status::Error, End::NotStarted(failure.reason))
        };
        let verdict = Verdict::new(status, end.describe());
        Evidence { log: Some(failure.log), ..Evidence::new(CaseEnd::Process(end), verdict) }
    }
}

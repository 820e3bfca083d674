//! From how a process ended, and its log, to a case's status.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::rules::first_match;
use super::tensor::Comparison;
use super::text::about_file;
use super::{Finding, Log, Pattern, Rules, TextCheck};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Only `list` gives this.
    Selected,
    Skipped,
    Passed,
    Xfailed,
    Flaky,
    Failed,
    Xpassed,
    Error,
    Timeout,
    Crashed,
}

impl Status {
    pub fn is_pass(self) -> bool {
        matches!(self, Status::Passed | Status::Xfailed | Status::Flaky)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Status::Failed | Status::Xpassed | Status::Error | Status::Timeout | Status::Crashed)
    }
}

/// How a case's commands came to an end.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Exited(i32),
    /// A step before the last failed, so the rest never ran.
    StepFailed {
        step: usize,
        of: usize,
        code: i32,
    },
    /// The signal's name.
    Crashed(String),
    TimedOut(Duration),
    /// The limit, in bytes.
    LogTooLarge(u64),
    /// Why not.
    NotStarted(String),
    Interrupted,
    /// The verdict of the suite's own runner, and its reason.
    Reported(Status, String),
}

impl End {
    pub fn of(status: std::process::ExitStatus) -> End {
        crate::sys::fatal_signal(status).map_or(End::Exited(status.code().unwrap_or(1)), End::Crashed)
    }

    pub fn reported(status: Status, reason: impl Into<String>) -> End {
        End::Reported(status, reason.into())
    }

    pub fn describe(&self) -> String {
        match self {
            End::Exited(code) => format!("exit code {code}"),
            End::StepFailed { step, of, code } => format!("step {step} of {of} failed with exit code {code}"),
            End::Crashed(signal) => format!("killed by {signal}"),
            End::TimedOut(limit) => format!("timed out after {limit:?}"),
            End::LogTooLarge(limit) => format!("the log passed the limit of {} MiB (--max-log-mib)", limit >> 20),
            End::NotStarted(why) | End::Reported(_, why) => why.clone(),
            End::Interrupted => "interrupted".to_owned(),
        }
    }
}

/// The exit code of a shell that finds no such program, and of a program whose libraries do not load.
const NOT_FOUND: i32 = 127;

/// The exit codes that count as success.
#[derive(Clone, Debug, PartialEq)]
pub enum ExitRule {
    NonZero,
    OneOf(Vec<i32>),
}

impl Default for ExitRule {
    fn default() -> Self {
        ExitRule::OneOf(vec![0])
    }
}

impl ExitRule {
    pub fn accepts(&self, code: i32) -> bool {
        self.judge(code).is_none()
    }

    fn judge(&self, code: i32) -> Option<Finding> {
        let wanted = match self {
            ExitRule::NonZero if code == 0 => "a non-zero one".to_owned(),
            ExitRule::NonZero if code == NOT_FOUND => "a failure other than a missing program or library".to_owned(),
            ExitRule::OneOf(codes) if !codes.contains(&code) => {
                codes.iter().map(i32::to_string).collect::<Vec<_>>().join(" or ")
            }
            _ => return None,
        };
        Some(Finding::new(format!("exit code {code}, expected {wanted}")))
    }
}

#[derive(Clone, Debug, Default)]
pub struct ExpectedFailure {
    pub why: String,
    /// When there are any, only a failure whose log matches one is the expected one.
    pub matches: Vec<Pattern>,
    /// The kinds of failure that count.
    pub statuses: Vec<Status>,
}

/// Everything that a case promises, with its placeholders filled in.
#[derive(Clone, Debug, Default)]
pub struct Expectation {
    pub exit: ExitRule,
    pub skip_exit: Vec<i32>,
    pub skip_matches: Vec<Pattern>,
    pub log: TextCheck,
    /// Files that the case must have written.
    pub files: Vec<(PathBuf, TextCheck)>,
    pub comparisons: Vec<Comparison>,
    /// A line that matches fails the case, whatever else it expects.
    pub sanitizer_reports: Vec<Pattern>,
    /// The manifest's `absent`, which no skip or expected failure excuses.
    pub forbidden: Vec<String>,
    pub failure: Option<ExpectedFailure>,
    pub retry_matches: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub status: Status,
    pub reason: Option<String>,
    pub findings: Vec<Finding>,
}

impl Verdict {
    /// A failure is its own explanation.
    pub fn new(status: Status, reason: impl Into<String>) -> Verdict {
        let reason = reason.into();
        let findings = status.is_failure().then(|| Finding::new(&reason)).into_iter().collect();
        Verdict { status, reason: Some(reason), findings }
    }

    pub fn from_findings(findings: Vec<Finding>) -> Verdict {
        const MOST_IN_REASON: usize = 5;
        let summaries: Vec<&str> =
            findings.iter().take(MOST_IN_REASON).map(|finding| finding.summary.as_str()).collect();
        let reason = (!findings.is_empty()).then(|| summaries.join("; "));
        Verdict { status: if findings.is_empty() { Status::Passed } else { Status::Failed }, reason, findings }
    }
}

impl Expectation {
    pub fn judge(&self, end: &End, log: &Path) -> Result<Verdict> {
        let verdict = match end {
            End::Exited(code) | End::StepFailed { code, .. } => self.judge_exit(end, *code, log)?,
            End::Reported(Status::Passed | Status::Failed, _) => self.judge_exit(end, 0, log)?,
            End::Reported(status, reason) => Verdict::new(*status, reason),
            End::Crashed(_) => Verdict::new(Status::Crashed, end.describe()),
            End::TimedOut(_) => Verdict::new(Status::Timeout, end.describe()),
            End::LogTooLarge(_) => return Ok(Verdict::new(Status::Failed, end.describe())),
            End::NotStarted(_) => Verdict::new(Status::Error, end.describe()),
            End::Interrupted => Verdict::new(Status::Skipped, end.describe()),
        };
        if let Some(report) = search(&self.sanitizer_reports, log).ok().flatten() {
            return Ok(Verdict::new(Status::Failed, format!("a sanitizer reports: {report}")));
        }
        let verdict = match &self.failure {
            Some(expected) => expected.judge(verdict, log)?,
            None => verdict,
        };
        let is_excused = matches!(verdict.status, Status::Xfailed | Status::Skipped) && *end != End::Interrupted;
        let findings = if is_excused { self.judge_forbidden(log)? } else { Vec::new() };
        Ok(if findings.is_empty() { verdict } else { Verdict::from_findings(findings) })
    }

    fn judge_forbidden(&self, log: &Path) -> Result<Vec<Finding>> {
        let rules = Rules { forbidden: self.forbidden.clone(), ..Rules::default() };
        TextCheck { rules, ..TextCheck::default() }.judge(log)
    }

    fn judge_exit(&self, end: &End, code: i32, log: &Path) -> Result<Verdict> {
        if self.skip_exit.contains(&code) {
            return Ok(Verdict::new(Status::Skipped, format!("the test skipped itself with exit code {code}")));
        }
        if let Some(line) = search(&self.skip_matches, log)? {
            return Ok(Verdict::new(Status::Skipped, format!("the test skipped itself: {line}")));
        }
        if matches!(end, End::StepFailed { .. } | End::Reported(Status::Failed, _)) {
            return Ok(Verdict::new(Status::Failed, end.describe()));
        }
        let mut findings: Vec<Finding> = self.exit.judge(code).into_iter().collect();
        findings.extend(self.log.judge(log)?);
        // Reading a FIFO could wait for ever.
        let (written, unwritten): (Vec<_>, Vec<_>) = self.files.iter().partition(|(path, _)| path.is_file());
        findings.extend(
            unwritten.iter().map(|(path, _)| Finding::new(format!("the file {} was not written", path.display()))),
        );
        findings.extend(written.iter().flat_map(|(path, check)| about_file(path, check.judge(path))));
        for comparison in &self.comparisons {
            findings.extend(
                comparison
                    .judge()
                    .map_or_else(|unreadable| vec![Finding::new(unreadable.to_string())], |(_, findings)| findings),
            );
        }
        let is_sound = findings.is_empty();
        findings.extend(self.log.judge_snapshot(log, is_sound)?);
        findings
            .extend(written.iter().flat_map(|(path, check)| about_file(path, check.judge_snapshot(path, is_sound))));
        Ok(match end {
            End::Reported(_, remark) if findings.is_empty() && !remark.is_empty() => {
                Verdict::new(Status::Passed, remark)
            }
            _ => Verdict::from_findings(findings),
        })
    }

    pub fn deserves_retry(&self, verdict: &Verdict, log: &Path) -> Result<bool> {
        let may_be_chance = matches!(verdict.status, Status::Failed | Status::Timeout | Status::Crashed);
        Ok(may_be_chance && (self.retry_matches.is_empty() || search(&self.retry_matches, log)?.is_some()))
    }
}

impl ExpectedFailure {
    fn judge(&self, mut verdict: Verdict, log: &Path) -> Result<Verdict> {
        if verdict.status == Status::Passed {
            return Ok(Verdict::new(Status::Xpassed, format!("it passed, but was expected to fail ({})", self.why)));
        }
        if !self.statuses.contains(&verdict.status) {
            return Ok(verdict);
        }
        if self.matches.is_empty() || search(&self.matches, log)?.is_some() {
            return Ok(Verdict::new(
                Status::Xfailed,
                format!("expected to fail ({}): {}", self.why, verdict.reason.unwrap_or_default()),
            ));
        }
        let patterns: Vec<String> = self.matches.iter().map(|pattern| format!("`{pattern}`")).collect();
        verdict
            .findings
            .push(Finding::new(format!("this is not the expected failure: no line matches {}", patterns.join(" or "))));
        Ok(Verdict { status: verdict.status, ..Verdict::from_findings(verdict.findings) })
    }
}

fn search(patterns: &[Pattern], log: &Path) -> Result<Option<String>> {
    if patterns.is_empty() { Ok(None) } else { first_match(patterns, &mut Log::open(log)?) }
}

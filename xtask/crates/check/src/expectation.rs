//! From how a process ended, and its log, to a case's status.

use std::path::{Path, PathBuf};

use xtask_base::{Finding, Fingerprint, Key, Result};
use xtask_compare::{Comparison, Report};
use xtask_metrics::Readings;
use xtask_process::End;

use crate::lines::Log;
use crate::metrics::MetricCheck;
use crate::pattern::Pattern;
use crate::poison::POISONED_CONTEXT;
use crate::rules::{Rules, first_match};
use crate::startup::{CANNOT_START, closing_lines, failure_to_start, trace_of_failure_to_start};
use crate::status::{CaseEnd, FURTHER_FAILURE, Status, Verdict};
use crate::text::{TextCheck, about_file};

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
            ExitRule::NonZero if CANNOT_START.contains(&code) => {
                "a failure other than a missing program or library".to_owned()
            }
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
#[derive(Clone, Default)]
pub struct Expectation {
    pub exit: ExitRule,
    pub skip_exit: Vec<i32>,
    pub skip_matches: Vec<Pattern>,
    pub log: TextCheck,
    /// Files that the case must have written.
    pub files: Vec<(PathBuf, TextCheck)>,
    pub comparison: Option<Box<Comparison>>,
    pub metrics: Option<Box<MetricCheck>>,
    /// A line that matches fails the case, whatever else it expects.
    pub sanitizer_reports: Vec<Pattern>,
    /// The manifest's `absent`, which no skip or expected failure excuses.
    pub forbidden: Vec<String>,
    pub failure: Option<ExpectedFailure>,
    /// Its entry of the known files says that it fails, or may.
    pub has_known_failure: bool,
    pub retry_matches: Vec<Pattern>,
    pub restart_matches: Vec<Pattern>,
}

impl Expectation {
    /// Whether the exit code 0 is all that the case itself asks for.
    pub fn asks_only_for_success(&self) -> bool {
        let (log, rules) = (&self.log, &self.log.rules);
        let needs_log = log.demands_text() || !rules.absent.is_empty() || !rules.grep.is_empty();
        let needs_files = !self.files.is_empty() || self.comparison.is_some() || self.metrics.is_some();
        self.exit.accepts(0) && !needs_log && !needs_files
    }

    pub fn judge(&self, end: &CaseEnd, log: &Path, readings: &Readings) -> Result<Verdict> {
        let mut verdict = match end {
            CaseEnd::Reported(Status::Passed | Status::Flaky | Status::Failed, _) => self.judge_exit(end, 0, log)?,
            CaseEnd::Reported(status, reason) => Verdict::new(*status, reason),
            CaseEnd::Process(process) => match process {
                End::Exited(code) | End::StepFailed { code, .. } => self.judge_exit(end, *code, log)?,
                End::Crashed(_) => Verdict::new(Status::Crashed, end.describe()),
                End::TimedOut(_) => Verdict::new(Status::Timeout, end.describe()),
                End::LogTooLarge(_) => return Ok(Verdict::new(Status::Failed, end.describe())),
                End::NotStarted(_) => Verdict::new(Status::Error, end.describe()),
                End::Interrupted => Verdict::new(Status::Skipped, end.describe()),
            },
        };
        let (compared, mut measured) = (verdict.compared.take(), None);
        if let Some(report) = search(&self.sanitizer_reports, log).ok().flatten() {
            return Ok(Verdict { compared, ..Verdict::new(Status::Failed, format!("a sanitizer reports: {report}")) });
        }
        if let Some(metrics) =
            self.metrics.as_ref().filter(|_| matches!(verdict.status, Status::Passed | Status::Flaky))
        {
            let mut of_metrics = metrics.judge(log, readings)?;
            measured = of_metrics.measured.take();
            if of_metrics.status.is_failure() {
                verdict = of_metrics;
            }
        }
        Ok(Verdict { compared, measured, ..self.revise(verdict, end, log)? })
    }

    /// Applies what overrules a plain verdict: an expected failure, and forbidden text.
    fn revise(&self, verdict: Verdict, end: &CaseEnd, log: &Path) -> Result<Verdict> {
        let verdict = match &self.failure {
            Some(expected) => expected.judge(verdict, log)?,
            None => verdict,
        };
        let is_excused =
            matches!(verdict.status, Status::Xfailed | Status::Skipped) && *end != CaseEnd::Process(End::Interrupted);
        let findings = if is_excused { self.judge_forbidden(log)? } else { Vec::new() };
        Ok(if findings.is_empty() { verdict } else { Verdict::from_findings(findings) })
    }

    /// Why no entry of a known file may excuse this failure, if that is so.
    pub fn why_inexcusable(&self, end: &CaseEnd, log: &Path) -> Result<Option<String>> {
        match end {
            CaseEnd::Process(End::LogTooLarge(_)) => return Ok(Some(end.describe())),
            CaseEnd::Process(End::Exited(code) | End::StepFailed { code, .. }) => {
                if let Some(why) = self.why_not_started(*code, true, log) {
                    return Ok(Some(why));
                }
            }
            CaseEnd::Reported(_, reason) if reason.contains(&format!("{FURTHER_FAILURE}error in teardown")) => {
                return Ok(Some("its teardown failed too".to_owned()));
            }
            _ => {}
        }
        if let Some(report) = search(&self.sanitizer_reports, log).ok().flatten() {
            return Ok(Some(format!("a sanitizer reports: {report}")));
        }
        Ok(self.judge_forbidden(log)?.first().map(|it| format!("it breaks the manifest's `absent`: {}", it.summary)))
    }

    fn judge_forbidden(&self, log: &Path) -> Result<Vec<Finding>> {
        let rules = Rules { forbidden: self.forbidden.clone(), ..Rules::default() };
        TextCheck { rules, ..TextCheck::default() }.judge(log)
    }

    /// A program that never started proves nothing, unless the case asks for that very exit code.
    fn why_not_started(&self, code: i32, is_known: bool, log: &Path) -> Option<String> {
        let is_asked_for = matches!(&self.exit, ExitRule::OneOf(codes) if codes.contains(&code));
        if code == 0 || is_asked_for && CANNOT_START.contains(&code) {
            return None;
        }
        // A case that says what its failure looks like may well be about a missing program.
        let would_any_failure_do = match &self.failure {
            Some(expected) => expected.matches.is_empty() || CANNOT_START.contains(&code),
            None => is_known || self.exit == ExitRule::NonZero && !self.log.demands_text(),
        };
        let lines = closing_lines(log);
        let why = failure_to_start(code, &lines);
        if would_any_failure_do { why.or_else(|| trace_of_failure_to_start(code, &lines)) } else { why }
    }

    fn judge_exit(&self, end: &CaseEnd, code: i32, log: &Path) -> Result<Verdict> {
        if self.skip_exit.contains(&code) {
            return Ok(Verdict::new(Status::Skipped, format!("the test skipped itself with exit code {code}")));
        }
        if let Some(why) = self.why_not_started(code, self.has_known_failure, log) {
            return Ok(Verdict::new(Status::Error, why));
        }
        if let Some(line) = search(&self.skip_matches, log)? {
            return Ok(Verdict::new(Status::Skipped, format!("the test skipped itself: {line}")));
        }
        if matches!(end, CaseEnd::Process(End::StepFailed { .. }) | CaseEnd::Reported(Status::Failed, _)) {
            // What the test never got to print is no further fault, but what it must not print is.
            let rules = Rules { forbidden: self.log.rules.absent.clone(), ..Rules::default() };
            let mut verdict = Verdict::new(Status::Failed, end.describe());
            verdict.findings.extend(TextCheck { rules, ..TextCheck::default() }.judge(log)?);
            return Ok(verdict);
        }
        let mut findings: Vec<Finding> = self.exit.judge(code).into_iter().collect();
        findings.extend(self.log.judge(log)?);
        // Reading a FIFO could wait for ever.
        let (written, unwritten): (Vec<_>, Vec<_>) = self.files.iter().partition(|(path, _)| path.is_file());
        findings.extend(
            unwritten.iter().map(|(path, _)| Finding::new(format!("the file {} was not written", path.display()))),
        );
        findings.extend(written.iter().flat_map(|(path, check)| about_file(path, check.judge(path))));
        let mut texts = written.iter().map(|(path, check)| (path.as_path(), check)).chain([(log, &self.log)]);
        if let Some(why) = texts.find_map(|(path, check)| check.why_it_proves_nothing(path)) {
            return Ok(Verdict::new(Status::Error, why));
        }
        let is_sound_so_far = findings.is_empty();
        let compared = self.comparison.as_ref().map(|comparison| Box::new(compare(comparison, is_sound_so_far)));
        findings.extend(compared.iter().flat_map(|report| report.brief_findings()));
        let is_sound = findings.is_empty();
        findings.extend(self.log.judge_snapshot(log, is_sound)?);
        findings
            .extend(written.iter().flat_map(|(path, check)| about_file(path, check.judge_snapshot(path, is_sound))));
        let is_unjudged = is_sound_so_far && compared.as_ref().is_some_and(|report| report.is_unjudged);
        let verdict = match end {
            _ if is_unjudged => Verdict { status: Status::Error, ..Verdict::from_findings(findings) },
            CaseEnd::Reported(status, remark) if findings.is_empty() && !remark.is_empty() => {
                Verdict::new(*status, remark)
            }
            _ => Verdict::from_findings(findings),
        };
        Ok(Verdict { compared, ..verdict })
    }

    pub fn deserves_retry(&self, verdict: &Verdict, log: &Path) -> Result<bool> {
        let may_be_chance = verdict.status.can_be_known_failure();
        Ok(may_be_chance && (self.retry_matches.is_empty() || search(&self.retry_matches, log)?.is_some()))
    }

    /// The line of a failure's log, or of its `cause`, which shows that its process is of no further use.
    pub fn breaks_process(&self, log: &Path, cause: &str) -> Result<Option<String>> {
        let mut patterns = self.restart_matches.clone();
        patterns.push(Pattern::new(POISONED_CONTEXT)?);
        for line in cause.lines() {
            if patterns.iter().any(|pattern| pattern.find_line(format!("{line}\n").as_bytes(), 0).is_some()) {
                return Ok(Some(line.to_owned()));
            }
        }
        search(&patterns, log)
    }
}

impl ExpectedFailure {
    fn judge(&self, mut verdict: Verdict, log: &Path) -> Result<Verdict> {
        if matches!(verdict.status, Status::Passed | Status::Flaky) {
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

/// A file that cannot be read is an error of its case, and no more.
fn compare(comparison: &Comparison, may_bless: bool) -> Report {
    comparison.judge(may_bless).unwrap_or_else(|error| Report {
        findings: vec![Finding::new(error.to_string())],
        is_unjudged: true,
        ..Report::default()
    })
}

fn search(patterns: &[Pattern], log: &Path) -> Result<Option<String>> {
    if patterns.is_empty() { Ok(None) } else { first_match(patterns, &mut Log::open(log)?) }
}

impl Fingerprint for Expectation {
    fn add_to(&self, key: &mut Key) {
        let Expectation {
            exit,
            skip_exit,
            skip_matches,
            log,
            files,
            comparison,
            metrics,
            sanitizer_reports,
            forbidden,
            failure,
            has_known_failure,
            retry_matches,
            restart_matches,
        } = self;
        match exit {
            ExitRule::NonZero => key.add(&[&"nonzero"]),
            ExitRule::OneOf(codes) => key.add(&[&"one of", codes]),
        }
        key.add(&[skip_exit, skip_matches, log, files, &comparison.as_deref(), &metrics.as_deref()]);
        key.add(&[sanitizer_reports, forbidden, failure, has_known_failure, retry_matches, restart_matches]);
    }
}

impl Fingerprint for ExpectedFailure {
    fn add_to(&self, key: &mut Key) {
        let ExpectedFailure { why, matches, statuses } = self;
        let statuses: Vec<u8> = statuses.iter().map(|status| *status as u8).collect();
        key.add(&[why, matches, &statuses]);
    }
}

//! What a case promises, and the evidence that an attempt's end, log and files give on that.

use std::path::{Path, PathBuf};

use xtask_base::{Finding, Fingerprint, Key, Result};
use xtask_compare::{Comparison, Report};
use xtask_metrics::Readings;
use xtask_process::End;

use crate::attempt::Evidence;
use crate::endings::Endings;
use crate::expected_failure::ExpectedFailure;
use crate::metrics::MetricCheck;
use crate::pattern::Pattern;
use crate::poison::POISONED_CONTEXT;
use crate::rules::{Rules, Unwanted, search};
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

/// Everything that a case promises, with its placeholders filled in.
#[derive(Clone, Default)]
pub struct Expectation {
    pub exit: ExitRule,
    pub endings: Endings,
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
    pub forbidden: Vec<Unwanted>,
    /// From the suite's `xfail_*` keys.
    pub xfail: Option<Box<ExpectedFailure>>,
    /// From the case's entry in the known files.
    pub known: Option<Box<ExpectedFailure>>,
    pub retry_matches: Vec<Pattern>,
    pub restart_matches: Vec<Pattern>,
}

impl Expectation {
    /// Whether any assertion looks at the text of the log.
    pub fn reads_log(&self) -> bool {
        let has_patterns = self.xfail.is_some() || !self.skip_matches.is_empty() || !self.endings.is_empty();
        has_patterns || self.log.demands_text() || !self.log.rules.is_empty() || self.metrics.is_some()
    }

    /// `own_output` is the `log` less what the suite's runner has printed, or else the same file.
    pub fn examine(&self, end: CaseEnd, log: &Path, own_output: &Path, readings: &Readings) -> Result<Evidence> {
        let end = self.endings.end_by_log(end, own_output)?;
        let verdict = self.judge_end(&end, own_output)?;
        let mut evidence = Evidence { log: Some(log.to_owned()), ..Evidence::new(end, verdict) };
        let verdict = &mut evidence.verdict;
        if let CaseEnd::Process(End::LogTooLarge(_)) = evidence.end {
            evidence.overrules_xfail = true;
        } else if let Some(report) = search(&self.sanitizer_reports, own_output).ok().flatten() {
            verdict.overrule(Verdict::new(Status::Failed, format!("a sanitizer reports: {report}")));
            evidence.overrules_xfail = true;
        } else if let Some(metrics) = &self.metrics
            && matches!(verdict.status, Status::Passed | Status::Flaky)
        {
            let mut of_metrics = metrics.judge(own_output, readings)?;
            verdict.measured = of_metrics.measured.take();
            if of_metrics.status.is_failure() {
                verdict.overrule(of_metrics);
            }
        }
        let status = verdict.status;
        if status.can_be_known_failure() {
            evidence.inexcusable = self.why_inexcusable(&evidence, log);
            if let Some(xfail) = &self.xfail
                && !xfail.matches.is_empty()
                && !evidence.overrules_xfail
            {
                evidence.matches_xfail = search(&xfail.matches, own_output)?.is_some();
            }
        }
        let may_be_excused = status.can_be_known_failure() || matches!(status, Status::Xfailed | Status::Skipped);
        if may_be_excused && !evidence.is_interrupted() && !evidence.overrules_xfail {
            evidence.forbidden = self.judge_forbidden(own_output)?;
        }
        if !self.retry_matches.is_empty() {
            evidence.matches_retry = matches!(search(&self.retry_matches, log), Ok(Some(_)));
        }
        Ok(evidence)
    }

    /// For a case that ran under `debugger`, of which there is only the exit code. `has_cases` is for `cases_from`.
    pub fn examine_debugged(&self, end: CaseEnd, debugger: &str, has_cases: bool) -> Result<Evidence> {
        let rules = &self.log.rules;
        let needs_log =
            self.log.demands_text() || !rules.absent.is_empty() || !rules.grep.is_empty() || !self.endings.is_empty();
        let needs_files = !self.files.is_empty() || self.comparison.is_some() || self.metrics.is_some();
        let mut verdict = Expectation::default().judge_end(&end, Path::new(""))?;
        if verdict.status == Status::Passed && (has_cases || needs_log || needs_files || !self.exit.accepts(0)) {
            let why = "it exited with 0, but its assertions cannot be judged under --debug";
            verdict = Verdict::new(Status::Error, why);
        }
        Ok(Evidence {
            overrules_xfail: true,
            unrecordable: Some("it ran under --debug".to_owned()),
            notes: vec![format!("this verdict comes from the exit code of {debugger}")],
            ..Evidence::new(end, verdict)
        })
    }

    fn judge_end(&self, end: &CaseEnd, log: &Path) -> Result<Verdict> {
        let status = match end {
            CaseEnd::Reported(Status::Passed | Status::Flaky | Status::Failed, _) => {
                return self.judge_exit(end, 0, log);
            }
            CaseEnd::Reported(status, _) => *status,
            CaseEnd::Process(process) => match process {
                End::Exited(code) | End::StepFailed { code, .. } => return self.judge_exit(end, *code, log),
                End::Crashed(_) | End::CrashLine(_) => Status::Crashed,
                End::TimedOut(_) => Status::Timeout,
                End::LogTooLarge(_) => Status::Failed,
                End::NotStarted(_) => Status::Error,
                End::Interrupted => Status::Skipped,
            },
        };
        Ok(Verdict::new(status, end.describe()))
    }

    /// Why no entry of a known file may excuse this failure, if that is so.
    fn why_inexcusable(&self, failure: &Evidence, log: &Path) -> Option<String> {
        match &failure.end {
            _ if failure.overrules_xfail => failure.verdict.reason.clone(),
            CaseEnd::Process(End::Exited(code) | End::StepFailed { code, .. }) => {
                self.why_not_started(*code, true, log)
            }
            CaseEnd::Reported(_, reason) if reason.contains(&format!("{FURTHER_FAILURE}error in teardown")) => {
                Some("its teardown failed too".to_owned())
            }
            _ => None,
        }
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
        let would_any_failure_do = match &self.xfail {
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
        if let Some(why) = self.why_not_started(code, self.known.is_some(), log) {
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
        findings.extend(self.endings.missing_end(log)?);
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

/// A file that cannot be read is an error of its case, and no more.
fn compare(comparison: &Comparison, may_bless: bool) -> Report {
    comparison.judge(may_bless).unwrap_or_else(|error| Report {
        findings: vec![Finding::new(error.to_string())],
        is_unjudged: true,
        ..Report::default()
    })
}

impl Fingerprint for Expectation {
    fn add_to(&self, key: &mut Key) {
        let Expectation {
            exit,
            endings,
            skip_exit,
            skip_matches,
            log,
            files,
            comparison,
            metrics,
            sanitizer_reports,
            forbidden,
            xfail,
            known,
            retry_matches,
            restart_matches,
        } = self;
        match exit {
            ExitRule::NonZero => key.add(&[&"nonzero"]),
            ExitRule::OneOf(codes) => key.add(&[&"one of", codes]),
        }
        key.add(&[endings, skip_exit, skip_matches, log, files, &comparison.as_deref(), &metrics.as_deref()]);
        key.add(&[sanitizer_reports, forbidden, &xfail.as_deref(), &known.as_deref(), retry_matches, restart_matches]);
    }
}

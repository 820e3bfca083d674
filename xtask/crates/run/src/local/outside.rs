//! Judges what a process that serves several cases prints outside them: on import, between tests, and as it ends.

use std::collections::BTreeSet;
use std::path::Path;

use xtask_base::{Diagnostic, Result};
use xtask_check::{CaseEnd, Expectation, Pattern, Status, Unwanted};
use xtask_metrics::Readings;

/// What the cases that a process has served forbid. In a process of their own, that output would be in their logs.
#[derive(Default)]
pub struct OutsideRules {
    forbidden: BTreeSet<Unwanted>,
    sanitizer_reports: Vec<Pattern>,
}

impl OutsideRules {
    pub fn add_case(&mut self, expectation: &Expectation) {
        let rules = &expectation.log.rules;
        let crashes = Vec::from_iter(expectation.endings.crash_matches.iter().cloned().map(Unwanted::Match));
        self.add(rules.absent.iter().chain(&rules.forbidden).chain(&crashes), &expectation.sanitizer_reports);
    }

    pub fn add_all(&mut self, other: &OutsideRules) {
        self.add(other.forbidden.iter(), &other.sanitizer_reports);
    }

    fn add<'t>(&mut self, forbidden: impl Iterator<Item = &'t Unwanted>, sanitizer_reports: &[Pattern]) {
        for unwanted in forbidden {
            if !self.forbidden.contains(unwanted) {
                self.forbidden.insert(unwanted.clone());
            }
        }
        // They are the same for all cases of a run.
        if self.sanitizer_reports.is_empty() {
            self.sanitizer_reports = sanitizer_reports.to_vec();
        }
    }

    /// The error of the run, if `log` breaks a rule.
    pub fn judge(&self, suite: &str, log: &Path) -> Result<Option<Diagnostic>> {
        if !log.is_file() {
            return Ok(None);
        }
        let mut expectation =
            Expectation { sanitizer_reports: self.sanitizer_reports.clone(), ..Expectation::default() };
        expectation.log.rules.forbidden = self.forbidden.iter().cloned().collect();
        let verdict =
            expectation.examine(CaseEnd::reported(Status::Passed, ""), log, log, &Readings::default())?.verdict;
        if !verdict.status.is_failure() {
            return Ok(None);
        }
        let mut lines = Vec::new();
        for finding in &verdict.findings {
            lines.push(finding.summary.clone());
            lines.extend(finding.excerpts.iter().map(|excerpt| format!("  | {}", excerpt.text)));
        }
        let why = if lines.is_empty() { verdict.reason.unwrap_or_default() } else { lines.join("\n") };
        let message = format!("{suite}, outside its tests: {why}");
        Ok(Some(Diagnostic::error(message).help(format!("its log is {}", log.display()))))
    }
}

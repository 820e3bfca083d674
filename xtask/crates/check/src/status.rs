//! What became of a case.

use serde::{Deserialize, Serialize};
use xtask_base::Finding;
use xtask_compare::Report;
use xtask_metrics::Metrics;
use xtask_process::End;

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
    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Status::Selected => "selected",
            Status::Skipped => "skipped",
            Status::Passed => "passed",
            Status::Xfailed => "xfailed",
            Status::Flaky => "flaky",
            Status::Failed => "failed",
            Status::Xpassed => "xpassed",
            Status::Error => "error",
            Status::Timeout => "timeout",
            Status::Crashed => "crashed",
        }
    }

    /// Whether the test itself went wrong, as an entry of a known file may say that it does.
    pub fn can_be_known_failure(self) -> bool {
        matches!(self, Status::Failed | Status::Timeout | Status::Crashed)
    }

    /// Whether the case went wrong, expectedly or not.
    pub fn shows_failure(self) -> bool {
        self == Status::Xfailed || self.is_failure() && self != Status::Xpassed
    }

    pub fn is_pass(self) -> bool {
        matches!(self, Status::Passed | Status::Xfailed | Status::Flaky)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Status::Failed | Status::Xpassed | Status::Error | Status::Timeout | Status::Crashed)
    }
}

/// In a runner's reason, before each failure of the test after its first. pytest's side writes this too.
pub const FURTHER_FAILURE: &str = "\nalso: ";

/// How a case came to an end.
#[derive(Clone, Debug, PartialEq)]
pub enum CaseEnd {
    Process(End),
    /// The verdict of the suite's own runner, and its reason.
    Reported(Status, String),
}

impl CaseEnd {
    pub fn reported(status: Status, reason: impl Into<String>) -> CaseEnd {
        CaseEnd::Reported(status, reason.into())
    }

    pub fn describe(&self) -> String {
        match self {
            CaseEnd::Process(end) => end.describe(),
            CaseEnd::Reported(_, reason) => reason.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub status: Status,
    pub reason: Option<String>,
    pub findings: Vec<Finding>,
    /// What `compare` measured, whatever the status.
    pub compared: Option<Box<Report>>,
    /// Only for a case with `metrics` that went wrong in nothing else.
    pub measured: Option<Box<Measurement>>,
}

/// What a case measured, and in which build variant.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub variant: String,
    pub metrics: Metrics,
}

impl Verdict {
    /// A failure is its own explanation.
    pub fn new(status: Status, reason: impl Into<String>) -> Verdict {
        let reason = reason.into();
        let findings = if status.is_failure() { vec![Finding::new(&reason)] } else { Vec::new() };
        Verdict { status, reason: Some(reason), findings, compared: None, measured: None }
    }

    /// Takes the status, reason and findings of `other`. What was measured stays.
    pub(crate) fn overrule(&mut self, other: Verdict) {
        (self.status, self.reason, self.findings) = (other.status, other.reason, other.findings);
    }

    pub fn from_findings(findings: Vec<Finding>) -> Verdict {
        const MOST_IN_REASON: usize = 5;
        let summaries: Vec<&str> =
            findings.iter().take(MOST_IN_REASON).map(|finding| finding.summary.as_str()).collect();
        let reason = (!findings.is_empty()).then(|| summaries.join("; "));
        let status = if findings.is_empty() { Status::Passed } else { Status::Failed };
        Verdict { status, reason, findings, compared: None, measured: None }
    }
}

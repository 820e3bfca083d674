//! A case's result as scripts read it and as it is stored. Fields may be added here, never renamed or dropped.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use xtask_base::{Finding, secrets};
use xtask_check::{Frame, Rate, Status, Threads, Verdict};
use xtask_compare::{Bounds, Measured};
use xtask_coverage::CoverageSummary;
use xtask_metrics::Metrics;

use super::Setting;
use crate::case::Case;
use crate::device::SetAside;

pub const RESULTS_FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub status: Status,
    pub reason: Option<String>,
    pub target: Option<String>,
    pub params: serde_json::Map<String, serde_json::Value>,
    pub marks: Vec<String>,
    pub seconds: f64,
    pub attempts: u32,
    /// If it was repeated or retried: how often it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    pub cached: bool,
    pub log: Option<PathBuf>,
    pub dir: Option<PathBuf>,
    /// Under `--affected`, why it runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub affected_by: Vec<String>,
    /// The id of the program in whose output the case was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_in: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What `compare` measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tensors: Vec<Measured>,
    /// Only a compared case has this and the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Box<Bounds>>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub first_divergence: Option<FirstDivergence>,
    /// The tensor files that `compare.files` does not match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_compared: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: Metrics,
    /// The build variant in which they were measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// The backends of the bundles of which it loaded or executed a file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bundles: Vec<String>,
    /// Where it crashed or hung. These three are the parts of `Stacks`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<Threads>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack_remark: Option<String>,
    /// The end of a failed case's log, for reports that are made where the log is not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_tail: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran: Option<Box<Placement>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<Box<Repeat>>,
    /// Of a test's drawn cases that failed with one cause, the first has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub smallest: Option<Box<Smallest>>,
    /// If it failed, crashed or timed out, even as known: why, as a known file would have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// What its entry of the known files says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<Status>,
    /// Its status before that entry changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Status>,
    /// Why the known files have no say in this result, and cannot be updated from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unrecordable: Option<String>,
}

/// The name of the first tensor that failed, if any did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FirstDivergence(pub Option<String>);

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<FirstDivergence>, D::Error> {
    FirstDivergence::deserialize(deserializer).map(Some)
}

/// When and where a case ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// Seconds from the start of the run.
    pub start: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<usize>,
    pub worker: usize,
    pub devices: Vec<String>,
    /// It only held its board, and ran on the host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub on_host: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outages: Vec<Outage>,
}

/// A device that failed before or under a case, until it was back or given up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outage {
    pub device: String,
    pub why: String,
    pub was_reset: bool,
    pub is_back: bool,
    /// Seconds from the start of the run.
    pub start: f64,
    pub seconds: f64,
}

/// How to get back to a failed case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repeat {
    pub file: PathBuf,
    pub line: usize,
    /// What the case executed, each quoted for a shell.
    pub steps: Vec<String>,
    pub command: String,
}

/// The smallest case that shrinking found to fail with the same cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Smallest {
    pub id: String,
    pub params: serde_json::Map<String, serde_json::Value>,
    /// In TOML, for the test's `rows`.
    pub row: String,
    pub command: String,
    pub log: Option<PathBuf>,
    /// How many runs the search took.
    pub runs: u32,
    /// Why a smaller case may fail too, or this one may pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

impl Record {
    /// A case that has not run: selected, or skipped with its reason.
    pub fn of(case: &Case<'_>) -> Record {
        Record::like(case, case.id.as_str())
    }

    /// A case that was found in the output of `program`.
    pub fn found_in(program: &Case<'_>, id: &str, known: Option<Status>) -> Record {
        Record { found_in: Some(program.id.to_string()), known, ..Record::like(program, id) }
    }

    fn like(case: &Case<'_>, id: &str) -> Record {
        Record {
            status: if case.skip.is_some() { Status::Skipped } else { Status::Selected },
            reason: case.skip.as_ref().map(|skip| skip.reason.clone()),
            target: case.target.map(|target| target.name.value.clone()),
            params: case.params.iter().map(|(name, value)| ((*name).to_owned(), (*value).into())).collect(),
            marks: case.marks.iter().map(|mark| (*mark).to_owned()).collect(),
            known: case.known_status(),
            affected_by: case.affected_by.clone(),
            ..Record::bare(id, Verdict::from_findings(Vec::new()))
        }
    }

    /// A case of which only the id and the verdict are known.
    pub fn bare(id: &str, verdict: Verdict) -> Record {
        Record {
            id: id.to_owned(),
            status: verdict.status,
            reason: verdict.reason,
            target: None,
            params: serde_json::Map::new(),
            marks: Vec::new(),
            seconds: 0.0,
            attempts: 0,
            rate: None,
            cached: false,
            log: None,
            dir: None,
            affected_by: Vec::new(),
            found_in: None,
            findings: verdict.findings,
            notes: Vec::new(),
            tensors: Vec::new(),
            bounds: None,
            first_divergence: None,
            not_compared: Vec::new(),
            metrics: Metrics::new(),
            variant: None,
            bundles: Vec::new(),
            stack: Vec::new(),
            threads: Vec::new(),
            stack_remark: None,
            log_tail: Vec::new(),
            ran: None,
            repeat: None,
            smallest: None,
            cause: None,
            known: None,
            ended: None,
            unrecordable: None,
        }
    }

    pub fn with(mut self, verdict: Verdict) -> Record {
        if let Some(report) = verdict.compared {
            self.first_divergence = Some(FirstDivergence(report.first_divergence().map(str::to_owned)));
            self.bounds = Some(Box::new(report.bounds));
            (self.tensors, self.not_compared) = (report.tensors, report.not_compared);
        }
        if let Some(measured) = verdict.measured {
            (self.metrics, self.variant) = (measured.metrics, Some(measured.variant));
        }
        Record { status: verdict.status, reason: verdict.reason, findings: verdict.findings, ..self }
    }

    /// The same with its secrets masked. What identifies it and its files stays, since programs look those up.
    pub fn masked(self) -> Record {
        let Some(mut masked) = secrets::masked_json(&self) else { return self };
        masked["status"] = serde_json::json!(self.status);
        let withheld = || Record::bare(&self.id, Verdict::new(self.status, "its details have a secret"));
        let mut masked = Record::deserialize(masked).unwrap_or_else(|_| withheld());
        if let (Some(masked), Some(own)) = (&mut masked.repeat, self.repeat) {
            masked.file = own.file;
        }
        Record { id: self.id, found_in: self.found_in, target: self.target, log: self.log, dir: self.dir, ..masked }
    }

    /// Whether its code has run and done what it should. The skip of a found case is its program's decision.
    pub fn has_ended_as_expected(&self) -> bool {
        match self.status {
            Status::Xfailed => self.known != Some(Status::Flaky),
            Status::Skipped => self.found_in.is_some(),
            status => status == Status::Passed,
        }
    }

    /// What a known file should say of it, if this run shows that: `Passed`, or how it failed.
    pub fn end_to_record(&self) -> Option<Status> {
        match self.ended.unwrap_or(self.status) {
            _ if self.cached || self.unrecordable.is_some() => None,
            Status::Passed | Status::Flaky => Some(Status::Passed),
            status => status.can_be_known_failure().then_some(status),
        }
    }

    pub fn is_new_pass(&self) -> bool {
        self.status == Status::Xpassed && self.ended.is_some()
    }

    /// Its row in a table of tests by target.
    pub fn id_less_target(&self) -> String {
        let Some(target) = &self.target else { return self.id.clone() };
        // An existing suite's own ids may have the target's name too, further on.
        let start = self.id.find("::").unwrap_or(0);
        let opening = format!("[{target}");
        for (offset, _) in self.id[start..].match_indices(&opening) {
            let (before, after) = (&self.id[..start + offset], &self.id[start + offset + opening.len()..]);
            if let Some(others) = after.strip_prefix(',') {
                return format!("{before}[{others}");
            } else if let Some(rest) = after.strip_prefix(']') {
                return format!("{before}{rest}");
            }
        }
        self.id.clone()
    }
}

/// The last line of a run's results.
#[derive(Serialize, Deserialize)]
pub struct Footer {
    /// What fails the run, but belongs to no case.
    pub problems: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<SetAside>,
    /// By the id of a failed case, whose own line was written before it was shrunk.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub smallest: BTreeMap<String, Box<Smallest>>,
}

/// `passed` and `failed` are totals; the statuses after `skipped` are counted within them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub xfailed: usize,
    pub flaky: usize,
    pub xpassed: usize,
    pub error: usize,
    pub timeout: usize,
    pub crashed: usize,
    pub cached: usize,
    /// The cases that `list` would run.
    pub selected: usize,
    pub deselected: usize,
}

impl Summary {
    pub fn count(&mut self, status: Status) {
        self.passed += usize::from(status.is_pass());
        self.failed += usize::from(status.is_failure());
        match status {
            Status::Selected => self.selected += 1,
            Status::Skipped => self.skipped += 1,
            Status::Xfailed => self.xfailed += 1,
            Status::Flaky => self.flaky += 1,
            Status::Xpassed => self.xpassed += 1,
            Status::Error => self.error += 1,
            Status::Timeout => self.timeout += 1,
            Status::Crashed => self.crashed += 1,
            Status::Passed | Status::Failed => {}
        }
    }
}

/// What `test --json` and `list --json` print.
#[derive(Serialize)]
pub struct Document<'d, Cases> {
    pub format: u32,
    pub cases: Cases,
    pub summary: &'d Summary,
    /// How many cases each rule left out.
    pub deselected: &'d BTreeMap<&'static str, usize>,
    /// As in [`Footer`].
    pub problems: &'d [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub set_aside: &'d [SetAside],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<CoverageSummary<'d>>,
    #[serde(flatten)]
    pub setting: &'d Setting,
}

/// Any other document of `--json`.
#[derive(Serialize)]
pub struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    contents: T,
}

impl<T> Versioned<T> {
    pub fn new(contents: T) -> Self {
        Versioned { format: RESULTS_FORMAT, contents }
    }
}

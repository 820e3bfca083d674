//! What the ledger stores of one run. Fields may be added here, never renamed or dropped.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use xtask_base::{abridged, secrets};
use xtask_check::Status;

use crate::results::{NOT_ONE_BUILD, Record, Results, RunInfo};

pub const FORMAT: u32 = 1;
/// In characters.
const LONGEST_CAUSE: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct RunEntry<'e> {
    pub format: u32,
    pub run: RunInfo,
    /// The ids of the cases that passed in one attempt and measured nothing, as most do.
    pub passed: Vec<Cow<'e, str>>,
    pub others: Vec<CaseEntry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseEntry {
    pub id: String,
    /// 0 if something kept the case from running, and so failed it.
    pub attempts: u32,
    pub failures: u32,
    /// Whether the suite or a known file expected the failure.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub known: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<MetricEntry>,
}

#[derive(Serialize, Deserialize)]
pub struct MetricEntry {
    pub name: String,
    pub value: f64,
    /// Whether it was within its limits.
    pub passed: bool,
    /// The seconds of its unit, where its source names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<f64>,
}

impl<'e> RunEntry<'e> {
    /// The error is why these results have no place in a history. Those of older releases get an empty `run`.
    pub fn of(results: &'e Results) -> Result<RunEntry<'e>, String> {
        let run = results.setting.run.clone().unwrap_or_default();
        if let Some(flag) = &run.not_in_history {
            return Err(format!("made with {flag}"));
        } else if results.problems.iter().any(|problem| problem.contains(NOT_ONE_BUILD)) {
            return Err("whose build was replaced under them".to_owned());
        }
        let mut entry = RunEntry { format: FORMAT, run, passed: Vec::new(), others: Vec::new() };
        // A cached result is an earlier run's, and would count twice.
        for record in results.records.iter().filter(|record| !record.cached && record.status != Status::Skipped) {
            if record.status == Status::Passed && record.rate.is_none() && record.metrics.is_empty() {
                entry.passed.push(secrets::mask(&record.id));
            } else {
                entry.others.push(CaseEntry::of(record));
            }
        }
        if entry.passed.is_empty() && entry.others.is_empty() {
            return Err("in which no case ran".to_owned());
        }
        Ok(entry)
    }
}

impl CaseEntry {
    fn of(record: &Record) -> CaseEntry {
        let status = record.status;
        // Such as for want of a device, which is no verdict on the case.
        let was_prevented = record.attempts == 0 || status == Status::Error && record.log.is_none();
        let (attempts, failures) = match record.rate {
            Some(rate) if rate.failures > 0 => (rate.attempts, rate.failures),
            _ if status.is_failure() && was_prevented => (0, 0),
            _ if status.shows_failure() => (1, 1),
            _ if status == Status::Flaky => (2, 1),
            Some(rate) => (rate.attempts, 0),
            None => (1, 0),
        };
        let mut metrics = Vec::new();
        for (name, metric) in record.metrics.iter().filter(|(_, metric)| metric.value.is_finite()) {
            let name = secrets::mask(name).into_owned();
            metrics.push(MetricEntry { name, value: metric.value, passed: metric.passed, unit: metric.unit });
        }
        let mut cause = None;
        if status.shows_failure() {
            cause = record.cause.as_ref().or(record.reason.as_ref());
        }
        CaseEntry {
            id: secrets::mask(&record.id).into_owned(),
            attempts,
            failures,
            known: status == Status::Xfailed,
            cause: cause.map(|cause| abridged(&secrets::mask(cause), LONGEST_CAUSE)),
            metrics,
        }
    }
}

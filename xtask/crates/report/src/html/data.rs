//! What the page's scripts are told of a run.

use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;
use xtask_check::Status;
use xtask_compare::{Bounds, Measured};
use xtask_coverage::Coverage;
use xtask_metrics::Metrics;
use xtask_model::{Placement, Record, Repeat, Results, RunInfo, SetAside, Smallest};

use crate::causes::{self, Causes};
use crate::console::without_styles;
use crate::finding::render_finding;
use crate::native_stack::describe_stacks;

/// In bytes, of all logs together. Past it, only the first case of each cause keeps its log.
const ROOM_FOR_LOGS: usize = 16 << 20;

#[derive(Serialize)]
pub struct Data<'r> {
    cases: Vec<Case<'r>>,
    /// Ids less their targets.
    tests: Vec<String>,
    causes: Vec<String>,
    warnings: Vec<String>,
    run: Option<&'r RunInfo>,
    coverage: Option<&'r Coverage>,
}

#[derive(Serialize)]
struct Case<'r> {
    id: &'r str,
    /// A place among the tests.
    test: usize,
    target: Option<&'r str>,
    status: Status,
    seconds: f64,
    ran: Option<&'r Placement>,
    /// For a found case: its program's place among the cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    program: Option<usize>,
    /// Most cases pass, and have nothing more to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<Details<'r>>,
}

#[derive(Serialize)]
struct Details<'r> {
    reason: Option<&'r str>,
    /// A place among the causes.
    cause: Option<usize>,
    /// Its cause, where the first case of that cause has other figures or another layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    own_cause: Option<String>,
    known: Option<Status>,
    /// Whether `--update-known` would accept it.
    is_recordable: bool,
    cached: bool,
    attempts: u32,
    findings: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    stacks: String,
    notes: &'r [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    affected_by: &'r [String],
    repeat: Option<&'r Repeat>,
    #[serde(skip_serializing_if = "Option::is_none")]
    smallest: Option<&'r Smallest>,
    log: Option<&'r Path>,
    dir: Option<&'r Path>,
    /// None if there was no room for it.
    tail: Option<&'r [String]>,
    tensors: &'r [Measured],
    bounds: Option<&'r Bounds>,
    metrics: &'r Metrics,
}

impl<'r> Data<'r> {
    pub fn of(results: &'r Results) -> Self {
        let warnings = results.set_aside.iter().map(SetAside::describe).collect();
        let (run, coverage) = (results.setting.run.as_ref(), results.coverage.as_deref());
        let mut data = Data { cases: Vec::new(), tests: Vec::new(), causes: Vec::new(), warnings, run, coverage };
        let (mut causes, mut test_places, mut log_bytes) = (Causes::default(), HashMap::new(), 0);
        let listed = results.records.iter().enumerate().filter(|(_, record)| record.found_in.is_none());
        let programs: HashMap<&str, usize> = listed.map(|(place, record)| (record.id.as_str(), place)).collect();
        for record in &results.records {
            let test = *test_places.entry(record.id_less_target()).or_insert_with_key(|test| {
                data.tests.push(test.clone());
                data.tests.len() - 1
            });
            let mut more = Details::of(record);
            let has_cause = record.status.is_failure() || record.status == Status::Xfailed;
            if has_cause && let Some(more) = &mut more {
                let text = causes::describe(record);
                let cause = causes.add_described(record, &text);
                more.cause = Some(cause.number);
                more.own_cause = (text != cause.text).then_some(text);
                log_bytes += record.log_tail.iter().map(String::len).sum::<usize>();
                if cause.count == 1 {
                    data.causes.push(cause.text.clone());
                } else if log_bytes > ROOM_FOR_LOGS && !record.log_tail.is_empty() {
                    more.tail = None;
                }
            }
            let Record { id, target, status, seconds, ran, .. } = record;
            let (target, ran) = (target.as_deref(), ran.as_deref());
            let program = record.found_in.as_deref().and_then(|id| programs.get(id).copied());
            data.cases.push(Case { id, test, target, status: *status, seconds: *seconds, ran, program, more });
        }
        data
    }
}

impl<'r> Details<'r> {
    fn of(record: &'r Record) -> Option<Self> {
        let is_plain = record.status == Status::Passed && !record.cached && record.known.is_none();
        let has_remarks = !record.notes.is_empty() || !record.affected_by.is_empty();
        if is_plain && !has_remarks && record.tensors.is_empty() && record.metrics.is_empty() {
            return None;
        }
        let findings: String = record.findings.iter().map(|finding| render_finding(finding, "")).collect();
        Some(Details {
            reason: if findings.is_empty() { record.reason.as_deref() } else { None },
            cause: None,
            own_cause: None,
            known: record.known,
            is_recordable: record.status.is_failure() && record.end_to_record().is_some(),
            cached: record.cached,
            attempts: record.attempts,
            findings: without_styles(findings.trim_end()),
            stacks: describe_stacks(record).join("\n"),
            notes: &record.notes,
            affected_by: &record.affected_by,
            repeat: record.repeat.as_deref(),
            smallest: record.smallest.as_deref(),
            log: record.log.as_deref(),
            dir: record.dir.as_deref(),
            tail: Some(&record.log_tail),
            tensors: &record.tensors,
            bounds: record.bounds.as_deref(),
            metrics: &record.metrics,
        })
    }
}

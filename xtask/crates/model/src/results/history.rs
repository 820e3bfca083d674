//! The one memory of each case's last result: whether it failed, how long it took, and what it was made of if it passed.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xtask_base::files::{self, Lock};
use xtask_base::{Area, Progress, Result, WorkDir, stamps};
use xtask_check::Status;

use super::record::Record;
use crate::case::Case;

/// Quicker cases are not worth remembering.
const NOTABLE_SECONDS: f64 = 0.05;

/// Only a cache: one that cannot be read counts as none. All keys are case ids.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    pub failed: BTreeSet<String>,
    seconds: BTreeMap<String, f64>,
    pub passes: BTreeMap<String, Pass>,
}

/// A case that ended as expected, which `--changed` may serve in place of running it.
#[derive(Serialize, Deserialize)]
pub struct Pass {
    /// A hash of all that the case was made of.
    pub key: String,
    /// A list of [`Remembered`]: the case's own result, and then those of its found cases. None for a plain pass with
    /// no found case. It can be long, and so is parsed only when it is served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    results: Option<Box<RawValue>>,
}

/// The name of a found case, and the details of a result that is no plain pass.
#[derive(Serialize, Deserialize)]
struct Remembered<'r>(Option<Cow<'r, str>>, Option<Box<Details>>);

#[derive(Clone, Serialize, Deserialize)]
struct Details {
    status: Status,
    reason: Option<String>,
    cause: Option<String>,
    known: Option<Status>,
    ended: Option<Status>,
}

impl History {
    pub fn load(work: &WorkDir) -> Option<History> {
        // In this order, a run that saves meanwhile cannot make a failure go unseen.
        let failures = files::read_text(&work.path(Area::Failures)).unwrap_or_default();
        let mut history: History = stamps::load(&work.path(Area::History))?;
        for id in failures.lines().filter_map(|line| serde_json::from_str::<String>(line).ok()) {
            history.passes.remove(&id);
        }
        Some(history)
    }

    /// Forgets a case's pass at once, since this run may never get to save. It costs one line.
    pub fn forget_pass(work: &WorkDir, id: &str) -> Result<()> {
        // Without locks the line is written all the same, and saving tells of their lack.
        let _lock = Lock::wait(&work.path(Area::HistoryLock));
        files::append(&work.path(Area::Failures), format!("\n{}", serde_json::json!(id)))
    }

    /// Changes what is stored now, since other runs may have learnt of failures while this one lasted.
    pub fn update(
        work: &WorkDir,
        progress: &dyn Progress,
        change: impl FnOnce(&mut History) -> Result<()>,
    ) -> Result<()> {
        let _lock = Lock::wait_or_warn(&work.path(Area::HistoryLock), progress);
        let mut history = History::load(work).unwrap_or_default();
        change(&mut history)?;
        stamps::save(&work.path(Area::History), &history)?;
        files::remove(&work.path(Area::Failures))
    }

    pub fn seconds(&self, id: &str) -> f64 {
        self.seconds.get(id).copied().unwrap_or(0.0)
    }

    /// A case stays failed until it passes or is among `vanished`, so an interrupted or narrower run loses nothing.
    pub fn note_results(&mut self, records: &[Record], vanished: &[&str]) {
        for id in vanished {
            self.failed.remove(*id);
        }
        for record in records.iter().filter(|record| record.status.is_pass() || record.status.is_failure()) {
            if record.status.is_failure() {
                self.failed.insert(record.id.clone());
            } else {
                self.failed.remove(&record.id);
            }
            if record.found_in.is_some() {
                continue;
            }
            // A suite that could not be listed has been, if one of its tests ran.
            for (end, _) in record.id.match_indices("::").skip(1) {
                self.failed.remove(&record.id[..end]);
            }
            let seconds = record.seconds / f64::from(record.attempts.max(1));
            if seconds >= NOTABLE_SECONDS {
                self.seconds.insert(record.id.clone(), seconds);
            } else if record.attempts > 0 {
                self.seconds.remove(&record.id);
            }
        }
    }
}

impl Pass {
    /// `records` are the case's own, and then those of its found cases.
    pub fn new(key: String, records: &[Record]) -> Option<Pass> {
        if matches!(records, [only] if only.status == Status::Passed) {
            return Some(Pass { key, results: None });
        }
        let results = serde_json::value::to_raw_value(&Vec::from_iter(records.iter().map(Remembered::of))).ok()?;
        Some(Pass { key, results: Some(results) })
    }

    /// The records of the found cases, and then the case's own. None if they cannot be read.
    pub fn records(&self, case: &Case<'_>) -> Option<Vec<Record>> {
        let Some(results) = &self.results else { return Some(vec![Remembered(None, None).record(case)]) };
        let results: Vec<Remembered<'_>> = serde_json::from_str(results.get()).ok()?;
        let (own, found) = results.split_first()?;
        Some(found.iter().chain([own]).map(|result| result.record(case)).collect())
    }

    pub fn can_be_read(&self) -> bool {
        let parse = |text| serde_json::from_str::<Vec<Remembered<'_>>>(text);
        self.results.as_ref().is_none_or(|results| parse(results.get()).is_ok_and(|results| !results.is_empty()))
    }
}

impl Remembered<'_> {
    fn of(Record { id, found_in, status, reason, cause, known, ended, .. }: &Record) -> Remembered<'_> {
        let name = found_in.as_ref().map(|program| id[program.len() + "::".len()..].into());
        let details =
            || Details { status: *status, reason: reason.clone(), cause: cause.clone(), known: *known, ended: *ended };
        Remembered(name, (*status != Status::Passed).then(|| Box::new(details())))
    }

    fn record(&self, case: &Case<'_>) -> Record {
        let record = match &self.0 {
            Some(name) => Record::found_in(case, &format!("{}::{name}", case.id), None),
            None => Record::of(case),
        };
        let record = Record { status: Status::Passed, cached: true, ..record };
        match self.1.as_deref().cloned() {
            Some(Details { status, reason, cause, known, ended }) => {
                Record { status, reason, cause, known, ended, ..record }
            }
            None => record,
        }
    }
}

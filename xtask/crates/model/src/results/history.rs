//! What earlier runs left to know: which cases failed, and which take long.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xtask_base::{Area, Result, WorkDir, stamps};

use super::record::Record;

/// Quicker cases are not worth remembering.
const NOTABLE_SECONDS: f64 = 0.05;

/// Only a cache: one that cannot be read counts as none.
#[derive(Default, Serialize, Deserialize)]
pub struct History {
    pub failed: BTreeSet<String>,
    seconds: BTreeMap<String, f64>,
}

impl History {
    pub fn load(work: &WorkDir) -> Option<History> {
        stamps::load(&work.path(Area::History))
    }

    pub fn seconds(&self, id: &str) -> f64 {
        self.seconds.get(id).copied().unwrap_or(0.0)
    }

    /// A case stays failed until it passes or is among `vanished`, so an interrupted or narrower run loses nothing.
    pub fn update(work: &WorkDir, records: &[Record], vanished: &[&str]) -> Result<()> {
        let mut history = History::load(work).unwrap_or_default();
        for id in vanished {
            history.failed.remove(*id);
        }
        for record in records.iter().filter(|record| record.status.is_pass() || record.status.is_failure()) {
            if record.status.is_failure() {
                history.failed.insert(record.id.clone());
            } else {
                history.failed.remove(&record.id);
            }
            if record.found_in.is_some() {
                continue;
            }
            // A suite that could not be listed has been, if one of its tests ran.
            for (end, _) in record.id.match_indices("::").skip(1) {
                history.failed.remove(&record.id[..end]);
            }
            let seconds = record.seconds / f64::from(record.attempts.max(1));
            if seconds >= NOTABLE_SECONDS {
                history.seconds.insert(record.id.clone(), seconds);
            } else if record.attempts > 0 {
                history.seconds.remove(&record.id);
            }
        }
        stamps::save(&work.path(Area::History), &history)
    }
}

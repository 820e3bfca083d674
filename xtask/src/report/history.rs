//! What earlier runs left to know: which cases failed, and which take long.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::error::Result;
use crate::files;

/// Quicker cases are not worth remembering.
const NOTABLE_SECONDS: f64 = 0.05;

/// Only a cache: one that cannot be read counts as none.
#[derive(Default, Serialize, Deserialize)]
pub struct History {
    pub failed: BTreeSet<String>,
    seconds: BTreeMap<String, f64>,
}

fn path(out_dir: &Path) -> PathBuf {
    out_dir.join("history.json")
}

impl History {
    pub fn load(out_dir: &Path) -> Option<History> {
        serde_json::from_slice(&std::fs::read(path(out_dir)).ok()?).ok()
    }

    pub fn seconds(&self, id: &str) -> f64 {
        self.seconds.get(id).copied().unwrap_or(0.0)
    }

    /// A case stays failed until it passes, so an interrupted or narrower run loses nothing.
    pub fn update(out_dir: &Path, records: &[Record]) -> Result<()> {
        let mut history = History::load(out_dir).unwrap_or_default();
        for record in records.iter().filter(|record| record.status.is_pass() || record.status.is_failure()) {
            if record.status.is_failure() {
                history.failed.insert(record.id.clone());
            } else {
                history.failed.remove(&record.id);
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
        files::write_atomically(&path(out_dir), serde_json::json!(history).to_string())
    }
}

//! What `--changed` keeps between runs. It is only a cache: one that cannot be read counts as none.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xtask_base::files::{self, Lock, Stat};
use xtask_base::{Area, Progress, Result, WorkDir, stamps};
use xtask_check::Status;
use xtask_model::{Case, Record};

use super::tree::TreeHash;

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    /// Each holds only while the file's size, times and inode do.
    pub hashes: BTreeMap<PathBuf, (Stat, String)>,
    /// What each case was made of when it last passed, or failed as expected.
    pub keys: BTreeMap<String, String>,
    /// For those of them that have more to tell than a plain pass.
    pub results: BTreeMap<String, Vec<Remembered>>,
    pub tree: TreeHash,
    /// The reports that runs have written, which are no files of the project.
    pub outputs: BTreeSet<PathBuf>,
}

/// The result of a case or, with a name, of a case that was found in its output. A plain pass has no details.
#[derive(Serialize, Deserialize)]
pub struct Remembered(Option<String>, Option<Box<Details>>);

#[derive(Clone, Serialize, Deserialize)]
struct Details {
    status: Status,
    reason: Option<String>,
    cause: Option<String>,
    known: Option<Status>,
    ended: Option<Status>,
}

impl Remembered {
    pub fn of(Record { id, found_in, status, reason, cause, known, ended, .. }: &Record) -> Remembered {
        let name = found_in.as_ref().map(|program| id[program.len() + "::".len()..].to_owned());
        let details =
            || Details { status: *status, reason: reason.clone(), cause: cause.clone(), known: *known, ended: *ended };
        Remembered(name, (*status != Status::Passed).then(|| Box::new(details())))
    }

    pub fn record(&self, case: &Case<'_>) -> Record {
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

impl Memory {
    pub fn load(work: &WorkDir) -> Memory {
        // In this order, a run that saves meanwhile cannot make a failure go unseen.
        let failures = std::fs::read_to_string(work.path(Area::Failures)).unwrap_or_default();
        let mut memory: Memory = stamps::load(&work.path(Area::Passes)).unwrap_or_default();
        for id in failures.lines().filter_map(|line| serde_json::from_str::<String>(line).ok()) {
            memory.keys.remove(&id);
        }
        memory
    }

    /// Forgets a case's pass at once, since this run may never get to save. It costs one line.
    pub fn note_failure(work: &WorkDir, id: &str) -> Result<()> {
        // Without locks the line is written all the same, and saving tells of their lack.
        let _lock = Lock::wait(&work.path(Area::PassesLock));
        files::append(&work.path(Area::Failures), format!("\n{}", serde_json::json!(id)))
    }

    /// Changes what is stored now, since other runs may have learnt of failures while this one lasted.
    pub fn update(work: &WorkDir, progress: &dyn Progress, change: impl FnOnce(&mut Memory)) -> Result<()> {
        let _lock = Lock::wait_or_warn(&work.path(Area::PassesLock), progress);
        let mut memory = Memory::load(work);
        change(&mut memory);
        stamps::save(&work.path(Area::Passes), &memory)?;
        files::remove(&work.path(Area::Failures))
    }
}

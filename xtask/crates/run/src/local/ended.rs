//! What is known of a case once its commands have ended, before it is judged.

use std::collections::BTreeSet;
use std::path::PathBuf;

use xtask_check::CaseEnd;
use xtask_process::End;

pub struct Ended {
    pub end: CaseEnd,
    /// The names of what it left running.
    pub leftovers: Vec<String>,
    /// Its programs and libraries, if it was traced.
    pub loaded: BTreeSet<PathBuf>,
}

impl From<End> for Ended {
    fn from(end: End) -> Ended {
        Ended { end: CaseEnd::Process(end), leftovers: Vec::new(), loaded: BTreeSet::new() }
    }
}

//! A driver's process that is told all its tests as it starts, and runs them one after another.

use std::path::Path;
use std::time::{Duration, Instant};

use xtask_base::Result;
use xtask_check::CaseEnd;
use xtask_process::Supervisor;

use super::listing::NativeTest;
use crate::process::Process;

pub trait Batcher {
    /// A test's planned process, less the words that name the test. None if it needs a process of its own.
    fn template(&self, test: &NativeTest, process: &Process) -> Option<Process>;

    fn run(
        &self,
        supervisor: &mut Supervisor<'_>,
        batch: &Batch<'_>,
        watcher: &mut dyn BatchWatcher,
    ) -> Result<BatchEnd>;
}

pub struct Batch<'b> {
    pub template: &'b Process,
    /// In the order of the listing.
    pub tests: Vec<BatchTest<'b>>,
    /// The supervisor's log. The process's other files lie beside it.
    pub output: &'b Path,
    /// The seed of a random order.
    pub shuffle: Option<u64>,
}

pub struct BatchTest<'b> {
    pub test: &'b NativeTest,
    pub log: &'b Path,
    pub timeout: Duration,
}

/// Hears of each test, by its place in the batch, while the process runs.
pub trait BatchWatcher {
    fn started(&mut self, place: usize);

    /// Returns whether the process may go on.
    fn ended(&mut self, place: usize, has_failed: bool) -> bool;
}

pub struct BatchEnd {
    /// One for each test.
    pub fates: Vec<Fate>,
    /// What went wrong outside the tests, so that some must run again.
    pub trouble: Option<String>,
    /// Whether its output does not show where tests start and end.
    pub is_opaque: bool,
    /// What it left running.
    pub leftovers: Vec<String>,
}

/// What a batch says of one test.
pub enum Fate {
    /// It ended as it would have in a process of its own, and its log is complete.
    Settled(Ran),
    /// The same, but the process died later, and so never tore down what the test had shared.
    Unconfirmed(Ran),
    NotReached,
    /// Something failed that it may have caused. A smaller batch will tell.
    Doubtful,
    /// Only a process of its own will tell.
    Alone,
}

pub struct Ran {
    pub end: CaseEnd,
    pub started: Instant,
    pub duration: Duration,
}

//! A driver's process that is told all its tests as it starts, and runs them one after another.

use std::path::Path;

use xtask_check::CaseEnd;
use xtask_process::End;

use super::listing::NativeTest;
use crate::process::Process;
use crate::reader::Reader;

pub trait Batcher {
    /// A test's planned process, less the words that name the test. None if the test needs a process of its own.
    fn template(&self, test: &NativeTest, process: &Process) -> Option<Process>;

    /// Completes a template so that it runs the batch, and returns the reader of its output.
    fn plan<'b>(&self, batch: &'b Batch<'b>, template: &mut Process) -> Box<dyn BatchReader + 'b>;
}

pub struct Batch<'b> {
    /// In the order of the listing.
    pub tests: Vec<BatchTest<'b>>,
    /// For any files that the process needs.
    pub folder: &'b Path,
    /// A file for the runner to report into.
    pub report: &'b Path,
    /// The seed of a random order.
    pub shuffle: Option<u64>,
}

pub struct BatchTest<'b> {
    pub test: &'b NativeTest,
    pub log: &'b Path,
}

pub trait BatchReader: Reader {
    /// Once the tests' logs are complete. A process that was stopped on purpose counts as interrupted.
    fn conclude(&self, end: &End) -> BatchEnd;
}

#[derive(Default)]
pub struct BatchEnd {
    /// One for each test.
    pub fates: Vec<Fate<CaseEnd>>,
    /// What went wrong outside the tests, so that some must run again.
    pub trouble: Option<String>,
    /// Whether the output does not show where tests start and end.
    pub is_opaque: bool,
}

/// What a process says of one of its tests.
pub enum Fate<T> {
    /// The test ended as it would have in a process of its own, and its log is complete.
    Settled(T),
    /// The same, but the process died later, and so never tore down what the test had shared.
    Unconfirmed(T),
    NotReached,
    /// Something failed that the test may have caused. A smaller batch will tell.
    Doubtful,
    /// Only a process of the test's own will tell.
    Alone,
}

impl<T> Fate<T> {
    pub fn try_map<U, E>(self, convert: impl FnOnce(T) -> Result<U, E>) -> Result<Fate<U>, E> {
        Ok(match self {
            Fate::Settled(value) => Fate::Settled(convert(value)?),
            Fate::Unconfirmed(value) => Fate::Unconfirmed(convert(value)?),
            Fate::NotReached => Fate::NotReached,
            Fate::Doubtful => Fate::Doubtful,
            Fate::Alone => Fate::Alone,
        })
    }
}

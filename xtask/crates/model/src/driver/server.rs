//! A driver's process that starts once, and then runs tests on request.

use std::path::{Path, PathBuf};

use crate::process::Process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isolation {
    /// A file's tests run in order, in one process.
    Session,
    /// One process imports and collects, and forks for each test.
    Fork,
    /// Each test has a new process.
    Process,
}

/// The least that goes to one worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    File,
    Test,
}

/// The place of one server among those of its suite.
pub struct Seat<'s> {
    pub suite: &'s str,
    /// From 0. No two tests that run at once have the same.
    pub worker: usize,
    pub workers: usize,
    /// For a server that [measures](Server::measures): where all of one `[[test]]` leave their data. None while listing.
    pub measurements: Option<&'s Path>,
}

/// All servers speak one language, which `run`'s `server/conversation.rs` defines.
pub trait Server: Sync {
    /// For messages, and for the names of its logs.
    fn name(&self) -> &'static str;

    fn isolation(&self) -> Isolation;

    /// Whether the project's code runs, for each test, in processes that end with that test.
    fn starts_process_for_each_test(&self) -> bool {
        self.isolation() == Isolation::Fork
    }

    /// None if its driver has no such key.
    fn spread(&self) -> Option<Spread> {
        None
    }

    /// Tells a process that is about to start where it stands.
    fn take_seat(&self, _seat: &Seat<'_>, _process: &mut Process) {}

    /// If `process` is to be forked from one that has imported the framework, the command of that one.
    fn preloader(&self, _process: &Process) -> Option<Vec<String>> {
        None
    }

    /// Whether its processes leave data for one more to sum up, such as coverage.
    fn measures(&self) -> bool {
        false
    }

    /// Makes a process that would serve tests sum up `measurements` instead. It fails if they fall short.
    fn plan_summary(&self, _measurements: &Path, _process: &mut Process) {}

    /// The variables by which a planned process is told to list tests or to run one. A server starts without them.
    fn request_variables(&self) -> &'static [&'static str];

    /// How many files of tests `paths` seem to hold, counting no further than `most`.
    fn count_files(&self, paths: &[PathBuf], most: usize) -> usize;

    /// The variable that tells the process which descriptor its socket has.
    fn channel_variable(&self) -> &'static str;

    /// Whether a test that has to end should get SIGINT before SIGTERM, so that it can clean up.
    fn unwinds_on_interrupt(&self) -> bool {
        false
    }
}

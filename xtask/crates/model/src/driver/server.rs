//! A driver's process that starts once, and then runs tests on request.

use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_base::{Result, json_string};
use xtask_check::CaseEnd;
use xtask_process::{End, Supervisor, tree};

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

pub trait Server {
    /// For messages, and for the names of its logs.
    fn name(&self) -> &'static str;

    fn isolation(&self) -> Isolation;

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

    /// Starts `process`, and waits until it has collected `files`, or all files, or has ended instead.
    fn start(
        &self,
        supervisor: &mut Supervisor<'_>,
        process: Process,
        files: Option<&[PathBuf]>,
    ) -> Result<Result<Box<dyn Session>, End>>;
}

/// A server that has started. Its methods take the supervisor that started it.
pub trait Session: Send {
    fn pid(&self) -> tree::Pid;

    /// The ids of the tests that it can run.
    fn collected(&self) -> &[String];

    fn run_test(&mut self, supervisor: &mut Supervisor<'_>, request: &TestRequest<'_>) -> Result<Answer>;

    /// What the last test ended with, where its log does not show that.
    fn unlogged_cause(&self) -> &str {
        ""
    }

    /// Once it is closed: the runner's own closing words, which name tests and so are kept from the assertions.
    fn summary(&self) -> &str {
        ""
    }

    /// Tells it that no more tests will come.
    fn hang_up(&self);

    /// Lets it end by itself, and returns what went wrong as it did.
    fn close(&mut self, supervisor: &mut Supervisor<'_>) -> Result<Vec<String>>;
}

pub struct TestRequest<'r> {
    pub test: &'r str,
    /// The test that will follow it in this process.
    pub next: Option<&'r str>,
    /// The variables that differ from case to case.
    pub env: &'r [(String, String)],
    /// Unless it is the server's own.
    pub cwd: Option<&'r Path>,
    pub timeout: Duration,
    /// Whether [`Answer::was_called`] matters. Finding out costs a message.
    pub asks_if_called: bool,
}

impl TestRequest<'_> {
    /// What a server is sent: a line of JSON.
    pub fn to_line(&self) -> String {
        let mut line = String::with_capacity(256);
        let TestRequest { test, next, env, cwd, timeout: _, asks_if_called } = *self;
        line.extend(["{\"test\":", &json_string(test)]);
        line.extend([",\"asks_if_called\":", if asks_if_called { "true" } else { "false" }]);
        if let Some(next) = next {
            line.extend([",\"next\":", &json_string(next)]);
        }
        if let Some(cwd) = cwd {
            line.extend([",\"cwd\":", &json_string(&cwd.to_string_lossy())]);
        }
        line.push_str(",\"env\":{");
        for (index, (name, value)) in env.iter().enumerate() {
            line.extend([if index > 0 { "," } else { "" }, &json_string(name), ":", &json_string(value)]);
        }
        line + "}}\n"
    }
}

pub struct Answer {
    pub end: CaseEnd,
    /// What the test left running.
    pub leftovers: Vec<String>,
    pub can_go_on: bool,
    /// Whether its set-up came to an end, so that the test itself began.
    pub was_called: bool,
}

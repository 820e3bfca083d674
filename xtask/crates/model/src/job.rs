//! Everything that running a case, or listing a suite, takes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use xtask_base::{Fingerprint, Key, Span};
use xtask_check::{ExitRule, Expectation};

use crate::device::DevicePlan;
use crate::driver::{Driver, NativeTest, ResourceNeed, Server};
use crate::package::Package;
use crate::process::Process;
use crate::reader::Format;
use crate::row::Row;
use crate::syntax::List;

#[derive(Clone)]
pub struct Job<'p> {
    /// In the order in which they are set up.
    pub fixtures: Vec<FixtureJob>,
    pub process: Process,
    pub expectation: Expectation,
    pub log: PathBuf,
    /// `%{collate}`, when it is used.
    pub collate: Option<PathBuf>,
    /// All that its backends have built, any of which it may load.
    pub artifacts: Vec<PathBuf>,
    /// The built or bundled libraries that it may be meant to load.
    pub libraries: Vec<PathBuf>,
    /// The Python packages that some of those are in.
    pub packages: Vec<Package>,
    pub native: Option<NativeJob<'p>>,
    pub found: Option<FoundJob>,
    /// Whether the suite has written `%{slot}` into a command, a path or an assertion of the case.
    pub names_slot: bool,
}

impl<'p> Job<'p> {
    pub fn session(&self) -> Option<&SessionJob<'p>> {
        self.native.as_ref()?.session.as_ref()
    }

    /// Shares `earlier`'s template if the two are equal. That saves memory, and comparing them again.
    pub fn share_template_with(&mut self, earlier: &Job<'_>) {
        let own = self.native.as_mut().and_then(|native| native.session.as_mut());
        if let (Some(own), Some(other)) = (own, earlier.session())
            && own.template == other.template
        {
            own.template = other.template.clone();
        }
    }
}

#[derive(Clone, Debug)]
pub struct FixtureJob {
    pub name: String,
    pub process: Process,
    pub teardown: Option<Vec<String>>,
    /// Where it runs. For a cached one the name is a hash of its expansion, so equal expansions meet there.
    pub folder: PathBuf,
    /// For a cached one, where this case's copy goes.
    pub copy: Option<PathBuf>,
}

impl FixtureJob {
    pub fn log(&self) -> PathBuf {
        self.folder.with_added_extension("log")
    }
}

impl Fingerprint for FixtureJob {
    fn add_to(&self, key: &mut Key) {
        let FixtureJob { name, process, teardown, folder, copy } = self;
        key.add(&[name, process, teardown, folder, copy]);
    }
}

/// What a case has for `cases_from`.
#[derive(Clone)]
pub struct FoundJob {
    pub format: Format,
    /// `expect.exit`: further exit codes that failed cases explain.
    pub exit: ExitRule,
    /// After such a line, they explain none.
    pub sanitizer_report: xtask_check::Pattern,
}

/// What a case has for being part of an existing suite.
#[derive(Clone)]
pub struct NativeJob<'p> {
    pub driver: &'p dyn Driver,
    pub test: &'p NativeTest,
    pub report: PathBuf,
    pub session: Option<SessionJob<'p>>,
}

/// For a runner that serves many tests from one process.
#[derive(Clone)]
pub struct SessionJob<'p> {
    pub suite: &'p str,
    pub test: &'p NativeTest,
    pub server: &'p dyn Server,
    /// The process to start, with [`SessionJob::OWN_FOLDER`] for the case's folder. Equal ones serve each other's cases.
    pub template: Arc<Process>,
    /// For starting and ending it. A test with a `timeout` of its own is no reason for another process.
    pub patience: Duration,
    /// The variables that differ from case to case, which are set just before each.
    pub own_env: BTreeMap<String, String>,
}

impl SessionJob<'_> {
    pub const OWN_FOLDER: &'static str = "/%{own}";
}

pub fn report_path(folder: &Path) -> PathBuf {
    folder.with_added_extension("report.json")
}

/// How to list one suite's tests.
pub struct ListingJob {
    pub id: String,
    pub driver: Arc<dyn Driver>,
    pub process: Process,
    /// The job's files lie beside this path, with extensions.
    pub folder: PathBuf,
    pub server: Option<ListingServer>,
    /// The slots of which it takes one, if it runs on a device.
    pub devices: Vec<DevicePlan>,
}

/// For a suite whose listing process could go on to run its tests.
pub struct ListingServer {
    /// As in [`SessionJob`].
    pub template: Process,
    /// The files and folders whose tests may run side by side.
    pub parallel_paths: Vec<PathBuf>,
}

/// How to find the rows of a test with `rows_from`, on one target.
pub struct RowsJob {
    pub id: String,
    pub source: RowsSource,
    /// Where the glob or the command is written.
    pub span: Span,
    /// The test's `params`, which no row may have too.
    pub params: Vec<String>,
    /// The job's files lie beside this path, with extensions.
    pub folder: PathBuf,
}

pub enum RowsSource {
    /// `folder` is the glob's fixed part.
    Glob {
        folder: PathBuf,
        pattern: String,
    },
    /// With the pattern of the lines that are rows, if not all are.
    Command(Box<Process>, Option<xtask_check::Pattern>),
    Drawn(List<Row>),
}

/// What the scheduler hands to a worker.
#[derive(Clone, Debug, Default)]
pub struct Task<'p> {
    /// Places among the selected cases: one, or those that share a process, or those that take turns.
    pub cases: Vec<usize>,
    /// Whether its cases have `rounds`.
    pub takes_turns: bool,
    /// If there are any, several workers may take the task at once, and share these out.
    pub pieces: Vec<Piece>,
    pub threads: usize,
    /// A pool's name, and how many of its slots.
    pub devices: Option<(&'p str, usize)>,
    /// What no other running task may hold: each a suite's id, and a name within it.
    pub locks: Vec<(&'p str, &'p str)>,
    pub resources: &'p [ResourceNeed],
    /// The tasks that have to finish first.
    pub after: Vec<usize>,
}

impl Task<'_> {
    pub fn most_workers(&self) -> usize {
        self.pieces.len().max(1)
    }
}

/// Cases of a task that one worker runs in order.
#[derive(Clone, Debug)]
pub struct Piece {
    /// Places among the task's cases.
    pub places: Range<usize>,
    /// How long they took last time.
    pub seconds: f64,
}

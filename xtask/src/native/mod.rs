//! Suites that exist already. A driver knows how its runner lists tests, runs one and reports on it.
//!
//! Drivers only shape commands and read what those leave behind; `run` starts them.

mod cargo;
mod ctest;
mod gtest;
pub mod pytest;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::cargo::{DESCRIBE_COMMAND, describe_test_binary};
use crate::check::End;
use crate::error::Result;
use crate::load::Environment;
use crate::plan::{Facts, Process};

/// Each driver, by its key in a `[[test]]`.
pub const DRIVERS: [(&str, &dyn Driver); 4] =
    [("pytest", &pytest::Pytest), ("gtest", &gtest::GoogleTest), ("ctest", &ctest::CTest), ("cargo", &cargo::Cargo)];

pub trait Driver: Sync + std::fmt::Debug {
    /// Completes the process that lists the tests.
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()>;

    /// Reads what that process left. The error is the reason why the suite is broken.
    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String>;

    /// Completes the process that runs one test.
    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()>;

    /// The runner's verdict on a test whose process has exited.
    fn judge(&self, test: &NativeTest, traces: &Traces<'_>) -> Result<End>;

    /// Whether the listing is a command of this machine, rather than of the target.
    fn lists_without_launcher(&self) -> bool {
        false
    }

    /// Whether the listing compiles the tests, which takes long and may fail as a build.
    fn builds_while_listing(&self) -> bool {
        false
    }
}

/// A `[[test]]`'s keys for its driver, filled in.
pub struct Setup<'s> {
    /// The value of the driver's own key.
    pub subjects: Vec<String>,
    pub args: Vec<String>,
    pub python: String,
    /// The suite's folder, or its staged mirror.
    pub folder: &'s Path,
    /// A file of this process's own, for the runner to report into.
    pub report: &'s Path,
    pub work_dir: &'s Path,
    pub seed: u64,
    /// Whether the `[[test]]` has a `timeout` of its own, and the factor for any other.
    pub has_timeout: bool,
    pub timeout_scale: f64,
    pub facts: &'s dyn Facts,
}

impl Setup<'_> {
    fn environment(&self) -> &Environment {
        self.facts.environment()
    }
}

/// What a process that has exited left behind.
pub struct Traces<'t> {
    pub code: i32,
    pub log: &'t Path,
    pub report: &'t Path,
}

#[derive(Debug, Default, Deserialize)]
pub struct Listing {
    pub tests: Vec<NativeTest>,
    /// The files and folders that decide the listing. Without any, it is made anew for every run.
    pub inputs: Vec<PathBuf>,
}

/// One test, as its own runner knows it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NativeTest {
    pub id: String,
    pub marks: Vec<String>,
    pub params: Vec<(String, String)>,
    /// Why its runner would not even start it.
    pub skip: Option<String>,
    /// Tests of one file may share a process.
    pub file: Option<String>,
    pub schedule: Schedule,
    /// What the driver needs to run and judge it.
    pub detail: serde_json::Value,
}

/// How a test stands to the others of its suite, which are named by their own ids.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    /// It starts after these, if they run.
    pub after: Vec<String>,
    /// These run whenever it does, whatever the filters say.
    pub brings: Vec<String>,
    /// It does not run if one of these has failed.
    pub requires: Vec<String>,
    /// No two tests that share one of these run at once.
    pub locks: Vec<String>,
    /// How many jobs it counts as.
    pub threads: usize,
    /// Whether what it leaves running, such as a server, lives until the run ends.
    pub keeps_children: bool,
}

#[derive(Debug)]
pub enum Discovery {
    Tests(Vec<NativeTest>),
    Broken(Breakage),
}

#[derive(Debug)]
pub struct Breakage {
    pub reason: String,
    pub log: PathBuf,
}

/// By the id that a suite's cases all start with.
pub type Discoveries = HashMap<String, Discovery>;

/// A command as its runner would start it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Invocation {
    words: Vec<String>,
    cwd: Option<PathBuf>,
    env: BTreeMap<String, String>,
}

impl Invocation {
    fn apply(self, process: &mut Process) {
        process.steps = vec![self.words];
        process.cwd = self.cwd.unwrap_or_else(|| process.cwd.clone());
        process.env.extend(self.env);
    }
}

impl NativeTest {
    fn detail<T: serde::de::DeserializeOwned + Default>(&self) -> T {
        T::deserialize(&self.detail).unwrap_or_default()
    }
}

/// Runners print what tests are called, and that need not be UTF-8.
fn read_lossily(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

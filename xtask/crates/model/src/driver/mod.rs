//! The seam between a suite that exists already and the rest. A driver knows how its runner lists tests, runs one and
//! reports on it. It shapes commands and reads what those leave behind; others start them.

mod batch;
mod listing;
mod resources;
mod server;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use xtask_base::{Environment, Result, WorkDir};
use xtask_check::CaseEnd;
use xtask_process::End;

pub use self::batch::{Batch, BatchEnd, BatchReader, BatchTest, Batcher, Fate};
pub use self::listing::{Breakage, Discoveries, Discovery, Listing, NativeTest, Schedule};
pub use self::resources::ResourceNeed;
pub use self::server::{Isolation, Seat, Server, Spread};
use crate::facts::{BackendScope, Facts};
use crate::manifest::Sdk;
use crate::process::Process;
use crate::syntax::{Fields, Node, Values};

/// Every driver that this program has.
pub type Drivers = &'static [DriverEntry];

/// How a `[[test]]` names a driver.
#[derive(Debug)]
pub struct DriverEntry {
    pub key: &'static str,
    /// The further keys that only it takes.
    pub own_keys: &'static [&'static str],
    /// What its runner reads by itself, in a test's folder and in those above it.
    pub config_files: &'static [&'static str],
    /// Gets the value of `key`, and reads `own_keys`.
    pub read: fn(&Node, &mut Fields<'_, '_>) -> Result<Arc<dyn Driver>>,
}

pub trait Driver: Send + Sync + std::fmt::Debug {
    /// Writes the files that its commands need into the work folder.
    fn install(&self, _work: &WorkDir) -> Result<()> {
        Ok(())
    }

    /// The files in which its runner keeps the ids of tests between runs.
    fn files_with_ids(&self, _work: &WorkDir) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Completes the process that lists the tests.
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()>;

    /// Reads what that process left. The error is the reason why the suite is broken.
    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String>;

    /// Whether the listing's process died of one file, so that another can list the rest.
    fn prepare_to_list_again(&self, _end: &End, _log: &Path, _report: &Path) -> Result<bool> {
        Ok(false)
    }

    /// Completes the process that runs one test.
    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()>;

    /// Tells a test what it has got: for each of its [`ResourceNeed`]s, the unit of each amount.
    fn hand_out(&self, _test: &NativeTest, _granted: &[Vec<usize>], _process: &mut Process) {}

    /// The runner's verdict on a test whose process has exited.
    fn judge(&self, test: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd>;

    /// Writes `log` to `copy` less the runner's own text, if it prints any. Returns whether it has.
    fn copy_test_output(&self, _test: &NativeTest, _log: &Path, _copy: &Path) -> Result<bool> {
        Ok(false)
    }

    /// Its process that runs many tests, if it has one.
    fn server(&self) -> Option<&dyn Server> {
        None
    }

    /// How it runs many tests that are all named beforehand, if it is set to.
    fn batcher(&self) -> Option<&dyn Batcher> {
        None
    }

    /// For `--changed`: the files that a test is made of, though no command names them.
    fn inputs_of(&self, _test: &NativeTest) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Whether its tests also read files that nobody can name but their author, in `inputs`.
    fn has_hidden_inputs(&self) -> bool {
        false
    }

    /// Whether its tests' ids start with their files' paths.
    fn has_paths_in_ids(&self) -> bool {
        false
    }

    /// Whether the listing is a command of this machine, rather than of the target.
    fn lists_without_launcher(&self) -> bool {
        false
    }

    /// Whether each of its tests is a command like that of `run`, to which the driver adds nothing.
    fn has_plain_commands(&self) -> bool {
        false
    }

    /// Whether its tests run on a device that is reached through `connect`. Otherwise they stay on this machine.
    fn runs_on_device(&self) -> bool {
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
    /// The SDKs that the test uses.
    pub sdks: Vec<&'s Sdk>,
    /// The backends that it uses.
    pub backends: BackendScope<'s>,
    /// The case's `%{tmp}`, which exists only if its process names it.
    pub tmp: &'s Path,
    /// For filling in the driver's own keys.
    pub values: &'s dyn Values,
    /// The suite's folder, or its staged mirror.
    pub folder: &'s Path,
    /// A file of this process's own, for the runner to report into.
    pub report: &'s Path,
    pub work: &'s WorkDir,
    pub seed: u64,
    pub is_serial: bool,
    /// Whether the `[[test]]` has a `timeout` of its own, and the factor for any other.
    pub has_timeout: bool,
    pub timeout_scale: f64,
    pub facts: &'s dyn Facts,
}

impl Setup<'_> {
    pub fn environment(&self) -> &Environment {
        self.facts.environment()
    }
}

/// What a process that has exited left behind.
pub struct Traces<'t> {
    pub code: i32,
    pub log: &'t Path,
    pub report: &'t Path,
}

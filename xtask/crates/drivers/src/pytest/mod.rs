//! The real pytest, with the plugins of `xtask_pytest`.

mod command;
mod config;
mod listing;
mod plugin;
mod session;
mod survey;
mod xdist;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use xtask_base::files::Walk;
use xtask_base::{Result, WorkDir};
use xtask_check::{CaseEnd, Status};
use xtask_model::{
    Driver, DriverEntry, Fields, Isolation, Listing, NativeTest, Node, Process, Seat, Server, Session, Setup, Spread,
    Template, Traces,
};
use xtask_process::{End, Supervisor};

pub use self::command::command;
pub use self::config::PytestConfig;
use self::plugin::install_plugin;
use self::session::PytestSession;
pub use self::survey::{TestFile, defines_tests, groups};
use crate::python::interpreter;

/// Names the one test to run and its file, when nobody sends commands: under `--debug`.
const TEST_VARIABLE: &str = "XTASK_PYTEST_TEST";
const LISTING_VARIABLE: &str = "XTASK_PYTEST_LISTING";
/// What `keys.py` reads.
const KEYS_VARIABLE: &str = "XTASK_PYTEST_KEYS";

/// What pytest reads by itself, in a test's folder and in those above it.
const CONFIG_FILES: [&str; 9] = [
    "conftest.py",
    "__init__.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
];

pub const PYTEST: DriverEntry =
    DriverEntry { key: "pytest", own_keys: &["python", "isolation", "spread"], config_files: &CONFIG_FILES, read };

#[derive(Debug)]
struct Pytest {
    python: Option<Template>,
    isolation: Isolation,
    spread: Spread,
}

fn read(_: &Node, fields: &mut Fields<'_, '_>) -> Result<Arc<dyn Driver>> {
    let isolations = [("session", Isolation::Session), ("fork", Isolation::Fork), ("process", Isolation::Process)];
    Ok(Arc::new(Pytest {
        python: fields.optional("python")?,
        isolation: fields.choice("isolation", &isolations)?.unwrap_or(Isolation::Session),
        spread: fields.choice("spread", &[("file", Spread::File), ("test", Spread::Test)])?.unwrap_or(Spread::File),
    }))
}

fn has_test_name(file_name: &str) -> bool {
    file_name.strip_suffix(".py").is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
}

impl Pytest {
    fn plan_command(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        command(interpreter(self.python.as_ref(), setup)?, setup, process);
        let keys =
            json!({ "isolation": self.isolation, "spread": self.spread == Spread::Test, "serial": setup.is_serial });
        process.env.insert(KEYS_VARIABLE.to_owned(), keys.to_string());
        Ok(())
    }
}

impl Driver for Pytest {
    fn install(&self, work: &WorkDir) -> Result<()> {
        install_plugin(work)
    }

    fn server(&self) -> Option<&dyn Server> {
        Some(self)
    }

    fn inputs_of(&self, test: &NativeTest) -> Vec<PathBuf> {
        let Some(file) = test.file.as_deref().map(Path::new) else { return Vec::new() };
        let above = file.ancestors().skip(1).flat_map(|folder| CONFIG_FILES.map(|name| folder.join(name)));
        above.chain([file.to_owned()]).collect()
    }

    fn has_paths_in_ids(&self) -> bool {
        true
    }

    /// What Python imports cannot be known.
    fn has_hidden_inputs(&self) -> bool {
        true
    }

    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        self.plan_command(setup, process)?;
        process.env.insert(LISTING_VARIABLE.to_owned(), setup.report.display().to_string());
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        listing::read_listing(traces)
    }

    fn prepare_to_list_again(&self, end: &End, log: &Path, report: &Path) -> Result<bool> {
        listing::prepare_to_list_again(end, log, report)
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        self.plan_command(setup, process)?;
        let file = Path::new(test.file.as_deref().unwrap_or_default());
        let file = process.stage.as_ref().map_or(file.to_owned(), |stage| stage.mirror_of(file));
        process.env.insert(TEST_VARIABLE.to_owned(), json!([test.id, file.to_string_lossy()]).to_string());
        Ok(())
    }

    /// A verdict comes as a message. A process that exits instead has left the test unfinished.
    fn judge(&self, _: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        Ok(CaseEnd::reported(
            Status::Failed,
            format!("Python exited with code {} in the middle of the test", traces.code),
        ))
    }
}

impl Server for Pytest {
    fn name(&self) -> &'static str {
        PYTEST.key
    }

    fn isolation(&self) -> Isolation {
        self.isolation
    }

    fn spread(&self) -> Option<Spread> {
        Some(self.spread)
    }

    fn take_seat(&self, seat: &Seat<'_>, process: &mut Process) {
        if self.spread == Spread::Test {
            xdist::set_variables(seat, process);
        }
    }

    fn request_variables(&self) -> &'static [&'static str] {
        &[TEST_VARIABLE, LISTING_VARIABLE]
    }

    /// By pytest's default settings.
    fn count_files(&self, paths: &[PathBuf], most: usize) -> usize {
        let all = paths.iter().flat_map(|path| Walk::new(path).without_hidden().without_generated().files());
        all.filter(|file| file.depth() == 0 || has_test_name(&file.file_name().to_string_lossy())).take(most).count()
    }

    fn start(
        &self,
        supervisor: &mut Supervisor<'_>,
        process: Process,
        files: Option<&[PathBuf]>,
    ) -> Result<Result<Box<dyn Session>, End>> {
        Ok(match PytestSession::start(supervisor, process, files, self.isolation)? {
            Ok(session) => Ok(Box::new(session)),
            Err(end) => Err(end),
        })
    }
}

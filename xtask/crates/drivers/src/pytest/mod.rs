//! The real pytest, with the plugins of `xtask_pytest`.

mod command;
mod config;
mod listing;
mod survey;
mod xdist;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use xtask_base::files::Walk;
use xtask_base::{Area, Result, WorkDir};
use xtask_check::{CaseEnd, Status};
use xtask_model::{
    Driver, DriverEntry, Fields, Isolation, Listing, NativeTest, Node, Process, Seat, Server, Setup, Spread, Template,
    Traces,
};
use xtask_process::End;

use self::command::command;
pub use self::config::PytestConfig;
pub use self::survey::{TestFile, defines_tests, groups};
use crate::python::{PythonSide, interpreter, python_side};

static PLUGINS: PythonSide = python_side! {
    Area::Pytest, "run_pytest.py", "xtask_pytest":
    "__init__.py" "bytecode.py" "channel.py" "collection.py" "cover.py" "first_import.py" "forker.py" "forking.py"
    "garbage.py" "grouping.py" "import_path.py" "inputs.py" "main.py" "options.py" "output.py" "preload.py"
    "pyargs.py" "scratch.py" "seeding.py" "server.py" "stacks.py" "teardown.py" "temporary.py" "terminal.py"
    "variables.py" "verdict.py" "worker.py"
};

/// Names the one test to run and its file, when nobody sends commands: under `--debug`.
const TEST_VARIABLE: &str = "XTASK_PYTEST_TEST";
const LISTING_VARIABLE: &str = "XTASK_PYTEST_LISTING";
const COVERAGE_VARIABLE: &str = "XTASK_PYTEST_COVERAGE";
const SUMMARY_VARIABLE: &str = "XTASK_PYTEST_SUMMARY";
/// What `Keys` of `options.py` is made from.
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

const ISOLATIONS: [(&str, Isolation); 3] =
    [("session", Isolation::Session), ("fork", Isolation::Fork), ("process", Isolation::Process)];

pub const PYTEST: DriverEntry = DriverEntry {
    key: "pytest",
    own_keys: &["python", "isolation", "spread", "preload", "coverage"],
    config_files: &CONFIG_FILES,
    read,
};

#[derive(Debug)]
struct Pytest {
    python: Option<Template>,
    isolation: Isolation,
    spread: Spread,
    /// Names of modules.
    preload: Vec<String>,
    coverage: bool,
}

fn read(_: &Node, fields: &mut Fields<'_, '_>) -> Result<Arc<dyn Driver>> {
    let isolation = fields.choice("isolation", &ISOLATIONS)?.unwrap_or(Isolation::Session);
    Ok(Arc::new(Pytest {
        python: fields.optional("python")?,
        isolation,
        spread: fields.choice("spread", &[("file", Spread::File), ("test", Spread::Test)])?.unwrap_or(Spread::File),
        preload: read_preload(fields, isolation)?,
        coverage: fields.or_default("coverage")?,
    }))
}

fn read_preload(fields: &mut Fields<'_, '_>, isolation: Isolation) -> Result<Vec<String>> {
    let mut modules = Vec::new();
    for node in fields.node("preload").map_or(&[][..], Node::items) {
        let name = node.scalar()?;
        let is_word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !name.split('.').all(is_word) {
            let error = node.span.error(format!("`{name}` is not the name of a module"));
            return Err(error.help("write it as after `import`, such as `torch.nn`"));
        }
        if isolation == Isolation::Process {
            let error = node.span.error("`preload` forks, which `isolation = \"process\"` is there to avoid");
            return Err(error.help("remove it, or set `isolation = \"fork\"`"));
        }
        modules.push(name);
    }
    Ok(modules)
}

fn has_test_name(file_name: &str) -> bool {
    file_name.strip_suffix(".py").is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
}

impl Pytest {
    fn plan_command(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        command(interpreter(self.python.as_ref(), setup)?, &PLUGINS.script(setup.work), setup, process);
        let isolation = ISOLATIONS.iter().find(|(_, isolation)| *isolation == self.isolation).map(|(name, _)| name);
        let (spread, serial) = (self.spread == Spread::Test, setup.is_serial);
        let keys = json!({ "isolation": isolation, "spread": spread, "serial": serial, "coverage": self.coverage });
        process.env.insert(KEYS_VARIABLE.to_owned(), keys.to_string());
        Ok(())
    }
}

impl Driver for Pytest {
    fn install(&self, work: &WorkDir) -> Result<()> {
        PLUGINS.install(work)
    }

    fn files_with_ids(&self, work: &WorkDir) -> Vec<PathBuf> {
        ["nodeids", "lastfailed"].map(|name| command::cache_folder(work).join("v/cache").join(name)).into()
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
        let mut file = test.file.clone().unwrap_or_default();
        if let Some(stage) = &process.stage {
            file = stage.mirror_of(file.as_ref()).display().to_string();
        }
        process.env.insert(TEST_VARIABLE.to_owned(), json!([test.id, file]).to_string());
        Ok(())
    }

    /// A verdict comes as a message. A process that exits instead has left the test unfinished.
    fn judge(&self, _: &NativeTest, traces: &Traces<'_>) -> Result<CaseEnd> {
        let reason = format!("Python exited with code {} in the middle of the test", traces.code);
        Ok(CaseEnd::reported(Status::Failed, reason))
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
        if let Some(folder) = seat.measurements {
            process.env.insert(COVERAGE_VARIABLE.to_owned(), folder.display().to_string());
        }
    }

    fn preloader(&self, process: &Process) -> Option<Vec<String>> {
        if self.preload.is_empty() {
            return None;
        }
        // A launcher may stand before the interpreter.
        let script = process.steps[0].iter().position(|word| word.ends_with("/run_pytest.py"))?;
        Some([&process.steps[0][..=script], &["--xtask-preload".to_owned(), self.preload.join(",")]].concat())
    }

    fn measures(&self) -> bool {
        self.coverage
    }

    fn plan_summary(&self, measurements: &Path, process: &mut Process) {
        process.env.insert(SUMMARY_VARIABLE.to_owned(), measurements.display().to_string());
    }

    fn request_variables(&self) -> &'static [&'static str] {
        &[TEST_VARIABLE, LISTING_VARIABLE]
    }

    /// By pytest's default settings.
    fn count_files(&self, paths: &[PathBuf], most: usize) -> usize {
        let all = paths.iter().flat_map(|path| Walk::new(path).without_hidden().without_generated().files());
        all.filter(|file| file.depth() == 0 || has_test_name(&file.file_name().to_string_lossy())).take(most).count()
    }

    fn channel_variable(&self) -> &'static str {
        "XTASK_PYTEST_CHANNEL"
    }

    fn unwinds_on_interrupt(&self) -> bool {
        true
    }
}

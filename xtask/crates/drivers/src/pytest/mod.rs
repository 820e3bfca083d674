//! The real pytest, with the plugin of `pytest_plugin.py`.

mod session;
mod survey;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use xtask_base::files::{self, Walk};
use xtask_base::{Area, Result, WorkDir, shell_line};
use xtask_check::{CaseEnd, Status};
use xtask_model::{
    Driver, DriverEntry, Fields, Isolation, Kind, Listing, NativeTest, Node, Placeholder, Process, Server, Session,
    Setup, Template, Traces,
};
use xtask_process::{End, Supervisor};

use self::session::PytestSession;
pub use self::survey::{defines_tests, groups};
use crate::invocation::read_lossily;

const PLUGIN: &str = include_str!("pytest_plugin.py");
/// Names the one test to run, when nobody sends commands: under `--debug`.
const TEST_VARIABLE: &str = "XTASK_PYTEST_TEST";
const LISTING_VARIABLE: &str = "XTASK_PYTEST_LISTING";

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
    DriverEntry { key: "pytest", own_keys: &["python", "isolation"], config_files: &CONFIG_FILES, read };

#[derive(Debug)]
struct Pytest {
    python: Option<Template>,
    isolation: Isolation,
}

fn read(_: &Node, fields: &mut Fields<'_, '_>) -> Result<Arc<dyn Driver>> {
    let isolations = [("session", Isolation::Session), ("fork", Isolation::Fork), ("process", Isolation::Process)];
    Ok(Arc::new(Pytest {
        python: fields.optional("python")?,
        isolation: fields.choice("isolation", &isolations)?.unwrap_or(Isolation::Session),
    }))
}

#[derive(Deserialize)]
struct Collected {
    #[serde(flatten)]
    listing: Listing,
    errors: Vec<String>,
}

/// Named by its contents, so that two releases can share a work folder.
fn plugin_path(work: &WorkDir) -> PathBuf {
    static HASH: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    work.path(Area::Pytest).join(HASH.get_or_init(|| files::short_hash(PLUGIN))).join("xtask_pytest.py")
}

pub fn has_test_name(file_name: &str) -> bool {
    file_name.strip_suffix(".py").is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
}

impl Pytest {
    /// The test's `python`, else that of the first Python SDK that it uses, else `python3`.
    fn python(&self, setup: &Setup<'_>) -> Result<String> {
        if let Some(python) = &self.python {
            let program = python.fill(setup.values)?;
            if !program.contains('/') {
                return Ok(program);
            }
            return Ok(files::resolve(python.span.folder(), program).display().to_string());
        }
        match setup.sdks.iter().find(|sdk| sdk.python.is_some() || !sdk.pip.is_empty()) {
            Some(sdk) => setup.values.value(&Placeholder::new(Kind::Python, sdk.name.as_str()), &sdk.name.span),
            None => Ok("python3".to_owned()),
        }
    }
}

fn command(python: String, setup: &Setup<'_>, process: &mut Process) {
    let environment = setup.environment();
    // Old suites call `python` and `pytest` by their bare names.
    if let Some(folder) = Path::new(&python).parent().filter(|folder| folder.is_absolute()) {
        process.prepend_to("PATH", &[folder.to_owned()], environment);
    }
    let mut words = vec![python, plugin_path(setup.work).display().to_string()];
    words.extend(setup.subjects.iter().map(|path| files::resolve(setup.folder, path).display().to_string()));
    process.steps = vec![[words, setup.args.clone()].concat()];

    // These reach a nested pytest too, which must leave the sources as clean as this one does.
    let cache = shell_line(&["-o", &format!("cache_dir={}", setup.work.path(Area::Pytest).join("cache").display())]);
    let options = process.env.get("PYTEST_ADDOPTS").map(String::as_str).or_else(|| environment.get("PYTEST_ADDOPTS"));
    process.env.insert("PYTEST_ADDOPTS".to_owned(), format!("{cache} {}", options.unwrap_or_default()));
    // Ids that come from a set must be the same in every process.
    let defaults = [
        ("PYTHONDONTWRITEBYTECODE", "1".to_owned()),
        ("PYTHONUNBUFFERED", "1".to_owned()),
        ("PYTHONHASHSEED", (setup.seed as u32).to_string()),
    ];
    for (name, value) in
        defaults.into_iter().filter(|(name, _)| environment.get(name).is_none_or(|value| value == "random"))
    {
        process.env.entry(name.to_owned()).or_insert(value);
    }
    process.unset.push("PYTEST_CURRENT_TEST".to_owned());
}

impl Driver for Pytest {
    fn install(&self, work: &WorkDir) -> Result<()> {
        files::write_if_changed(&plugin_path(work), PLUGIN)
    }

    fn server(&self) -> Option<&dyn Server> {
        Some(self)
    }

    fn inputs_of(&self, test: &NativeTest) -> Vec<PathBuf> {
        let Some(file) = test.file.as_deref().map(Path::new) else { return Vec::new() };
        let above = file.ancestors().skip(1).flat_map(|folder| CONFIG_FILES.map(|name| folder.join(name)));
        above.chain([file.to_owned()]).collect()
    }

    /// What Python imports cannot be known.
    fn has_hidden_inputs(&self) -> bool {
        true
    }

    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        command(self.python(setup)?, setup, process);
        process.env.insert(LISTING_VARIABLE.to_owned(), setup.report.display().to_string());
        Ok(())
    }

    fn read_listing(&self, traces: &Traces<'_>) -> Result<Listing, String> {
        let collected = read_lossily(traces.report).and_then(|text| serde_json::from_str::<Collected>(&text).ok());
        match collected
            .ok_or_else(|| format!("pytest exited with {} before it had collected the tests", traces.code))?
        {
            Collected { listing, errors } if errors.is_empty() => Ok(listing),
            Collected { errors, .. } => Err(format!("pytest could not collect the tests\n{}", errors.join("\n"))),
        }
    }

    fn plan_test(&self, test: &NativeTest, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        command(self.python(setup)?, setup, process);
        process.env.insert(TEST_VARIABLE.to_owned(), test.id.clone());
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

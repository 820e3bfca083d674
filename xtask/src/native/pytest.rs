//! The real pytest, with the plugin of `pytest_plugin.py`. `run::session` talks to the processes that it starts.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use walkdir::{DirEntry, WalkDir};

use super::{Driver, Listing, NativeTest, Setup, Traces, read_lossily};
use crate::check::{End, Status};
use crate::error::Result;
use crate::files;
use crate::plan::Process;

const PLUGIN: &str = include_str!("pytest_plugin.py");
/// Names the one test to run, when nobody sends commands: under `--debug`.
pub const TEST_VARIABLE: &str = "XTASK_PYTEST_TEST";
pub const LISTING_VARIABLE: &str = "XTASK_PYTEST_LISTING";
pub const CHANNEL_VARIABLE: &str = "XTASK_PYTEST_CHANNEL";

/// What pytest reads by itself, in a test's folder and in those above it.
pub const SURROUNDING_FILES: [&str; 9] = [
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

#[derive(Debug)]
pub struct Pytest;

#[derive(Deserialize)]
struct Collected {
    #[serde(flatten)]
    listing: Listing,
    errors: Vec<String>,
}

/// Named by its contents, so that two releases can share a work folder.
fn plugin_path(work_dir: &Path) -> PathBuf {
    static HASH: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    work_dir.join("pytest").join(HASH.get_or_init(|| files::short_hash(PLUGIN))).join("xtask_pytest.py")
}

pub fn install_plugin(work_dir: &Path) -> Result<()> {
    let path = plugin_path(work_dir);
    if path.is_file() {
        return Ok(());
    }
    path.parent().into_iter().try_for_each(files::create_dir)?;
    files::write_atomically(&path, PLUGIN)
}

pub fn has_test_name(file_name: &str) -> bool {
    file_name.strip_suffix(".py").is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
}

/// The files that pytest would collect from `paths` with its default settings.
pub fn likely_files(paths: &[PathBuf]) -> impl Iterator<Item = DirEntry> {
    let is_entered = |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || !(is_hidden || entry.file_type().is_dir() && files::is_generated_folder(entry.path()))
    };
    let entries = paths.iter().flat_map(move |path| WalkDir::new(path).into_iter().filter_entry(is_entered)).flatten();
    entries.filter(|entry| {
        !entry.file_type().is_dir() && (entry.depth() == 0 || has_test_name(&entry.file_name().to_string_lossy()))
    })
}

fn command(setup: &Setup<'_>, process: &mut Process) {
    let environment = setup.environment();
    let mut words = vec![setup.python.clone(), plugin_path(setup.work_dir).display().to_string()];
    words.extend(setup.subjects.iter().map(|path| files::resolve(setup.folder, path).display().to_string()));
    process.steps = vec![[words, setup.args.clone()].concat()];

    // These reach a nested pytest too, which must leave the sources as clean as this one does.
    let cache =
        crate::report::shell_line(&["-o", &format!("cache_dir={}", setup.work_dir.join("pytest/cache").display())]);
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
    fn plan_listing(&self, setup: &Setup<'_>, process: &mut Process) -> Result<()> {
        command(setup, process);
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
        command(setup, process);
        process.env.insert(TEST_VARIABLE.to_owned(), test.id.clone());
        Ok(())
    }

    /// A verdict comes as a message. A process that exits instead has left the test unfinished.
    fn judge(&self, _: &NativeTest, traces: &Traces<'_>) -> Result<End> {
        Ok(End::reported(Status::Failed, format!("Python exited with code {} in the middle of the test", traces.code)))
    }
}

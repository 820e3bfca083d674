//! The command and the environment of every pytest process.

use std::path::Path;

use xtask_base::{Area, WorkDir, files, shell_line};
use xtask_model::{Process, Setup};

use crate::inherited::{DecidingFlags, drop_variables};

const NAMES_VARIABLE: &str = "XTASK_PYTEST_NAMES";

const BYTECODE_VARIABLE: &str = "XTASK_PYTEST_BYTECODE";

const MIRROR_VARIABLE: &str = "XTASK_PYTEST_MIRROR";

const ADDOPTS: DecidingFlags = DecidingFlags {
    variable: "PYTEST_ADDOPTS",
    with_value: &[
        "-k",
        "-m",
        "--deselect",
        "--ignore",
        "--ignore-glob",
        "-W",
        "--pythonwarnings",
        "-o",
        "--override-ini",
        "-c",
        "--config-file",
        "--reruns",
    ],
    switches: &["--runxfail", "--noconftest", "--continue-on-collection-errors"],
    may_be_abbreviated: false,
};

/// Plugins may add tests and checks as well as remove them, so these stay and are named.
const PLUGIN_VARIABLES: [&str; 2] = ["PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"];

pub fn cache_folder(work: &WorkDir) -> std::path::PathBuf {
    work.path(Area::Pytest).join("cache")
}

pub fn command(python: String, script: &Path, setup: &Setup<'_>, process: &mut Process) {
    // Old suites call `python` and `pytest` by their bare names.
    if let Some(folder) = Path::new(&python).parent().filter(|folder| folder.is_absolute()) {
        process.prepend_to("PATH", &[folder.to_owned()], setup.environment());
    }
    let mut words = vec![python, files::path_text(script)];
    // Only pytest knows whether `--pyargs` is in force, and with it whether a bare name is a path or a module.
    let mut names = serde_json::Map::new();
    for subject in &setup.subjects {
        let path = files::path_text(&files::resolve(setup.folder, subject));
        if !subject.contains('/') {
            names.insert(path.clone(), subject.as_str().into());
        }
        words.push(path);
    }
    words.extend_from_slice(&setup.args);
    process.steps = vec![words];
    process.env.insert(NAMES_VARIABLE.to_owned(), serde_json::Value::Object(names).to_string());
    cache_bytecode(setup, process);
    set_variables(setup, process);
}

/// A caller who has forbidden bytecode gets none.
fn cache_bytecode(setup: &Setup<'_>, process: &mut Process) {
    const FORBIDS: &str = "PYTHONDONTWRITEBYTECODE";
    if process.env.contains_key(FORBIDS) || setup.environment().get(FORBIDS).is_some() {
        return;
    }
    process.env.insert(BYTECODE_VARIABLE.to_owned(), files::path_text(&setup.work.path(Area::Pytest).join("bytecode")));
    if let Some(stage) = &process.stage {
        process.env.insert(MIRROR_VARIABLE.to_owned(), stage.mirror.display().to_string());
    }
}

fn set_variables(setup: &Setup<'_>, process: &mut Process) {
    let environment = setup.environment();
    // These reach a nested pytest too, which must leave the sources as clean as this one does.
    let cache = shell_line(&["-o", &format!("cache_dir={}", cache_folder(setup.work).display())]);
    let options = ADDOPTS.value_for(environment, process).unwrap_or_default();
    process.env.insert(ADDOPTS.variable.to_owned(), format!("{cache} {options}"));
    // It removes every `assert` outside the tests' own files.
    drop_variables(&["PYTHONOPTIMIZE"], environment, process);
    for variable in PLUGIN_VARIABLES {
        if environment.get(variable).is_some() && !process.env.contains_key(variable) {
            process.warnings.push(format!("the inherited {variable} changes which plugins pytest loads"));
        }
    }
    // Ids that come from a set must be the same in every process.
    let seed = (setup.seed as u32).to_string();
    for (name, value) in [("PYTHONDONTWRITEBYTECODE", "1"), ("PYTHONUNBUFFERED", "1"), ("PYTHONHASHSEED", &seed)] {
        if matches!(environment.get(name), None | Some("random")) {
            process.set_default(name, value);
        }
    }
    process.unset.push("PYTEST_CURRENT_TEST".to_owned());
}

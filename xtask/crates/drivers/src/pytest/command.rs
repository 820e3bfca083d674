//! The command and the environment of every pytest process.

use std::path::Path;

use xtask_base::{Area, WorkDir, files, json_string, shell_line};
use xtask_model::{Process, Setup};

use super::plugin::script_path;

const NAMES_VARIABLE: &str = "XTASK_PYTEST_NAMES";

const BYTECODE_VARIABLE: &str = "XTASK_PYTEST_BYTECODE";

const MIRROR_VARIABLE: &str = "XTASK_PYTEST_MIRROR";

/// Our files in the work folder, as every test's command names them.
#[derive(Debug)]
pub struct OwnFiles {
    script: String,
    bytecode: String,
    cache_option: String,
}

impl OwnFiles {
    pub fn of(work: &WorkDir) -> OwnFiles {
        let folder = work.path(Area::Pytest);
        OwnFiles {
            script: script_path(work).display().to_string(),
            bytecode: folder.join("bytecode").display().to_string(),
            cache_option: shell_line(&["-o", &format!("cache_dir={}", folder.join("cache").display())]),
        }
    }
}

pub fn command(python: String, own_files: &OwnFiles, setup: &Setup<'_>, process: &mut Process) {
    // Old suites call `python` and `pytest` by their bare names.
    if let Some(folder) = Path::new(&python).parent().filter(|folder| folder.is_absolute()) {
        process.prepend_to("PATH", &[folder.to_owned()], setup.environment());
    }
    let mut words = vec![python, own_files.script.clone()];
    // Only pytest knows whether `--pyargs` is in force, and with it whether a bare name is a path or a module.
    let mut names = Vec::new();
    for subject in &setup.subjects {
        let path = files::path_text(&files::resolve(setup.folder, subject));
        if !subject.contains('/') {
            names.push(format!("{}:{}", json_string(&path), json_string(subject)));
        }
        words.push(path);
    }
    words.extend_from_slice(&setup.args);
    process.steps = vec![words];
    process.env.insert(NAMES_VARIABLE.to_owned(), format!("{{{}}}", names.join(",")));
    cache_bytecode(own_files, setup, process);
    set_variables(own_files, setup, process);
}

/// A caller who has forbidden bytecode gets none.
fn cache_bytecode(own_files: &OwnFiles, setup: &Setup<'_>, process: &mut Process) {
    const FORBIDS: &str = "PYTHONDONTWRITEBYTECODE";
    if process.env.contains_key(FORBIDS) || setup.environment().get(FORBIDS).is_some() {
        return;
    }
    process.env.insert(BYTECODE_VARIABLE.to_owned(), own_files.bytecode.clone());
    if let Some(stage) = &process.stage {
        process.env.insert(MIRROR_VARIABLE.to_owned(), stage.mirror.display().to_string());
    }
}

fn set_variables(own_files: &OwnFiles, setup: &Setup<'_>, process: &mut Process) {
    let environment = setup.environment();
    // These reach a nested pytest too, which must leave the sources as clean as this one does.
    let cache = &own_files.cache_option;
    let options = process.env.get("PYTEST_ADDOPTS").map(String::as_str).or_else(|| environment.get("PYTEST_ADDOPTS"));
    process.env.insert("PYTEST_ADDOPTS".to_owned(), format!("{cache} {}", options.unwrap_or_default()));
    // Ids that come from a set must be the same in every process.
    let seed = (setup.seed as u32).to_string();
    for (name, value) in [("PYTHONDONTWRITEBYTECODE", "1"), ("PYTHONUNBUFFERED", "1"), ("PYTHONHASHSEED", &seed)] {
        if matches!(environment.get(name), None | Some("random")) {
            process.set_default(name, value);
        }
    }
    process.unset.push("PYTEST_CURRENT_TEST".to_owned());
}

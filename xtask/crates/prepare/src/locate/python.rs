//! Finds Python packages without importing them, and without starting Python when nothing has changed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xtask_base::stamps::{self, Moment, Stamps};
use xtask_base::{Area, Environment, Error, Result, files, fingerprint};
use xtask_process::Helper;

use super::Locator;
use super::tools::no_program;
use crate::host::{Host, hash_of_variables};

const FIND_PACKAGE: &str = include_str!("find_package.py");
const TIMEOUT: Duration = Duration::from_secs(60);
/// The starts of the variables that steer Python, or a version manager's shim.
const VARIABLES: [&str; 7] = ["PYTHON", "PYENV_", "ASDF_", "MISE_", "CONDA_PREFIX", "VIRTUAL_ENV", "HOME"];
/// The files by which a shim chooses its interpreter, in any folder above the current one.
const VERSION_FILES: [&str; 4] = [".python-version", ".tool-versions", "mise.toml", ".mise.toml"];

/// What an interpreter says about a package, and about itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Package {
    /// None when it is not installed, and maybe several for a namespace package.
    pub folders: Vec<PathBuf>,
    pub prefix: PathBuf,
    /// The interpreter's `site-packages` folders.
    pub sites: Vec<PathBuf>,
    /// The same with the user's own, and those that a `.pth` file adds.
    pub all_sites: Vec<PathBuf>,
    #[serde(default, skip_serializing)]
    watched: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    package: Package,
    rests_on: Stamps,
}

pub fn python_on_path(environment: &Environment) -> Option<PathBuf> {
    environment.which("python3")
}

/// The interpreter that a variable or a flag names, by its path or as a program on PATH.
pub fn named_python(given: &str, origin: &str, environment: &Environment) -> Result<PathBuf> {
    let program = if given.contains('/') { environment.path(given).display().to_string() } else { given.to_owned() };
    let help = "name a Python interpreter, such as VENV/bin/python";
    environment.which(&program).ok_or_else(|| no_program(origin, given).help(help))
}

/// Has the interpreter run `script` without the working folder on its path, where a folder of the project could pass
/// for an installed package.
pub fn with_script(python: Helper, script: &str) -> Helper {
    python.args(["-B", "-c", "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop(1))", script])
}

/// What such a script has printed after `xtask-answer`. The interpreter and its packages may print other lines.
pub fn answer_in<T: DeserializeOwned>(output: &str) -> Option<T> {
    output.lines().find_map(|line| serde_json::from_str(line.strip_prefix("xtask-answer ")?).ok())
}

/// Starts the interpreter. With an empty `package` it only describes itself.
pub fn ask_python(python: &Path, package: &str, environment: &Environment, cwd: &Path) -> Result<Package> {
    let output = with_script(Helper::new(python, environment, cwd), FIND_PACKAGE).args([package]).capture(TIMEOUT)?;
    answer_in(&output.text).ok_or_else(|| {
        Error::missing(format!("{} does not work as a Python 3 interpreter\n{}", python.display(), output.last_words()))
            .help("repair it, or name another")
    })
}

impl Locator<'_> {
    /// Like [`ask_python`], from a note in the work folder for as long as that is certain to hold.
    pub(crate) fn find_package(&self, python: &Path, package: &str) -> Result<Package> {
        let host = &self.host;
        self.packages.get_once(&format!("{package} {}", python.display()), || {
            let folder = host.project.work.path(Area::Python);
            let path = folder.join(question(host, python, package)).with_extension("json");
            if let Some(note) = stamps::load::<Note>(&path).filter(|note| note.rests_on.are_current()) {
                return Ok(note.package);
            }
            // The note only saves time, so a work folder that cannot be written is no reason to fail.
            let writable = host.project.work.create().and_then(|()| files::create_dir(&folder));
            let start = writable.and_then(|()| Moment::next(&folder));
            let package = ask_python(python, package, host.environment, &host.project.root)?;
            if let Ok(start) = start {
                let mut rests_on = Stamps::default();
                for file in package.watched.iter().chain(&choosers(host, python)) {
                    rests_on.note_read(file, start);
                }
                let _ = stamps::save(&path, &Note { package: package.clone(), rests_on });
            }
            Ok(package)
        })
    }
}

fn question(host: &Host<'_>, python: &Path, package: &str) -> String {
    let steering = hash_of_variables(host.environment, |name| VARIABLES.iter().any(|start| name.starts_with(start)));
    // A shim may hand over to the next interpreter on PATH.
    let folders = std::env::split_paths(host.environment.raw("PATH").unwrap_or_default());
    let others: Vec<_> = folders.map(|folder| folder.join("python3")).filter(|other| other.exists()).collect();
    fingerprint(&[&FIND_PACKAGE, &python, &package, &host.project.root, &steering, &others])
}

/// The files that decide which interpreter `python` really starts.
fn choosers(host: &Host<'_>, python: &Path) -> Vec<PathBuf> {
    let folders = host.project.root.ancestors().map(Path::to_owned).chain(host.environment.get_path("HOME"));
    let local = folders.flat_map(|folder| VERSION_FILES.map(|name| folder.join(name)));
    // pyenv keeps its global choice beside `shims`, and a venv its settings beside `bin`.
    let beside = ["../version", "../pyvenv.cfg"].map(|name| files::resolve(python.parent().unwrap_or(python), name));
    let mise = host.environment.path("~/.config/mise/config.toml");
    local.chain(beside).chain([mise, python.to_owned()]).collect()
}

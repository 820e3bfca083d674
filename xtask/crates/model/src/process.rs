//! Exact commands, with their environment and files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_base::{Environment, Wrapper, files, fingerprint_fields};
use xtask_process::{Launch, Launcher};

use crate::device::Remote;
use crate::syntax::{Kind, Placeholder};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub const REDUCED_VARIABLE: &str = "XTASK_REDUCED";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub steps: Vec<Vec<String>>,
    /// A shell reports a child's signal as an exit code.
    pub is_script: bool,
    /// What is laid over the caller's environment.
    pub env: BTreeMap<String, String>,
    /// What is taken out of it.
    pub unset: Vec<String>,
    pub cwd: PathBuf,
    /// Whether it was written to find its data in `cwd`, wherever that is, as a CTest test is.
    pub reads_cwd: bool,
    /// `%{tmp}`, when it is used.
    pub tmp: Option<PathBuf>,
    /// The process makes that folder itself, if it needs one.
    pub makes_tmp: bool,
    /// Other folders that have to exist.
    pub folders: Vec<PathBuf>,
    pub files: Vec<(PathBuf, String)>,
    pub timeout: Duration,
    pub stage: Option<Stage>,
    /// Globs, each with the folder that it starts from.
    pub inputs: Vec<(PathBuf, String)>,
    /// Whether those, even if there are none, are all that it reads without naming it.
    pub declares_inputs: bool,
    /// It cannot start while one of these is missing.
    pub required_files: Vec<PathBuf>,
    /// Why it cannot start at all.
    pub obstacle: Option<String>,
    /// Whether it is planned anew before each attempt, since an earlier test may build its program.
    pub is_tentative: bool,
    /// For a listing: the runner's flags and variables that we do not honour.
    pub warnings: Vec<String>,
    /// Whether the dynamic loader is asked what it loads.
    pub traces_loads: bool,
    /// Under `--bundle`, the file that each step starts, whatever launcher runs it.
    pub programs: Vec<PathBuf>,
    /// For one that runs on its device.
    pub remote: Option<Remote>,
    /// For an image that is flashed: the commands of each board of its pool.
    pub flashers: Vec<Vec<String>>,
    /// The names and the scripts of the `%{exe.N}` of which it has to start one. See `Wrapper`.
    pub wrappers: Vec<(String, PathBuf)>,
}

impl Process {
    /// What runs a `script`, whose text follows `-c`.
    pub const SHELL: [&'static str; 3] = ["bash", "-eo", "pipefail"];

    /// Whether its one step is an image for a board with a console.
    pub fn is_flashed(&self) -> bool {
        !self.flashers.is_empty()
    }

    pub fn is_on_device(&self) -> bool {
        self.remote.is_some() || self.is_flashed()
    }

    pub fn launch(&self) -> Launch<'_> {
        Launch { env: &self.env, unset: &self.unset, cwd: &self.cwd }
    }

    /// The value that a variable will have in it.
    pub fn variable<'v>(&'v self, name: &str, inherited: &'v Environment) -> Option<&'v str> {
        self.env.get(name).map(String::as_str).or_else(|| inherited.get(name))
    }

    /// Sets a variable, unless it has been set.
    pub fn set_default(&mut self, name: &str, value: &str) {
        self.env.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }

    /// The file into which its wrappers write, if it has any.
    pub fn wrapper_mark(&self) -> Option<&Path> {
        self.wrappers.first().and(self.env.get(Wrapper::MARK)).map(Path::new)
    }

    /// Once it has ended: that it has started none of its wrappers, if that is so.
    pub fn unstarted_wrapper(&self) -> Option<String> {
        let (mark, (name, _)) = (self.wrapper_mark()?, self.wrappers.first()?);
        if Wrapper::has_run(self.wrappers.iter().map(|(_, wrapper)| wrapper), mark) {
            return None;
        }
        Some(format!(
            "it never started %{{exe.{name}}}, which is a script here; for the built file itself, write %{{image.{name}}}"
        ))
    }

    /// Why it cannot start now.
    pub fn why_not_started(&self) -> Option<String> {
        let missing = self.required_files.iter().find(|file| !file.exists());
        self.obstacle.clone().or_else(|| Some(format!("it requires the file {}", missing?.display())))
    }

    /// Replaces a text, such as a folder's path, wherever it stands in the command, the environment or the working folder.
    pub fn replace_text(&mut self, from: &str, to: &str) {
        for text in self.steps.iter_mut().flatten().chain(self.env.values_mut()) {
            if text.contains(from) {
                *text = text.replace(from, to);
            }
        }
        if self.cwd.to_string_lossy().contains(from) {
            self.cwd = self.cwd.to_string_lossy().replace(from, to).into();
        }
    }

    /// Puts `folders` first in a variable such as PATH. Returns those that it cannot hold, for having a `:`.
    ///
    /// It adds no empty entry, which would mean "here".
    pub fn prepend_to(&mut self, variable: &str, folders: &[PathBuf], inherited: &Environment) -> Vec<String> {
        let (mut entries, mut refused) = (Vec::new(), Vec::new());
        for folder in folders.iter().map(|folder| files::path_text(folder)) {
            if folder.contains(':') {
                refused.push(folder);
            } else if !entries.contains(&folder) {
                entries.push(folder);
            }
        }
        if !entries.is_empty() {
            let earlier = self.env.remove(variable).or_else(|| inherited.get(variable).map(str::to_owned));
            entries.extend(earlier.filter(|earlier| !earlier.is_empty()));
            self.env.insert(variable.to_owned(), entries.join(":"));
        }
        refused
    }
}

fingerprint_fields! {
    Process {
        steps, is_script, env, unset, cwd, reads_cwd, tmp, folders, files, timeout, stage, inputs, declares_inputs,
        required_files, obstacle, warnings, traces_loads, remote, flashers, wrappers
    } without { makes_tmp, is_tentative, programs }
}

/// A copy of a suite's folder, at its own place below a mirror of the root, with links added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub root: PathBuf,
    pub folder: PathBuf,
    pub mirror: PathBuf,
    /// Paths from `folder`, and what each points at.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Never part of the copy.
    pub work_dir: PathBuf,
    /// The names of the files in the folders above that a suite's own runner takes for part of it.
    pub config_files: Vec<&'static str>,
}

impl Stage {
    /// Where a path of the suite's folder, or of one above it, is in the mirror. Any other stays as it is.
    pub fn mirror_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or(path.to_owned(), |below| files::resolve(&self.mirror, below))
    }

    pub fn original_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.mirror).map_or(path.to_owned(), |below| files::resolve(&self.root, below))
    }
}

fingerprint_fields!(Stage { root, folder, mirror, links, work_dir, config_files });

/// Whether a variable is one that this tool sets for cases. One inherited from an outer run must not leak into ours.
pub fn is_case_variable(name: &str) -> bool {
    // XTASK_PYTHON_* is also an input: it names an SDK's interpreter.
    [REDUCED_VARIABLE, Wrapper::MARK].contains(&name)
        || Placeholder::from_variable(name).is_some_and(|placeholder| placeholder.kind != Kind::Python)
}

pub fn scaled_timeout(seconds: f64, scale: f64) -> Duration {
    Duration::try_from_secs_f64(seconds * scale).map_or(LONGEST_TIMEOUT, |scaled| scaled.min(LONGEST_TIMEOUT))
}

/// The launcher for cases, and for whatever else runs as they do.
pub fn case_launcher(environment: &Environment) -> Launcher<'_> {
    Launcher::new(environment, is_case_variable)
}

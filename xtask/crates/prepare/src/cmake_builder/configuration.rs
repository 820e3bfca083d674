//! What a tree was configured from, and so whether CMake has to run again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::stamps::{Moment, Stamps};
use xtask_base::{files, fingerprint};

use super::file_api::Model;
use super::globs::Glob;
use super::inputs::CmakeBuild;
use super::trace::Trace;
use crate::contents::Contents;

/// Activating an environment changes what searches find, also where no file of the project names these.
const ENVIRONMENT_PREFIXES: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Configuration {
    /// False from the start of a configure until it has succeeded.
    pub is_complete: bool,
    settings: String,
    /// A hash of the paths of the dependencies' artifacts.
    dependencies: String,
    pub compilers: Stamps,
    /// What was read outside the tree.
    pub files: Contents,
    /// The inputs that changed while CMake ran.
    changed_meanwhile: BTreeSet<PathBuf>,
    /// Whether nobody knows which version of one of those it saw.
    is_unsettled: bool,
    /// Whether each existed.
    probed: BTreeMap<PathBuf, bool>,
    /// With a hash of what each matched.
    globs: Vec<(Glob, String)>,
    /// Hashes of their values, which may be secrets.
    variables: BTreeMap<String, String>,
    /// Where PATH led.
    programs: BTreeMap<String, Option<PathBuf>>,
    pub trace: Trace,
    /// Ninja or Make, unless the project chose another program.
    pub builder: PathBuf,
    pub preset_variables: BTreeMap<String, String>,
}

impl Configuration {
    /// Describes a configure that began at `start`. `self` describes the one before it.
    pub fn retake(&self, build: &CmakeBuild<'_>, model: &Model, trace: Trace, start: Moment) -> Configuration {
        let tree = build.tree();
        let is_input = |path: &&PathBuf| {
            !path.starts_with(&tree) && !["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder))
        };
        let is_read = |path: &&PathBuf| is_input(path) && **path != build.tools.cmake;
        let mut inputs: Vec<PathBuf> = model.cmake_files.iter().chain(&trace.read).filter(is_read).cloned().collect();
        let mut new = Configuration {
            is_complete: true,
            settings: build.settings(),
            dependencies: fingerprint(&[&build.dependencies]),
            files: self.files.retake(&inputs, start),
            probed: trace.probed.iter().filter(is_input).map(|path| (path.clone(), path.exists())).collect(),
            builder: model.cache.get("CMAKE_MAKE_PROGRAM").map_or_else(|| build.tools.builder.clone(), PathBuf::from),
            ..Configuration::default()
        };
        for compiler in &model.compilers {
            new.compilers.note_read(compiler, start);
        }
        for glob in trace.globs.iter().filter(|glob| is_input(&&glob.pattern)) {
            let matches = glob.matches(&build.project.work);
            new.globs.push((glob.clone(), fingerprint(&[&matches])));
            inputs.extend(matches.into_iter().filter(|path| path.is_file() && path.to_str().is_some()));
        }
        inputs.retain(|path| start.precedes_change_of(path) && !trace.written.contains(path));
        // A file that changes during two configures in a row is written by them.
        new.is_unsettled = inputs.iter().any(|path| !self.changed_meanwhile.contains(path));
        new.changed_meanwhile = inputs.into_iter().collect();
        for name in variables_read(model, &trace) {
            new.variables.insert(name.clone(), build.variable(&name));
        }
        for name in programs_found(model, &trace) {
            new.programs.insert(name.clone(), build.environment.which(&name));
        }
        Configuration { trace, ..new }
    }

    /// Whether CMake's cache is still right. It would keep removed defines, old defaults and what was once found.
    pub fn has_valid_cache(&self, build: &CmakeBuild<'_>) -> bool {
        self.is_complete
            && !self.is_unsettled
            && self.settings == build.settings()
            && self.files.are_current()
            && self.probed.iter().all(|(path, existed)| path.exists() == *existed)
            && self.variables.iter().all(|(name, hash)| build.variable(name) == *hash)
            && self.programs.iter().all(|(name, path)| build.environment.which(name) == *path)
    }

    /// Whether no file has come or gone where the project looks for some.
    pub fn has_same_files(&self, build: &CmakeBuild<'_>) -> bool {
        self.dependencies == fingerprint(&[&build.dependencies])
            && self.globs.iter().all(|(glob, hash)| fingerprint(&[&glob.matches(&build.project.work)]) == *hash)
    }
}

/// The trace has only the values of `$ENV{NAME}`, so the names come from the files' text.
fn variables_read(model: &Model, trace: &Trace) -> BTreeSet<String> {
    let names_in = |file: &PathBuf| -> Vec<String> {
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
        text.split("ENV{").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())).collect()
    };
    let mut names = trace.variables.clone();
    names.extend(ENVIRONMENT_PREFIXES.map(str::to_owned));
    names.extend(model.cmake_files.iter().flat_map(names_in));
    // PATH differs from shell to shell, and matters only where it leads to another program.
    names.extend(model.find_modules.iter().flat_map(names_in).filter(|name| name != "PATH"));
    names
}

fn programs_found(model: &Model, trace: &Trace) -> BTreeSet<String> {
    let mut names = trace.programs.clone();
    for (key, value) in &model.cache {
        let path = Path::new(value);
        // CMake finds its own tools beside the compiler.
        if !key.starts_with("CMAKE_")
            && path.is_absolute()
            && files::is_executable(path)
            && let Some(name) = path.file_name()
        {
            names.insert(name.to_string_lossy().into_owned());
        }
    }
    names
}

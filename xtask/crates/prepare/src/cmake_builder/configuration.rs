//! What a tree was configured from, and so whether CMake has to run again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::stamps::{Moment, Stamps};
use xtask_base::{files, fingerprint};

use super::file_api::Model;
use super::git_queries::GitQuery;
use super::globs::Glob;
use super::inputs::CmakeBuild;
use super::trace::Trace;
use crate::contents::{Contents, is_virtual};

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
    /// Hashes of their values, which may be secrets. A name that is partly computed is a pattern, such as `*_ROOT`.
    variable_hashes: BTreeMap<String, String>,
    /// With a hash of each answer.
    git_queries: Vec<(GitQuery, String)>,
    /// The folders in which a search that has failed could come to succeed.
    searched: Stamps,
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
        let is_input = |path: &&PathBuf| !path.starts_with(&tree) && !is_virtual(path);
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
            new.variable_hashes.insert(name.clone(), build.variable(&name));
        }
        new.git_queries = trace.git_queries.iter().map(|it| (it.clone(), it.answer(build.environment))).collect();
        if model.has_failed_search {
            for folder in searched_folders(build, model, &trace) {
                new.searched.note_written(&folder);
            }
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
            && self.variable_hashes.iter().all(|(name, hash)| build.variable(name) == *hash)
            && self.git_queries.iter().all(|(query, hash)| query.answer(build.environment) == *hash)
            && self.programs.iter().all(|(name, path)| build.environment.which(name) == *path)
    }

    /// Whether no file has come or gone where the project looks for some.
    pub fn has_same_files(&self, build: &CmakeBuild<'_>) -> bool {
        self.dependencies == fingerprint(&[&build.dependencies])
            && self.searched.are_current()
            && self.globs.iter().all(|(glob, hash)| fingerprint(&[&glob.matches(&build.project.work)]) == *hash)
    }
}

/// Where packages are installed below the prefixes that CMake searches.
fn searched_folders(build: &CmakeBuild<'_>, model: &Model, trace: &Trace) -> BTreeSet<PathBuf> {
    const BELOW: [&str; 9] = ["", "bin", "include", "lib", "lib64", "lib/cmake", "lib64/cmake", "share", "share/cmake"];
    let mut prefixes = trace.searched.clone();
    prefixes.extend(["/usr", "/usr/local", "/opt"].map(PathBuf::from));
    prefixes.extend(model.library_folders.iter().flat_map(|folder| [folder.clone(), folder.join("cmake")]));
    let is_prefix = |name: &str| name == "CMAKE_PREFIX_PATH" || name.ends_with("_ROOT") || name.ends_with("_DIR");
    let defined = model.cache.iter().filter(|(name, _)| is_prefix(name)).map(|(_, value)| value.as_str());
    let variables = trace.variables.iter().map(String::as_str).chain(["CMAKE_PREFIX_PATH"]).chain(ENVIRONMENT_PREFIXES);
    for list in defined.chain(variables.filter_map(|name| build.environment.get(name))) {
        prefixes.extend(list.split([';', ':']).filter(|path| path.starts_with('/')).map(PathBuf::from));
    }
    // These change all the time.
    let is_busy = |folder: &PathBuf| build.source.starts_with(folder) || model.build_folders.contains_key(folder);
    prefixes.retain(|prefix| !prefix.starts_with(build.folder) && !is_busy(prefix));
    prefixes.iter().flat_map(|prefix| BELOW.map(|below| prefix.join(below))).collect()
}

/// What stands before the brace that closes `ENV{`, with a `*` for each `${…}`.
fn variable_name(after_brace: &str) -> String {
    let (mut name, mut depth) = (String::new(), 0);
    for character in after_brace.chars() {
        match (character, depth) {
            ('}', 0) | ('\n', _) => break,
            ('{', _) => depth += 1,
            ('}', _) => depth -= 1,
            ('$', 0) => name.push('*'),
            (_, 0) => name.push(character),
            _ => {}
        }
    }
    name
}

/// The trace has only the values of `$ENV{NAME}`, so the names come from the files' text.
fn variables_read(model: &Model, trace: &Trace) -> BTreeSet<String> {
    let text_of = |file: &PathBuf| files::read_text(file).unwrap_or_default();
    let names_in = |file: &PathBuf| Vec::from_iter(text_of(file).split("ENV{").skip(1).map(variable_name));
    let is_all_computed = |name: &String| name.chars().all(|c| c == '*' || c == '_');
    let mut names = trace.variables.clone();
    names.extend(ENVIRONMENT_PREFIXES.map(str::to_owned));
    names.extend(model.cmake_files.iter().flat_map(names_in));
    let mut possible = Vec::from_iter(model.find_modules.iter().flat_map(names_in));
    if names.iter().any(is_all_computed) {
        // The name is most likely written somewhere in the project.
        for text in model.cmake_files.iter().map(text_of) {
            let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            possible.extend(words.filter(|word| word.starts_with(char::is_uppercase)).map(str::to_owned));
        }
    }
    // PATH differs from shell to shell, and matters only where it leads to another program.
    names.extend(possible.into_iter().filter(|name| name != "PATH"));
    names.retain(|name| !is_all_computed(name));
    names
}

fn programs_found(model: &Model, trace: &Trace) -> BTreeSet<String> {
    let mut names = trace.programs.clone();
    for (key, value) in &model.cache {
        let path = Path::new(value);
        // CMake finds its own tools beside the compiler.
        if !key.starts_with("CMAKE_") && path.is_absolute() && files::is_executable(path) {
            names.insert(files::name_of(path));
        }
    }
    names
}

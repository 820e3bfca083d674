//! Brings one installed package up to date. Without a change, neither its build backend nor pip starts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use xtask_base::files::{self, DirEntry, Walk};
use xtask_base::stamps::{self, Moment};
use xtask_base::{Error, Exit, IoContext, Result, fingerprint};
use xtask_model::{ArtifactKind, BuildJob, BuildOutcome, BuildStatus, tree_in};
use xtask_process::Helper;

use super::pyproject::BuildSystem;
use super::state::{PackageState, Reads};
use super::wheel_venv::{self, Surroundings, WheelVenv};
use super::{
    install, installed_folder, known_inputs, objects_folder, other_backends, scikit_build, sources, unmet_requirements,
    venv_folder, wheel_folder,
};
use crate::cmake_builder::{BuildCommand, DelegatedTree, first_error};
use crate::contents::is_virtual;
use crate::work_log::WorkLog;

const BUILD_WHEEL: &str = include_str!("build_wheel.py");

pub struct PackageBuild<'j> {
    pub job: &'j BuildJob<'j>,
    pub around: Surroundings<'j>,
    pub system: BuildSystem,
    /// A hash of the variables that reach the build backend, and of a version that it takes from git.
    pub variables: String,
    /// The folder that `sources` are in.
    pub top: &'j Path,
    pub sources: Vec<PathBuf>,
    /// What else it is made from: its dependencies' files, and the SDK's folders of packages.
    pub other_inputs: Vec<PathBuf>,
    /// scikit-build-core's. Any other build backend gets a copy of `sources` in that place.
    pub tree: Option<DelegatedTree<'j>>,
}

/// What `build_wheel.py` says.
#[derive(Deserialize)]
struct Answer {
    read: Vec<PathBuf>,
    written: BTreeSet<PathBuf>,
    build_command: Option<BuildCommand>,
}

impl PackageBuild<'_> {
    fn foundation(&self) -> String {
        let tools = self.tree.iter().flat_map(|tree| [&tree.suggested.tools.cmake, &tree.suggested.tools.builder]);
        let programs = Vec::from_iter(tools.chain([&self.around.python]).map(stamps::identity));
        fingerprint(&[&env!("CARGO_PKG_VERSION"), &programs, &self.system.backend, &self.job.folder])
    }

    fn settings(&self) -> String {
        let source = &self.job.backend.source.value;
        fingerprint(&[
            &self.system.text,
            &self.variables,
            &self.other_inputs,
            source,
            &self.config_settings().to_string(),
        ])
    }

    /// For the build backend's hooks; null if there are none.
    fn config_settings(&self) -> Value {
        match &self.tree {
            Some(tree) => json!(scikit_build::config_settings(self.job, tree)),
            None if self.system.is_meson_python() => {
                let objects = files::path_text(&objects_folder(&self.job.folder));
                json!({ "setup-args": other_backends::meson_arguments(self.job), "build-dir": objects })
            }
            None => Value::Null,
        }
    }

    fn has_same_inputs(&self, state: &PackageState) -> bool {
        !self.job.variant.is_dist
            && state.foundation == self.foundation()
            && state.settings == self.settings()
            && state.has_same_files(&self.sources)
    }

    pub fn expects_work(&self) -> bool {
        let state = PackageState::load(&self.job.folder);
        let has_tree_work = |tree: &DelegatedTree<'_>| state.build_command.is_some() && tree.expects_work();
        !self.has_same_inputs(&state) || self.tree.as_ref().is_some_and(has_tree_work)
    }

    /// Whether the last wheel is the one that a build would give now.
    fn is_current(&self, state: &PackageState, log: &WorkLog) -> Result<bool> {
        match (&self.tree, &state.build_command) {
            _ if !self.has_same_inputs(state) => Ok(false),
            (Some(tree), Some(command)) => tree.is_current(command, &self.around.environment, log),
            // A package may do without CMake.
            (Some(tree), None) => Ok(!tree.folder().join("CMakeCache.txt").exists()),
            (None, _) => Ok(true),
        }
    }

    pub fn update(&self, log: &WorkLog) -> Result<BuildOutcome> {
        let (name, folder) = (self.job.backend.name.as_str(), &self.job.folder);
        let mut state = PackageState::load(folder);
        let mut status = BuildStatus::Fresh;
        if !self.is_current(&state, log)? {
            self.around.host.progress.status("Building", name);
            log.clear()?;
            if !self.build(&mut state, log)? {
                return Ok(BuildOutcome::failed(name, self.failure(log)?));
            }
            status = BuildStatus::Built;
        } else if state.copied.note_touched(Moment::now(folder)?) {
            state.save(folder)?;
        }
        if !state.unmet.is_empty() {
            self.around.host.progress.report(&unmet_requirements(name, self.around.sdk, &state.unmet).into_warning());
        }
        Ok(BuildOutcome::new(name, status, state.artifacts))
    }

    /// Says whether it succeeded. The state is written first, so that it is true wherever this run is killed.
    fn build(&self, state: &mut PackageState, log: &WorkLog) -> Result<bool> {
        let (folder, source) = (&self.job.folder, &self.job.backend.source);
        let has_new_settings = state.settings != self.settings();
        let may_keep_objects = self.may_keep_objects(state);
        (state.is_complete, state.settings) = (false, String::new());
        if let Some(tree) = &self.tree
            && (state.foundation != self.foundation() || self.job.variant.is_dist)
        {
            tree.discard()?;
        }
        state.foundation = self.foundation();
        state.save(folder)?;
        let (start, mut is_settled) = (Moment::next(folder)?, true);
        let is_built = if let Some(tree) = &self.tree {
            state.copied = Default::default();
            tree.update(has_new_settings, &|| self.run_backend(source, log))?
        } else {
            state.copied = state.copied.retake(&self.sources, start);
            self.copy_sources(may_keep_objects)?;
            is_settled = !self.sources.iter().any(|path| start.precedes_change_of(path));
            self.run_backend(&sources::moved(source, self.top, &tree_in(folder)), log)?
        };
        state.settings = self.settings();
        state.defines = self.job.defines.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let is_installed = is_built && self.install(log)?;
        if is_installed {
            state.unmet = self.unmet(&installed_folder(folder), &self.system.requires)?;
            let copied = self.move_into_venv_if_needed(log)?;
            self.note_inputs(state, start)?;
            self.note_installed(state, &copied)?;
            state.is_complete = is_settled;
        }
        state.save(folder)?;
        Ok(is_installed)
    }

    /// Only edits of the sources are left to Meson or Cargo. After a kill, the state has no settings.
    fn may_keep_objects(&self, state: &PackageState) -> bool {
        (self.system.is_meson_python() || self.system.is_maturin())
            && !self.job.variant.is_dist
            && state.foundation == self.foundation()
            && state.settings == self.settings()
            && state.read.are_current()
    }

    fn copy_sources(&self, may_keep_objects: bool) -> Result<()> {
        let (copy, objects) = (tree_in(&self.job.folder), objects_folder(&self.job.folder));
        if !may_keep_objects || !copy.is_dir() {
            return files::remove(&objects).and_then(|()| sources::copy(&self.sources, self.top, &copy));
        }
        let changes = sources::update_copy(&self.sources, self.top, &copy)?;
        if changes.paths.iter().any(|path| other_backends::is_meson_file(path)) {
            return files::remove(&objects);
        }
        if changes.has_new_names
            || !known_inputs::are_all_known(&changes.paths, &self.job.folder, &self.around.environment)
        {
            sources::touch_copy(&self.sources, self.top, &copy)?;
        }
        Ok(())
    }

    fn unmet(&self, folder: &Path, requirements: &[String]) -> Result<Vec<String>> {
        install::unmet(&self.around.python, &self.around.environment, folder, requirements)
    }

    fn answer_path(&self) -> PathBuf {
        self.job.folder.join("answer.json")
    }

    fn run_backend(&self, source: &Path, log: &WorkLog) -> Result<bool> {
        let wheels = wheel_folder(&self.job.folder);
        files::remove(&wheels)?;
        files::create_dir(&wheels)?;
        log.run(&self.hook("build_wheel", source)?)
    }

    /// What the build backend wants besides `requires`, such as `wheel` for an old setuptools or `ninja` for Meson.
    fn further_requirements(&self) -> Result<Vec<String>> {
        // scikit-build-core would ask for the CMake that we provide.
        if self.tree.is_some() {
            return Ok(Vec::new());
        }
        let source = sources::moved(&self.job.backend.source, self.top, &tree_in(&self.job.folder));
        // This only adds to a failure's help, so its own failure is left unsaid.
        let _ = self.hook("get_requires_for_build_wheel", &source)?.capture(install::TIMEOUT);
        Ok(stamps::load(&self.answer_path()).unwrap_or_default())
    }

    /// The command that calls one of the build backend's hooks.
    fn hook(&self, name: &str, source: &Path) -> Result<Helper> {
        let script = self.job.folder.join("build_wheel.py");
        files::write_if_changed(&script, BUILD_WHEEL)?;
        files::remove(&self.answer_path())?;
        let request = json!({
            "hook": name,
            "backend": self.system.backend,
            "backend_path": wheel_venv::texts(&self.system.backend_folders(source)),
            "settings": self.config_settings(),
            "wheel_folder": files::path_text(&wheel_folder(&self.job.folder)),
            "answer": files::path_text(&self.answer_path()),
        });
        let mut environment = self.around.environment.clone();
        if let Some(tree) = &self.tree {
            scikit_build::set_variables(&mut environment, &tree.arguments()?);
        }
        Ok(Helper::new(&self.around.python, &environment, source).args([script]).args([request.to_string()]))
    }

    fn install(&self, log: &WorkLog) -> Result<bool> {
        let (wheels, folder) = (wheel_folder(&self.job.folder), installed_folder(&self.job.folder));
        let wheel = install::only_entry(&wheels, "whl")?;
        files::remove(&folder)?;
        files::remove(&venv_folder(&self.job.folder))?;
        let pip = install::pip_for_wheel(Helper::new(&self.around.python, &self.around.environment, &wheels));
        log.run(&pip.args(["--target"]).args([folder, wheel]))
    }

    /// A folder on PYTHONPATH does for most packages. Returns the host's files of which the venv has copies.
    fn move_into_venv_if_needed(&self, log: &WorkLog) -> Result<Vec<PathBuf>> {
        let (folder, installed) = (&self.job.folder, installed_folder(&self.job.folder));
        if !wheel_venv::is_needed(&installed, &self.around.folders)? {
            return Ok(Vec::new());
        }
        let wheel = install::only_entry(&wheel_folder(folder), "whl")?;
        let venv = WheelVenv::create(&venv_folder(folder), &wheel, &self.around, log)?;
        files::remove(&installed)?;
        files::symlink(&venv.site, &installed).cannot("write", &installed)?;
        Ok(venv.lent.copied)
    }

    fn note_inputs(&self, state: &mut PackageState, start: Moment) -> Result<()> {
        let (folder, path) = (&self.job.folder, self.answer_path());
        let lost = || Error::new(Exit::Build, format!("the build backend `{}` ended Python", self.system.backend));
        let Answer { mut read, mut written, build_command } = stamps::load(&path).ok_or_else(lost)?;
        files::remove(&path)?;
        if let Some(tree) = &self.tree {
            read.extend(scikit_build::installed_from(tree, &self.sources));
            written.extend(tree.written());
        }
        state.opened = read.iter().map(|path| sources::moved(path, &tree_in(folder), self.top)).collect();
        state.opened.retain(|path| self.sources.binary_search(path).is_ok());
        written.retain(|path| !path.starts_with(folder) && path.exists());
        let (real_folder, temporary) = (folder.canonicalize().unwrap_or_default(), std::env::temp_dir());
        let is_own = |path: &Path| path.starts_with(folder) || path.starts_with(&real_folder) || written.contains(path);
        let is_busy = |path: &Path| is_virtual(path) || path == temporary || path.iter().any(|it| it == "__pycache__");
        state.read = Reads::default();
        for path in read.iter().chain(&self.other_inputs).filter(|path| !is_own(path) && !is_busy(path)) {
            state.read.note(path, start);
        }
        (state.written, state.build_command) = (written, build_command);
        state.names = state.hash_of_names(&self.sources);
        Ok(())
    }

    fn note_installed(&self, state: &mut PackageState, copied: &[PathBuf]) -> Result<()> {
        let installed = installed_folder(&self.job.folder);
        let folder = if installed.is_symlink() { venv_folder(&self.job.folder) } else { installed.clone() };
        let built = self.tree.as_ref().and_then(DelegatedTree::model).unwrap_or_default().artifacts;
        state.artifacts = install::binaries_in(&folder, &built);
        // Such as the programs of its C++ tests.
        for target in built.into_iter().filter(|it| it.kind != ArtifactKind::StaticLibrary && it.path.exists()) {
            if state.artifacts.iter().all(|installed| installed.name != target.name) {
                state.artifacts.push(target);
            }
        }
        let end = Moment::next(&self.job.folder)?;
        state.installed = Reads::default();
        for path in Walk::new(&folder).entries().flatten().map(DirEntry::into_path) {
            if !path.iter().any(|part| part == "__pycache__") {
                state.installed.note(&path, end);
            }
        }
        for path in copied.iter().chain([&installed]) {
            state.installed.note(path, end);
        }
        Ok(())
    }

    fn failure(&self, log: &WorkLog) -> Result<Error> {
        let (name, folder) = (&self.job.backend.name, &self.job.folder);
        let mut excerpt = first_error(log.lines());
        // The user edits the originals.
        if self.tree.is_none() {
            excerpt = excerpt.replace(&*tree_in(folder).to_string_lossy(), &self.top.to_string_lossy());
            // Meson names them from the folder of its objects.
            excerpt = excerpt.replace("../build/", &format!("{}/", self.top.display()));
        }
        let mut error = Error::new(Exit::Build, format!("the backend `{name}` failed to build\n{excerpt}"));
        let requires = [self.system.requires.clone(), self.further_requirements()?].concat();
        let unmet = self.unmet(&wheel_folder(folder), &requires)?;
        if !unmet.is_empty() {
            let cause = unmet_requirements(name, self.around.sdk, &unmet);
            error.help.push(cause.message);
            error.help.extend(cause.help);
        }
        Ok(error.help(log.pointer()))
    }
}

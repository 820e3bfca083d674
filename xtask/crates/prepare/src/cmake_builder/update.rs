//! Brings one build tree up to date.

use std::fs;
use std::path::Path;

use xtask_base::stamps::Moment;
use xtask_base::{Error, Exit, IoContext, Result, files};
use xtask_model::{BuildOutcome, BuildStatus};
use xtask_process::{Helper, interrupt};

use super::driver::Request;
use super::folder_hash::FolderHash;
use super::graph::Graph;
use super::inputs::CmakeBuild;
use super::state::{BuildState, Completion, Work};
use super::{failure, file_api};
use crate::locate::{Generator, INSTALL_BY_HAND};
use crate::work_log::WorkLog;

/// CMake's last words after configuring without an error.
const CONFIGURED: &str = "-- Build files have been written to";

impl CmakeBuild<'_> {
    /// Starts no process and takes no lock: while a run is at work, its state says so.
    pub fn if_fresh(&self) -> Option<BuildOutcome> {
        let state = BuildState::load(self);
        let is_fresh = state.completion == Completion::Complete && state.work_left(self) == Work::Nothing;
        is_fresh.then(|| BuildOutcome::new(self.name, BuildStatus::Fresh, state.artifacts))
    }

    pub fn update(&self, jobs: usize) -> Result<BuildOutcome> {
        self.project.work.create()?;
        let log = WorkLog::lock(&self.folder.join("build.log"), self.name, self.progress)?;
        let start = Moment::next(&self.folder)?;
        let mut state = BuildState::load(self);
        let before = FolderHash::before_build(self, &state.listings);
        let mut work = state.work_left(self);
        if work == Work::Nothing {
            return Ok(BuildOutcome::new(self.name, BuildStatus::Fresh, state.artifacts));
        }
        self.progress.status("Building", self.name);
        log.clear()?;
        if work < Work::StartOver && self.remove_outdated(&state).is_err() {
            // The tree is too damaged to say what is in it.
            interrupt::check()?;
            work = Work::StartOver;
        }
        self.begin(work, &mut state, start)?;

        let succeeded = log.run(&self.driver(work, jobs)?);
        state.completion = Completion::Stopped;
        state.save(self)?;
        let succeeded = succeeded?;
        let is_configured = succeeded || work == Work::Build || log.text().contains(CONFIGURED);
        let Some(model) = file_api::read(self.source, &self.tree()).filter(|_| is_configured) else {
            state.is_configured = false;
            state.save(self)?;
            return match (succeeded, work) {
                (false, _) => Ok(BuildOutcome::failed(self.name, self.explain(&log, None))),
                // Somebody removed the reply. Configuring brings it back.
                (true, Work::Build) => {
                    drop(log);
                    self.update(jobs)
                }
                (true, _) => Err(Error::missing(format!("{} did not describe its build", self.tools.cmake.display()))
                    .help(INSTALL_BY_HAND)),
            };
        };
        let error = (!succeeded).then(|| self.explain(&log, Some(&model.targets)));
        // A library's `search` must not find what a target that has gone left behind.
        let is_gone = |path: &&Path| model.artifacts.iter().all(|artifact| artifact.path != *path);
        for path in state.artifacts.iter().map(|it| it.path.as_path()).filter(is_gone) {
            self.remove(path)?;
        }
        let mut state = BuildState::take(self, model, &Graph::read(self)?, start, &before);
        state.completion = if succeeded { Completion::Complete } else { Completion::Stopped };
        state.save(self)?;
        Ok(match error {
            Some(error) => BuildOutcome::failed(self.name, error),
            None => BuildOutcome::new(self.name, BuildStatus::Built, state.artifacts),
        })
    }

    /// Ninja and Make compare only times. They would miss a back-dated file, and one edited while it was compiled.
    fn remove_outdated(&self, state: &BuildState) -> Result<()> {
        let (graph, tree) = (Graph::read(self)?, self.tree());
        let is_recent = |path: &Path| state.unrecorded_since.is_some_and(|since| since.precedes_change_of(path));
        let has_changed = |input: &Path| state.inputs.has_changed(input).unwrap_or_else(|| is_recent(input));
        let mut outdated = graph.made_from(|input| !input.starts_with(&tree) && has_changed(input));
        outdated.extend(state.products.changed());
        // A dependency that is linked by `-L` and `-l` appears in no rule.
        if state.dependencies != self.dependencies {
            outdated.extend(state.artifacts.iter().map(|artifact| artifact.path.as_path()));
        }
        // Make, unlike Ninja, takes what a killed compiler left for a finished file.
        if state.completion == Completion::Running && self.tools.generator == Generator::Make {
            outdated.extend(graph.outputs().into_iter().filter(|output| is_recent(output)));
        }
        for output in outdated {
            self.remove(output)?;
        }
        Ok(())
    }

    /// Removes a file of the build tree, and the versioned library behind it if it is a link. Leaves any other alone.
    fn remove(&self, path: &Path) -> Result<()> {
        let tree = self.tree();
        let behind = path.canonicalize().ok().filter(|real| tree.canonicalize().is_ok_and(|it| real.starts_with(it)));
        for file in behind.as_deref().into_iter().chain([path]).filter(|_| path.starts_with(&tree)) {
            if file.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
                files::remove(file)?;
            }
        }
        Ok(())
    }

    /// Clears the way for `work`. The state is written first, so that it is true wherever this run is killed.
    fn begin(&self, work: Work, state: &mut BuildState, start: Moment) -> Result<()> {
        let tree = self.tree();
        if work == Work::StartOver {
            *state = BuildState::default();
            state.save(self)?;
            files::remove(&tree)?;
            state.foundation = self.foundation();
        }
        state.completion = Completion::Running;
        state.is_configured &= work == Work::Build;
        state.unrecorded_since.get_or_insert(start);
        state.save(self)?;
        if work == Work::ResetCache {
            // What the new configuration does not build must not be taken for its artifact.
            let described = file_api::read(self.source, &tree).unwrap_or_default().artifacts;
            for artifact in described.iter().chain(&state.artifacts) {
                self.remove(&artifact.path)?;
            }
            self.remove(&tree.join("CMakeCache.txt"))?;
        }
        if work > Work::Build { file_api::ask(&tree) } else { Ok(()) }
    }

    fn driver(&self, work: Work, jobs: usize) -> Result<Helper> {
        let tools = self.tools;
        let builder = format!("CMAKE_MAKE_PROGRAM={}", tools.builder.display());
        let targets = self.targets.iter().map(|target| target.value.clone());
        let request = Request {
            work,
            cmake: tools.cmake.clone(),
            source: self.source.to_owned(),
            folder: self.folder.clone(),
            generator: tools.generator.name().to_owned(),
            build_type: self.build_type.to_owned(),
            preset: self.preset.map(str::to_owned),
            defines: [builder].into_iter().chain(self.defines.iter().cloned()).collect(),
            build_arguments: [format!("-j{jobs}")].into_iter().chain(targets).collect(),
        };
        let request = serde_json::to_string(&request).cannot("build", self.source)?;
        let program = std::env::current_exe().cannot("find", "this program".as_ref())?;
        let mut driver = Helper::new(&program, self.environment, &self.folder).args(["__cmake", &request]);
        driver = driver.env("CMAKE", &tools.cmake).without_env("NUM_JOBS").without_env("CARGO_MAKEFLAGS");
        // A nested project looks for the tools itself, and installed wheels are not on PATH.
        let path = std::env::split_paths(self.environment.raw("PATH").unwrap_or_default());
        let ours = [&tools.cmake, &tools.builder].into_iter().filter(|tool| tool.starts_with(self.project.work.root()));
        if let Ok(path) = std::env::join_paths(path.chain(ours.filter_map(|tool| Some(tool.parent()?.to_owned())))) {
            driver = driver.env("PATH", path);
        }
        // The user did not choose CMake 4, which refuses projects that ask for less than this.
        if tools.cmake_is_ours && self.environment.get("CMAKE_POLICY_VERSION_MINIMUM").is_none() {
            driver = driver.env("CMAKE_POLICY_VERSION_MINIMUM", "3.5");
        }
        Ok(driver)
    }

    /// `known_targets` is None when configuring failed.
    fn explain(&self, log: &WorkLog, known_targets: Option<&[String]>) -> Error {
        let excerpt = failure::first_error(&log.text());
        let is_refused = |target: &str| excerpt.contains(&format!("target '{target}'"));
        let error = match (known_targets, self.targets.iter().find(|target| is_refused(target))) {
            (Some(known), Some(target)) => Error::unknown("CMake target", target, known).at(&target.span),
            (Some(_), None) => Error::usage(format!("the backend `{}` failed to build\n{excerpt}", self.name)),
            (None, _) => Error::usage(format!("the backend `{}` failed to configure\n{excerpt}", self.name)),
        };
        error.exit(Exit::Build).help(log.pointer())
    }
}

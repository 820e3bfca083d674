//! Brings one build tree up to date. Ninja or Make always runs, and decides what to build.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use xtask_base::files::{self, DirEntry, Walk};
use xtask_base::stamps::{self, Moment};
use xtask_base::{Error, Exit, Result, workers};
use xtask_model::{BuildOutcome, BuildStatus};
use xtask_process::Helper;

use super::failure;
use super::file_api::{self, Model};
use super::graph::Graph;
use super::inputs::CmakeBuild;
use super::state::{Attempt, BuildState, Work, is_product};
use crate::locate::{Generator, TooOld};
use crate::work_log::WorkLog;

const SILENT_CHECK: Duration = Duration::from_secs(2);
/// What Ninja and Make can build besides a project's own targets.
const BUILT_IN_TARGETS: [&str; 8] =
    ["all", "clean", "help", "install", "package", "package_source", "rebuild_cache", "test"];

impl CmakeBuild<'_> {
    pub fn expects_work(&self) -> bool {
        let state = BuildState::load(self.folder);
        !state.has_same_files() || state.work_left(self) != Work::Build
    }

    pub fn update(&self, jobs: usize) -> Result<BuildOutcome> {
        self.project.work.create()?;
        let log = WorkLog::lock(&self.folder.join("build.log"), self.name, self.progress)?;
        let mut state = BuildState::load(self.folder);
        let work = state.work_left(self);
        if work == Work::Build && state.has_same_files() && Attempt::load(self).is_none() {
            return self.check(&mut state, jobs, &log);
        }
        if let Work::StartOver(reason) = &work
            && self.tree().exists()
        {
            self.progress.status("Discarding", &format!("the build tree of {}: {reason}", self.name));
        }
        self.announce();
        log.clear()?;
        if work != Work::Build && !self.configure(&work, &mut state, &log)? {
            if let Some(too_old) = self.cmake_shortfall()? {
                stamps::save(&TooOld::path(self.folder), &too_old)?;
            }
            files::remove(&self.trace_path())?;
            return Ok(self.failed("configure", &log));
        }
        let start = Moment::next(self.folder)?;
        if !matches!(work, Work::StartOver(_)) {
            self.remove_outdated(&state)?;
        }
        state.dependencies = state.dependencies.retake(&self.dependencies, start);
        let succeeded = self.run_builder(&state, jobs, start, &log)?;
        self.conclude(&mut state, succeeded, jobs, start, &log)
    }

    /// For a tree in which we know of no change. Unless the builder finds one, the last build's log stays.
    fn check(&self, state: &mut BuildState, jobs: usize, log: &WorkLog) -> Result<BuildOutcome> {
        let start = state.start_of_check(self.folder)?;
        let earlier_output = log.length()?;
        let succeeded = self.announce_if_slow(log, || self.run_builder(state, jobs, start, log))?;
        if !succeeded || self.has_new_products(state, start) {
            self.announce();
            log.drop_start(earlier_output)?;
            return self.conclude(state, succeeded, jobs, start, log);
        }
        log.truncate(earlier_output)?;
        self.note_check(state, start)?;
        Ok(BuildOutcome::new(self.name, BuildStatus::Fresh, state.artifacts.clone()))
    }

    /// After a run of Ninja or Make that has made nothing new.
    pub fn note_check(&self, state: &mut BuildState, start: Moment) -> Result<()> {
        let rewritten: Vec<_> = state.named.changed().map(Path::to_owned).collect();
        for file in &rewritten {
            state.named.note_written(file);
        }
        let touched = [state.dependencies.note_touched(start), state.configuration.files.note_touched(start)];
        if !rewritten.is_empty() || touched.contains(&true) {
            state.save(self)?;
        }
        Attempt::forget(self)
    }

    /// With the platform, since one run may build for several.
    fn announce(&self) {
        let platform = self.job.variant.platform.as_ref().map(|platform| format!(" for {platform}"));
        self.progress.status("Building", &format!("{}{}", self.name, platform.unwrap_or_default()));
    }

    /// An always-run target may work for minutes, and silence would look like a hang.
    pub fn announce_if_slow<T>(&self, log: &WorkLog, work: impl FnOnce() -> T) -> T {
        let (done, wait) = mpsc::channel::<()>();
        let (progress, subject) = (self.progress, format!("{} (log: {})", self.name, log.path.display()));
        std::thread::scope(|threads| {
            // Without a thread to spare, the build goes on unannounced.
            let _ = workers::spawn(threads, move || {
                if wait.recv_timeout(SILENT_CHECK) == Err(mpsc::RecvTimeoutError::Timeout) {
                    progress.status("Checking", &subject);
                }
            });
            let _ends_the_wait = done;
            work()
        })
    }

    pub fn has_new_products(&self, state: &BuildState, start: Moment) -> bool {
        if !state.products.are_current() || !state.build_files.are_current() {
            return true;
        }
        // A custom target, such as an ExternalProject, need not declare what it writes.
        let tree = self.tree();
        let walk = Walk::new(&tree).without_hidden().without_folders(|folder| folder.ends_with("CMakeFiles"));
        let is_new = |entry: DirEntry| start.precedes_change_of(entry.path()) && is_product(entry.path(), &tree);
        state.has_custom_targets && walk.files().any(is_new) || state.runs_custom_targets && !state.inputs.are_current()
    }

    pub fn whole_graph(&self, model: &Model, state: &BuildState) -> Result<Graph> {
        let mut graph = Graph::read(self)?;
        graph.add_undeclared(self, model, &state.configuration.trace);
        Ok(graph)
    }

    /// Removes what was made before the build wrote a file in its flags. Says whether there was any.
    pub fn remove_overtaken(&self, graph: &Graph) -> Result<bool> {
        let outputs = graph.older_than_their_flag_files();
        for output in &outputs {
            self.remove(output)?;
        }
        Ok(!outputs.is_empty())
    }

    /// Ninja and Make compare only times. They would miss a back-dated file, and one edited while it was compiled.
    pub fn remove_outdated(&self, state: &BuildState) -> Result<()> {
        let (tree, attempt) = (self.tree(), Attempt::load(self));
        let graph = self.whole_graph(&file_api::read(self.source, &tree).unwrap_or_default(), state)?;
        let is_recent = |path: &Path| attempt.is_some_and(|attempt| attempt.since.precedes_change_of(path));
        let has_changed = |input: &Path| state.inputs.has_changed(input).unwrap_or_else(|| is_recent(input));
        let mut outdated = graph.inputs.made_from(|input| state.can_be_back_dated(input, &tree) && has_changed(input));
        // An input that the last build did not have may have been in an earlier one, whose outputs are still here.
        let is_new = |input: &Path| state.can_be_back_dated(input, &tree) && state.inputs.has_changed(input).is_none();
        outdated.extend(graph.inputs.made_from(is_new).into_iter().filter(|output| !is_recent(output)));
        for uses in [&graph.named, &graph.external] {
            outdated.extend(uses.made_from(|file| state.named.has_changed(file) == Some(true)));
        }
        outdated.extend(graph.older_than_their_flag_files());
        outdated.extend(state.products.changed());
        // A dependency may be used in a way that appears in no rule.
        if !state.dependencies.are_current() {
            outdated.extend(state.artifacts.iter().map(|artifact| artifact.path.as_path()));
        }
        // Make, unlike Ninja, takes what a killed compiler left for a finished file.
        if attempt.is_some_and(|attempt| attempt.is_running) && self.tools.generator == Generator::Make {
            outdated.extend(graph.outputs().into_iter().filter(|output| is_recent(output)));
        }
        for output in outdated {
            self.remove(output)?;
        }
        Ok(())
    }

    /// Removes a file of the build tree, and the versioned library behind it if it is a link. Leaves any other alone.
    pub fn remove(&self, path: &Path) -> Result<()> {
        let tree = self.tree();
        if !path.starts_with(&tree) || path.is_dir() {
            return Ok(());
        }
        let behind = path.canonicalize();
        files::remove(path)?;
        match (behind, tree.canonicalize()) {
            (Ok(behind), Ok(tree)) if behind.starts_with(&tree) => files::remove(&behind),
            _ => Ok(()),
        }
    }

    /// Says whether it succeeded. Going through `cmake --build` would double the cost of finding nothing to do.
    pub fn run_builder(&self, state: &BuildState, jobs: usize, start: Moment, log: &WorkLog) -> Result<bool> {
        let mut environment = self.variables();
        for (name, value) in &state.configuration.preset_variables {
            environment.variables.insert(name.into(), value.into());
        }
        let mut builder = Helper::new(&state.configuration.builder, &environment, &self.tree());
        if self.tools.generator == Generator::Ninja && environment.raw("VERBOSE").is_some() {
            builder = builder.args(["-v"]);
        }
        let builder = builder.args([format!("-j{jobs}")]).args(self.job.targets.iter().map(|target| &target.value));
        let attempt = Attempt::begin(self, start)?;
        let succeeded = log.run(&builder);
        if succeeded.is_err() {
            attempt.end(self)?;
        }
        succeeded
    }

    fn conclude(
        &self,
        state: &mut BuildState,
        mut succeeded: bool,
        jobs: usize,
        start: Moment,
        log: &WorkLog,
    ) -> Result<BuildOutcome> {
        let described = self.model().and_then(|model| Ok((self.whole_graph(&model, state)?, model)));
        let (graph, model) = match described {
            Ok(described) => described,
            Err(error) => {
                state.configuration.is_complete = false;
                state.save(self)?;
                return if succeeded { Err(error) } else { Ok(self.failed("build", log)) };
            }
        };
        if succeeded && self.remove_overtaken(&graph)? {
            succeeded = self.run_builder(state, jobs, start, log)?;
        }
        // A library's `search` must not find what a target that has gone left behind.
        for old in &state.artifacts {
            if model.artifacts.iter().all(|artifact| artifact.path != old.path) {
                self.remove(&old.path)?;
            }
        }
        state.note_build(self, &model, &graph, start);
        state.has_succeeded = succeeded;
        state.save(self)?;
        Attempt::forget(self)?;
        if succeeded {
            return Ok(BuildOutcome::new(self.name, BuildStatus::Built, state.artifacts.clone()));
        }
        let unknown = self.unknown_target(&model, &graph);
        Ok(unknown.map_or_else(|| self.failed("build", log), |error| BuildOutcome::failed(self.name, error)))
    }

    fn unknown_target(&self, model: &Model, graph: &Graph) -> Option<Error> {
        let known = Vec::from_iter(model.commands.iter().map(|target| target.name.as_str()));
        let (tree, outputs) = (self.tree(), graph.outputs());
        let can_be_built = |name: &str| {
            known.contains(&name)
                || BUILT_IN_TARGETS.contains(&name)
                || name.contains('/')
                || outputs.contains(tree.join(name).as_path())
        };
        let target = self.job.targets.iter().find(|target| !can_be_built(target))?;
        Some(Error::unknown("CMake target", target, known).at(&target.span).exit(Exit::Build))
    }

    pub fn failed(&self, step: &str, log: &WorkLog) -> BuildOutcome {
        let message = format!("the backend `{}` failed to {step}\n{}", self.name, failure::first_error(log.lines()));
        BuildOutcome::failed(self.name, Error::new(Exit::Build, message).help(log.pointer()))
    }
}

//! A tree that a Python package's build backend configures and builds.
//!
//! It is followed as our own trees are. We only prepare it for that backend's run, and note what the run read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::stamps::{self, Moment};
use xtask_base::{Environment, Result, files};
use xtask_model::BuildJob;
use xtask_process::Helper;

use super::file_api::{self, Model};
use super::graph::Graph;
use super::inputs::CmakeBuild;
use super::state::{Attempt, BuildState, Work};
use crate::locate::{Generator, Locator, Tools};
use crate::work_log::WorkLog;

pub struct DelegatedTree<'j> {
    /// With the source and the tools that we suggest. The build backend may choose others.
    pub suggested: CmakeBuild<'j>,
}

/// How the build backend ran `cmake --build`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BuildCommand {
    words: Vec<String>,
    /// Those that it added to its own.
    variables: BTreeMap<String, String>,
}

/// What the build backend chose. It outlasts CMake's cache, which we drop at times.
#[derive(Serialize, Deserialize)]
struct Choices {
    source: PathBuf,
    cmake: PathBuf,
    builder: PathBuf,
    generator: Generator,
}

impl Choices {
    /// None without a cache, or with a generator whose rules we cannot read.
    fn of(tree: &Path) -> Option<Choices> {
        let cache = file_api::read_cache(tree);
        let path = |name: &str| cache.get(name).map(PathBuf::from);
        let name = cache.get("CMAKE_GENERATOR")?;
        let generator = [Generator::Ninja, Generator::Make].into_iter().find(|generator| generator.name() == name)?;
        let (source, cmake) = (path("CMAKE_HOME_DIRECTORY")?, path("CMAKE_COMMAND")?);
        Some(Choices { source, cmake, builder: path("CMAKE_MAKE_PROGRAM")?, generator })
    }
}

impl<'j> DelegatedTree<'j> {
    pub fn new(locator: &'j Locator<'_>, job: &'j BuildJob<'j>) -> Result<Self> {
        Ok(DelegatedTree { suggested: CmakeBuild::new(locator, job, &job.backend.source)? })
    }

    pub fn folder(&self) -> PathBuf {
        self.suggested.tree()
    }

    /// What the build backend has to pass to CMake as it configures.
    pub fn arguments(&self) -> Result<Vec<String>> {
        Ok([self.suggested.tracing_arguments(), vec![self.suggested.initial_cache_argument()?]].concat())
    }

    fn choices(&self) -> Option<Choices> {
        stamps::load(&choices_path(self.suggested.folder))
    }

    fn as_chosen<'c>(&'c self, choices: &'c Choices) -> CmakeBuild<'c> {
        let (cmake, builder, generator) = (choices.cmake.clone(), choices.builder.clone(), choices.generator);
        let tools = Tools { cmake, builder, generator, ..self.suggested.tools.clone() };
        CmakeBuild { source: &choices.source, tools, ..self.suggested.clone() }
    }

    pub fn model(&self) -> Option<Model> {
        file_api::read(&self.choices()?.source, &self.folder())
    }

    /// The files that the last run's configuring and building wrote.
    pub fn written(&self) -> BTreeSet<PathBuf> {
        let state = BuildState::load(self.suggested.folder);
        let mut written = state.configuration.trace.written;
        written.extend(state.generated_sources);
        written
    }

    pub fn expects_work(&self) -> bool {
        self.choices().is_none_or(|choices| self.as_chosen(&choices).expects_work())
    }

    /// Whether we know of no change, and Ninja or Make then finds nothing new to build either.
    pub fn is_current(&self, command: &BuildCommand, environment: &Environment, log: &WorkLog) -> Result<bool> {
        let (Some(choices), [program, arguments @ ..]) = (self.choices(), &command.words[..]) else { return Ok(false) };
        let build = self.as_chosen(&choices);
        let mut state = BuildState::load(build.folder);
        if state.work_left(&build) != Work::Build || !state.has_same_files() || Attempt::load(&build).is_some() {
            return Ok(false);
        }
        let mut helper = Helper::new(program.as_ref(), environment, &self.folder()).args(arguments);
        for (name, value) in &command.variables {
            helper = helper.env(name, value);
        }
        let start = state.start_of_check(build.folder)?;
        Attempt::begin(&build, start)?;
        let earlier_output = log.length()?;
        if !build.announce_if_slow(log, || log.run(&helper))? || build.has_new_products(&state, start) {
            return Ok(false);
        }
        log.truncate(earlier_output)?;
        build.note_check(&mut state, start)?;
        Ok(true)
    }

    /// `run` is the build backend, and says whether it succeeded. With `drops_cache`, its own settings have changed.
    pub fn update(&self, drops_cache: bool, run: &dyn Fn() -> Result<bool>) -> Result<bool> {
        let mut state = BuildState::load(self.suggested.folder);
        let keeps_cache = self.prepare(drops_cache, &mut state)?;
        let written_before = state.configuration.trace.written.clone();
        if !self.run_and_note(keeps_cache, &mut state, run)? {
            state.configuration.trace.written.extend(written_before);
            state.save(&self.suggested)?;
            return Ok(false);
        }
        let has_removed = self.suggested.remove_left_overs(&written_before, &mut state)?;
        state.save(&self.suggested)?;
        if !has_removed && !self.remove_overtaken(&state)? {
            return Ok(true);
        }
        // The run may have compiled or installed a file that has just been removed.
        let keeps_cache = self.prepare(has_removed, &mut state)?;
        self.run_and_note(keeps_cache, &mut state, run)
    }

    fn remove_overtaken(&self, state: &BuildState) -> Result<bool> {
        let (Some(choices), Some(model)) = (self.choices(), self.model()) else { return Ok(false) };
        let build = self.as_chosen(&choices);
        build.remove_overtaken(&build.whole_graph(&model, state)?)
    }

    /// Removes all that must not be used again. Says whether CMake's cache is still there.
    fn prepare(&self, drops_cache: bool, state: &mut BuildState) -> Result<bool> {
        let choices = self.choices();
        let build = choices.as_ref().map_or(self.suggested.clone(), |choices| self.as_chosen(choices));
        let work = state.work_left(&build);
        if choices.is_none() || matches!(work, Work::StartOver(_)) {
            if let (Some(_), Work::StartOver(reason)) = (&choices, &work) {
                build.progress.status("Discarding", &format!("the build tree of {}: {reason}", build.name));
            }
            *state = BuildState::default();
            return self.discard().map(|()| false);
        }
        state.configuration.is_complete = false;
        state.save(&build)?;
        build.outdate_copies(state);
        build.remove_outdated(state)?;
        remove_dead_outputs(&build)?;
        let keeps_cache = !drops_cache && work != Work::ResetCache;
        if !keeps_cache {
            build.drop_cache(state)?;
        }
        Ok(keeps_cache)
    }

    pub fn discard(&self) -> Result<()> {
        files::remove(&choices_path(self.suggested.folder))?;
        BuildState::default().save(&self.suggested)?;
        files::remove(&self.folder())?;
        Attempt::forget(&self.suggested)
    }

    fn run_and_note(&self, keeps_cache: bool, state: &mut BuildState, run: &dyn Fn() -> Result<bool>) -> Result<bool> {
        let (tree, trace_path) = (self.folder(), self.suggested.trace_path());
        file_api::ask(&tree)?;
        files::remove(&trace_path)?;
        let start = Moment::next(self.suggested.folder)?;
        let attempt = Attempt::begin(&self.suggested, start)?;
        let dependencies = state.dependencies.retake(&self.suggested.dependencies, start);
        let ran = run();
        attempt.end(&self.suggested)?;

        let Some(choices) = Choices::of(&tree) else {
            if matches!(ran, Ok(true)) {
                files::remove(&choices_path(self.suggested.folder))?;
            }
            return ran;
        };
        stamps::save(&choices_path(self.suggested.folder), &choices)?;
        let build = self.as_chosen(&choices);
        // Also after an interrupt, so that the objects of a long first build are kept.
        state.foundation = build.foundation();
        state.save(&build)?;
        let succeeded = ran?;
        // Without a reply, configuring has failed or never began.
        if trace_path.exists()
            && let Some(model) = file_api::read(build.source, &tree)
        {
            build.note_inputs(keeps_cache, state, &model, start)?;
            state.dependencies = dependencies;
            let graph = build.whole_graph(&model, state)?;
            state.note_build(&build, &model, &graph, start);
            state.has_succeeded = succeeded;
            state.save(&build)?;
            Attempt::forget(&build)?;
        }
        files::remove(&trace_path)?;
        Ok(succeeded)
    }
}

fn choices_path(backend_folder: &Path) -> PathBuf {
    backend_folder.join("choices.json")
}

/// The folder of the CMake project, which need not be the package's.
pub fn chosen_source(backend_folder: &Path) -> Option<PathBuf> {
    stamps::load::<Choices>(&choices_path(backend_folder)).map(|choices| choices.source)
}

/// We see the next graph only after it has been built. An output that comes back into it must not look up to date.
fn remove_dead_outputs(build: &CmakeBuild<'_>) -> Result<()> {
    // Make's old rules stay in the tree, and so in our graph.
    let Ok(history) = files::read_text(&build.tree().join(".ninja_log")) else { return Ok(()) };
    let graph = Graph::read(build)?;
    let outputs = graph.outputs();
    for line in history.lines() {
        let Some(name) = line.split('\t').nth(3) else { continue };
        let path = files::resolve(&build.tree(), name);
        if !outputs.contains(path.as_path()) && !path.ends_with(Generator::Ninja.build_file()) {
            build.remove(&path)?;
        }
    }
    Ok(())
}

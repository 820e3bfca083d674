//! What the last build of a backend was made from, for the changes that Ninja and Make cannot see.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::stamps::{self, Moment, Stamps};
use xtask_base::{Area, Result, files};
use xtask_coverage::is_source;
use xtask_model::Artifact;

use super::configuration::Configuration;
use super::file_api::{self, Model};
use super::graph::Graph;
use super::inputs::CmakeBuild;
use super::trace::Trace;
use crate::contents::Contents;

/// Each includes those before it.
#[derive(Debug, PartialEq)]
pub enum Work {
    /// Run Ninja or Make.
    Build,
    /// Run CMake again on its cache, so that globs see new files.
    Reconfigure,
    /// Configure without the cache. Objects are kept.
    ResetCache,
    /// With the reason.
    StartOver(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BuildState {
    /// See [`CmakeBuild::foundation`].
    pub foundation: BTreeMap<String, String>,
    pub configuration: Configuration,
    pub has_succeeded: bool,
    /// The files in which CMake keeps its result.
    pub build_files: Stamps,
    /// What Ninja or Make reads: sources, headers, libraries and the inputs of custom commands.
    pub inputs: Stamps,
    /// Those of them in the project that reach a test only through the artifacts.
    pub compiled: Vec<PathBuf>,
    /// For a coverage build: the objects that are made from each of the project's sources.
    #[serde(default)]
    pub objects: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The files that custom commands name, which they may read or write, and external projects' sources.
    pub named: Stamps,
    pub dependencies: Contents,
    pub artifacts: Vec<Artifact>,
    /// Those that no build of ours has made, such as a program that a CTest test builds.
    pub built_elsewhere: BTreeSet<PathBuf>,
    /// The artifacts and generated files.
    pub products: Stamps,
    /// What is generated outside the tree.
    pub generated_sources: BTreeSet<PathBuf>,
    pub has_custom_targets: bool,
    /// Whether a build runs one of those, which may write files though nothing has changed.
    pub runs_custom_targets: bool,
    /// A source that is compiled without a variant's options.
    pub foreign_source: Option<PathBuf>,
}

impl BuildState {
    fn path(folder: &Path) -> PathBuf {
        folder.join("record.json")
    }

    pub fn load(folder: &Path) -> BuildState {
        stamps::load(&BuildState::path(folder)).unwrap_or_default()
    }

    pub fn save(&self, build: &CmakeBuild<'_>) -> Result<()> {
        stamps::save(&BuildState::path(build.folder), self)
    }

    pub fn work_left(&self, build: &CmakeBuild<'_>) -> Work {
        if let Some(reason) = self.reason_to_start_over(build) {
            Work::StartOver(reason)
        } else if !self.build_files.are_current() || !self.configuration.has_valid_cache(build) {
            Work::ResetCache
        } else if !self.configuration.has_same_files(build) || !file_api::has_reply(&build.tree()) {
            Work::Reconfigure
        } else {
            Work::Build
        }
    }

    fn reason_to_start_over(&self, build: &CmakeBuild<'_>) -> Option<String> {
        if build.job.variant.is_dist {
            return Some("a release starts from nothing".to_owned());
        }
        if self.foundation.is_empty() {
            return Some("its record is missing, damaged or from another version of backend-xtask".to_owned());
        }
        let (tree, now) = (build.tree(), build.foundation());
        let mut parts = now.keys().chain(self.foundation.keys());
        if let Some(part) = parts.find(|part| now.get(*part) != self.foundation.get(*part)) {
            return Some(format!("{part} has changed"));
        }
        if let Some(compiler) = self.configuration.compilers.changed().next() {
            return Some(format!("the compiler {} has changed", compiler.display()));
        }
        if !tree.join(build.tools.generator.build_file()).exists() {
            return Some(format!("it has no {}", build.tools.generator.build_file()));
        }
        // We remove nothing outside the tree, so only a whole build replaces an artifact that was changed there.
        let overwritten = self.products.changed().find(|path| !path.starts_with(&tree) && path.exists())?;
        Some(format!("something else has written {}", overwritten.display()))
    }

    /// Whether all files are as a successful build left them. Ninja or Make may still find work.
    pub fn has_same_files(&self) -> bool {
        self.has_succeeded
            && self.inputs.are_current()
            && self.named.are_current()
            && self.products.are_current()
            && self.dependencies.are_current()
    }

    /// Waiting for the clock's next tick is only worth it where files are judged by their age alone.
    pub fn start_of_check(&self, folder: &Path) -> Result<Moment> {
        if self.has_custom_targets { Moment::next(folder) } else { Moment::now(folder) }
    }

    pub fn note_build_files(&mut self, build: &CmakeBuild<'_>) {
        for name in ["CMakeCache.txt", "compile_commands.json", build.tools.generator.build_file()] {
            self.build_files.note_written(&build.tree().join(name));
        }
    }

    /// Describes the tree after a run of Ninja or Make that began at `start`.
    pub fn note_build(&mut self, build: &CmakeBuild<'_>, model: &Model, graph: &Graph, start: Moment) {
        let (tree, generated) = (build.tree(), graph.outputs());
        self.note_build_files(build);
        self.has_custom_targets = model.commands.iter().any(|target| target.kind == "UTILITY");
        self.runs_custom_targets = runs_custom_targets(build, model, &self.configuration.trace);
        self.foreign_source = foreign_source(model, graph);
        self.compiled = graph.compiled_only().map(|(path, _)| path.to_owned()).collect();
        self.compiled
            .retain(|it| it.starts_with(&build.project.root) && !it.starts_with(&tree) && it.to_str().is_some());
        if build.job.variant.counts_coverage {
            self.objects = objects_of_sources(build, graph);
        }
        (self.inputs, self.named, self.products) = Default::default();
        for input in graph.inputs.paths() {
            if !self.can_be_back_dated(input, &tree) {
                continue;
            }
            if generated.contains(input) {
                self.inputs.note_written(input);
            } else {
                self.inputs.note_read(input, start);
            }
        }
        for file in graph.named.paths().filter(|path| !path.starts_with(&tree) && path.is_file()) {
            self.named.note_written(file);
        }
        for path in graph.external.paths() {
            self.named.note_read(path, start);
        }
        let was_ours =
            |path: &PathBuf| !self.built_elsewhere.contains(path) && self.artifacts.iter().any(|it| it.path == *path);
        let paths = model.artifacts.iter().map(|artifact| artifact.path.clone());
        self.built_elsewhere = paths.filter(|path| !start.precedes_change_of(path) && !was_ours(path)).collect();
        // The others belong to targets that were not asked for.
        self.artifacts = model.artifacts.iter().filter(|artifact| artifact.path.exists()).cloned().collect();
        for artifact in &self.artifacts {
            self.products.note_written(&artifact.path);
        }
        self.generated_sources = generated.iter().filter(|file| !file.starts_with(&tree)).map(PathBuf::from).collect();
        for file in generated.into_iter().filter(|file| is_product(file, &tree)) {
            self.products.note_written(file);
        }
    }

    /// In the tree, only `file(COPY)` leaves a new file with an old date.
    pub fn can_be_back_dated(&self, input: &Path, tree: &Path) -> bool {
        !input.starts_with(tree) || self.configuration.trace.copies.contains_key(input)
    }
}

/// The project's sources, generated ones too, from which only objects are made, each with those objects.
fn objects_of_sources(build: &CmakeBuild<'_>, graph: &Graph) -> BTreeMap<PathBuf, Vec<PathBuf>> {
    let (project, builds) = (build.project, build.project.work.path(Area::Backends));
    let is_own = |path: &Path| {
        if project.work.contains(path) {
            return path.parent().is_some_and(|folder| folder != builds && folder.starts_with(&builds));
        }
        let mut tops = project.manifest.backends.iter().map(|backend| &backend.source.value).chain([&project.root]);
        tops.any(|top| path.starts_with(top)) && path.iter().all(|part| part != "site-packages")
    };
    let mut sources = BTreeMap::new();
    for (path, objects) in graph.compiled_only().filter(|(it, _)| is_source(it) && is_own(it) && it.to_str().is_some())
    {
        let objects = BTreeSet::from_iter(objects.iter().map(|object| object.to_path_buf()));
        sources.insert(path.to_owned(), Vec::from_iter(objects));
    }
    sources
}

/// Many are only run by hand, as are those of `include(CTest)`.
fn runs_custom_targets(build: &CmakeBuild<'_>, model: &Model, trace: &Trace) -> bool {
    let (custom, others): (Vec<_>, Vec<_>) = model.commands.iter().partition(|target| target.kind == "UTILITY");
    custom.iter().any(|target| {
        trace.default_custom_targets.contains(&target.name)
            || build.job.targets.iter().any(|name| name.value == target.name)
            || others.iter().any(|other| other.dependencies.contains(&target.id))
    })
}

/// One in another language, or a GPU source that a custom command compiles, as under `FindCUDA`.
fn foreign_source(model: &Model, graph: &Graph) -> Option<PathBuf> {
    const REACHED: [&str; 4] = ["C", "CXX", "CUDA", "HIP"];
    let is_reached = |language: &str| REACHED.contains(&language) || language.starts_with("ASM");
    if let Some((source, _)) = model.compiled.iter().find(|(_, language)| !is_reached(language)) {
        return Some(source.clone());
    }
    let is_gpu_source =
        |path: &&Path| path.extension().is_some_and(|extension| extension == "cu" || extension == "hip");
    let mut sources: Vec<&Path> = graph.inputs.paths().chain(graph.named.paths()).filter(is_gpu_source).collect();
    sources.retain(|source| source.is_file() && !model.compiled.contains_key(*source));
    sources.sort();
    // What a compiled source includes is compiled with it.
    let own_objects = graph.inputs.made_from(|input| model.compiled.contains_key(input));
    let is_included = |source: &Path| graph.inputs.outputs_of(source).iter().any(|it| own_objects.contains(&**it));
    sources.into_iter().find(|source| !is_included(source)).map(Path::to_owned)
}

/// Whether a file of the tree is there for users. Empty ones are stamps, which always-run steps touch.
pub fn is_product(file: &Path, tree: &Path) -> bool {
    file.strip_prefix(tree).is_ok_and(|below| below.iter().all(|part| part != "CMakeFiles"))
        && file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

/// A run of Ninja or Make that the [`BuildState`] does not cover. It is a file of its own, being written every time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Attempt {
    /// The start of the first such run.
    pub since: Moment,
    /// When no run holds the lock, this means that one was killed.
    pub is_running: bool,
}

impl Attempt {
    fn path(build: &CmakeBuild<'_>) -> PathBuf {
        build.folder.join("attempt.json")
    }

    pub fn load(build: &CmakeBuild<'_>) -> Option<Attempt> {
        stamps::load(&Attempt::path(build))
    }

    pub fn begin(build: &CmakeBuild<'_>, start: Moment) -> Result<Attempt> {
        let attempt = Attempt { since: Attempt::load(build).map_or(start, |earlier| earlier.since), is_running: true };
        stamps::save(&Attempt::path(build), &attempt).map(|()| attempt)
    }

    pub fn end(self, build: &CmakeBuild<'_>) -> Result<()> {
        stamps::save(&Attempt::path(build), &Attempt { is_running: false, ..self })
    }

    pub fn forget(build: &CmakeBuild<'_>) -> Result<()> {
        files::remove(&Attempt::path(build))
    }
}

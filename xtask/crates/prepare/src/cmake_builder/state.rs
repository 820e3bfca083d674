//! What the last build of a backend was made from, and so how much of it has to be done again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::Result;
use xtask_base::stamps::{self, Moment, Stamps};
use xtask_model::Artifact;

use super::file_api::Model;
use super::folder_hash::FolderHash;
use super::graph::Graph;
use super::inputs::CmakeBuild;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Work {
    Nothing,
    Build,
    /// Run CMake again on its cache, so that globs see new files.
    Reconfigure,
    /// Configure without the cache, which would keep removed defines and old defaults. Objects are kept.
    ResetCache,
    StartOver,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Completion {
    /// When no run holds the lock, this means that one was killed.
    #[default]
    Running,
    /// Failed, or was interrupted in good order.
    Stopped,
    Complete,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BuildState {
    pub completion: Completion,
    pub is_configured: bool,
    /// The start of the first attempt that the stamps below do not cover.
    pub unrecorded_since: Option<Moment>,
    pub foundation: String,
    configuration: String,
    pub dependencies: String,
    compilers: Stamps,
    /// What CMake read while configuring, and the files in which it keeps the result.
    cmake_files: Stamps,
    /// The variables that those files read, and the hashes of their values.
    variables: BTreeMap<String, String>,
    /// What Ninja or Make reads: sources, headers, libraries and the inputs of custom commands.
    pub inputs: Stamps,
    pub listings: Vec<FolderHash>,
    /// Custom targets need not declare what they read, so any file of the sources may matter.
    has_custom_targets: bool,
    /// See [`Graph::has_lost_headers`].
    is_never_fresh: bool,
    pub artifacts: Vec<Artifact>,
    pub products: Stamps,
}

impl BuildState {
    fn path(build: &CmakeBuild<'_>) -> PathBuf {
        build.folder.join("record.json")
    }

    pub fn load(build: &CmakeBuild<'_>) -> BuildState {
        stamps::load(&BuildState::path(build)).unwrap_or_default()
    }

    pub fn save(&self, build: &CmakeBuild<'_>) -> Result<()> {
        stamps::save(&BuildState::path(build), self)
    }

    pub fn work_left(&self, build: &CmakeBuild<'_>) -> Work {
        let tree = build.tree();
        // We remove nothing outside the tree, so only a whole build replaces an artifact that was changed there.
        let is_overwritten = || self.products.changed().any(|path| !path.starts_with(&tree) && path.exists());
        if self.foundation != build.foundation()
            || !self.compilers.are_current()
            || !tree.join(build.tools.generator.build_file()).exists()
            || is_overwritten()
        {
            return Work::StartOver;
        }
        if !self.is_configured
            || self.configuration != build.configuration()
            || !self.cmake_files.are_current()
            || self.variables.iter().any(|(name, hash)| build.variable(name) != *hash)
        {
            return Work::ResetCache;
        }
        let listings: Vec<_> =
            self.listings.iter().map(|old| (old, old.again(build, self.has_custom_targets))).collect();
        if self.dependencies != build.dependencies || listings.iter().any(|(old, new)| old.names != new.names) {
            return Work::Reconfigure;
        }
        if self.completion != Completion::Complete
            || self.is_never_fresh
            || !self.inputs.are_current()
            || !self.products.are_current()
            || self.has_custom_targets && listings.iter().any(|(old, new)| old.contents != new.contents)
        {
            return Work::Build;
        }
        Work::Nothing
    }

    /// Describes a configured tree after an attempt that began at `start`, when the sources were as `before` lists.
    pub fn take(
        build: &CmakeBuild<'_>,
        model: Model,
        graph: &Graph,
        start: Moment,
        before: &[FolderHash],
    ) -> BuildState {
        let tree = build.tree();
        let mut state = BuildState {
            completion: Completion::Stopped,
            is_configured: true,
            foundation: build.foundation(),
            configuration: build.configuration(),
            dependencies: build.dependencies.clone(),
            listings: FolderHash::covering(build, &model, graph, before),
            has_custom_targets: model.has_custom_targets,
            is_never_fresh: graph.has_lost_headers,
            ..BuildState::default()
        };
        for compiler in &model.compilers {
            state.compilers.note_read(compiler, start);
        }
        for file in model.cmake_files.iter().filter(|file| !file.starts_with(&tree)) {
            state.cmake_files.note_read(file, start);
            let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
            let names = text.split("ENV{").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
            state.variables.extend(names.map(|name| (name.to_owned(), build.variable(name))));
        }
        for kept in ["CMakeCache.txt", "compile_commands.json", build.tools.generator.build_file()] {
            state.cmake_files.note_written(&tree.join(kept));
        }
        let generated = graph.outputs();
        // A command may as well write a file that it names.
        let named = graph.named_in_commands.iter().filter(|path| path.is_file() && !path.starts_with(&tree));
        for path in named {
            state.inputs.note_written(path);
        }
        for input in graph.inputs().filter(|input| !input.starts_with(&tree)) {
            if generated.contains(input) {
                state.inputs.note_written(input)
            } else {
                state.inputs.note_read(input, start)
            }
        }
        // The others belong to targets that were not asked for.
        state.artifacts = model.artifacts.into_iter().filter(|artifact| artifact.path.exists()).collect();
        for artifact in &state.artifacts {
            state.products.note_written(&artifact.path);
        }
        let is_for_users =
            |file: &&Path| file.strip_prefix(&tree).is_ok_and(|below| below.iter().all(|part| part != "CMakeFiles"));
        for it in generated.into_iter().filter(is_for_users).filter(|it| it.is_file()) {
            state.products.note_written(it);
        }
        state
    }
}

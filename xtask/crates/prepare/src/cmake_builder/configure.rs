//! Runs CMake on a tree, and notes what it read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use xtask_base::stamps::Moment;
use xtask_base::{Error, IoContext, Result, files, own_program};
use xtask_model::mentioned_variables;
use xtask_process::Helper;

use super::driver::Request;
use super::file_api::{self, Model};
use super::inputs::CmakeBuild;
use super::state::{Attempt, BuildState, Work};
use super::trace::Trace;
use crate::locate::INSTALL_BY_HAND;
use crate::work_log::WorkLog;

/// Tracing turns on these policies' warnings, which plain CMake does not give.
const QUIET_POLICIES_SCRIPT: &str = r#"foreach(policy 025 047 056 060 065 066 067 082 089 102 112 116 126 128 129 133 156 172 181 206)
  if(NOT DEFINED CMAKE_POLICY_WARNING_CMP0${policy})
    set(CMAKE_POLICY_WARNING_CMP0${policy} OFF CACHE INTERNAL "")
  endif()
endforeach()
"#;

/// By the time that it runs, CMake has worked out the preset's `environment`.
const SAVE_VARIABLES_SCRIPT: &str =
    "execute_process(COMMAND /usr/bin/env -0 OUTPUT_FILE \"${CMAKE_CURRENT_LIST_DIR}/variables\")\n";

impl CmakeBuild<'_> {
    /// Says whether CMake succeeded. The state is written first, so that it is true wherever this run is killed.
    pub fn configure(&self, work: &Work, state: &mut BuildState, log: &WorkLog) -> Result<bool> {
        if let Work::StartOver(_) = work {
            *state = BuildState::default();
            state.save(self)?;
            files::remove(&self.tree())?;
            Attempt::forget(self)?;
            state.foundation = self.foundation();
        }
        state.configuration.is_complete = false;
        state.save(self)?;
        self.outdate_copies(state);
        let written_before = state.configuration.trace.written.clone();
        if !self.run_cmake(*work == Work::Reconfigure, state, log)? {
            return Ok(false);
        }
        // It may have read one, or write one in a way that the trace does not show.
        if self.remove_left_overs(&written_before, state)? && !self.run_cmake(false, state, log)? {
            return Ok(false);
        }
        state.note_build_files(self);
        state.has_succeeded = false;
        state.save(self)?;
        Ok(true)
    }

    /// Removes the files of the tree that configuring has stopped writing. Says whether there were any.
    pub fn remove_left_overs(&self, written_before: &BTreeSet<PathBuf>, state: &mut BuildState) -> Result<bool> {
        let (trace, tree) = (&mut state.configuration.trace, self.tree());
        let is_left_over = |file: &&PathBuf| file.starts_with(&tree) && file.exists();
        let left_over: Vec<PathBuf> = written_before.difference(&trace.written).filter(is_left_over).cloned().collect();
        // A project that asks what its tree holds may have skipped writing them for that reason.
        if trace.probed.iter().any(|path| path.starts_with(&tree) && path.exists()) {
            trace.written.extend(left_over);
            return Ok(false);
        }
        for file in &left_over {
            self.remove(file)?;
        }
        Ok(!left_over.is_empty())
    }

    /// `file(COPY)` skips a file whose copy has the same date, to the second.
    pub fn outdate_copies(&self, state: &BuildState) {
        let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400);
        for (copy, original) in &state.configuration.trace.copies {
            if copy.starts_with(self.tree())
                && copy.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
                && state.configuration.files.has_changed(original)
                && let Ok(file) = File::open(copy)
            {
                let _not_ours = file.set_modified(long_ago);
            }
        }
    }

    pub fn drop_cache(&self, state: &BuildState) -> Result<()> {
        // What the new configuration does not build must not be taken for its artifact.
        let described = file_api::read(self.source, &self.tree()).unwrap_or_default().artifacts;
        for artifact in described.iter().chain(&state.artifacts) {
            self.remove(&artifact.path)?;
        }
        self.remove(&self.tree().join("CMakeCache.txt"))
    }

    fn run_cmake(&self, keeps_cache: bool, state: &mut BuildState, log: &WorkLog) -> Result<bool> {
        if !keeps_cache {
            self.drop_cache(state)?;
        }
        file_api::ask(&self.tree())?;
        files::remove(&self.trace_path())?;
        let start = Moment::next(self.folder)?;
        let succeeded = log.run(&self.cmake_command(keeps_cache)?);
        log.name_variables(&mentioned_variables(&self.job.backend.mentions, self.environment))?;
        let preset_variables = self.take_preset_variables()?;
        if !succeeded? {
            return Ok(false);
        }
        self.note_inputs(keeps_cache, state, &self.model()?, start)?;
        state.configuration.preset_variables = preset_variables;
        Ok(true)
    }

    /// Describes a run of CMake that began at `start` and has succeeded.
    pub fn note_inputs(&self, keeps_cache: bool, state: &mut BuildState, model: &Model, start: Moment) -> Result<()> {
        // With its cache, a project may skip what it read the first time.
        let mut trace = if keeps_cache { state.configuration.trace.clone() } else { Trace::default() };
        trace.add(&self.trace_path(), model, self.source, &self.tree())?;
        files::remove(&self.trace_path())?;
        state.configuration = state.configuration.retake(self, model, trace, start);
        Ok(())
    }

    pub fn trace_path(&self) -> PathBuf {
        self.folder.join("trace.json")
    }

    pub fn model(&self) -> Result<Model> {
        file_api::read(self.source, &self.tree()).ok_or_else(|| {
            Error::missing(format!("{} did not describe its build", self.tools.cmake.display())).help(INSTALL_BY_HAND)
        })
    }

    pub fn initial_cache_argument(&self) -> Result<String> {
        let script = self.folder.join("initial.cmake");
        let save_variables = if self.job.backend.preset.is_some() { SAVE_VARIABLES_SCRIPT } else { "" };
        files::write_if_changed(&script, &format!("{QUIET_POLICIES_SCRIPT}{save_variables}"))?;
        Ok(format!("-C{}", script.display()))
    }

    pub fn tracing_arguments(&self) -> Vec<String> {
        let redirect = format!("--trace-redirect={}", self.trace_path().display());
        let tracing = ["--no-warn-unused-cli", "--trace-expand", "--trace-format=json-v1", &redirect];
        Vec::from(tracing.map(str::to_owned))
    }

    fn cmake_command(&self, keeps_cache: bool) -> Result<Helper> {
        let mut arguments = self.tracing_arguments();
        arguments.push(self.initial_cache_argument()?);
        arguments.push(format!("-DCMAKE_MAKE_PROGRAM={}", self.tools.builder.display()));
        arguments.extend(self.defines.iter().map(|define| format!("-D{define}")));
        let (cmake, generator, tree) = (self.helper(&self.tools.cmake), self.tools.generator.name(), self.tree());
        // The `cmake` crate would override a preset's compilers and flags.
        if let Some(preset) = &self.job.backend.preset {
            let cmake = cmake.args(["--preset", preset, "-G", generator]);
            let cmake = cmake.args([Path::new("-S"), self.source, Path::new("-B"), &tree]);
            return Ok(cmake.args([format!("-DCMAKE_BUILD_TYPE={}", self.job.variant.build_type())]).args(arguments));
        }
        // And it would wipe a tree that has a cache, whenever the source's path has a `=`.
        if keeps_cache {
            return Ok(cmake.args(self.tracing_arguments()).args([tree]));
        }
        let request = Request {
            source: self.source.to_owned(),
            folder: self.folder.to_owned(),
            generator: generator.to_owned(),
            build_type: self.job.variant.build_type().to_owned(),
            arguments,
        };
        let request = serde_json::to_string(&request).cannot("configure", self.source)?;
        Ok(self.helper(own_program()?.as_ref()).args(["__cmake", &request]))
    }

    /// What the preset added to the environment, which `cmake --build --preset` would give the build too.
    fn take_preset_variables(&self) -> Result<BTreeMap<String, String>> {
        let path = self.folder.join("variables");
        let saved = fs::read(&path).unwrap_or_default();
        files::remove(&path)?;
        let given = self.variables();
        let mut added = BTreeMap::new();
        for entry in saved.split(|byte| *byte == 0) {
            if let Some((name, value)) = str::from_utf8(entry).ok().and_then(|entry| entry.split_once('='))
                && given.raw(name).is_none_or(|old| old != value)
                && !["_", "PWD", "OLDPWD", "SHLVL"].contains(&name)
            {
                added.insert(name.to_owned(), value.to_owned());
            }
        }
        Ok(added)
    }
}

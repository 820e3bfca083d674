//! The [`Builder`] for CMake projects.

mod archives;
mod configuration;
mod configure;
mod coverage;
mod delegated;
mod driver;
mod failure;
mod file_api;
mod flag_files;
mod git_queries;
mod globs;
mod graph;
mod incbin;
mod inputs;
mod linker_inputs;
mod presets;
mod python_imports;
mod state;
mod trace;
mod undeclared;
mod update;
mod variant;
mod version;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, Result, files};
use xtask_model::{Backend, BuildJob, BuildOutcome, BuildStatus, Builder, MANIFEST_NAME};

pub use self::archives::programs_linking;
pub use self::coverage::add_tree;
pub use self::delegated::{BuildCommand, DelegatedTree};
pub use self::driver::drive_cmake;
pub use self::failure::first_error;
pub use self::file_api::{Model as CmakeModel, TargetCommands, compiler_arguments};
pub use self::flag_files::expand_flags;
pub use self::git_queries::GitQuery;
use self::inputs::CmakeBuild;
pub use self::inputs::{compiler_identities, with_tools};
use self::state::BuildState;
pub use self::variant::{
    COUNTING_CLANG_OPTION, compile_options, counting_link_options, counting_options, link_options, toolchain_defines,
};
use crate::host::Host;
use crate::installer::Installer;
use crate::locate::{Locator, TooOld};

pub struct CmakeBuilder<'a, 'p> {
    pub locator: &'a Locator<'p>,
}

impl Builder for CmakeBuilder<'_, '_> {
    fn expects_work(&self, job: &BuildJob<'_>) -> Result<bool> {
        Ok(!job.released_archives.is_empty() || self.inputs(job)?.expects_work())
    }

    fn build(&self, job: &BuildJob<'_>, threads: usize) -> Result<BuildOutcome> {
        if job.variant.is_dist {
            files::remove(&TooOld::path(&job.folder))?;
        }
        let mut outcome = self.update(job, threads)?;
        if outcome.status != BuildStatus::Failed && !job.released_archives.is_empty() {
            outcome = self.inputs(job)?.link_released(outcome, threads)?;
        }
        if job.variant.compiled_sanitizers().next().is_some()
            && let Some(source) = BuildState::load(&job.folder).foreign_source
        {
            let message = format!("--sanitize does not reach all of `{}`, such as {}", outcome.name, source.display());
            let help =
                "it covers the C, C++, CUDA and HIP that CMake itself compiles; pass the flags to the rest yourself";
            self.locator.host.progress.report(&Diagnostic::warning(message).help(help));
        }
        Ok(outcome)
    }
}

impl CmakeBuilder<'_, '_> {
    /// Tries again with the pinned CMake if the user's proves too old.
    fn update(&self, job: &BuildJob<'_>, threads: usize) -> Result<BuildOutcome> {
        let build = self.inputs(job)?;
        let outcome = build.update(threads)?;
        if outcome.status != BuildStatus::Failed {
            return Ok(outcome);
        }
        let Some(TooOld { why, .. }) = TooOld::load(&job.folder, &build.tools) else { return Ok(outcome) };
        if let Err(error) = Installer::new(self.locator).install_newer_cmake(&why) {
            files::remove(&TooOld::path(&job.folder))?;
            return Err(error);
        }
        self.inputs(job)?.update(threads)
    }

    fn inputs<'j>(&'j self, job: &'j BuildJob<'j>) -> Result<CmakeBuild<'j>> {
        CmakeBuild::new(self.locator, job, cmake_source(job.backend)?)
    }
}

pub fn cmake_source(backend: &Backend) -> Result<&Path> {
    if backend.source.join("CMakeLists.txt").is_file() {
        return Ok(&backend.source.value);
    }
    let error = backend.source.span.error(format!("there is no CMakeLists.txt in {}", backend.source.display()));
    Err(error.help(format!("`source` is the folder of a CMake project, seen from {MANIFEST_NAME}")))
}

/// What CMake says about a backend that has been built.
pub fn describe_build(host: &Host<'_>, backend: &Backend) -> Option<CmakeModel> {
    let source = match backend.packaging {
        Some(_) => &delegated::chosen_source(&host.backend_folder(&backend.name))?,
        None => &backend.source.value,
    };
    file_api::read(source, &host.build_dir(&backend.name))
}

/// The project's files that only a compiler read in the last build of a backend.
pub fn compiled_files(host: &Host<'_>, backend: &Backend) -> Vec<PathBuf> {
    BuildState::load(&host.backend_folder(&backend.name)).compiled
}

/// The sources, headers and libraries that the last build of a backend read.
pub fn build_inputs(host: &Host<'_>, backend: &Backend) -> Vec<PathBuf> {
    BuildState::load(&host.backend_folder(&backend.name)).inputs.paths().map(Path::to_owned).collect()
}

/// The artifacts of the backend in `folder` that its build does not keep up to date.
pub fn built_elsewhere(folder: &Path) -> BTreeSet<PathBuf> {
    BuildState::load(folder).built_elsewhere
}

/// Whether building the backend in `folder` may write files though nothing has changed.
pub fn runs_custom_targets(folder: &Path) -> bool {
    BuildState::load(folder).runs_custom_targets
}

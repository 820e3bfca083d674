//! The [`Builder`] for Python packages: their own build backend makes a wheel, and pip installs it into a folder.

mod build;
mod coverage;
mod first_import;
mod install;
mod known_inputs;
mod other_backends;
mod pyproject;
mod released;
pub mod requirements;
mod scikit_build;
mod sources;
mod state;
mod wheel_venv;

use std::path::{Path, PathBuf};

use xtask_base::{Environment, Error, Result, files, fingerprint, program, stamps};
use xtask_model::{Backend, BuildJob, BuildOutcome, BuildStatus, Builder, Facts, Package, Process};
use xtask_plan::ManifestScope;

use self::build::PackageBuild;
pub use self::coverage::add_package;
pub use self::install::{binaries_in, only_entry};
pub use self::pyproject::BuildSystem;
use self::state::PackageState;
use self::wheel_venv::Surroundings;
use crate::cmake_builder::{DelegatedTree, GitQuery, compiler_identities, first_error, with_tools};
use crate::host::{Host, hash_of_variables};
use crate::installer::Installer;
use crate::locate::{Locator, TooOld};
use crate::work_log::WorkLog;

pub struct PackageBuilder<'a, 'p> {
    pub host: &'a Host<'p>,
    pub locator: &'a Locator<'p>,
}

/// For a package that needs a venv, this is a link into that.
fn installed_folder(backend_folder: &Path) -> PathBuf {
    backend_folder.join("site-packages")
}

fn venv_folder(backend_folder: &Path) -> PathBuf {
    backend_folder.join("venv")
}

/// Meson's or Cargo's, which is kept from one build to the next.
fn objects_folder(backend_folder: &Path) -> PathBuf {
    backend_folder.join("objects")
}

fn wheel_folder(backend_folder: &Path) -> PathBuf {
    backend_folder.join("wheel")
}

/// The wheel as its build backend made it.
pub fn built_wheel(host: &Host<'_>, backend: &Backend) -> Result<PathBuf> {
    install::only_entry(&wheel_folder(&host.backend_folder(&backend.name)), "whl")
}

/// The sources that a package's build backend opened.
pub fn packaged_inputs(host: &Host<'_>, backend: &Backend) -> Vec<PathBuf> {
    PackageState::load(&host.backend_folder(&backend.name)).opened
}

fn unmet_requirements(backend: &str, sdk: &str, unmet: &[String]) -> Error {
    let error = Error::missing(format!("`{backend}` requires {}, which the SDK `{sdk}` lacks", unmet.join(", ")));
    error.help(format!("add that to `pip` in [sdk.{sdk}], and run `{} setup {sdk}`", program()))
}

impl Builder for PackageBuilder<'_, '_> {
    fn expects_work(&self, job: &BuildJob<'_>) -> Result<bool> {
        Ok(self.inputs(job, 1)?.expects_work())
    }

    fn build(&self, job: &BuildJob<'_>, threads: usize) -> Result<BuildOutcome> {
        self.host.project.work.create()?;
        let log = WorkLog::lock(&job.folder.join("build.log"), &job.backend.name, self.host.progress)?;
        let build = self.inputs(job, threads)?;
        let outcome = build.update(&log)?;
        let Some(tools) = build.tree.as_ref().map(|tree| &tree.suggested.tools) else { return Ok(outcome) };
        let is_fixed = tools.cmake_is_ours || self.host.environment.get("CMAKE").is_some();
        let is_too_old = || first_error(log.lines()).contains(scikit_build::CMAKE_TOO_OLD);
        if outcome.status != BuildStatus::Failed || is_fixed || !is_too_old() {
            return Ok(outcome);
        }
        let why = format!("{} is too old for `{}`", tools.cmake.display(), job.backend.name);
        Installer::new(self.locator).install_newer_cmake(&why)?;
        stamps::save(&TooOld::path(&job.folder), &TooOld { cmake: stamps::identity(&tools.cmake), why })?;
        self.inputs(job, threads)?.update(&log)
    }
}

impl PackageBuilder<'_, '_> {
    /// Adds where a package is that has been built, here or for a Slurm run.
    pub fn describe(&self, sdk: &str, outcome: &mut BuildOutcome) -> Result<()> {
        let folder = self.host.backend_folder(&outcome.name);
        let mut package = match installed_folder(&folder).read_link() {
            Ok(site) => {
                let programs = venv_folder(&folder).join("bin");
                Package { python: Some(programs.join("python")), programs, ..install::describe(sdk, &site)? }
            }
            Err(_) => install::describe(sdk, &installed_folder(&folder))?,
        };
        package.tree = Some(self.host.build_dir(&outcome.name));
        if !self.host.settings.variant.sanitizers.is_empty() {
            package.preload = install::sanitizer_libraries(&outcome.artifacts);
        }
        outcome.package = Some(package);
        Ok(())
    }

    /// With the caller's environment.
    fn surroundings<'s>(&'s self, backend: &'s Backend) -> Result<Surroundings<'s>> {
        let (host, sdk) = (self.host, backend.install_into().unwrap_or_default());
        let mut folders =
            Vec::from_iter(self.locator.packages_before(backend)?.iter().map(|package| package.folder.clone()));
        folders.extend(self.locator.package_folders(sdk)?);
        Ok(Surroundings {
            host,
            sdk,
            python: self.locator.python_of(sdk)?,
            folders,
            environment: host.environment.clone(),
        })
    }

    /// As if the SDK's environment were active, with the backend's dependencies in it.
    fn activate(&self, backend: &Backend, environment: &mut Environment) -> Result<()> {
        let (packages, mut process) = (self.locator.packages_before(backend)?, Process::default());
        let mut programs = Vec::from_iter(packages.iter().map(|package| package.programs.clone()));
        programs.extend(self.locator.sdk_bin(backend.install_into().unwrap_or_default())?);
        process.prepend_to("PATH", &programs, environment);
        process.prepend_to("PYTHONPATH", &Vec::from_iter(packages.iter().map(|it| it.folder.clone())), environment);
        environment.variables.extend(process.env.into_iter().map(|(name, value)| (name.into(), value.into())));
        // Neither Python nor git may write among the sources.
        let settings = [("PYTHONDONTWRITEBYTECODE", "1"), ("PYTHONUNBUFFERED", "1"), ("GIT_OPTIONAL_LOCKS", "0")];
        environment.variables.extend(settings.map(|(name, value)| (name.into(), value.into())));
        Ok(())
    }

    /// A release is built from all the sources.
    fn excluded(&self, job: &BuildJob<'_>) -> Result<Vec<PathBuf>> {
        let (project, mut paths) = (self.host.project, Vec::new());
        let packaging = if job.variant.is_dist { &None } else { &job.backend.packaging };
        let Some(packaging) = packaging else { return Ok(paths) };
        for glob in packaging.exclude.active(&ManifestScope::new(self.locator, &[]))? {
            let found = files::glob_with_hidden(&project.root, glob, |folder| folder == project.work.root());
            paths.extend(found.map_err(|error| error.at(&glob.span))?);
        }
        Ok(paths)
    }

    fn inputs<'j>(&'j self, job: &'j BuildJob<'j>, threads: usize) -> Result<PackageBuild<'j>> {
        let (host, backend) = (self.host, job.backend);
        if job.folder.to_string_lossy().contains(':') {
            let message = format!("{} has a `:`, so PYTHONPATH cannot hold it", job.folder.display());
            return Err(Error::usage(message).help("set XTASK_OUT_DIR to a folder without one"));
        }
        let (around, system) = (self.surroundings(backend)?, BuildSystem::of(backend)?);
        let mut other_inputs = self.locator.package_folders(around.sdk)?;
        other_inputs.extend(job.dependencies.iter().map(|artifact| artifact.path.clone()));
        other_inputs.extend(self.locator.packages_before(backend)?.iter().map(|package| package.record.clone()));
        let (top, variables, sources) = (backend.source.as_path(), String::new(), Vec::new());
        let mut build = PackageBuild { job, around, system, variables, top, sources, other_inputs, tree: None };
        if build.system.is_scikit_build_core() {
            self.add_tree(&mut build)?;
        } else {
            self.add_copy(&mut build)?;
        }
        if build.system.has_version_from_git() {
            let describe = GitQuery::of(&["git", "describe", "--tags", "--long", "--always"], &backend.source);
            build.variables += &describe.map(|query| query.answer(host.environment)).unwrap_or_default();
        }
        self.activate(backend, &mut build.around.environment)?;
        for name in ["CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"] {
            build.around.environment.variables.insert(name.into(), threads.to_string().into());
        }
        Ok(build)
    }

    fn add_tree<'j>(&'j self, build: &mut PackageBuild<'j>) -> Result<()> {
        let (host, tree) = (self.host, DelegatedTree::new(self.locator, build.job)?);
        let (environment, tools) = (&mut build.around.environment, &tree.suggested.tools);
        *environment = tree.suggested.variables();
        if tools.cmake_is_ours || host.environment.get("CMAKE").is_some() {
            environment.variables.entry("CMAKE_EXECUTABLE".into()).or_insert(tools.cmake.clone().into());
        }
        build.variables =
            hash_of_variables(host.environment, |it| scikit_build::reads_variable(it, &build.system.text));
        build.sources = sources::list(build.top, &self.excluded(build.job)?, host);
        // Editors and tools keep their own files there. Those that the build reads are followed one by one.
        let is_hidden = |path: &Path| path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
        build.sources.retain(|path| !path.strip_prefix(build.top).is_ok_and(is_hidden));
        build.tree = Some(tree);
        Ok(())
    }

    fn add_copy<'j>(&'j self, build: &mut PackageBuild<'j>) -> Result<()> {
        let (host, job) = (self.host, build.job);
        if let Some(target) = job.targets.first() {
            let message = format!("`cmake_targets` cannot reach the build backend {}", build.system.backend);
            return Err(target.span.error(message).help("only scikit-build-core takes them"));
        }
        // A package in `python/` often builds the C++ above it.
        if build.top.starts_with(&host.project.root) {
            build.top = &host.project.root;
        }
        build.sources = sources::list(build.top, &self.excluded(job)?, host);
        let uses_cmake = build.sources.iter().any(|path| path.ends_with("CMakeLists.txt"));
        let mut programs = compiler_identities(host.environment);
        if uses_cmake {
            let tools = Installer::new(self.locator).tools_for(&job.backend.name)?;
            build.around.environment = with_tools(host.environment, &tools, &host.project.work);
            programs.insert("CMake".to_owned(), stamps::identity(&tools.cmake));
        }
        other_backends::set_variables(&mut build.around.environment, job, host, uses_cmake)?;
        if build.system.is_maturin() {
            other_backends::set_up_maturin(&mut build.around.environment, job, uses_cmake)?;
            build.around.environment.variables.insert("CARGO_TARGET_DIR".into(), objects_folder(&job.folder).into());
        }
        let variables = hash_of_variables(&build.around.environment, other_backends::reads_variable);
        build.variables = fingerprint(&[&programs, &variables]);
        Ok(())
    }
}

//! Turns one built backend into an archive.

use std::path::{Path, PathBuf};

use xtask_base::stamps::Moment;
use xtask_base::{Diagnostic, Environment, Error, Finding, Result, Spanned, files};
use xtask_model::{Backend, Project};
use xtask_prepare::{Locator, build_inputs, packaged_inputs};
use xtask_process::Helper;

use super::bundle::{self, BundleManifest};
use super::provenance::Build;
use super::revision::Revision;
use super::staging::Staging;
use super::{native, native_platform, policy, wheel};

/// What all bundles of one `dist` share.
pub struct Packer<'p> {
    pub project: &'p Project,
    pub environment: &'p Environment,
    /// It has built the `dist` variant.
    pub locator: &'p Locator<'p>,
    pub revision: &'p Revision,
    /// When the builds began.
    pub start: Moment,
    pub version: Option<&'p str>,
    /// An empty folder, on the disk of the work folder.
    pub scratch: &'p Path,
}

/// What one bundle is made of.
#[derive(Clone)]
pub struct Unit<'p> {
    pub backend: &'p Backend,
    /// For one plugin of the backend's tree, its CMake target.
    pub target: Option<Spanned<String>>,
}

impl Unit<'_> {
    pub fn target(&self) -> Option<&str> {
        self.target.as_ref().map(|target| target.as_str())
    }

    pub fn name(&self) -> &str {
        self.target().unwrap_or(&self.backend.name)
    }
}

/// A bundle that has not been published yet.
pub struct Draft {
    pub name: String,
    /// The one that it is published under.
    pub file_name: String,
    /// Not named as a bundle, so that nobody takes it for one.
    pub archive: PathBuf,
    pub debug_files: Vec<PathBuf>,
    /// What its policy or a baseline forbids.
    pub findings: Vec<Finding>,
}

impl Packer<'_> {
    /// With any finding, there is no archive.
    pub fn draft(&self, unit: &Unit<'_>, warnings: &mut Vec<Diagnostic>) -> Result<Draft> {
        let backend = unit.backend;
        self.warn_of_untracked_input(backend, warnings);
        if backend.packaging.is_some() {
            return wheel::draft(self, unit, warnings);
        }
        let build = Build::read(self, backend)?;
        let version = self.version_of(backend, &build, warnings)?;
        let stem = format!("{}-{version}-{}", unit.name(), self.platform());

        let folder = self.scratch.join(&stem);
        let staging = Staging::assemble(self, unit, &folder, warnings)?;
        let native_code = native::check(self, backend, &staging)?;
        let debug_files = staging.split_debug_symbols(self, &build.objcopy, &stem)?;
        let (libraries, mut findings) = policy::enforce(self, unit, &staging, &[], warnings)?;
        findings.extend(native_code);
        let archive = self.scratch.join(format!("{stem}.untested"));
        if findings.is_empty() {
            let manifest = BundleManifest { libraries, ..self.manifest(unit, version, build, staging) };
            bundle::pack(manifest, &folder, &archive)?;
        }
        Ok(Draft { name: unit.name().to_owned(), file_name: format!("{stem}.tar.gz"), archive, debug_files, findings })
    }

    pub fn helper(&self, program: &Path) -> Helper {
        Helper::new(program, self.environment, self.scratch)
    }

    pub fn platform(&self) -> String {
        self.locator.host.platform().map_or_else(native_platform, |platform| platform.name.value.clone())
    }

    pub fn architecture(&self) -> &str {
        self.locator.host.platform().map_or(std::env::consts::ARCH, |platform| &platform.arch)
    }

    /// Without its libraries and files.
    pub fn manifest(&self, unit: &Unit<'_>, version: String, build: Build, staging: Staging) -> BundleManifest {
        BundleManifest {
            format: bundle::FORMAT,
            name: unit.name().to_owned(),
            backend: Some(unit.backend.name.value.clone()),
            cmake_target: unit.target().map(str::to_owned),
            wheel: None,
            version,
            platform: self.platform(),
            commit: self.revision.commit.clone(),
            dirty: self.revision.is_dirty,
            source_date_epoch: self.revision.seconds,
            compilers: build.compilers,
            flags: build.flags,
            sdks: build.sdks,
            artifacts: staging.artifacts,
            unbundled_artifacts: staging.unbundled,
            libraries: Vec::new(),
            files: Vec::new(),
        }
    }

    /// Starting from nothing does not undo what an earlier build, or anybody else, left among the sources.
    fn warn_of_untracked_input(&self, backend: &Backend, warnings: &mut Vec<Diagnostic>) {
        let is_stray = |file: &&PathBuf| {
            let mut folders = file.ancestors().take_while(|folder| *folder != self.project.root);
            file.starts_with(&backend.source.value)
                && file.starts_with(&self.project.root)
                && !self.project.work.contains(file)
                && file.exists()
                && !self.start.precedes_change_of(file)
                && !folders.any(|path| self.revision.tracked.contains(path) || files::is_generated_folder(path))
        };
        let inputs = [build_inputs(&self.locator.host, backend), packaged_inputs(&self.locator.host, backend)].concat();
        if self.revision.commit.is_some()
            && let Some(file) = inputs.iter().find(is_stray)
        {
            let message = format!("`{}` was built from {}, which git does not track", backend.name, file.display());
            warnings.push(Diagnostic::warning(message).help("a clean checkout may give another bundle"));
        }
    }

    fn version_of(&self, backend: &Backend, build: &Build, warnings: &mut Vec<Diagnostic>) -> Result<String> {
        let in_manifest = backend.release.version.as_ref().map(|version| version.as_str());
        let Some(version) = self.version.or(in_manifest).or(build.project_version.as_deref()) else {
            let warning = backend.name.span.warning("it has no version, so this is 0.0.0");
            warnings.push(warning.help("give CMake's project() a VERSION, or set `version`"));
            return Ok("0.0.0".to_owned());
        };
        if version.is_empty() || !version.chars().all(|c| c.is_ascii_alphanumeric() || "._+-~".contains(c)) {
            return Err(Error::usage(format!("`{version}` cannot be a version"))
                .help("use letters, digits, `.`, `_`, `+`, `~` and `-`"));
        }
        Ok(version.to_owned())
    }
}

//! Turns one built backend into an archive.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use xtask_audit::{Archive, Binary};
use xtask_base::stamps::Moment;
use xtask_base::{Diagnostic, Environment, Error, Finding, Result, Spanned, files};
use xtask_model::{Artifact, ArtifactKind, Backend, Facts, Project};
use xtask_prepare::{CmakeModel, Locator, build_inputs, packaged_inputs};
use xtask_process::Helper;

use super::bundle::{self, BundleManifest};
use super::revision::Revision;
use super::staging::Staging;
use super::{native, native_platform, policy, provenance, static_libraries, wheel};

/// Makes the bundle of one [`Unit`].
pub struct Packer<'p> {
    pub unit: &'p Unit<'p>,
    pub backend: &'p Backend,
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
    pub warnings: RefCell<Vec<Diagnostic>>,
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
    pub fn draft(&self) -> Result<Draft> {
        self.warn_of_untracked_input();
        if self.backend.packaging.is_some() {
            return wheel::draft(self);
        }
        let model = provenance::describe(self)?;
        let objcopy = provenance::objcopy(self, &model)?;
        let version = self.version_of(model.cache.get("CMAKE_PROJECT_VERSION"))?;
        let stem = format!("{}-{version}-{}", self.unit.name(), self.platform());

        let staging = Staging::assemble(self, &model, &self.scratch.join(&stem))?;
        let native_code = native::check(self, &staging)?;
        let debug_files = staging.split_debug_symbols(self, &objcopy, &stem)?;
        let (libraries, mut findings) = policy::enforce(self, &staging, &[])?;
        let (static_libraries, of_archives) = static_libraries::enforce(self, &model, &staging)?;
        static_libraries::warn_of_other_backends(self, &static_libraries)?;
        findings.extend(of_archives);
        findings.extend(native_code);
        let archive = self.scratch.join(format!("{stem}.untested"));
        if findings.is_empty() {
            let manifest =
                BundleManifest { version, libraries, static_libraries, ..provenance::manifest(self, model, &staging) };
            bundle::pack(manifest, &staging.folder, &archive)?;
        }
        let file_name = format!("{stem}.tar.gz");
        Ok(Draft { name: self.unit.name().to_owned(), file_name, archive, debug_files, findings })
    }

    pub fn warn(&self, warning: Diagnostic) {
        self.warnings.borrow_mut().push(warning);
    }

    /// The SDK that a Python package is installed into.
    pub fn sdk(&self) -> &str {
        self.backend.install_into().unwrap_or_default()
    }

    pub fn helper(&self, program: &Path) -> Helper {
        Helper::new(program, self.environment, self.scratch)
    }

    pub fn platform(&self) -> String {
        self.locator.host.platform().map_or_else(native_platform, |platform| platform.name.value.clone())
    }

    pub fn is_bare_metal(&self) -> bool {
        matches!(self.locator.is_bare_metal(&self.backend.name), Ok(true))
    }

    /// A microcontroller's platform is named after its processor, and seldom has an `arch`.
    pub fn architecture(&self) -> String {
        let Some(platform) = self.locator.host.platform() else { return std::env::consts::ARCH.to_owned() };
        if platform.is_arch_assumed && ["cortex-m", "cortex-r"].iter().any(|name| platform.name.contains(name)) {
            return "arm".to_owned();
        }
        if platform.is_arch_assumed && self.is_bare_metal() {
            for Artifact { path, .. } in self.built() {
                let of_archive = Archive::read(path).map(|archive| archive.architecture);
                if let Ok(architecture) = of_archive.or_else(|_| Binary::read(path).map(|binary| binary.architecture)) {
                    return architecture;
                }
            }
        }
        platform.arch.clone()
    }

    fn built(&self) -> &[Artifact] {
        self.locator.artifacts(&self.backend.name).unwrap_or_default()
    }

    /// The static libraries that the bundle is made for: the one that is named, else those that CMake installs, else all.
    /// There are none for a plugin.
    pub fn static_products(&self, model: &CmakeModel) -> Vec<&Artifact> {
        let mut archives = Vec::from_iter(self.built().iter().filter(|it| it.kind == ArtifactKind::StaticLibrary));
        let is_installed = |archive: &&Artifact| model.installed_targets.contains(&archive.name);
        if let Some(name) = self.unit.target().or(self.backend.plugin.as_ref().map(|name| name.as_str())) {
            archives.retain(|archive| archive.name == name);
        } else if self.built().iter().any(|artifact| artifact.kind.is_loadable()) {
            archives.clear();
        } else if archives.iter().any(is_installed) {
            archives.retain(is_installed);
        }
        archives
    }

    /// Starting from nothing does not undo what an earlier build, or anybody else, left among the sources.
    fn warn_of_untracked_input(&self) {
        let (host, backend) = (&self.locator.host, self.backend);
        let is_stray = |file: &&PathBuf| {
            let mut folders = file.ancestors().take_while(|folder| *folder != self.project.root);
            file.starts_with(&backend.source.value)
                && file.starts_with(&self.project.root)
                && !self.project.work.contains(file)
                && file.exists()
                && !self.start.precedes_change_of(file)
                && !folders.any(|path| self.revision.tracked.contains(path) || files::is_generated_folder(path))
        };
        let inputs = [build_inputs(host, backend), packaged_inputs(host, backend)].concat();
        if self.revision.commit.is_some()
            && let Some(file) = inputs.iter().find(is_stray)
        {
            let message = format!("`{}` was built from {}, which git does not track", backend.name, file.display());
            self.warn(Diagnostic::warning(message).help("a clean checkout may give another bundle"));
        }
    }

    fn version_of(&self, in_cmake: Option<&String>) -> Result<String> {
        let in_manifest = self.backend.release.version.as_ref().map(|version| version.as_str());
        let Some(version) = self.version.or(in_manifest).or(in_cmake.map(String::as_str)) else {
            let warning = self.backend.name.span.warning("it has no version, so this is 0.0.0");
            self.warn(warning.help("give CMake's project() a VERSION, or set `version`"));
            return Ok("0.0.0".to_owned());
        };
        if version.is_empty() || !version.chars().all(|c| c.is_ascii_alphanumeric() || "._+-~".contains(c)) {
            return Err(Error::usage(format!("`{version}` cannot be a version"))
                .help("use letters, digits, `.`, `_`, `+`, `~` and `-`"));
        }
        Ok(version.to_owned())
    }
}

//! Release bundles: staged from a `dist` build, audited against the backend's policy, and packed reproducibly.

mod baseline;
mod bundle;
mod policy;
mod provenance;
mod staging;

use std::path::{Path, PathBuf};

use xtask_base::{Diagnostic, Environment, Error, Finding, Result};
use xtask_model::{Backend, Project};
use xtask_prepare::Locator;

pub use self::baseline::compare_with_baseline;
use self::bundle::BundleManifest;
pub use self::bundle::{Bundle, SUMS_NAME, sums_line};
pub use self::provenance::Revision;
use self::staging::Staging;

/// What all bundles of one `dist` share.
pub struct Packer<'p> {
    pub project: &'p Project,
    pub environment: &'p Environment,
    /// It has built the `dist` variant.
    pub locator: &'p Locator<'p>,
    pub revision: &'p Revision,
    pub version: Option<&'p str>,
    /// An empty folder, on the disk of the work folder.
    pub scratch: &'p Path,
}

/// A bundle that has not been published yet.
pub struct Draft {
    /// Not named as a bundle, so that nobody takes it for one.
    pub archive: PathBuf,
    pub debug_files: Vec<PathBuf>,
    /// What its policy forbids. With any, there is no archive.
    pub findings: Vec<Finding>,
    pub warnings: Vec<Diagnostic>,
}

pub fn native_platform() -> String {
    format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS)
}

impl Packer<'_> {
    pub fn draft(&self, backend: &Backend) -> Result<Draft> {
        let mut warnings = Vec::new();
        let build = provenance::Build::read(self, backend)?;
        let version = self
            .version
            .map(str::to_owned)
            .or_else(|| backend.release.version.as_ref().map(|it| it.value.clone()))
            .or_else(|| build.project_version.clone());
        let version = version.unwrap_or_else(|| {
            warnings.push(
                backend
                    .name
                    .span
                    .warning("it has no version, so this is 0.0.0")
                    .help("give CMake's project() a VERSION, or set `version`"),
            );
            "0.0.0".to_owned()
        });
        if version.is_empty() || !version.chars().all(|c| c.is_ascii_alphanumeric() || "._+-~".contains(c)) {
            return Err(Error::usage(format!("`{version}` cannot be a version"))
                .help("use letters, digits, `.`, `_`, `+`, `~` and `-`"));
        }
        let platform =
            self.locator.host.platform().map_or_else(native_platform, |platform| platform.name.value.clone());
        let stem = format!("{}-{version}-{platform}", backend.name);

        let staging = Staging::assemble(self, backend, &self.scratch.join(&stem), &mut warnings)?;
        let debug_files = staging.split_debug_symbols(self, &build.objcopy, &stem)?;
        let (libraries, findings) = policy::enforce(self, backend, &staging, &mut warnings)?;
        let archive = self.scratch.join(format!("{stem}.untested"));
        if findings.is_empty() {
            let manifest = BundleManifest {
                format: bundle::FORMAT,
                name: backend.name.value.clone(),
                version,
                platform,
                commit: self.revision.commit.clone(),
                dirty: self.revision.is_dirty,
                source_date_epoch: self.revision.seconds,
                compilers: build.compilers,
                flags: build.flags,
                sdks: build.sdks,
                artifacts: staging.artifacts,
                unbundled_artifacts: staging.unbundled,
                libraries,
                files: Vec::new(),
            };
            bundle::pack(manifest, &staging.folder, &archive)?;
        }
        Ok(Draft { archive, debug_files, findings, warnings })
    }
}

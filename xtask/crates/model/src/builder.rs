//! The seam between a backend and whatever builds it.

use std::path::{Path, PathBuf};

use serde::Serialize;
use xtask_base::{Error, Result, Spanned};

use crate::artifact::Artifact;
use crate::manifest::Backend;
use crate::package::Package;

/// Turns a backend's sources into artifacts. Several builds may call it at once.
pub trait Builder: Sync {
    /// Whether a build is likely to take a while. It only decides how the jobs are shared out.
    fn expects_work(&self, job: &BuildJob<'_>) -> Result<bool>;

    /// Brings the backend up to date, with at most `threads` things at once. A failed build is an outcome.
    fn build(&self, job: &BuildJob<'_>, threads: usize) -> Result<BuildOutcome>;
}

/// A backend with its conditions judged and its placeholders filled in.
pub struct BuildJob<'p> {
    pub backend: &'p Backend,
    /// The builder's own, for this backend in this variant.
    pub folder: PathBuf,
    pub variant: &'p Variant,
    /// The platform's CMake toolchain file.
    pub toolchain: Option<Spanned<PathBuf>>,
    /// The words that start one of the platform's programs here.
    pub emulator: Vec<String>,
    /// Names and values. A later one wins.
    pub defines: Vec<(&'p str, String)>,
    pub targets: Vec<&'p Spanned<String>>,
    /// What the backends that it depends on have built.
    pub dependencies: Vec<Artifact>,
    /// A bundle's static libraries, which its programs must link in place of its own.
    pub released_archives: Vec<Artifact>,
}

/// `%{build.N}`, given [`BuildJob::folder`]. The `cmake` crate chooses this name.
pub fn tree_in(folder: &Path) -> PathBuf {
    folder.join("build")
}

/// One way of building every backend. Each has folders of its own, so switching between them rebuilds nothing.
#[derive(Clone, Debug, Default)]
pub struct Variant {
    pub release: bool,
    /// For packaging: reproducible, with debug symbols, and with no path of this machine.
    pub is_dist: bool,
    pub platform: Option<String>,
    /// Sorted.
    pub sanitizers: Vec<String>,
    /// With gcov's counters.
    pub counts_coverage: bool,
    /// Such as ccache.
    pub compiler_cache: Option<PathBuf>,
}

impl Variant {
    pub fn build_type(&self) -> &'static str {
        if self.release || self.is_dist { "Release" } else { "Debug" }
    }

    pub fn sanitizes_cuda(&self) -> bool {
        self.sanitizers.iter().any(|name| name == "cuda")
    }

    /// Those that the compiler puts in. CUDA's is a program that runs the case.
    pub fn compiled_sanitizers(&self) -> impl Iterator<Item = &String> {
        self.sanitizers.iter().filter(|name| *name != "cuda")
    }

    pub fn folder(&self) -> String {
        self.folder_without_coverage() + if self.counts_coverage { "-coverage" } else { "" }
    }

    pub fn folder_without_coverage(&self) -> String {
        let kind = if self.is_dist { "dist".to_owned() } else { self.build_type().to_lowercase() };
        [&[kind], self.platform.as_slice(), &self.sanitizers].concat().join("-")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BuildStatus {
    Built,
    Fresh,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct BuildOutcome {
    pub name: String,
    pub status: BuildStatus,
    /// Why it was skipped or failed.
    pub reason: Option<String>,
    pub artifacts: Vec<Artifact>,
    /// For a Python package, where it is installed.
    #[serde(skip)]
    pub package: Option<Package>,
    /// Its programs that have the code of a bundle's static library, each after the name of that bundle.
    #[serde(skip)]
    pub linked: Vec<(String, PathBuf)>,
    /// For a failure: the compiler's first error and the log's path.
    #[serde(skip)]
    pub error: Option<Error>,
}

impl BuildOutcome {
    pub fn new(name: &str, status: BuildStatus, artifacts: Vec<Artifact>) -> BuildOutcome {
        BuildOutcome {
            name: name.to_owned(),
            status,
            reason: None,
            artifacts,
            package: None,
            linked: Vec::new(),
            error: None,
        }
    }

    pub fn failed(name: &str, error: Error) -> BuildOutcome {
        let reason = Some(error.to_string());
        BuildOutcome { reason, error: Some(error), ..BuildOutcome::new(name, BuildStatus::Failed, Vec::new()) }
    }

    /// Fails if the build did.
    pub fn check(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }
}

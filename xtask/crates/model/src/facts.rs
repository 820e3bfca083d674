//! What `select` and `plan` need to know about the machine. `prepare` finds it out; tests make it up.

use std::path::{Path, PathBuf};

use xtask_base::{Environment, Result, Span};

use crate::artifact::Artifact;
use crate::builder::Variant;
use crate::manifest::{OptionValue, Pool, Target};
use crate::package::Package;
use crate::syntax::{Atom, Condition, Placeholder, Truth};

/// The backends among which a bare `%{exe.N}`, `%{lib.N}` or `lib(N)` is looked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct BackendScope<'a> {
    /// The target's own backend, whose hit wins.
    pub own: Option<&'a str>,
    /// The others that the test names. Their `depends` count too. With no backend named at all, every one counts.
    pub named: &'a [&'a str],
    /// Whether a program is wanted itself, rather than the script that starts it under its platform's launcher.
    pub is_bare: bool,
    /// Whether `own` is built for this machine in place of the target's platform, as for a fixture. Its programs are
    /// then wrapped too, so that none is taken for the target's image.
    pub is_stand_in: bool,
}

impl<'a> BackendScope<'a> {
    pub fn new(own: Option<&'a str>, named: &'a [&'a str]) -> Self {
        BackendScope { own, named, is_bare: false, is_stand_in: false }
    }

    pub fn bare(self) -> Self {
        BackendScope { is_bare: true, ..self }
    }
}

/// The facts of the platform that a target's backends are built for, and of its `bundle`.
pub fn facts_for<'f>(target: Option<&Target>, facts: &'f dyn Facts) -> &'f dyn Facts {
    let Some(target) = target else { return facts };
    let facts = target.platform.as_ref().and_then(|platform| facts.for_platform(platform)).unwrap_or(facts);
    target.bundle.as_ref().and_then(|_| facts.for_release(&target.name)).unwrap_or(facts)
}

/// Asking never builds or installs anything.
///
/// Every answer is asked for once a case, from several threads, so it must be cheap the second time.
pub trait Facts: Sync {
    fn environment(&self) -> &Environment;

    fn option(&self, name: &str) -> &OptionValue;

    /// Answers a question about the machine. `lib(x)` is unknown until the backends behind it have been built.
    fn answer(&self, atom: &Atom, lookup: BackendScope<'_>) -> Result<Truth>;

    /// Why an SDK cannot be used, with the command that would install it.
    fn sdk_absence(&self, sdk: &str) -> Result<Option<String>>;

    /// Why a backend cannot be built here: its `requires`, an absent SDK, or the same of a dependency.
    fn backend_absence(&self, backend: &str) -> Result<Option<String>>;

    /// The folders that go first on PATH for a test that uses this SDK.
    fn sdk_bin(&self, sdk: &str) -> Result<Vec<PathBuf>>;

    /// The interpreter that belongs to an SDK which is present, if it has one.
    fn sdk_python(&self, sdk: &str) -> Result<Option<PathBuf>>;

    /// The file of a `[library]`, if it is there.
    fn library(&self, name: &str) -> Result<Option<PathBuf>>;

    /// What a backend has built. None if it has not been built, or was skipped.
    fn artifacts(&self, backend: &str) -> Option<&[Artifact]>;

    /// Where a backend that is a Python package has been installed.
    fn package(&self, _backend: &str) -> Option<&Package> {
        None
    }

    /// The value of `root`, `here`, `datasets`, `env.*`, `option.*`, `sdk.*`, `python.*`, `build.*`, `lib.*`, `exe.*`
    /// or `image.*`.
    fn value(&self, placeholder: &Placeholder, span: &Span, lookup: BackendScope<'_>) -> Result<String>;

    /// A built backend's plugin: the CMake target `chosen`, else its `plugin`, else its only shared or module library.
    fn plugin(&self, backend: &str, chosen: Option<&str>) -> Result<PathBuf>;

    /// `XTASK_LIB_*` and `XTASK_EXE_*` for all that the named backends have built.
    fn artifact_variables(&self, lookup: BackendScope<'_>) -> Result<Vec<(String, String)>>;

    /// Each `--bundle`'s name, and the folder or the file of which a case must load something to test it.
    fn bundles(&self) -> Vec<(&str, &Path)>;

    /// Where `--bundle`s have libraries that programs of the build may be linked to.
    fn bundled_library_folders(&self) -> Vec<PathBuf>;

    /// The `ctest` program, and a backend's build folder and configuration.
    fn ctest(&self, backend: &str) -> Result<(PathBuf, PathBuf, String)>;

    /// Where the CMake that this tool installed is, when the machine has none.
    fn own_cmake_folder(&self) -> Option<PathBuf>;

    /// The same for another platform's builds. None if these are for that platform already.
    fn for_platform(&self, _platform: &str) -> Option<&dyn Facts> {
        None
    }

    /// The same for a target that has a `bundle`, once that has been unpacked.
    fn for_release(&self, _target: &str) -> Option<&dyn Facts> {
        None
    }

    /// How the backends are built.
    fn variant(&self) -> Variant {
        Variant::default()
    }

    /// The words that start one of the platform's programs on this machine.
    fn emulator_words(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// A script that puts the platform's launcher before a command, unless that is a wrapper, which has it already.
    fn launcher_script(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether CMake has built this backend for a machine with no operating system.
    fn is_bare_metal(&self, _backend: &str) -> Result<bool> {
        Ok(false)
    }

    /// A pool's slots, less the devices that the caller's environment hides.
    fn slots(&self, pool: &Pool) -> Result<&[String]>;

    /// A name for a slot's device that is the same in every pool and job of this machine, if `slot` may not be.
    fn device_identity(&self, _pool: &Pool, _slot: &str) -> Option<String> {
        None
    }

    /// A text file that a suite names.
    fn file(&self, path: &Path) -> Result<Span>;

    /// The reason for a skip when `condition` is required but false, with the fix where one is known.
    fn explain_unmet(&self, condition: &Condition) -> String;
}

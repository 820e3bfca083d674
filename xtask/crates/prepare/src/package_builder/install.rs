//! Installs a wheel with pip, and says what is then there.

use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_audit::{Binary, libraries_loaded_by};
use xtask_base::files::{self, Walk};
use xtask_base::{Environment, Error, Exit, Result};
use xtask_model::{Artifact, ArtifactKind, Package};
use xtask_process::Helper;

use crate::installer::pip_install;
use crate::locate::{answer_in, with_script};

const UNMET: &str = include_str!("unmet.py");
pub const TIMEOUT: Duration = Duration::from_secs(120);
/// They work only if they are loaded before all else.
const SANITIZER_LIBRARIES: [&str; 4] = ["libasan.so", "libtsan.so", "liblsan.so", "libclang_rt."];

/// pip for one wheel, with nothing else and no index.
pub fn pip_for_wheel(python: Helper) -> Helper {
    let flags = ["--no-deps", "--no-index", "--ignore-installed", "--no-compile", "--no-warn-script-location"];
    // The user's constraints may pin a release of this very package.
    let pip = pip_install(python).args(flags).without_env("PIP_CONSTRAINT").without_env("PIP_REQUIRE_HASHES");
    pip.env("PIP_ROOT_USER_ACTION", "ignore")
}

/// Which of `requirements`, and of those of the package in `folder`, the interpreter does not meet.
pub fn unmet(python: &Path, environment: &Environment, folder: &Path, requirements: &[String]) -> Result<Vec<String>> {
    let helper = with_script(Helper::new(python, environment, &environment.cwd), UNMET);
    let output = helper.args([folder]).args(requirements).capture(TIMEOUT)?;
    answer_in(&output.text).ok_or_else(|| {
        let message = format!("{} cannot install a package\n{}", python.display(), output.last_words());
        Error::missing(message).help("it needs Python 3.8 or later, with pip")
    })
}

/// The one entry of `folder` that has this extension. A link belongs to the SDK, and does not count.
pub fn only_entry(folder: &Path, extension: &str) -> Result<PathBuf> {
    let is_wanted = |path: &PathBuf| !path.is_symlink() && path.extension().is_some_and(|it| it == extension);
    match &Vec::from_iter(files::entries(folder).filter(is_wanted))[..] {
        [only] => Ok(only.clone()),
        all => Err(Error::new(Exit::Build, format!("{} has {} .{extension}, not one", folder.display(), all.len()))),
    }
}

/// The libraries and programs below `folder`. Each has the name of the CMake target in `built` that made it, if any.
pub fn binaries_in(folder: &Path, built: &[Artifact]) -> Vec<Artifact> {
    let mut artifacts: Vec<Artifact> = Vec::new();
    for path in Walk::new(folder).files().filter(|entry| !entry.path_is_symlink()).map(|entry| entry.into_path()) {
        let file_name = files::name_of(&path);
        let may_be_binary = file_name.contains(".so") || files::is_executable(&path);
        let Some(binary) = may_be_binary.then(|| Binary::read(&path).ok()).flatten() else { continue };
        let stem = file_name.split('.').next().unwrap_or_default();
        // An installed library may have only its versioned name.
        let is_its_target = |target: &&Artifact| {
            let name = files::name_of(&target.path);
            file_name == name || name.contains(".so") && file_name.starts_with(&format!("{name}."))
        };
        let (mut name, kind) = match built.iter().find(is_its_target) {
            Some(target) => (target.name.clone(), target.kind),
            None if binary.exports.contains(&format!("PyInit_{stem}")) => {
                (stem.to_owned(), ArtifactKind::ModuleLibrary)
            }
            // A device's code is only data to the host.
            None if binary.is_foreign_to(std::env::consts::ARCH) => continue,
            None if binary.is_meant_to_start() => (file_name.clone(), ArtifactKind::Executable),
            None => (stem.strip_prefix("lib").unwrap_or(stem).to_owned(), ArtifactKind::SharedLibrary),
        };
        if artifacts.iter().any(|other| other.name == name) {
            name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().replace('/', ".");
        }
        artifacts.push(Artifact { name, kind, path });
    }
    artifacts
}

/// The package that pip has put into `folder`.
pub fn describe(sdk: &str, folder: &Path) -> Result<Package> {
    let record = only_entry(folder, "dist-info")?.join("RECORD");
    let (sdk, programs) = (sdk.to_owned(), folder.join("bin"));
    Ok(Package { sdk, folder: folder.to_owned(), programs, record, ..Package::default() })
}

/// What a process has to start with, to load these sanitized libraries later.
pub fn sanitizer_libraries(artifacts: &[Artifact]) -> Vec<PathBuf> {
    let loaded = Vec::from_iter(artifacts.iter().flat_map(|artifact| libraries_loaded_by(&artifact.path, &[])));
    let named = |start: &str| loaded.iter().find(|path| files::name_of(path).starts_with(start)).cloned();
    let mut libraries = Vec::from_iter(SANITIZER_LIBRARIES.into_iter().filter_map(named));
    // A sanitizer wraps `throw`, and looks for the original as it starts.
    if !libraries.is_empty() {
        libraries.extend(named("libstdc++.so"));
    }
    libraries
}

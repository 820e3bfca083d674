//! Installs a released wheel for its tests, into a fresh environment that has only what the wheel and its tests declare.

use std::path::{Path, PathBuf};

use xtask_audit::{Binary, libraries_loaded_by};
use xtask_base::{Error, Exit, Result, files, wildcard_matches};
use xtask_model::{Artifact, Backend, BuildOutcome, Package};

use super::wheel_venv::WheelVenv;
use super::{PackageBuilder, install, unmet_requirements};
use crate::host::Wheel;
use crate::work_log::WorkLog;

impl PackageBuilder<'_, '_> {
    /// Puts the wheel's files in the place of the build's.
    pub fn install_released(&self, backend: &Backend, wheel: &Wheel, outcome: &mut BuildOutcome) -> Result<()> {
        let (host, name, sdk) = (self.host, backend.name.as_str(), backend.install_into().unwrap_or_default());
        let mut around = self.surroundings(backend)?;
        self.activate(backend, &mut around.environment)?;
        let (folder, file_name) = (wheel.file.with_file_name("environment"), files::name_of(&wheel.file));
        host.progress.status("Installing", &format!("{file_name} into a fresh environment"));
        host.project.work.create()?;
        let log = WorkLog::lock(&host.backend_folder(name).join("install.log"), name, host.progress)?;
        log.clear()?;
        let venv = WheelVenv::create(&folder, &wheel.file, &around, &log)?;
        if !venv.unmet.is_empty() {
            return Err(unmet_requirements(name, sdk, &venv.unmet));
        }
        venv.isolate(&backend.source, &host.project.root)?;
        for artifact in &wheel.artifacts {
            let path = installed_place(&artifact.path, &venv.site, &folder);
            if !path.is_file() {
                return Err(Error::new(Exit::Failed, format!("pip did not install {}", path.display())));
            }
            self.check_libraries(backend, &path, &venv, &around.folders)?;
            outcome.artifacts.retain(|built| built.name != artifact.name);
            outcome.artifacts.push(Artifact { path, ..artifact.clone() });
        }
        if wheel.is_draft {
            self.import_as_a_user(backend, &venv, &around, wheel.file.parent().unwrap_or(&folder))?;
        }
        let package = install::describe(sdk, &venv.site)?;
        outcome.package = Some(Package { programs: folder.join("bin"), python: Some(venv.python), ..package });
        Ok(())
    }

    /// An RPATH into the SDK would lead past the venv.
    fn check_libraries(&self, backend: &Backend, file: &Path, venv: &WheelVenv, folders: &[PathBuf]) -> Result<()> {
        let allowed = self.locator.allowed_dependencies(backend)?;
        let needed = Binary::read(file)?.needed;
        for library in libraries_loaded_by(file, &[]) {
            let name = files::name_of(&library);
            if needed.contains(&name)
                && !allowed.iter().flatten().any(|glob| wildcard_matches(glob, &name))
                && let Some(package) = venv.undeclared_owner(&library, folders)
            {
                let needs = format!("needs {name} of the package `{package}`, which it does not declare");
                let message = format!("the wheel of `{}` {needs}", backend.name);
                return Err(Error::new(Exit::Failed, message).help("add that to the wheel's dependencies"));
            }
        }
        Ok(())
    }
}

/// A wheel's `.data` folder has one folder for each of the environment's own.
fn installed_place(path: &Path, site: &Path, environment: &Path) -> PathBuf {
    let mut parts = path.iter();
    if !parts.next().is_some_and(|top| top.to_string_lossy().ends_with(".data")) {
        return site.join(path);
    }
    match parts.next().and_then(|kind| kind.to_str()) {
        Some("scripts") => environment.join("bin").join(parts.as_path()),
        Some("data") => environment.join(parts.as_path()),
        _ => site.join(parts.as_path()),
    }
}

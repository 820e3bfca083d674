//! Installs a released wheel for its tests, into a fresh environment that borrows the SDK's packages.

use std::path::{Path, PathBuf};

use xtask_base::{Error, Exit, Result, files};
use xtask_model::{Artifact, Backend, BuildOutcome, Package};
use xtask_process::Helper;

use super::{PackageBuilder, install, unmet_requirements};
use crate::host::Wheel;
use crate::installer::lend;
use crate::locate::ask_python;
use crate::work_log::WorkLog;

impl PackageBuilder<'_, '_> {
    /// Puts the wheel's files in the place of the build's.
    pub fn install_released(&self, backend: &Backend, wheel: &Wheel, outcome: &mut BuildOutcome) -> Result<()> {
        let (host, name, sdk) = (self.host, backend.name.as_str(), backend.install_into().unwrap_or_default());
        let (base, folder) = (self.locator.sdks().python(sdk)?, wheel.file.with_file_name("environment"));
        let file_name = wheel.file.file_name().unwrap_or_default().display();
        host.progress.status("Installing", &format!("{file_name} into a fresh environment"));
        host.project.work.create()?;
        let log = WorkLog::lock(&host.backend_folder(name).join("install.log"), name, host.progress)?;
        log.clear()?;
        files::remove(&folder)?;
        let venv = host.helper(&base).args(["-m", "venv", "--without-pip"]).args([&folder]);
        log.install(&venv, &format!("{} could not make a venv", base.display()))?;
        let python = folder.join("bin/python");
        let sites = ask_python(&python, "", host.environment, &folder)?.sites;
        let site = lend(&self.locator.sdks().package_folders(sdk)?, &sites)?;

        let environment = self.environment_for(backend, host.environment.clone())?;
        let pip = install::pip_for_wheel(Helper::new(&python, &environment, &folder));
        log.install(&pip.args([&wheel.file]), &format!("pip could not install {file_name}"))?;
        let unmet = install::unmet(&python, &environment, &site, &[])?;
        if !unmet.is_empty() {
            return Err(unmet_requirements(name, sdk, &unmet));
        }
        for artifact in &wheel.artifacts {
            let path = installed_place(&artifact.path, &site, &folder);
            if !path.is_file() {
                return Err(Error::new(Exit::Failed, format!("pip did not install {}", path.display())));
            }
            outcome.artifacts.retain(|built| built.name != artifact.name);
            outcome.artifacts.push(Artifact { path, ..artifact.clone() });
        }
        let package = install::describe(sdk, &site)?;
        outcome.package = Some(Package { programs: folder.join("bin"), python: Some(python), ..package });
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

//! Turns the wheel that a package's build backend made into one that can be released.

mod build_paths;
pub mod format;
mod repair;

use std::fs::File;
use std::path::{Path, PathBuf};

use xtask_base::files::{self, Walk, name_of};
use xtask_base::{Error, IoContext, Result};
use xtask_model::{Artifact, Facts};
use xtask_prepare::{binaries_in, built_wheel};

use super::bundle::{self, BundleManifest};
use super::packer::{Draft, Packer};
use super::staging::Staging;
use super::{native, policy, provenance};

/// With any finding, there is no archive.
pub fn draft(packer: &Packer<'_>) -> Result<Draft> {
    let (backend, model) = (packer.backend, provenance::describe(packer)?);
    let (objcopy, built) = (provenance::objcopy(packer, &model)?, built_wheel(&packer.locator.host, backend)?);
    let stem = format::stem(&name_of(&built), &packer.platform());
    let scratch = packer.scratch.join(format!("{stem}.steps"));
    if scratch.exists() {
        let error = backend.name.span.error(format!("another backend of this release gives {} too", name_of(&built)));
        return Err(error.help("release them one at a time, each with an --output of its own"));
    }
    let staging = stage(packer, &built, &packer.scratch.join(&stem))?;
    let version = format::version(&staging.folder)?;
    if packer.version.is_some_and(|given| given != version) {
        let error =
            Error::usage(format!("--version cannot change the version of `{}`, which is {version}", backend.name));
        return Err(error.help("a wheel has the one that its build backend gives it"));
    }

    let mut native_code = native::check(packer, &staging)?;
    // auditwheel would take a device's code for a library of the wrong platform.
    let (device_code, aside) = (staging.device_code(), scratch.join("device code"));
    move_files(&device_code, &staging.folder, &aside)?;
    // Stripping a file that patchelf has rewritten can break it, so this comes first.
    let debug_files = staging.split_debug_symbols(packer, &objcopy, &stem)?;
    let stripped = scratch.join(name_of(&built));
    format::pack(packer, &staging.folder, &stripped)?;
    let framework = repair::framework_libraries(packer, &staging)?;
    let own_files = Vec::from_iter(staging.binaries().into_iter().map(|binary| binary.path));
    let repaired = repair::repair(packer, &staging, &stripped, &framework)?;
    unpack(&repaired, &staging.folder)?;
    move_files(&Vec::from_iter(Walk::new(&aside).files().map(|entry| entry.into_path())), &aside, &staging.folder)?;
    if native_code.is_empty() {
        // auditwheel has added libraries.
        native_code = native::check(packer, &staging)?;
    }

    let framework_folders = Vec::from_iter(framework.iter().filter_map(|library| library.parent().map(Path::to_owned)));
    let (mut libraries, mut findings) = policy::enforce(packer, &staging, &framework_folders)?;
    findings.extend(native_code);
    findings.extend(build_paths::check(packer, &staging)?);
    // A copy's name has its hash, and nobody outside the wheel uses it: it is no part of what a baseline compares.
    for copied in libraries.extract_if(.., |library| !own_files.contains(&staging.folder.join(&library.path))) {
        packer.locator.host.progress.status("Including", &copied.path.to_string_lossy());
    }
    let (archive, file_name) = (packer.scratch.join(format!("{stem}.untested")), name_of(&repaired));
    if findings.is_empty() {
        let (wheel, folder) = (Some(file_name.clone()), &staging.folder);
        let manifest = BundleManifest { wheel, version, libraries, ..provenance::manifest(packer, model, &staging) };
        bundle::add_manifest(manifest, folder, &format::dist_info(folder)?)?;
        format::pack(packer, folder, &archive)?;
    }
    Ok(Draft { name: packer.unit.name().to_owned(), file_name, archive, debug_files, findings })
}

fn unpack(wheel: &Path, folder: &Path) -> Result<()> {
    files::remove(folder)?;
    File::open(wheel).and_then(|file| format::unpack(file, folder)).cannot("unpack", wheel)
}

/// Moves files that lie below `from` to the same places below `to`.
fn move_files(paths: &[PathBuf], from: &Path, to: &Path) -> Result<()> {
    for path in paths {
        let place = to.join(path.strip_prefix(from).unwrap_or(path));
        files::create_parent(&place)?;
        std::fs::rename(path, &place).cannot("move", path)?;
    }
    Ok(())
}

fn stage(packer: &Packer<'_>, wheel: &Path, folder: &Path) -> Result<Staging> {
    unpack(wheel, folder)?;
    let built = packer.locator.artifacts(&packer.backend.name).unwrap_or_default();
    let inside =
        |it: Artifact| Artifact { path: it.path.strip_prefix(folder).map(PathBuf::from).unwrap_or_default(), ..it };
    let mut staging = Staging::new(packer, folder);
    staging.artifacts.extend(binaries_in(folder, built).into_iter().map(inside));
    let is_shipped =
        |built: &Artifact| staging.artifacts.iter().any(|it| it.path.file_name() == built.path.file_name());
    let unbundled = built.iter().filter(|artifact| !is_shipped(artifact)).map(|artifact| artifact.name.clone());
    staging.unbundled = unbundled.collect();
    Ok(staging)
}

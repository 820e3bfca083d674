//! Has auditwheel tag a wheel, and copy into it the libraries that neither the system nor the host framework has.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_audit::{Audit, Binary, is_driver, libraries_loaded_by};
use xtask_base::files::Walk;
use xtask_base::{Error, Exit, Result};
use xtask_model::Facts;
use xtask_prepare::{Installer, only_entry};

use super::super::staging::{Staging, TOOL_TIMEOUT};
use super::super::{Packer, policy};
use super::format;

/// The libraries that a wheel needs of the packages and SDKs around it. Whoever installs it has those.
pub fn framework_libraries(packer: &Packer<'_>, staging: &Staging) -> Result<Vec<PathBuf>> {
    let sdk_folders = policy::sdk_folders(packer);
    let mut sites = packer.locator.package_folders(packer.sdk())?;
    sites.extend(packer.locator.packages_before(packer.backend)?.iter().map(|package| package.folder.clone()));
    let (mut found, mut unresolved) = (Vec::new(), BTreeSet::new());
    let binaries = staging.binaries();
    for binary in &binaries {
        for (name, place) in Audit::of(&binary.path, &[], &sdk_folders)?.resolved {
            match place {
                Some(place) if sites.iter().chain(&sdk_folders).any(|it| place.starts_with(it)) => found.push(place),
                None if binaries.iter().all(|own| !own.path.ends_with(&name)) => _ = unresolved.insert(name),
                _ => {}
            }
        }
    }
    // A framework loads its libraries as it is imported, so no RPATH need lead to them.
    for site in &sites {
        if unresolved.is_empty() {
            break;
        }
        let files = Walk::new(site).without_folders(|folder| folder.ends_with("__pycache__")).files();
        let needed = files.filter(|entry| unresolved.remove(&*entry.file_name().to_string_lossy()));
        found.extend(needed.map(|entry| entry.into_path()));
    }
    Ok(found)
}

/// The drivers' libraries that the staged files need, themselves or through other libraries.
fn needed_drivers(staging: &Staging, search: &[PathBuf]) -> BTreeSet<String> {
    let binaries = staging.binaries();
    let loaded = BTreeSet::from_iter(binaries.iter().flat_map(|binary| libraries_loaded_by(&binary.path, search)));
    let all = binaries.into_iter().chain(loaded.iter().filter_map(|library| Binary::read(library).ok()));
    all.flat_map(|binary| binary.needed).filter(|name| is_driver(name)).collect()
}

/// Returns the new wheel, which is in a folder beside `wheel`.
pub fn repair(packer: &Packer<'_>, staging: &Staging, wheel: &Path, framework: &[PathBuf]) -> Result<PathBuf> {
    let (locator, backend, folder) = (packer.locator, packer.backend, &*wheel.with_file_name("repaired"));
    let dependencies = locator.with_dependencies(&[&backend.name])?;
    let mut left_out = Vec::from_iter(framework.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())));
    left_out.extend(locator.allowed_dependencies(backend)?.into_iter().flatten().cloned());
    // Nobody else could provide the libraries of the project's other backends.
    let others = dependencies.iter().filter(|name| locator.package(name).is_none());
    let built = others.flat_map(|name| locator.artifacts(name).unwrap_or_default()).filter_map(|it| it.path.parent());
    let given = packer.environment.folders("LD_LIBRARY_PATH").into_iter();
    let search = Vec::from_iter(built.map(Path::to_owned).chain(given));
    left_out.extend(needed_drivers(staging, &search));
    let search = std::env::join_paths(search).unwrap_or_default();

    let auditwheel = Installer::new(locator).auditwheel(packer.sdk())?;
    let auditwheel = auditwheel.args(["repair", "--wheel-dir"]).args([folder, wheel]);
    let auditwheel = auditwheel.args(left_out.iter().map(|name| format!("--exclude={name}")));
    let date = format::zip_date(packer.revision.seconds);
    let ran = auditwheel.env("SOURCE_DATE_EPOCH", date).env("LD_LIBRARY_PATH", search).capture(TOOL_TIMEOUT)?;
    if ran.succeeded() {
        return only_entry(folder, "whl");
    }
    let why = ran.text.lines().rfind(|line| !line.trim().is_empty()).map_or(ran.last_words(), str::to_owned);
    let error = Error::new(Exit::Failed, format!("auditwheel refuses the wheel of `{}`\n{why}", backend.name));
    if why.contains("could not be located") {
        let help = "if its users have that library, list it in `allowed_dependencies`; \
                    else give the wheel's files an RPATH from $ORIGIN, or put its folder on LD_LIBRARY_PATH";
        return Err(error.help(help));
    }
    Err(error)
}

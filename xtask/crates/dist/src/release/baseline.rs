//! Whether whoever uses an older bundle can switch to a new one.

use std::path::{Path, PathBuf};

use xtask_audit::{Binary, demangle, version_numbers};
use xtask_base::{Diagnostic, Exit, Finding, IoContext, Result, files};
use xtask_process::Helper;

use super::bundle::{Bundle, BundledLibrary, about};
use super::policy::some_of;
use super::staging::TOOL_TIMEOUT;
use super::{Packer, static_libraries};

/// The bits of abidiff's exit code.
const ABIDIFF_ERROR: i32 = 1;
const ABIDIFF_CHANGE: i32 = 4;

pub fn compare_with_baseline(packer: &Packer<'_>, old: &Bundle, new: &Bundle) -> Result<Vec<Finding>> {
    let mut findings = static_libraries::compare(&old.manifest, &new.manifest);
    let abidiff = packer.environment.which("abidiff");
    if abidiff.is_none() && !old.manifest.libraries.is_empty() {
        packer.warn(Diagnostic::warning("abidiff is not installed, so types were not compared"));
    }
    for before in &old.manifest.libraries {
        let Some(after) = new.manifest.libraries.iter().find(|library| library.name == before.name) else {
            // An older bundle may list a device's code among its libraries.
            if !new.folder.join(&before.path).is_file() {
                findings.push(about(&before.path, "it is no longer in the bundle"));
            }
            continue;
        };
        let (was, is) = (loaded_as(before), loaded_as(after));
        if was != is {
            findings.push(about(&after.path, format!("it was loaded as {was}, but is now {is}")));
        }
        let gone: Vec<String> = before.exports.difference(&after.exports).map(|name| demangle(name)).collect();
        if !gone.is_empty() {
            findings.push(about(&after.path, format!("it no longer exports {}", some_of(&gone))));
        }
        let needs = [("GLIBC", &before.glibc, &after.glibc), ("GLIBCXX", &before.glibcxx, &after.glibcxx)];
        for (family, was, is) in needs {
            if is.as_deref().and_then(version_numbers) > was.as_deref().and_then(version_numbers) {
                let (was, is) = (was.as_deref().unwrap_or("none"), is.as_deref().unwrap_or_default());
                findings.push(about(&after.path, format!("the {family} that it needs has risen from {was} to {is}")));
            }
        }
        let libraries = [old.folder.join(&before.path), new.folder.join(&after.path)];
        findings.extend(lost_gpus(packer, &libraries, &after.path)?);
        let Some(abidiff) = &abidiff else { continue };
        // abidiff refuses a file without dynamic symbols, such as firmware.
        if !gone.is_empty() || before.exports.is_empty() {
            continue;
        }
        if !add_debug_file(old, &before.path)? || !add_debug_file(new, &after.path)? {
            let why = "its .debug file is not beside the bundle";
            packer
                .warn(Diagnostic::warning(format!("the types of {} were not compared: {why}", before.path.display())));
            continue;
        }
        let command = Helper::new(abidiff, packer.environment, &new.folder).args(["--no-added-syms"]).args(libraries);
        let ran = command.capture(TOOL_TIMEOUT)?;
        match ran.status.and_then(|status| status.code()).unwrap_or(ABIDIFF_ERROR) {
            code if code & ABIDIFF_ERROR != 0 => return Err(ran.failure(Exit::Usage, "abidiff failed")),
            code if code & ABIDIFF_CHANGE != 0 => {
                let report: Vec<&str> = ran.text.lines().filter(|line| !line.is_empty()).take(25).collect();
                findings.push(about(&after.path, "abidiff finds its interface changed").note(report.join("\n")));
            }
            _ => {}
        }
    }
    Ok(findings)
}

/// Read from the old and the new library themselves, since no manifest has them.
fn lost_gpus(packer: &Packer<'_>, [old, new]: &[PathBuf; 2], name: &Path) -> Result<Option<Finding>> {
    let (old, new) = (Binary::read(old)?, Binary::read(new)?);
    if let Some(why) = old.unread_gpu_code.or(new.unread_gpu_code) {
        packer.warn(Diagnostic::warning(format!("not all GPU code of {} was compared: {why}", name.display())));
    }
    let mut gone = old.gpu_architectures;
    gone.retain(|architecture| !new.gpu_architectures.contains(architecture));
    Ok((!gone.is_empty()).then(|| about(name, format!("it no longer has GPU code for {}", some_of(&gone)))))
}

fn loaded_as(library: &BundledLibrary) -> String {
    library.soname.clone().unwrap_or_else(|| files::name_of(&library.path))
}

/// Puts a library's `.debug` file beside it, where tools look first. Returns whether there is one.
fn add_debug_file(bundle: &Bundle, library: &Path) -> Result<bool> {
    let name = format!("{}-{}.debug", files::name_of(&bundle.folder), files::name_of(library));
    let (debug, link) = (bundle.archive.with_file_name(&name), bundle.folder.join(library).with_file_name(&name));
    Ok(debug.is_file() && files::symlink(&debug, &link).cannot("write", &link).map(|()| true)?)
}

//! What a backend's release must and must not have.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use memchr::memmem;
use xtask_audit::{Audit, Binary, Cause, demangle, is_driver, version_numbers};
use xtask_base::{Diagnostic, Finding, IoContext, Result, files, secrets, wildcard_matches};
use xtask_model::{Facts, mentioned_variables};
use xtask_plan::ManifestScope;

use super::Packer;
use super::bundle::{BundledLibrary, about};
use super::staging::Staging;

/// Some linkers export these from every library.
const LINKER_SYMBOLS: [&str; 9] =
    ["_init", "_fini", "_edata", "_end", "__bss_start", "__bss_start__", "__bss_end__", "_bss_end__", "__end__"];
const ALWAYS_ALLOWED: [&str; 2] = ["libc.so*", "ld-linux*"];
const MOST_NAMED: usize = 10;

/// Where the libraries of the SDKs that a backend names may be. Whoever loads its plugin has those.
pub fn sdk_folders(packer: &Packer<'_>) -> Vec<PathBuf> {
    let sdks = packer.locator.sdk_folders_of(packer.backend).into_iter();
    sdks.flat_map(|sdk| [sdk.join("lib"), sdk.join("lib64"), sdk]).collect()
}

/// Describes the staged libraries, and lists what the policy forbids.
pub fn enforce(
    packer: &Packer<'_>,
    staging: &Staging,
    framework_folders: &[PathBuf],
) -> Result<(Vec<BundledLibrary>, Vec<Finding>)> {
    let (locator, backend, release) = (packer.locator, packer.backend, &packer.backend.release);
    let dependencies = locator.with_dependencies(&[&backend.name])?;
    let scope = ManifestScope::new(locator, &dependencies);
    let mut hosts = Vec::new();
    for host in release.hosts.active(&scope)? {
        hosts.push(files::resolve(host.span.folder(), host.fill(&scope)?));
    }
    let sdk_folders = [&sdk_folders(packer), framework_folders].concat();
    let allowed = locator.allowed_dependencies(backend)?;
    let is_listed = |name: &str| allowed.iter().flatten().any(|glob| wildcard_matches(glob, name));
    let exports = release.exports.active(&scope)?;
    let has_export_rules = (!exports.is_empty() || release.strict_exports) && !staging.is_of_static_libraries;
    let plugin = if has_export_rules { Some(locator.plugin(&backend.name, packer.unit.target())?) } else { None };

    let architecture = staging.architecture.as_str();
    let is_staged = |name: &String| staging.binaries().into_iter().any(|binary| binary.soname.as_ref() == Some(name));
    let (mut libraries, mut findings) = (Vec::new(), shipped_drivers(staging));
    findings.extend(shipped_secrets(packer, staging)?);
    for binary in staging.binaries() {
        let path = staging.inside(&binary.path).to_owned();
        let artifact = staging.artifact_of(&binary);
        // No host loads a program.
        let audit = Audit::of(&binary.path, if binary.is_meant_to_start() { &[] } else { &hosts }, &sdk_folders)?;
        let mut violations = check_paths(&binary, packer);
        if plugin.as_ref().is_some_and(|plugin| artifact.is_some_and(|it| it.path.file_name() == plugin.file_name())) {
            violations.extend(check_exports(&binary.exports, &exports, release.strict_exports, |name| {
                LINKER_SYMBOLS.contains(&name)
            }));
        }
        if artifact.is_some() && binary.architecture != architecture {
            violations.push(wrong_architecture(&binary.architecture, architecture));
        }
        let glibc = binary.glibc_floor();
        if let (Some(needed), Some(most)) = (&glibc, &release.max_glibc)
            && version_numbers(needed) > version_numbers(most)
        {
            let uses = binary.needs_above_glibc(most);
            let reason = if uses.is_empty() { String::new() } else { format!(", for {}", some_of(&uses)) };
            let fix = "build it on an older system";
            violations.push(format!("it needs GLIBC {needed}, above `max_glibc` {most}{reason}; {fix}"));
        }
        for (name, place) in &audit.resolved {
            let is_bundled = place.as_ref().is_some_and(|place| place.starts_with(&staging.folder));
            let is_allowed = is_listed(name) || ALWAYS_ALLOWED.iter().any(|glob| wildcard_matches(glob, name));
            if allowed.is_some() && !is_bundled && !is_allowed {
                violations.push(format!("it needs {name}, which is not in `allowed_dependencies`"));
            }
        }
        let warn = |hazard| packer.warn(Diagnostic::warning(format!("{} has {hazard}", path.display())));
        if binary.executable_stack && !staging.is_bare_metal {
            warn("an executable stack, which glibc 2.41 refuses to load");
        }
        if binary.text_relocations && !staging.is_bare_metal {
            warn("text relocations");
        }
        findings.extend(violations.into_iter().map(|violation| about(&path, violation)));

        let mut unknown = Vec::new();
        for problem in audit.problems {
            match problem.cause {
                // No loader ever sees firmware.
                _ if staging.is_bare_metal && binary.is_meant_to_start() => {}
                // The customer's machine has it, says the policy or the device's driver.
                Cause::MissingDependency if is_listed(&problem.name) || is_driver(&problem.name) => {}
                // The interpreter has these.
                Cause::UndefinedSymbol
                    if backend.packaging.is_some() && problem.name.trim_start_matches('_').starts_with("Py") => {}
                Cause::UndefinedSymbol if hosts.is_empty() => unknown.push(demangle(&problem.name)),
                // It may be meant for a program that is linked to it, or for a device.
                Cause::Dlopen | Cause::NotALibrary if hosts.is_empty() || artifact.is_none() => {
                    packer.warn(Diagnostic::warning(format!("{}: {}", path.display(), problem.finding.summary)))
                }
                Cause::MissingDependency if is_staged(&problem.name) => {
                    let note =
                        "it is in the bundle, where the RPATH does not lead; define CMAKE_INSTALL_RPATH, from $ORIGIN";
                    findings.push(about(&path, problem.finding.summary).note(note))
                }
                _ => findings.push(Finding { notes: problem.finding.notes, ..about(&path, problem.finding.summary) }),
            }
        }
        if !unknown.is_empty() {
            let message = format!("{} has undefined symbols: {}", path.display(), some_of(&unknown));
            packer.warn(Diagnostic::warning(message).help("set `hosts` to what loads it, and they will be checked"));
        }
        let name = artifact.map_or_else(|| files::name_of(&path), |artifact| artifact.name.clone());
        let Binary { exports, needed, soname, glibcxx, .. } = binary;
        libraries.push(BundledLibrary { name, path, exports, needed, soname, glibc, glibcxx });
    }
    Ok((libraries, findings))
}

fn shipped_drivers(staging: &Staging) -> Vec<Finding> {
    let named = staging.entries().filter(|entry| is_driver(&entry.file_name().to_string_lossy()));
    let mut paths = BTreeSet::from_iter(named.map(|entry| entry.into_path()));
    let renamed = staging.binaries().into_iter().filter(|binary| binary.soname.as_deref().is_some_and(is_driver));
    paths.extend(renamed.map(|binary| binary.path));
    let summary = "it is a driver's library, and would hide the user's";
    paths.iter().map(|path| staging.about(path, summary).note("link against it, but do not install it")).collect()
}

/// Only those that the backend names count. Any other may be an ordinary word, which a library has by chance.
fn shipped_secrets(packer: &Packer<'_>, staging: &Staging) -> Result<Vec<Finding>> {
    let mut variables = mentioned_variables(&packer.backend.mentions, packer.environment);
    variables.retain(|(name, value)| secrets::is_secret(name, value));
    let mut findings = Vec::new();
    if variables.is_empty() {
        return Ok(findings);
    }
    for entry in staging.entries().filter(|entry| entry.file_type().is_file()) {
        let path = entry.path();
        let Some(contents) = files::map_file(&File::open(path).cannot("read", path)?) else { continue };
        for (name, _) in variables.iter().filter(|(_, value)| memmem::find(&contents, value.as_bytes()).is_some()) {
            let note = "keep it out of the code; if it is no secret, pass it in a variable of another name";
            findings.push(staging.about(path, format!("it has the value of {name}")).note(note));
        }
    }
    Ok(findings)
}

pub fn some_of(names: &[String]) -> String {
    let more = names.len().checked_sub(MOST_NAMED + 1).map_or(String::new(), |more| format!(" and {} more", more + 1));
    names[..names.len().min(MOST_NAMED)].join(", ") + &more
}

pub fn wrong_architecture(found: &str, wanted: &str) -> String {
    format!("it is built for {found}, not for {wanted}; check the [platform]'s `toolchain` and `arch`")
}

/// `is_incidental` says which exports the toolchain adds unasked.
pub fn check_exports(
    exports: &BTreeSet<String>,
    wanted: &[&String],
    is_strict: bool,
    is_incidental: impl Fn(&str) -> bool,
) -> Vec<String> {
    let fits = |glob: &str, export: &str| {
        glob == export
            || wildcard_matches(glob, export)
            || export.starts_with("_Z") && wildcard_matches(glob, &demangle(export))
    };
    let mut violations = Vec::new();
    for &name in wanted {
        if !exports.contains(name) && !exports.iter().any(|export| fits(name, export)) {
            let is_mangled = exports.iter().any(|export| demangle(export).starts_with(&format!("{name}(")));
            let advice = if is_mangled { "; declare it extern \"C\"" } else { "" };
            violations.push(format!("it does not export `{name}`{advice}"));
        }
    }
    let leaks = exports
        .iter()
        .filter(|export| is_strict && !is_incidental(export) && !wanted.iter().any(|glob| fits(glob, export)));
    let leaks: Vec<String> = leaks.map(|export| demangle(export)).collect();
    if !leaks.is_empty() {
        violations.push(format!("it also exports {}, which `strict_exports` forbids", some_of(&leaks)));
    }
    violations
}

fn check_paths(binary: &Binary, packer: &Packer<'_>) -> Vec<String> {
    let own_folders = [&packer.project.root, packer.project.work.root(), packer.backend.source.as_path()];
    let is_ours = |path: &&String| own_folders.iter().any(|folder| Path::new(path).starts_with(folder));
    let mut violations = Vec::new();
    for path in binary.rpath.iter().chain(&binary.runpath).filter(is_ours) {
        violations.push(format!("its RPATH has the build path {path}; use $ORIGIN"));
    }
    for path in binary.needed.iter().filter(is_ours) {
        violations.push(format!("it needs the build path {path}; give that library a SONAME"));
    }
    violations
}

//! The static libraries of a bundle: which are its product, what they must have, and what a baseline holds them to.

use std::collections::BTreeSet;
use std::path::Path;

use xtask_audit::{Archive, Binary, demangle, is_archive, without_dates};
use xtask_base::{Diagnostic, Finding, IoContext, Result, files};
use xtask_model::{Artifact, ArtifactKind, Facts};
use xtask_plan::ManifestScope;
use xtask_prepare::{CmakeModel, programs_linking};

use super::Packer;
use super::bundle::{BundleManifest, BundledArchive, about};
use super::policy::{check_exports, some_of, wrong_architecture};
use super::staging::Staging;

const HEADER_EXTENSIONS: [&str; 6] = ["h", "hh", "hpp", "hxx", "cuh", "mod"];
/// The linker defines it.
const OFFSET_TABLE: &str = "_GLOBAL_OFFSET_TABLE_";

/// Takes the dates out of the staged archives, describes them, and lists what the policy forbids.
pub fn enforce(
    packer: &Packer<'_>,
    model: &CmakeModel,
    staging: &Staging,
) -> Result<(Vec<BundledArchive>, Vec<Finding>)> {
    let (mut described, mut findings) = (Vec::new(), Vec::new());
    let products = packer.static_products(model);
    for file in staging.archives() {
        let path = staging.inside(&file).to_owned();
        let artifact = staging.artifact_at(&file);
        let is_product = artifact.is_some_and(|it| products.iter().any(|product| product.name == it.name));
        // An archive that only lies beside a plugin does not stop that plugin's release.
        let mut report = |finding: Finding| {
            if products.is_empty() {
                packer.warn(Diagnostic::warning(finding.summary));
            } else {
                findings.push(finding);
            }
        };
        let archive = match Archive::read(&file) {
            Ok(archive) => archive,
            Err(error) => {
                let summary = error.message.replace(&*file.to_string_lossy(), "it");
                report(Finding { notes: error.help.clone(), ..about(&path, summary) });
                continue;
            }
        };
        if artifact.is_none() && archive.architecture != staging.architecture {
            continue;
        }
        for problem in &archive.problems {
            report(Finding { notes: problem.finding.notes.clone(), ..about(&path, &problem.finding.summary) });
        }
        if archive.problems.is_empty() && archive.architecture != staging.architecture {
            report(about(&path, wrong_architecture(&archive.architecture, &staging.architecture)));
        }
        let mut linked_by = Vec::new();
        if is_product {
            findings.extend(check_product(packer, &archive, &products)?.into_iter().map(|it| about(&path, it)));
            // Before the dates go, the staged file has the bytes that the programs of this build were linked against.
            let programs = programs_linking(model, &packer.locator.host.build_dir(&packer.backend.name), &archive);
            let bundled = staging.artifacts.iter().filter(|it| programs.iter().any(|program| program.name == it.name));
            linked_by.extend(bundled.map(|program| program.path.clone()));
        }
        make_reproducible(packer, &archive, &path)?;
        let name = artifact.map_or_else(|| files::name_of(&path), |artifact| artifact.name.clone());
        let Archive { architecture, processor, exports, undefined, .. } = archive;
        described.push(BundledArchive {
            name,
            path,
            is_product,
            linked_by,
            architecture,
            processor,
            exports,
            undefined,
        });
    }
    for product in &products {
        if findings.is_empty() && !described.iter().any(|archive| archive.name == product.name) {
            findings
                .push(about(Path::new(&files::name_of(&product.path)), "it is not in the bundle as a static library"));
        }
    }
    let is_header = |path: &Path| path.extension().is_some_and(|it| HEADER_EXTENSIONS.iter().any(|known| it == *known));
    if !products.is_empty() && !staging.entries().any(|entry| is_header(entry.path())) {
        let warning = Diagnostic::warning(format!("the bundle of `{}` has no header", packer.unit.name()));
        packer.warn(warning.help("have CMake install the headers, or name their folder in `extra_files`"));
    }
    Ok((described, findings))
}

fn check_product(packer: &Packer<'_>, archive: &Archive, products: &[&Artifact]) -> Result<Vec<String>> {
    let (backend, release) = (packer.backend, &packer.backend.release);
    let dependencies = packer.locator.with_dependencies(&[&backend.name])?;
    let wanted = release.exports.active(&ManifestScope::new(packer.locator, &dependencies))?;
    if products.len() > 1 && (!wanted.is_empty() || release.strict_exports) {
        let names = Vec::from_iter(products.iter().map(|product| product.name.as_str())).join(", ");
        let error = backend
            .name
            .span
            .error(format!("`{}` has several static libraries that `exports` could mean", backend.name));
        return Err(error.help(format!("set `plugin` to one of: {names}")));
    }
    if !archive.problems.is_empty() {
        return Ok(Vec::new());
    }
    if archive.exports.is_empty() {
        return Ok(vec!["it defines no symbol".to_owned()]);
    }
    let is_incidental = |name: &str| archive.incidental_exports.contains(name);
    Ok(check_exports(&archive.exports, &wanted, release.strict_exports, is_incidental))
}

fn make_reproducible(packer: &Packer<'_>, archive: &Archive, shown: &Path) -> Result<()> {
    let contents = std::fs::read(&archive.path).cannot("read", &archive.path)?;
    let warn = |what: &str| packer.warn(Diagnostic::warning(format!("{}: {what}", shown.display())));
    for caveat in &archive.unchecked {
        warn(caveat);
    }
    for folder in [&packer.project.root, packer.project.work.root()] {
        if memchr::memmem::find(&contents, format!("{}/", folder.display()).as_bytes()).is_some() {
            warn(&format!("it has the path {}, so another checkout gives other bytes", folder.display()));
            break;
        }
    }
    match without_dates(&contents) {
        Some(plain) => std::fs::write(&archive.path, plain).cannot("write", &archive.path),
        None => {
            warn("the dates of its members could not be taken out");
            Ok(())
        }
    }
}

/// `products`, and the project's libraries that CMake links after them and that have symbols which they need.
pub fn with_needed<'m>(products: &[&'m Artifact], model: &'m CmakeModel) -> Vec<&'m Artifact> {
    let mut libraries = products.to_vec();
    let mut next = 0;
    while let Some(&library) = libraries.get(next) {
        next += 1;
        let Ok(archive) = Archive::read(&library.path) else { continue };
        let Some(target) = model.commands.iter().find(|target| target.name == library.name) else { continue };
        for other in model.artifacts.iter().filter(|artifact| artifact.kind != ArtifactKind::Executable) {
            if model.commands.iter().any(|it| it.name == other.name && target.dependencies.contains(&it.id))
                && libraries.iter().all(|known| known.name != other.name)
                && !exports_of(&other.path).is_disjoint(&archive.undefined)
            {
                libraries.push(other);
            }
        }
    }
    libraries
}

fn exports_of(library: &Path) -> BTreeSet<String> {
    let exports = if is_archive(library) {
        Archive::read(library).map(|archive| archive.exports)
    } else {
        Binary::read(library).map(|binary| binary.exports)
    };
    exports.unwrap_or_default()
}

/// Another backend may be a part of the product, or only its tests' stand-in for what users provide.
pub fn warn_of_other_backends(packer: &Packer<'_>, archives: &[BundledArchive]) -> Result<()> {
    let Some(product) = archives.iter().find(|archive| archive.is_product) else { return Ok(()) };
    let needed = BTreeSet::from_iter(archives.iter().flat_map(|archive| left_to_users(archive, archives)).cloned());
    for backend in packer.locator.with_dependencies(&[&packer.backend.name])? {
        let artifacts = packer.locator.artifacts(backend).unwrap_or_default().iter();
        for library in
            artifacts.filter(|it| it.kind != ArtifactKind::Executable && backend != packer.backend.name.value)
        {
            let names = Vec::from_iter(exports_of(&library.path).intersection(&needed).map(|name| demangle(name)));
            if !names.is_empty() {
                let (path, names) = (product.path.display(), some_of(&names));
                let message =
                    format!("{path} needs {names} of `{backend}:{}`, which is not in the bundle", library.name);
                packer.warn(Diagnostic::warning(message).help("release that too, unless users have their own"));
            }
        }
    }
    Ok(())
}

/// The undefined symbols of one archive that no other of its bundle defines.
fn left_to_users<'a>(archive: &'a BundledArchive, all: &'a [BundledArchive]) -> impl Iterator<Item = &'a String> {
    archive.undefined.iter().filter(|name| *name != OFFSET_TABLE && !all.iter().any(|it| it.exports.contains(*name)))
}

/// Why a program that links the old bundle's archives may not link the new one's, or not run.
pub fn compare(old: &BundleManifest, new: &BundleManifest) -> Vec<Finding> {
    let (old, new) = (&old.static_libraries, &new.static_libraries);
    let provided = BTreeSet::from_iter(old.iter().flat_map(|archive| left_to_users(archive, old)));
    let mut findings = Vec::new();
    for before in old {
        let Some(after) = new.iter().find(|archive| archive.name == before.name) else {
            findings.push(about(&before.path, "it is no longer in the bundle"));
            continue;
        };
        let mut changes = Vec::new();
        if before.path.file_name() != after.path.file_name() {
            changes.push(format!("it was named {}", files::name_of(&before.path)));
        }
        if before.architecture != after.architecture {
            changes.push(format!("its architecture was {}, but is now {}", before.architecture, after.architecture));
        }
        for ((what, was), (_, is)) in before.processor.rows().into_iter().zip(after.processor.rows()) {
            if was != is {
                changes.push(format!("its {what} was {}, but is now {}", was.unwrap_or("none"), is.unwrap_or("none")));
            }
        }
        let gone = Vec::from_iter(before.exports.difference(&after.exports).map(|name| demangle(name)));
        if !gone.is_empty() {
            changes.push(format!("it no longer exports {}", some_of(&gone)));
        }
        let added = left_to_users(after, new).filter(|name| !provided.contains(name));
        let added = Vec::from_iter(added.map(|name| demangle(name)));
        if !added.is_empty() {
            changes.push(format!("it has new undefined symbols, which its users must define: {}", some_of(&added)));
        }
        findings.extend(changes.into_iter().map(|change| about(&after.path, change)));
    }
    findings
}

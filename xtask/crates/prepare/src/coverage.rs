//! Describes a backend that has been built, for coverage and `--affected`.

use std::collections::BTreeSet;
use std::path::Path;

use xtask_audit::{Binary, is_archive};
use xtask_base::{Area, Result};
use xtask_coverage::Build;
use xtask_model::{Backend, Facts};

use crate::cmake_builder::{add_tree, describe_build};
use crate::locate::Locator;
use crate::package_builder::add_package;

/// `locator` is that of the platform for which it was built.
pub fn describe_for_coverage(locator: &Locator<'_>, backend: &Backend, name: String) -> Result<Build> {
    let (host, source) = (&locator.host, backend.source.value.clone());
    let mut build = Build { name, folder: host.backend_folder(&backend.name), source, ..Build::default() };
    if let Some(model) = describe_build(host, backend) {
        add_tree(&mut build, backend, &model, &host.project.work);
    }
    if backend.packaging.is_some() {
        add_package(&mut build, host);
    }
    let builds = host.project.work.path(Area::Backends);
    // What git's files mean for a build shows in its flags and its generated files.
    let is_ours = |path: &Path| path.parent() == Some(&builds) || path.iter().any(|part| part == ".git");
    let is_built_code = |path: &Path| path.starts_with(&builds) && is_compiled_code(path);
    build.inputs.retain(|path| !is_ours(path) && !is_built_code(path) && !path.is_dir());
    build.find_copies(&host.project.root);

    let mut exports = BTreeSet::new();
    for needed in locator.with_dependencies(&[&backend.name])? {
        let libraries = locator.artifacts(needed).unwrap_or_default().iter().filter(|it| it.kind.is_loadable());
        for binary in libraries.filter_map(|library| Binary::read(&library.path).ok()) {
            if needed == backend.name.as_str() {
                build.imports.extend(binary.unversioned_imports().map(str::to_owned));
            }
            exports.extend(binary.exports);
        }
    }
    build.imports.retain(|symbol| !exports.contains(symbol));
    Ok(build)
}

/// Whether a file is a program, a library or an object, which differs from one variant to the next.
pub fn is_compiled_code(path: &Path) -> bool {
    is_archive(path) || Binary::is_one(path)
}

//! What coverage and `--affected` are told of a Python package, beside its CMake tree.

use std::path::Path;

use xtask_base::files::{self, Walk};
use xtask_coverage::Build;
use xtask_model::tree_in;

use super::state::PackageState;
use super::{installed_folder, other_backends};
use crate::host::Host;

const COMPILER_VARIABLES: [&str; 7] = ["CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS"];

pub fn add_package(build: &mut Build, host: &Host<'_>) {
    let state = PackageState::load(&build.folder);
    build.is_stale |= !state.is_complete;
    build.settings.extend(state.defines);
    build.settings.extend(COMPILER_VARIABLES.map(|name| host.environment.get(name).unwrap_or_default().to_owned()));
    let installed = installed_folder(&build.folder);
    let is_cache = |folder: &Path| folder.ends_with("__pycache__");
    let walk = Walk::new(&installed).follow_links().without_folders(is_cache).files();
    let mut names = Vec::from_iter(walk.filter_map(|it| it.path().strip_prefix(&installed).map(files::path_text).ok()));
    // That folder's name has the version, which may come from git.
    names.retain(|name| !name.contains(".dist-info/"));
    names.sort();
    build.settings.extend(names);
    build.inputs.extend(state.copied.paths().map(Path::to_owned).chain(state.opened.iter().cloned()));

    if state.copied.paths().next().is_some() {
        let root = &host.project.root;
        let top = if build.source.starts_with(root) { root } else { &build.source };
        build.copy = Some((tree_in(&build.folder), top.clone()));
        build.compilers = other_backends::compilers(host);
        build.inputs.extend(build.compilers.iter().cloned());
        build.find_sources_by_notes();
    }
    // The build backend itself has read these, perhaps to ship them.
    build.sources.retain(|path, _| !state.opened.contains(path));
}

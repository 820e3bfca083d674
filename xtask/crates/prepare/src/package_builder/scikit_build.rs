//! scikit-build-core, which builds the sources where they are, in a tree that is kept.

use std::collections::BTreeMap;
use std::path::PathBuf;

use xtask_base::files::{DirEntry, Walk};
use xtask_base::{Environment, shell_line};
use xtask_model::BuildJob;

use crate::cmake_builder::DelegatedTree;

/// What it says when no CMake on PATH is new enough for the package.
pub const CMAKE_TOO_OLD: &str = "Could not find CMake with version";
/// How the names of its own variables begin, and those of its plugins.
const VARIABLES: [&str; 4] = ["SKBUILD_", "SETUPTOOLS_SCM_", "PYTHONPATH", "PYTHONHOME"];
/// These would win over our settings.
const OVERRULED: [&str; 3] = ["SKBUILD_BUILD_DIR", "SKBUILD_CMAKE_BUILD_TYPE", "SKBUILD_INSTALL_STRIP"];

/// Whether a variable can change the wheel other than through CMake. `pyproject.toml` may name any.
pub fn reads_variable(name: &str, pyproject: &str) -> bool {
    let mut words = pyproject.split(|c: char| !c.is_alphanumeric() && c != '_');
    VARIABLES.iter().any(|start| name.starts_with(start)) || words.any(|word| word == name)
}

pub fn config_settings(job: &BuildJob<'_>, tree: &DelegatedTree<'_>) -> BTreeMap<String, String> {
    // It fills in placeholders there.
    let folder = tree.folder().display().to_string().replace('{', "{{").replace('}', "}}");
    let mut settings = BTreeMap::from([
        ("build-dir".to_owned(), folder),
        ("cmake.build-type".to_owned(), job.variant.build_type().to_owned()),
        // `dist` keeps the symbols as it strips.
        ("install.strip".to_owned(), "false".to_owned()),
    ]);
    for (name, value) in tree.suggested.defines.iter().filter_map(|define| define.split_once('=')) {
        let is_build_type = name.split(':').next() == Some("CMAKE_BUILD_TYPE");
        let key = if is_build_type { "cmake.build-type".to_owned() } else { format!("cmake.define.{name}") };
        settings.insert(key, value.to_owned());
    }
    if !job.targets.is_empty() {
        let targets = Vec::from_iter(job.targets.iter().map(|target| target.as_str()));
        settings.insert("build.targets".to_owned(), targets.join(";"));
    }
    settings
}

/// `arguments` are for CMake. As a config setting, they would replace those of `pyproject.toml`.
pub fn set_variables(environment: &mut Environment, arguments: &[String]) {
    let all = format!("{} {}", environment.get("CMAKE_ARGS").unwrap_or_default(), shell_line(arguments));
    environment.variables.insert("CMAKE_ARGS".into(), all.into());
    environment.variables.retain(|name, _| !OVERRULED.iter().any(|overruled| name == overruled));
}

/// What CMake's install step reads outside the tree. Where a script does the installing, that may be any of `sources`.
pub fn installed_from(tree: &DelegatedTree<'_>, sources: &[PathBuf]) -> Vec<PathBuf> {
    let Some(model) = tree.model() else { return Vec::new() };
    let mut read = if model.has_install_script { sources.to_vec() } else { Vec::new() };
    for path in model.installed.iter().filter(|path| !path.starts_with(tree.folder())) {
        read.push(path.clone());
        read.extend(Walk::new(path).entries().flatten().map(DirEntry::into_path));
    }
    read
}

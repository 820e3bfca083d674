//! What Python's side of a repository needs: the SDK's packages, and the flags by which pytest imports what was built.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xtask_base::files;
use xtask_drivers::pytest::PytestConfig;
use xtask_prepare::requirements::normal_name;

use super::package::PythonProject;

/// How pytest has to be run so that it imports the installed packages, and not their sources.
#[derive(Default)]
pub struct Imports {
    pub args: Vec<String>,
    /// For tests that are part of a package, their modules in place of their paths.
    pub modules: Vec<String>,
}

/// The folders from which a package's sources could be imported as they are, without their libraries.
fn import_roots(root: &Path, package: &PythonProject) -> Vec<PathBuf> {
    let folder = root.join(&package.folder);
    let has_module = |place: &PathBuf| {
        let mut entries = files::entries(place);
        entries.any(|path| path.join("__init__.py").is_file() && !is_test_folder(&path))
    };
    [folder.join("src"), folder.join("python"), folder].into_iter().filter(has_module).collect()
}

pub fn is_test_folder(folder: &Path) -> bool {
    folder.ends_with("tests") || folder.ends_with("test")
}

/// `paths` are a group's, seen from the root.
pub fn imports(root: &Path, paths: &[PathBuf], config: &PytestConfig, packages: &[PythonProject]) -> Imports {
    let roots = Vec::from_iter(packages.iter().flat_map(|package| import_roots(root, package)));
    let mut imports = Imports::default();
    if config.python_path.iter().any(|folder| roots.contains(folder)) {
        let kept = config.python_path.iter().filter(|folder| !roots.contains(folder));
        let kept = Vec::from_iter(kept.map(|it| it.strip_prefix(&config.folder).unwrap_or(it).display().to_string()));
        let kept = Vec::from_iter(kept.iter().map(|folder| if folder.is_empty() { "." } else { folder }));
        imports.args.extend(["-o".to_owned(), format!("pythonpath={}", xtask_base::shell_line(&kept))]);
    }
    // pytest puts the folder above a test's or a conftest's outermost package first on `sys.path`.
    let base_of = |path: &Path| {
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        folder.ancestors().find(|folder| !folder.join("__init__.py").exists()).unwrap_or(folder).to_owned()
    };
    let paths = Vec::from_iter(paths.iter().map(|path| root.join(path)));
    let has_conftest = |folder: &&PathBuf| folder.join("conftest.py").exists();
    let is_exposed = paths
        .iter()
        .any(|path| roots.contains(&base_of(path)) || roots.iter().filter(has_conftest).any(|it| path.starts_with(it)));
    if is_exposed && !config.has_own_import_mode {
        imports.args.push("--import-mode=append".to_owned());
    }
    let module_of = |path: &PathBuf| {
        let base = base_of(path);
        let inner = path.strip_prefix(&base).ok()?;
        let top = base.join(inner.iter().next()?);
        let is_in_package = roots.contains(&base) && top.is_dir() && !is_test_folder(&top);
        is_in_package.then(|| inner.with_extension("").to_string_lossy().replace('/', "."))
    };
    if let Some(modules) = paths.iter().map(module_of).collect() {
        imports.modules = modules;
        imports.args.push("--pyargs".to_owned());
    }
    imports
}

/// The packages that a file imports whatever happens, named as on PyPI if they have their module's name there.
pub fn imported_by(source: &str) -> impl Iterator<Item = String> {
    let modules = source.lines().filter_map(|line| line.strip_prefix("import ").or(line.strip_prefix("from ")));
    modules.filter_map(|module| module.split('.').next()).map(normal_name)
}

/// The arguments of `pip install` for these projects and for their test runners. Each is there once.
pub fn pip_arguments(projects: &[&PythonProject], imported: &HashSet<String>, of_runners: &[String]) -> Vec<String> {
    let built = Vec::from_iter(projects.iter().filter(|it| it.system.is_some()).map(|it| normal_name(&it.name)));
    let mut all: Vec<String> = Vec::new();
    for argument in projects.iter().flat_map(|project| &project.pip) {
        if !all.contains(argument) && !built.contains(&normal_name(argument)) {
            all.push(argument.clone());
        }
    }
    let possible = projects.iter().flat_map(|project| &project.possible_requirements);
    let needed = possible.filter(|it| imported.contains(&normal_name(it)) && !built.contains(&normal_name(it)));
    for requirement in needed.chain(of_runners) {
        if all.iter().all(|known| normal_name(known) != normal_name(requirement) || known.contains(';')) {
            all.push(requirement.clone());
        }
    }
    all
}

//! What a folder's `pyproject.toml` and `setup.py` say about a Python package and its tests, read without running them.

use std::path::{Path, PathBuf};

use xtask_base::{Result, Span, files};
use xtask_model::Node;
use xtask_prepare::BuildSystem;
use xtask_prepare::requirements::{Requirements, normal_name, strings_at};

use super::setup_script;

/// What build backends ask for only as they run. Before Python 3.12, a new venv has a setuptools that needs `wheel`.
const FURTHER_REQUIREMENTS: [(&str, &str); 3] =
    [("setuptools", "wheel"), ("meson-python", "ninja"), ("meson-python", "patchelf")];
/// Build backends that drive a compiler by themselves.
const NATIVE_BACKENDS: [&str; 4] = ["scikit_build_core", "py_build_cmake", "mesonpy", "cmeel"];

/// Paths are seen from the root.
pub struct PythonProject {
    pub name: String,
    pub folder: PathBuf,
    /// None for a file that only lists dependencies or settings.
    pub system: Option<BuildSystem>,
    /// The folder of the CMake project that its build backend runs, if it runs one.
    pub cmake_folder: Option<PathBuf>,
    /// Arguments of `pip install` for all that builds, imports and tests it.
    pub pip: Vec<String>,
    /// What its `setup.py` may require, perhaps only on another platform or for an extra.
    pub possible_requirements: Vec<String>,
}

impl PythonProject {
    pub fn read(root: &Path, folder: &Path) -> Result<PythonProject> {
        let whole = root.join(folder);
        let path = whole.join("pyproject.toml");
        let document = Node::from_toml(&Span::read_or_empty(&path)?)?;
        let setup = files::read_text(&whole.join("setup.py")).unwrap_or_default().to_lowercase();
        let is_package = document.get("build-system").is_some() || setup.contains("setup(");
        let system = is_package.then(|| BuildSystem::read(&whole)).transpose()?;

        let own_name = setup_script::package_name(&setup).map_or_else(|| files::name_of(&whole), str::to_owned);
        let name = strings_at(&document, "project.name").pop().unwrap_or(own_name);
        let mut named = Vec::from_iter(system.iter().flat_map(|system| system.requires.clone()));
        for (tool, further) in FURTHER_REQUIREMENTS {
            if named.iter().any(|requirement| normal_name(requirement) == tool) {
                named.push(further.to_owned());
            }
        }
        let requirements = Requirements::read(&document, &whole, &name);
        named.extend(requirements.named);
        let mut pip = Vec::from_iter(named.into_iter().filter_map(|it| at_its_source(it, &document, folder)));
        pip.extend(requirements.files.iter().map(|file| format!("--requirement={}", folder.join(file).display())));

        let drives_cmake = |system: &BuildSystem| {
            NATIVE_BACKENDS.iter().any(|start| system.backend.starts_with(start))
                || setup.contains("cmake")
                || setup.contains("skbuild")
        };
        let source = strings_at(&document, "tool.scikit-build.cmake.source-dir").pop().unwrap_or_default();
        let cmake_folder = files::resolve(&whole, source).strip_prefix(root).ok().map(Path::to_owned);
        let cmake_folder = if system.as_ref().is_some_and(drives_cmake) { cmake_folder } else { None };
        let possible = setup_script::requirements(&setup).into_iter();
        let possible_requirements = possible.filter_map(|it| at_its_source(it, &document, folder)).collect();
        Ok(PythonProject { name, folder: folder.to_owned(), system, cmake_folder, pip, possible_requirements })
    }
}

/// What uv takes from a folder or from git may be a stranger's package of the same name on the index.
fn at_its_source(requirement: String, document: &Node, folder: &Path) -> Option<String> {
    let sources = document.at("tool.uv.sources").and_then(|it| it.entries().ok()).unwrap_or_default();
    let Some((_, source)) = sources.iter().find(|(name, _)| normal_name(name) == normal_name(&requirement)) else {
        return Some(requirement);
    };
    // A list has one source for each platform.
    let source = source.items().first()?;
    if source.get("index").is_some() {
        return Some(requirement);
    }
    let path = folder.join(strings_at(source, "path").pop()?);
    Some(Path::new(".").join(path).display().to_string())
}

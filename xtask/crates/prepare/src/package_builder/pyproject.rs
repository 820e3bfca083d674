//! What a package's `pyproject.toml` says about how it is built.

use std::path::{Path, PathBuf};

use xtask_base::{Result, Span, files};
use xtask_model::{Backend, MANIFEST_NAME, Node};

const SCIKIT_BUILD_CORE: &str = "scikit_build_core.build";
/// What PEP 517 and 518 assume where a package says nothing.
const DEFAULT_BACKEND: &str = "setuptools.build_meta:__legacy__";
const DEFAULT_REQUIREMENT: &str = "setuptools";

pub struct BuildSystem {
    /// The module, and after a colon the object, that has the hooks.
    pub backend: String,
    backend_path: Vec<String>,
    pub requires: Vec<String>,
    /// The whole file, or nothing.
    pub text: String,
}

impl BuildSystem {
    pub fn of(backend: &Backend) -> Result<BuildSystem> {
        let source = &backend.source;
        if !source.join("pyproject.toml").exists() && !source.join("setup.py").is_file() {
            let error = source.span.error(format!("there is no pyproject.toml or setup.py in {}", source.display()));
            let help = format!("with `install_into`, `source` is a Python package's folder, seen from {MANIFEST_NAME}");
            return Err(error.help(help));
        }
        BuildSystem::read(source)
    }

    pub fn read(folder: &Path) -> Result<BuildSystem> {
        let path = folder.join("pyproject.toml");
        let file = Span::read_or_empty(&path)?;
        let document = Node::from_toml(&file)?;
        let value = |key| document.get("build-system").and_then(|table| table.get(key));
        let strings = |node: &Node| -> Result<Vec<String>> {
            node.items().iter().map(|item| item.string("a string").map(str::to_owned)).collect()
        };
        let backend = value("build-backend").map(|node| node.string("a module's name")).transpose()?;
        Ok(BuildSystem {
            backend: backend.unwrap_or(DEFAULT_BACKEND).to_owned(),
            backend_path: value("backend-path").map(strings).transpose()?.unwrap_or_default(),
            requires: value("requires").map_or(Ok(vec![DEFAULT_REQUIREMENT.to_owned()]), strings)?,
            text: file.text().to_owned(),
        })
    }

    pub fn is_scikit_build_core(&self) -> bool {
        self.backend == SCIKIT_BUILD_CORE
    }

    pub fn is_meson_python(&self) -> bool {
        self.backend == "mesonpy"
    }

    pub fn is_maturin(&self) -> bool {
        self.backend == "maturin"
    }

    /// Whether a plugin takes the package's version from git's tags.
    pub fn has_version_from_git(&self) -> bool {
        let text = self.text.replace('_', "-");
        ["setuptools-scm", "hatch-vcs", "versioneer", "versioningit"].iter().any(|plugin| text.contains(plugin))
    }

    pub fn backend_folders(&self, source: &Path) -> Vec<PathBuf> {
        self.backend_path.iter().map(|folder| files::resolve(source, folder)).collect()
    }
}

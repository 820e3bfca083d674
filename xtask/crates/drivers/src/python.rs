//! What the drivers share whose runners are written in Python: the interpreter, and our files that run inside it.

use std::path::PathBuf;
use std::sync::OnceLock;

use xtask_base::{Area, Result, WorkDir, files};
use xtask_model::{Kind, Placeholder, Setup, Template};

/// A script that starts the runner, and the package that the script imports.
pub struct PythonSide {
    pub area: Area,
    /// Paths and texts. The script is last, so that a killed run leaves no script without its package.
    pub files: &'static [(&'static str, &'static str)],
    pub hash: OnceLock<String>,
}

/// The [`PythonSide`] of these files, which lie beside the caller's.
macro_rules! python_side {
    ($area:expr, $script:literal, $package:literal: $($module:literal)*) => {
        $crate::python::PythonSide {
            area: $area,
            files: &[
                $((concat!($package, "/", $module), include_str!(concat!($package, "/", $module))),)*
                ($script, include_str!($script)),
            ],
            hash: std::sync::OnceLock::new(),
        }
    };
}
pub(crate) use python_side;

impl PythonSide {
    /// The script's folder is named by the contents, so that two releases can share a work folder.
    pub fn script(&self, work: &WorkDir) -> PathBuf {
        let hash = self.hash.get_or_init(|| files::short_hash(String::from_iter(self.files.iter().map(|it| it.1))));
        work.path(self.area).join(hash).join(self.files[self.files.len() - 1].0)
    }

    pub fn install(&self, work: &WorkDir) -> Result<()> {
        let script = self.script(work);
        if !script.is_file() {
            for (path, text) in self.files {
                files::write_if_changed(&script.with_file_name(path), text)?;
            }
        }
        Ok(())
    }
}

/// The test's `python`, else that of the first Python SDK that it uses, else `python3`.
pub fn interpreter(python: Option<&Template>, setup: &Setup<'_>) -> Result<String> {
    if let Some(python) = python {
        let program = python.fill(setup.values)?;
        if !program.contains('/') {
            return Ok(program);
        }
        return Ok(files::path_text(&files::resolve(python.span.folder(), program)));
    }
    match setup.sdks.iter().find(|sdk| sdk.python.is_some() || !sdk.pip.is_empty()) {
        Some(sdk) => setup.values.value(&Placeholder::new(Kind::Python, sdk.name.as_str()), &sdk.name.span),
        None => Ok("python3".to_owned()),
    }
}

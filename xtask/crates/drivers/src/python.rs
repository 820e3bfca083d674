//! The interpreter of a driver whose runner is written in Python.

use xtask_base::{Result, files};
use xtask_model::{Kind, Placeholder, Setup, Template};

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

//! The caller's environment and folder, read once.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::diagnostics::{IoContext, Result};
use crate::files::{is_executable, resolve};

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: BTreeMap<OsString, OsString>,
    /// Where relative paths from the command line and the environment start: `-C`, else the current folder.
    pub cwd: PathBuf,
}

impl Environment {
    pub fn capture(directory: Option<&Path>) -> Result<Environment> {
        let start = directory.unwrap_or(Path::new("."));
        let cwd = start.join(".").canonicalize().cannot("enter the folder", start)?;
        Ok(Environment { variables: std::env::vars_os().collect(), cwd })
    }

    /// All but those that a shell changes without anybody meaning anything by it.
    pub fn steady_variables(&self) -> Vec<(&OsString, &OsString)> {
        const VOLATILE: [&str; 4] = ["_", "PWD", "OLDPWD", "SHLVL"];
        self.variables.iter().filter(|(name, _)| !VOLATILE.iter().any(|it| name == it)).collect()
    }

    /// A variable that is set, even to nothing.
    pub fn raw(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// A variable that is set and not empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.raw(name)?.to_str().filter(|value| !value.is_empty())
    }

    /// A variable that holds a path.
    pub fn get_path(&self, name: &str) -> Option<PathBuf> {
        self.raw(name).filter(|value| !value.is_empty()).map(|value| self.path(value))
    }

    /// The folders of a variable such as PATH.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        self.raw(name).into_iter().flat_map(std::env::split_paths).collect()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).and_then(parse_switch) == Some(true)
    }

    /// A path as the caller gave it, made absolute and with `~` expanded.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path_from(&self.cwd, path)
    }

    pub fn path_from(&self, base: &Path, path: impl AsRef<Path>) -> PathBuf {
        match (path.as_ref().strip_prefix("~"), self.get("HOME")) {
            (Ok(below), Some(home)) => resolve(Path::new(home), below),
            _ => resolve(base, path),
        }
    }

    /// Finds a program as a shell would.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        which(program, self.raw("PATH").unwrap_or_default(), &self.cwd)
    }
}

/// Finds `program` in the folders of `path`, or from `cwd` when it has a slash.
pub fn which(program: &str, path: &OsStr, cwd: &Path) -> Option<PathBuf> {
    if program.contains('/') {
        return Some(resolve(cwd, program)).filter(|file| is_executable(file));
    }
    std::env::split_paths(path).map(|folder| cwd.join(folder).join(program)).find(|file| is_executable(file))
}

/// The path of this program, by which it starts itself again.
pub fn own_program() -> Result<String> {
    Ok(std::env::current_exe().cannot("find", Path::new("this program"))?.display().to_string())
}

pub fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

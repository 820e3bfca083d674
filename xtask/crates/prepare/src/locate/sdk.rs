//! Finds an SDK's folder and its interpreter.

use std::path::{Path, PathBuf};

use xtask_base::{Error, Result, program};
use xtask_model::{Backend, Kind, Placeholder, Sdk};
use xtask_plan::ManifestScope;

use super::Locator;
use super::library_files::SearchEntry;
use super::python::{named_python, python_on_path};

#[derive(Clone, Debug)]
pub enum Presence {
    At(PathBuf),
    /// Each place that was tried, and what was wrong with it.
    Absent(Vec<String>),
}

#[derive(Clone, Debug)]
pub enum Interpreter {
    /// Named by `XTASK_PYTHON_*`, or made by `setup`.
    Own(PathBuf),
    OnPath(PathBuf),
    /// Why there is none.
    Absent(String),
}

pub fn interpreter_variable(sdk: &Sdk) -> String {
    Placeholder::new(Kind::Python, sdk.name.as_str()).variable()
}

/// What would make an absent SDK present.
pub fn remedy(sdk: &Sdk) -> String {
    let name = &sdk.name;
    match (&sdk.env, &sdk.python) {
        _ if !sdk.pip.is_empty() => format!("run `{} setup {name}`", program()),
        (Some(variable), _) => format!("set {variable} to its folder"),
        (None, Some(package)) => format!("install the Python package {package}, or set {}", interpreter_variable(sdk)),
        (None, None) => format!("install it, or correct `search` in [sdk.{name}]"),
    }
}

/// The error for something that is in none of the places where it could be.
pub fn not_found(what: &str, tried: &[String]) -> Error {
    let places: String = tried.iter().map(|place| format!("\n  {place}")).collect();
    Error::missing(format!("{what} was not found{}{places}", if tried.is_empty() { "" } else { "\nlooked at:" }))
}

/// The error for something that one place has more than once.
pub fn several(what: &str, place: &str, hits: &[PathBuf]) -> Error {
    let listed: String = hits.iter().map(|hit| format!("\n  {}", hit.display())).collect();
    Error::missing(format!("{what} was found {} times in {place}{listed}", hits.len()))
}

impl Locator<'_> {
    /// An SDK's folder. When it has none, the error lists every place that was tried.
    pub fn sdk_folder(&self, name: &str) -> Result<PathBuf> {
        let sdk = self.host.sdk(name)?;
        match self.sdk_presence(sdk)? {
            Presence::At(folder) => Ok(folder),
            Presence::Absent(tried) => Err(not_found(&format!("the SDK `{name}`"), &tried).help(remedy(sdk))),
        }
    }

    /// The folders of the SDKs that a backend names, as far as this machine has them.
    pub fn sdk_folders_of(&self, backend: &Backend) -> Vec<PathBuf> {
        let named = backend.mentions.iter().map(|mention| &mention.placeholder).filter(|it| it.kind == Kind::Sdk);
        named.filter_map(|sdk| self.sdk_folder(&sdk.name).ok()).collect()
    }

    /// `%{python.NAME}`.
    pub fn python_of(&self, name: &str) -> Result<PathBuf> {
        let sdk = self.host.sdk(name)?;
        match self.interpreter(sdk)? {
            Interpreter::Own(python) | Interpreter::OnPath(python) => Ok(python),
            Interpreter::Absent(reason) => {
                Err(Error::missing(format!("the SDK `{name}` has no interpreter: {reason}")).help(remedy(sdk)))
            }
        }
    }

    /// The folders of packages that its interpreter has, with those that it borrows from a base.
    pub fn package_folders(&self, name: &str) -> Result<Vec<PathBuf>> {
        Ok(self.find_package(&self.python_of(name)?, "")?.all_sites)
    }

    pub(crate) fn sdk_presence(&self, sdk: &Sdk) -> Result<Presence> {
        self.sdks.get(&sdk.name, || self.look_for_sdk(sdk))
    }

    fn look_for_sdk(&self, sdk: &Sdk) -> Result<Presence> {
        let scope = ManifestScope::new(self, &[]);
        let mut tried = Vec::new();
        if let Some(variable) = &sdk.env {
            if let Some(folder) = self.host.environment.get_path(variable) {
                let Some(flaw) = self.sdk_flaw(sdk, &folder)? else { return Ok(Presence::At(folder)) };
                return Err(Error::missing(format!("{variable} is set to {}, which {flaw}", folder.display()))
                    .help(format!("point it at the SDK `{}`, or unset it", sdk.name)));
            }
            tried.push(format!("${variable}: not set"));
        }
        for template in sdk.search.active(&scope)? {
            let entry = SearchEntry::fill(template, &scope, self.host.environment)?;
            if let Some(folder) = self.choose(sdk, &entry.to_string(), entry.matches()?, &mut tried)? {
                return Ok(Presence::At(folder));
            }
        }
        if sdk.python.is_none() && sdk.pip.is_empty() {
            return Ok(Presence::Absent(tried));
        }
        let (place, candidates) = match (self.interpreter(sdk)?, &sdk.python) {
            (Interpreter::Absent(reason), _) => return Ok(Presence::Absent([tried, vec![reason]].concat())),
            (Interpreter::Own(python) | Interpreter::OnPath(python), Some(package)) => (
                format!("the Python package {package} of {}", python.display()),
                self.find_package(&python, package)?.folders,
            ),
            (Interpreter::Own(python), None) => {
                (python.display().to_string(), vec![self.find_package(&python, "")?.prefix])
            }
            (Interpreter::OnPath(_), None) => (self.venv_folder(sdk).display().to_string(), Vec::new()),
        };
        Ok(self.choose(sdk, &place, candidates, &mut tried)?.map_or(Presence::Absent(tried), Presence::At))
    }

    /// The one candidate that is the SDK, if any.
    fn choose(&self, sdk: &Sdk, place: &str, found: Vec<PathBuf>, tried: &mut Vec<String>) -> Result<Option<PathBuf>> {
        if found.is_empty() {
            tried.push(format!("{place}: not there"));
        }
        let mut hits: Vec<PathBuf> = Vec::new();
        for folder in found {
            match self.sdk_flaw(sdk, &folder)? {
                Some(flaw) => tried.push(format!("{}: {flaw}", folder.display())),
                None if hits.iter().any(|hit| hit.canonicalize().ok() == folder.canonicalize().ok()) => {}
                None => hits.push(folder),
            }
        }
        if hits.len() > 1 {
            let choice = sdk.env.as_ref().map_or(String::new(), |variable| format!("set {variable} to one, or "));
            return Err(several(&format!("the SDK `{}`", sdk.name), place, &hits)
                .help(format!("{choice}narrow `search` or `contains` in [sdk.{}]", sdk.name)));
        }
        Ok(hits.pop())
    }

    /// Why `folder` is not the SDK.
    pub(crate) fn sdk_flaw(&self, sdk: &Sdk, folder: &Path) -> Result<Option<String>> {
        if !folder.is_dir() {
            return Ok(Some(if folder.exists() { "is not a folder" } else { "does not exist" }.to_owned()));
        }
        let wanted = sdk.contains.active(&ManifestScope::new(self, &[]))?;
        Ok(wanted.into_iter().find(|part| !folder.join(part).exists()).map(|part| format!("has no `{part}`")))
    }

    pub(crate) fn interpreter(&self, sdk: &Sdk) -> Result<Interpreter> {
        self.interpreters.get(&sdk.name, || {
            let variable = interpreter_variable(sdk);
            if let Some(given) = self.host.environment.get(&variable) {
                return named_python(given, &variable, self.host.environment).map(Interpreter::Own);
            }
            let receipt = if sdk.pip.is_empty() { None } else { self.receipt(sdk) };
            let Some(receipt) = receipt else { return Ok(self.default_interpreter()) };
            let wanted = self.wanted_receipt(sdk, receipt.base)?;
            // Whoever set the venv up wants its cases run, so neither a skip nor another Python will do.
            if !self.is_venv_current(sdk, &wanted) {
                return Err(self.outdated(sdk));
            }
            Ok(Interpreter::Own(wanted.python()))
        })
    }

    fn outdated(&self, sdk: &Sdk) -> Error {
        let name = &sdk.name;
        let error =
            |why| Error::missing(format!("the SDK `{name}` is out of date: {why}")).at(&name.span).help(remedy(sdk));
        match self.edited_source(sdk) {
            Some(file) => error(format!("{} has changed since pip installed it", file.display()))
                .help(format!("to have every edit built, make the package a backend with `install_into = \"{name}\"`")),
            None => error(format!("{} was made from something else", self.venv_folder(sdk).display())),
        }
    }

    pub(super) fn default_interpreter(&self) -> Interpreter {
        python_on_path(self.host.environment)
            .map_or_else(|| Interpreter::Absent("python3: not on PATH".to_owned()), Interpreter::OnPath)
    }

    /// The SDK's `bin`, then that of an interpreter of its own.
    pub(super) fn program_folders(&self, sdk: &Sdk) -> Result<Vec<PathBuf>> {
        self.program_folders.get(&sdk.name, || {
            let mut folders = vec![self.sdk_folder(&sdk.name)?.join("bin")];
            if let Interpreter::Own(python) = self.interpreter(sdk)? {
                folders.extend(python.parent().map(Path::to_owned));
            }
            folders.retain(|folder| folder.is_dir());
            folders.dedup();
            Ok(folders)
        })
    }
}

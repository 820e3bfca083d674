//! Examines everything that a project can ask for, and builds or installs none of it.

mod platforms;

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use xtask_audit::why_unloadable;
use xtask_base::{Environment, Error, Result, files};
use xtask_model::{Backend, Condition, Facts, Library, Sdk, facts_for};
use xtask_plan::Evaluator;
use xtask_process::Helper;

use crate::cmake_builder::cmake_source;
use crate::host::Host;
use crate::locate::{
    INSTALL_BY_HAND, Interpreter, Locator, Lookup, Presence, Tools, interpreter_variable, no_program, not_found,
    python_on_path, remedy, wheels_folder, with_script,
};
use crate::package_builder::BuildSystem;

const VERSION_TIMEOUT: Duration = Duration::from_secs(30);
const IMPORT_TIMEOUT: Duration = Duration::from_secs(300);
const IMPORT: &str = "import sys; __import__(sys.argv[1])";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    /// Not here. What needs it is skipped, or installs it.
    Missing,
    /// It would make a command fail.
    Broken,
}

#[derive(Debug, Serialize)]
pub struct Checkup {
    pub kind: &'static str,
    pub name: String,
    pub status: Health,
    pub detail: String,
    pub fix: Option<String>,
}

struct Diagnosis(Health, String, Option<String>);

fn fine(detail: impl ToString) -> Diagnosis {
    Diagnosis(Health::Ok, detail.to_string(), None)
}

fn from_error(status: Health, error: Error) -> Diagnosis {
    Diagnosis(status, error.message, (!error.help.is_empty()).then(|| error.help.join("; ")))
}

fn checkup(kind: &'static str, name: &str, finding: Result<Diagnosis>) -> Checkup {
    let Diagnosis(status, detail, fix) = finding.unwrap_or_else(|error| from_error(Health::Broken, error));
    Checkup { kind, name: name.to_owned(), status, detail, fix }
}

/// The compilers, Python, CMake and its build program.
pub fn examine_tools(environment: &Environment, host: Option<&Host<'_>>) -> Vec<Checkup> {
    let builds = host.is_some_and(|host| !host.project.manifest.backends.is_empty());
    let vital = if builds { Health::Broken } else { Health::Missing };
    let version = |program: &Path| {
        let output =
            Helper::new(program, environment, &environment.cwd).args(["--version"]).capture(VERSION_TIMEOUT)?;
        if !output.succeeded() {
            return Err(Error::missing(format!("{} does not run\n{}", program.display(), output.last_words())));
        }
        Ok(fine(format!("{} ({})", program.display(), output.text.lines().next().unwrap_or_default())))
    };
    let compiler = |variable: &str, usual: [&str; 3], lacking| {
        if let Some(given) = environment.get(variable) {
            let program = environment.which(given.split(' ').next().unwrap_or(given));
            return version(&program.ok_or_else(|| no_program(variable, given).help("correct or unset it"))?);
        }
        let fix = format!("install {} or {}, or set {variable}", usual[1], usual[2]);
        match usual.into_iter().find_map(|name| environment.which(name)) {
            Some(program) => version(&program),
            None => Ok(Diagnosis(lacking, "not on PATH".to_owned(), Some(fix))),
        }
    };
    let python = python_on_path(environment);
    let no_python = || Ok(Diagnosis(Health::Missing, "not on PATH".to_owned(), Some("install Python 3".to_owned())));
    let mut checkups = vec![
        checkup("tool", "cc", compiler("CC", ["cc", "gcc", "clang"], vital)),
        checkup("tool", "c++", compiler("CXX", ["c++", "g++", "clang++"], Health::Missing)),
        checkup("tool", "python3", python.as_deref().map_or_else(no_python, version)),
    ];
    let can_install = python.is_some() && !host.is_some_and(|host| host.settings.offline);
    let cmake = match Tools::find(environment, host.map(|host| wheels_folder(&host.project.work)).as_deref()) {
        Ok(Some(tools)) => {
            let name = files::name_of(&tools.builder);
            checkups.push(checkup("tool", &name, version(&tools.builder)));
            version(&tools.cmake)
        }
        Ok(None) => {
            let (status, fix) = if can_install {
                (Health::Missing, "the first build installs cmake and ninja")
            } else {
                (vital, INSTALL_BY_HAND)
            };
            Ok(Diagnosis(status, "cmake, or both ninja and make, are not on PATH".to_owned(), Some(fix.to_owned())))
        }
        Err(error) => Err(error),
    };
    checkups.push(checkup("tool", "cmake", cmake));
    checkups
}

/// Every SDK, backend, library and platform, and the targets and options that require something.
pub fn examine_project(locator: &Locator<'_>) -> Vec<Checkup> {
    let manifest = locator.host.manifest();
    let sdks = manifest.sdks.iter().map(|sdk| checkup("sdk", &sdk.name, examine_sdk(locator, sdk)));
    let backends = manifest.backends.iter().map(|it| checkup("backend", &it.name, examine_backend(locator, it)));
    let libraries = manifest.libraries.iter().map(|it| checkup("library", &it.key, examine_library(locator, it)));
    let targets = manifest.targets.iter().map(|target| ("target", &target.name, &target.requires));
    let options = manifest.options.iter().map(|option| ("option", &option.name, &option.requires));
    let requirements = targets
        .chain(options)
        .filter_map(|(kind, name, requires)| Some(checkup(kind, name, examine_condition(locator, requires.as_ref()?))));
    sdks.chain(backends).chain(libraries).chain(platforms::examine_platforms(locator)).chain(requirements).collect()
}

fn examine_sdk(locator: &Locator<'_>, sdk: &Sdk) -> Result<Diagnosis> {
    let host = &locator.host;
    let folder = match locator.sdk_presence(sdk)? {
        Presence::At(folder) => folder,
        Presence::Absent(tried) => {
            return Ok(from_error(Health::Missing, not_found("it", &tried).help(remedy(sdk))));
        }
    };
    let (folder, interpreter) = (folder.display(), locator.interpreter(sdk)?);
    let Some(package) = &sdk.python else { return Ok(fine(folder)) };
    let has_package = |python| locator.find_package(python, package).map(|found| !found.folders.is_empty());
    let python = match &interpreter {
        Interpreter::Own(python) | Interpreter::OnPath(python) if has_package(python)? => python,
        _ => {
            let fix = format!("set {} to an interpreter that has it", interpreter_variable(sdk));
            let detail = format!("{folder}, but Python has no package {package}");
            return Ok(Diagnosis(Health::Warning, detail, Some(fix)));
        }
    };
    // Frameworks drop files into the current folder as they load.
    host.project.work.create()?;
    let import = with_script(Helper::new(python, host.environment, host.project.work.root()), IMPORT);
    // The package was looked for from the root.
    let search = host.environment.folders("PYTHONPATH").into_iter();
    let search = std::env::join_paths(search.map(|folder| host.project.root.join(folder))).unwrap_or_default();
    let output = import.args([package]).env("PYTHONPATH", search).capture(IMPORT_TIMEOUT)?;
    if output.succeeded() {
        return Ok(fine(format!("{folder} (imports in {})", python.display())));
    }
    let detail = format!("`import {package}` fails in {}\n{}", python.display(), output.last_words());
    Err(Error::missing(detail).help("install what the message names, or reinstall the SDK"))
}

fn examine_backend(locator: &Locator<'_>, backend: &Backend) -> Result<Diagnosis> {
    // A backend may be only for the platform of its targets.
    let mut absence = locator.backend_absence(&backend.name)?;
    for target in locator.host.manifest().targets.iter().filter(|it| it.backend_name() == Some(&backend.name)) {
        if absence.is_some() && facts_for(Some(target), locator).backend_absence(&backend.name)?.is_none() {
            absence = None;
        }
    }
    Ok(match absence {
        Some(reason) => Diagnosis(Health::Missing, reason, None),
        None if backend.packaging.is_some() => {
            fine(format!("{} ({})", backend.source.display(), BuildSystem::of(backend)?.backend))
        }
        None => fine(cmake_source(backend)?.display()),
    })
}

fn examine_library(locator: &Locator<'_>, library: &Library) -> Result<Diagnosis> {
    let (detail, chosen) = match locator.find_library(library)? {
        Lookup::Absent(error) => return Ok(from_error(Health::Missing, error)),
        Lookup::Found(path) => (path.display().to_string(), Some(path)),
        Lookup::Unbuilt(backend) => (format!("built by the backend `{backend}`"), None),
    };
    let copies = locator.shadowed_copies(library, chosen.as_deref())?;
    let listed: String = copies.iter().map(|copy| format!("\nshadows {}", copy.display())).collect();
    let search = locator.host.environment.folders("LD_LIBRARY_PATH");
    // Only a warning: a test's own program or environment may bring what is lacking here.
    if let Some(why) = chosen.and_then(|path| why_unloadable(&path, &search)) {
        return Ok(Diagnosis(Health::Warning, why + &listed, None));
    }
    if copies.is_empty() {
        return Ok(fine(detail));
    }
    let fix = "a process that loads two copies can abort: remove one, or keep them apart";
    Ok(Diagnosis(Health::Warning, detail + &listed, Some(fix.to_owned())))
}

fn examine_condition(locator: &Locator<'_>, condition: &Condition) -> Result<Diagnosis> {
    Ok(match Evaluator::for_some_case(locator, None).truth(condition)? {
        Some(true) => fine(format!("`{condition}` holds")),
        Some(false) => Diagnosis(Health::Missing, locator.explain_unmet(condition), None),
        None => fine(format!("`{condition}` is judged when tests run")),
    })
}

//! Finds out what this machine has, and builds what it lacks.
//!
//! A [`Machine`] does nothing until it is asked, and remembers each answer for the rest of the run.

mod answers;
mod artifacts;
mod build;
mod doctor;
mod exports;
mod library;
mod library_files;
mod memo;
mod process;
mod python;
mod sdk;
pub mod stamps;
mod target_exports;
mod tools;
mod venv;
mod work_log;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

pub use artifacts::Artifact;
pub use build::{BuildOutcome, BuildStatus, drive_cmake};
pub use doctor::{Checkup, Health, examine_tools};
pub use library::Places;
pub use process::Helper;

use self::memo::Memo;
use crate::error::Result;
use crate::load::{Environment, OptionValue, Project, Span};

/// What the command line says about preparing.
#[derive(Clone, Debug)]
pub struct Settings {
    pub options: HashMap<String, OptionValue>,
    pub datasets: PathBuf,
    pub jobs: usize,
    pub release: bool,
    pub offline: bool,
}

pub struct Machine<'p> {
    project: &'p Project,
    environment: &'p Environment,
    settings: Settings,
    programs: Memo<bool>,
    probes: Memo<bool>,
    files: Memo<Span>,
    packages: Memo<python::Package>,
    interpreters: Memo<sdk::Interpreter>,
    sdks: Memo<sdk::Presence>,
    sdk_bins: Memo<Vec<PathBuf>>,
    libraries: Memo<library::Lookup>,
    dependencies: Memo<Vec<&'p str>>,
    availability: Memo<build::Availability>,
    tools: OnceLock<Result<tools::Tools>>,
    /// A backend's outcome is final for the run.
    outcomes: HashMap<&'p str, OnceLock<BuildOutcome>>,
    /// Held throughout [`Machine::build`], so that two callers cannot exceed `-j`.
    building: Mutex<()>,
}

impl<'p> Machine<'p> {
    pub fn new(project: &'p Project, environment: &'p Environment, settings: Settings) -> Machine<'p> {
        let backends = project.manifest.backends.iter();
        Machine {
            project,
            environment,
            settings,
            programs: Memo::new("the program"),
            probes: Memo::new("the probe"),
            files: Memo::new("the file"),
            packages: Memo::new("the Python package"),
            interpreters: Memo::new("the interpreter of"),
            sdks: Memo::new("the SDK"),
            sdk_bins: Memo::new("the programs of"),
            libraries: Memo::new("the library"),
            dependencies: Memo::new("the backend"),
            availability: Memo::new("the backend"),
            tools: OnceLock::new(),
            outcomes: backends.map(|backend| (backend.name.as_str(), OnceLock::new())).collect(),
            building: Mutex::new(()),
        }
    }
}

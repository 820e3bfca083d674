//! Finds SDKs, libraries, tools and what has been built. It may run a probe, but never builds or installs.

mod artifacts;
mod backends;
mod emulator;
mod library;
mod library_files;
mod memo;
mod outcomes;
mod probe;
mod python;
mod released;
mod sdk;
mod slots;
mod tools;
mod venv;

use std::collections::{BTreeMap, HashMap};
use std::env::consts::{ARCH, FAMILY, OS};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use xtask_base::{Environment, Error, Result, Span, files};
use xtask_model::{
    Artifact, ArtifactKind, Atom, BackendScope, BuildStatus, Condition, Facts, Kind, OptionValue, Package, Placeholder,
    Pool, Predicate, Truth, Variant,
};
use xtask_plan::not_about_a_case;

use self::artifacts::{Resolved, unbuilt};
use self::backends::Availability;
pub use self::library::{Lookup, Places};
use self::memo::Memo;
use self::outcomes::Outcomes;
use self::probe::run_probe;
pub use self::python::{answer_in, ask_python, named_python, python_on_path, with_script};
pub use self::sdk::{Interpreter, Presence, interpreter_variable, not_found, remedy};
use self::slots::Cards;
pub use self::tools::{
    COMPLETE, Generator, INSTALL_BY_HAND, PINNED_CMAKE, TooOld, Tools, WHEELS, is_complete, no_program, wheels_folder,
};
pub use self::venv::{LOCAL_SOURCES, LocalSources, RECEIPT, Receipt};
use crate::holds::Holds;
use crate::host::Host;

/// The [`Facts`] of this machine. It looks for nothing until it is asked, and remembers each answer.
///
/// Each file of this folder adds its methods for one kind of thing.
pub struct Locator<'p> {
    pub host: Host<'p>,
    pub(crate) outcomes: Outcomes<'p>,
    pub(crate) holds: Holds,
    packages: Memo<python::Package>,
    programs: Memo<bool>,
    probes: Arc<Memo<bool>>,
    files: Memo<Span>,
    sdks: Memo<Presence>,
    interpreters: Memo<Interpreter>,
    program_folders: Memo<Vec<PathBuf>>,
    libraries: Memo<Lookup>,
    dependencies: Memo<Vec<&'p str>>,
    availability: Memo<Availability>,
    emulator_scripts: Memo<PathBuf>,
    bare_metal: Memo<bool>,
    tools: OnceLock<Tools>,
    slots: HashMap<&'p str, OnceLock<Result<Vec<String>>>>,
    cards: OnceLock<Cards>,
    /// One for each other platform that a target names.
    others: Vec<(&'p str, Locator<'p>)>,
    /// One for each target with a `bundle`, once that is in use.
    releases: HashMap<&'p str, OnceLock<Box<Locator<'p>>>>,
}

/// What `lib(…)` comes to.
pub enum LibraryAnswer {
    Known(bool),
    /// This backend has to be built first.
    Unbuilt(String),
}

impl<'p> Locator<'p> {
    pub fn new(host: Host<'p>) -> Self {
        let mut locator = Locator::for_one_platform(host, Arc::new(Memo::new("the probe")));
        for platform in locator.host.manifest().targets.iter().filter_map(|target| target.platform.as_ref()) {
            if locator.host.settings.variant.platform.as_ref() != Some(platform) && locator.other(platform).is_none() {
                let other = Locator::for_one_platform(locator.host.for_platform(platform), locator.probes.clone());
                locator.others.push((platform, other));
            }
        }
        locator
    }

    /// From now on, each backend that is built for it is added to `holds`.
    pub fn holding(mut self, holds: &Holds) -> Self {
        self.holds = holds.clone();
        for (_, other) in &mut self.others {
            other.holds = holds.clone();
        }
        self
    }

    fn other(&self, platform: &str) -> Option<&Locator<'p>> {
        self.others.iter().find(|(name, _)| *name == platform).map(|(_, other)| other)
    }

    /// The one that knows the builds for a target's `platform`.
    pub fn on(&self, platform: Option<&str>) -> &Locator<'p> {
        platform.and_then(|platform| self.other(platform)).unwrap_or(self)
    }

    fn for_one_platform(host: Host<'p>, probes: Arc<Memo<bool>>) -> Self {
        let released = host.manifest().targets.iter().filter(|target| target.bundle.is_some());
        Locator {
            slots: host.manifest().pools.iter().map(|pool| (pool.name.as_str(), OnceLock::new())).collect(),
            cards: OnceLock::new(),
            others: Vec::new(),
            releases: released.map(|target| (target.name.as_str(), OnceLock::new())).collect(),
            outcomes: Outcomes::new(host.manifest()),
            host,
            packages: Memo::new("the Python package"),
            holds: Holds::default(),
            programs: Memo::new("the program"),
            probes,
            files: Memo::new("the file"),
            sdks: Memo::new("the SDK"),
            interpreters: Memo::new("the interpreter of"),
            program_folders: Memo::new("the programs of"),
            libraries: Memo::new("the library"),
            dependencies: Memo::new("the backend"),
            availability: Memo::new("the backend"),
            emulator_scripts: Memo::new("the launcher of"),
            bare_metal: Memo::new("the system of"),
            tools: OnceLock::new(),
        }
    }

    /// None until they have been installed, on a machine that lacks them.
    pub(crate) fn tools(&self) -> Result<Option<&Tools>> {
        if self.tools.get().is_none()
            && let Some(tools) = Tools::find(self.host.environment, Some(&wheels_folder(&self.host.project.work)))?
        {
            self.tools.get_or_init(|| tools);
        }
        Ok(self.tools.get())
    }

    pub(crate) fn has_library(&self, name: &str, lookup: BackendScope<'_>) -> Result<LibraryAnswer> {
        Ok(match self.host.library(name) {
            Some(library) => match self.find_library(library)? {
                Lookup::Unbuilt(backend) => LibraryAnswer::Unbuilt(backend),
                found => LibraryAnswer::Known(matches!(found, Lookup::Found(_))),
            },
            None => match self.resolve(Kind::Lib, name, lookup)? {
                Resolved::Unbuilt(backend) => LibraryAnswer::Unbuilt(backend.to_owned()),
                resolved => LibraryAnswer::Known(matches!(resolved, Resolved::One(_))),
            },
        })
    }

    /// What would make a false `atom` true, where that is known.
    fn remedy(&self, atom: &Atom) -> Option<String> {
        let (key, value) = atom.key_and_value();
        let value = value.map_or(String::new(), |value| format!("={value}"));
        match atom.predicate {
            Predicate::Option => Some(format!("pass --{key}{value}")),
            Predicate::Env => Some(format!("set {key}{value}")),
            Predicate::Tool => Some(format!("{} is not on PATH", atom.argument)),
            Predicate::Sdk => self.host.sdk(key).ok().map(sdk::remedy),
            Predicate::Lib => match self.find_library(self.host.library(key)?) {
                Ok(Lookup::Absent(mut absent)) => absent.help.pop(),
                _ => None,
            },
            _ => None,
        }
    }

    fn path_value(&self, placeholder: &Placeholder, span: &Span, lookup: BackendScope<'_>) -> Result<PathBuf> {
        let Placeholder { kind, name } = placeholder;
        match (kind, self.host.library(name)) {
            (Kind::Root, _) => Ok(self.host.project.root.clone()),
            (Kind::Here, _) => Ok(span.folder().to_owned()),
            (Kind::Datasets, _) => Ok(self.host.datasets()),
            (Kind::Build, _) => match self.host.settings.bundles.get(name).filter(|bundle| bundle.is_whole) {
                Some(bundle) => Ok(bundle.folder.clone()),
                None => self.host.backend(name).map(|_| self.host.build_dir(name)),
            },
            (Kind::Sdk, _) => self.sdk_folder(name),
            (Kind::Python, _) => self.python_of(name),
            (Kind::Lib, Some(library)) => match self.find_library(library)? {
                Lookup::Found(path) => Ok(path),
                Lookup::Absent(error) => Err(error),
                Lookup::Unbuilt(backend) => Err(unbuilt(name, &backend)),
            },
            (Kind::Lib | Kind::Exe, _) => self.usable_path(self.find_artifact(*kind, name, lookup)?, lookup),
            (Kind::Image, _) => {
                let is_library = matches!(self.resolve(Kind::Exe, name, lookup)?, Resolved::Nothing)
                    && matches!(self.resolve(Kind::Lib, name, lookup)?, Resolved::One(_));
                Ok(self.find_artifact(if is_library { Kind::Lib } else { Kind::Exe }, name, lookup)?.path.clone())
            }
            _ => Err(Error::usage(format!("`{placeholder}` has no value outside a case"))),
        }
    }
}

impl Facts for Locator<'_> {
    fn environment(&self) -> &Environment {
        self.host.environment
    }

    fn option(&self, name: &str) -> &OptionValue {
        static UNSET: OptionValue = OptionValue { text: None, is_on: false, is_given: false, argument: None };
        self.host.settings.options.get(name).unwrap_or(&UNSET)
    }

    fn answer(&self, atom: &Atom, lookup: BackendScope<'_>) -> Result<Truth> {
        let (argument, environment) = (atom.argument.as_str(), self.host.environment);
        Ok(Some(match (atom.predicate, atom.key_and_value()) {
            (Predicate::Option, (name, None)) => self.option(name).is_on,
            (Predicate::Option, (name, value)) => self.option(name).text.as_deref() == value,
            (Predicate::Env, (name, None)) => environment.raw(name).is_some_and(|value| !value.is_empty()),
            (Predicate::Env, (name, Some(value))) => environment.raw(name).is_some_and(|found| found == value),
            (Predicate::Os, _) => argument == OS || argument == FAMILY,
            (Predicate::Arch, _) => argument == self.host.platform().map_or(ARCH, |platform| &platform.arch),
            (Predicate::Tool, _) => self.programs.get(argument, || Ok(self.host.which(argument).is_some()))?,
            (Predicate::Probe, _) => self.probes.get_once(argument, || run_probe(argument, &self.host))?,
            (Predicate::Sdk, _) => matches!(self.sdk_presence(self.host.sdk(argument)?)?, Presence::At(_)),
            (Predicate::Lib, _) => match self.has_library(argument, lookup)? {
                LibraryAnswer::Known(is_there) => is_there,
                LibraryAnswer::Unbuilt(_) => return Ok(None),
            },
            (Predicate::Target | Predicate::Backend | Predicate::Mark | Predicate::Name | Predicate::Param, _) => {
                return Err(not_about_a_case(atom));
            }
        }))
    }

    fn sdk_absence(&self, name: &str) -> Result<Option<String>> {
        let sdk = self.host.sdk(name)?;
        let is_absent = matches!(self.sdk_presence(sdk)?, Presence::Absent(_));
        Ok(is_absent.then(|| format!("the SDK `{name}` was not found: {}", sdk::remedy(sdk))))
    }

    fn backend_absence(&self, backend: &str) -> Result<Option<String>> {
        Ok(match self.availability(self.host.backend(backend)?)? {
            Availability::Absent(reason) => Some(reason),
            Availability::Available | Availability::Undecided => None,
        })
    }

    fn sdk_bin(&self, sdk: &str) -> Result<Vec<PathBuf>> {
        self.program_folders(self.host.sdk(sdk)?)
    }

    fn sdk_python(&self, name: &str) -> Result<Option<PathBuf>> {
        let sdk = self.host.sdk(name)?;
        Ok(match self.interpreter(sdk)? {
            Interpreter::Own(python) => Some(python),
            Interpreter::OnPath(python) if sdk.python.is_some() => Some(python),
            Interpreter::OnPath(_) | Interpreter::Absent(_) => None,
        })
    }

    fn library(&self, name: &str) -> Result<Option<PathBuf>> {
        match self.find_library(self.host.manifest().libraries.find("library", name)?)? {
            Lookup::Found(path) => Ok(Some(path)),
            Lookup::Absent(_) | Lookup::Unbuilt(_) => Ok(None),
        }
    }

    fn artifacts(&self, backend: &str) -> Option<&[Artifact]> {
        let outcome = self.outcomes.get(backend).filter(|outcome| outcome.status != BuildStatus::Skipped)?;
        Some(&outcome.artifacts)
    }

    fn package(&self, backend: &str) -> Option<&Package> {
        self.outcomes.get(backend)?.package.as_ref()
    }

    fn value(&self, placeholder: &Placeholder, span: &Span, lookup: BackendScope<'_>) -> Result<String> {
        let name = &placeholder.name;
        let unset = |fix: String| Error::usage(format!("`{placeholder}` has no value")).help(fix);
        match placeholder.kind {
            Kind::Env => (self.host.environment.raw(name).map(|value| value.to_string_lossy().into_owned()))
                .ok_or_else(|| unset(format!("set {name}, or guard its use with `env({name})`"))),
            Kind::Option => (self.option(name).text.clone())
                .ok_or_else(|| unset(format!("pass --{name}, or give the option a `default`"))),
            _ => Ok(files::path_text(&self.path_value(placeholder, span, lookup)?)),
        }
    }

    fn plugin(&self, backend: &str, chosen: Option<&str>) -> Result<PathBuf> {
        self.plugin_path(backend, chosen)
    }

    fn artifact_variables(&self, lookup: BackendScope<'_>) -> Result<Vec<(String, String)>> {
        let named: Vec<&str> = lookup.own.iter().chain(lookup.named).copied().collect();
        // The first of a name wins, and the target's own backend comes first.
        let backends = named.iter().copied().chain(self.with_dependencies(&named)?);
        let mut variables = Vec::new();
        for artifact in backends.flat_map(|backend| self.outcomes.artifacts(backend)) {
            let variable = Placeholder::new(artifact.kind.placeholder(), &artifact.name).variable();
            variables.push((variable, self.usable_path(artifact, lookup)?.display().to_string()));
        }
        Ok(variables)
    }

    fn bundles(&self) -> Vec<(&str, &Path)> {
        let mut bundles = Vec::new();
        for (name, bundle) in &self.host.settings.bundles {
            match self.package(name) {
                // Its folder also has links to the SDK's libraries, whose loads show nothing.
                Some(_) => {
                    let shipped = bundle.wheel.iter().flat_map(|wheel| &wheel.artifacts);
                    let is_shipped = |artifact: &&Artifact| shipped.clone().any(|it| it.name == artifact.name);
                    let installed = self.outcomes.artifacts(name).iter().filter(is_shipped);
                    bundles.extend(installed.map(|artifact| (name.as_str(), artifact.path.as_path())));
                }
                None => bundles.extend(bundle.subjects.iter().map(|(name, path)| (name.as_str(), path.as_path()))),
            }
        }
        for outcome in self.host.manifest().backends.iter().filter_map(|backend| self.outcomes.get(&backend.name)) {
            bundles.extend(outcome.linked.iter().map(|(name, program)| (name.as_str(), program.as_path())));
        }
        bundles
    }

    fn bundled_library_folders(&self) -> Vec<PathBuf> {
        let mut artifacts = Vec::new();
        let bundles = BTreeMap::from_iter(&self.host.settings.bundles);
        for (name, bundle) in bundles.into_iter().filter(|(_, bundle)| !bundle.is_whole) {
            artifacts.extend(&bundle.artifacts);
            if let Some(package) = self.package(name) {
                let is_installed = |artifact: &&Artifact| artifact.path.starts_with(&package.folder);
                artifacts.extend(self.outcomes.artifacts(name).iter().filter(is_installed));
            }
        }
        // In this order, since several plugins' bundles may have the same library, and the first is the artifact.
        let mut folders = Vec::new();
        for library in artifacts.into_iter().filter(|artifact| artifact.kind != ArtifactKind::Executable) {
            let folder = library.path.parent().unwrap_or(&library.path).to_owned();
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders
    }

    fn ctest(&self, backend: &str) -> Result<(PathBuf, PathBuf, String)> {
        let tools = self.tools()?.ok_or_else(|| Error::missing("ctest is not on PATH").help(INSTALL_BY_HAND))?;
        let tools = tools.for_backend(&self.host.backend_folder(backend), &self.host.project.work);
        let configuration = self.host.settings.variant.build_type().to_owned();
        Ok((tools.program("ctest", self.host.environment)?, self.host.build_dir(backend), configuration))
    }

    fn own_cmake_folder(&self) -> Option<PathBuf> {
        let tools = self.tools.get().filter(|tools| tools.cmake_is_ours)?;
        tools.cmake.parent().map(Path::to_owned)
    }

    fn for_platform(&self, platform: &str) -> Option<&dyn Facts> {
        self.other(platform).map(|other| other as &dyn Facts)
    }

    fn for_release(&self, target: &str) -> Option<&dyn Facts> {
        self.release(target).map(|release| release as &dyn Facts)
    }

    fn variant(&self) -> Variant {
        self.host.settings.variant.clone()
    }

    fn emulator_words(&self) -> Result<Vec<String>> {
        self.launcher_words()
    }

    fn launcher_script(&self) -> Result<Option<String>> {
        self.script_of_launcher()
    }

    fn is_bare_metal(&self, backend: &str) -> Result<bool> {
        self.bare_metal.get(backend, || Ok(self.is_built_for_bare_metal(backend)))
    }

    fn slots(&self, pool: &Pool) -> Result<&[String]> {
        let find = || slots::usable(pool, &self.host, self, &|| self.cards.get_or_init(|| Cards::find(&self.host)));
        self.slots[pool.name.as_str()].get_or_init(find).as_deref().map_err(Error::clone)
    }

    fn device_identity(&self, pool: &Pool, slot: &str) -> Option<String> {
        slots::identity(pool, slot, self.host.environment, &|| self.cards.get_or_init(|| Cards::find(&self.host)))
    }

    fn file(&self, path: &Path) -> Result<Span> {
        self.files.get(&path.to_string_lossy(), || Span::read(path))
    }

    fn explain_unmet(&self, condition: &Condition) -> String {
        let mut remedies = Vec::new();
        for atom in condition.atoms() {
            // An atom that would settle the condition against us by being true is no part of the cure.
            let is_negated = || condition.judge(&mut |other| Ok(std::ptr::eq(atom, other).then_some(true)));
            if atom.predicate != Predicate::Probe
                && matches!(self.answer(atom, BackendScope::default()), Ok(Some(false)))
                && !matches!(is_negated(), Ok(Some(false)))
            {
                remedies.extend(self.remedy(atom).filter(|remedy| !remedies.contains(remedy)));
            }
        }
        let colon = if remedies.is_empty() { "" } else { ": " };
        format!("requires `{condition}`{colon}{}", remedies.join("; "))
    }
}

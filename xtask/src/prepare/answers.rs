//! Answers conditions and fills in placeholders, as far as they are about the machine.

use std::collections::BTreeSet;
use std::env::consts::{ARCH, FAMILY, OS};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Machine;
use super::artifacts::{ArtifactKind, Resolved, unbuilt};
use super::build::Availability;
use super::library::Lookup;
use super::process::Helper;
use super::sdk::{self, Presence};
use crate::error::{Error, Result};
use crate::load::{
    self, Atom, Condition, Environment, Holds, Kind, Library, OptionValue, Placeholder, Predicate, Span, Truth, Values,
};
use crate::plan::{Among, Facts};
use crate::report::console;
use crate::sys::interrupt;

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// Reads the manifest's own tables. It never builds, so that a build can use it.
pub struct Scope<'a, 'p> {
    machine: &'a Machine<'p>,
    among: Among<'a>,
}

impl Holds for Scope<'_, '_> {
    fn holds(&self, condition: &Condition) -> Result<bool> {
        self.machine.judge(condition, self.among)?.ok_or_else(|| {
            let span =
                condition.atoms().into_iter().find(|atom| atom.predicate == Predicate::Lib).map(|atom| &atom.span);
            let error = Error::usage(format!("`{condition}` is needed before the library in it has been built"));
            Error { span: span.cloned(), ..error }
                .help("ask for a library that another backend builds, as `BACKEND:NAME`")
        })
    }
}

impl Values for Scope<'_, '_> {
    fn value(&self, placeholder: &Placeholder, span: &Span) -> Result<String> {
        self.machine.value(placeholder, span, self.among)
    }
}

/// Builds the backends behind a `lib()` when the answer hangs on it.
impl Holds for Machine<'_> {
    fn holds(&self, condition: &Condition) -> Result<bool> {
        let verdict = condition.judge(&mut |atom| {
            while atom.predicate == Predicate::Lib
                && let Err(backend) = self.has_library(&atom.argument, Among::default())?
            {
                self.build_or_fail(&[&backend])?;
            }
            self.answer(atom, Among::default())
        })?;
        Ok(verdict == Some(true))
    }
}

impl<'p> Machine<'p> {
    /// Fails for an option that is given and on, but whose `requires` does not hold.
    pub fn check_options(&self) -> Result<()> {
        for option in self.project.manifest.options.iter() {
            let value = self.option(&option.name);
            let Some(condition) = option.requires.as_ref().filter(|_| value.is_given && value.is_on) else { continue };
            if !self.holds(condition)? {
                let mut error = Error::missing(format!("--{} {}", option.name, self.explain_unmet(condition)));
                for atom in condition.atoms().into_iter().filter(|atom| atom.predicate == Predicate::Lib) {
                    if let Some(Ok(Lookup::Absent(absent))) = self.library(&atom.argument).map(|it| self.lookup(it)) {
                        error.message = format!("{}\n{}", error.message, absent.message);
                    }
                }
                return Err(error.at(&option.name.span).help("provide what it needs, or leave the option out"));
            }
        }
        Ok(())
    }

    pub(super) fn judge(&self, condition: &Condition, among: Among<'_>) -> Result<Truth> {
        condition.judge(&mut |atom| self.answer(atom, among))
    }

    pub fn scope<'a>(&'a self, among: Among<'a>) -> Scope<'a, 'p> {
        Scope { machine: self, among }
    }

    /// The `[library]` of this name, as written or as a script's variable spells it.
    pub(super) fn library(&self, name: &str) -> Option<&'p Library> {
        let libraries = &self.project.manifest.libraries;
        libraries.get(name).or_else(|| libraries.iter().find(|library| load::shout(&library.key) == name))
    }

    /// The answer, or the backend that has to be built first.
    fn has_library(&self, name: &str, among: Among<'_>) -> Result<Result<bool, String>> {
        Ok(match self.library(name) {
            Some(library) => match self.lookup(library)? {
                Lookup::Unbuilt(backend) => Err(backend),
                lookup => Ok(matches!(lookup, Lookup::Found(_))),
            },
            None => match self.resolve(Kind::Lib, name, among)? {
                Resolved::Unbuilt(backend) => Err(backend.to_owned()),
                resolved => Ok(matches!(resolved, Resolved::One(_))),
            },
        })
    }

    fn find_program(&self, name: &str) -> Option<PathBuf> {
        load::which(name, self.environment.raw("PATH").unwrap_or_default(), &self.project.root)
    }

    fn probe(&self, atom: &Atom) -> Result<bool> {
        self.probes.get_once(&atom.argument, || {
            let words = load::split_words(&atom.argument)?;
            let Some(program) = words.first().and_then(|name| self.find_program(name)) else { return Ok(false) };
            let helper = Helper::new(&program, self.environment, &self.project.root).args(&words[1..]);
            let Ok(output) = helper.capture(PROBE_TIMEOUT) else { return interrupt::check().map(|()| false) };
            if output.status.is_none() {
                let seconds = PROBE_TIMEOUT.as_secs();
                console::warning(&atom.span.error(format!("this probe took over {seconds} s, and counts as false")));
            }
            Ok(output.succeeded())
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
            Predicate::Sdk => self.sdk(key).ok().map(sdk::remedy),
            Predicate::Lib => match self.lookup(self.library(key)?) {
                Ok(Lookup::Absent(mut absent)) => absent.help.pop(),
                _ => None,
            },
            _ => None,
        }
    }

    fn path_value(&self, Placeholder { kind, name }: &Placeholder, span: &Span, among: Among<'_>) -> Result<PathBuf> {
        match (kind, self.library(name).filter(|_| *kind == Kind::Lib)) {
            (Kind::Root, _) => Ok(self.project.root.clone()),
            (Kind::Here, _) => Ok(span.folder().to_owned()),
            (Kind::Datasets, _) => Ok(self.settings.datasets.clone()),
            (Kind::Build, _) => match self.settings.bundles.get(name).filter(|bundle| bundle.is_whole) {
                Some(bundle) => Ok(bundle.folder.clone()),
                None => self.backend(name).map(|_| self.build_dir(name)),
            },
            (Kind::Sdk, _) => self.sdk_folder(name),
            (Kind::Python, _) => {
                let sdk = self.sdk(name)?;
                self.interpreter(sdk)?.path().map(PathBuf::from).map_err(|reason| {
                    Error::missing(format!("the SDK `{name}` has no interpreter: {reason}")).help(sdk::remedy(sdk))
                })
            }
            (_, Some(library)) => match self.lookup(library)? {
                Lookup::Found(path) => Ok(path),
                Lookup::Absent(error) => Err(error),
                Lookup::Unbuilt(backend) => Err(unbuilt(name, &backend)),
            },
            (Kind::Lib | Kind::Exe, None) => self.artifact_path(*kind, name, among),
            _ => Err(Error::usage(format!("`{}` has no value outside a case", Placeholder::new(*kind, name)))),
        }
    }
}

impl Facts for Machine<'_> {
    fn environment(&self) -> &Environment {
        self.environment
    }

    fn option(&self, name: &str) -> &OptionValue {
        static UNSET: OptionValue = OptionValue { text: None, is_on: false, is_given: false };
        self.settings.options.get(name).unwrap_or(&UNSET)
    }

    fn answer(&self, atom: &Atom, among: Among<'_>) -> Result<Truth> {
        let argument = atom.argument.as_str();
        Ok(Some(match (atom.predicate, atom.key_and_value()) {
            (Predicate::Option, (name, None)) => self.option(name).is_on,
            (Predicate::Option, (name, value)) => self.option(name).text.as_deref() == value,
            (Predicate::Env, (name, None)) => self.environment.raw(name).is_some_and(|value| !value.is_empty()),
            (Predicate::Env, (name, Some(value))) => self.environment.raw(name).is_some_and(|found| found == value),
            (Predicate::Os, _) => argument == OS || argument == FAMILY,
            (Predicate::Arch, _) => argument == self.platform().map_or(ARCH, |platform| &platform.arch),
            (Predicate::Tool, _) => self.programs.get(argument, || Ok(self.find_program(argument).is_some()))?,
            (Predicate::Probe, _) => self.probe(atom)?,
            (Predicate::Sdk, _) => matches!(self.presence(self.sdk(argument)?)?, Presence::At(_)),
            (Predicate::Lib, _) => return Ok(self.has_library(argument, among)?.ok()),
            (Predicate::Target | Predicate::Backend | Predicate::Mark | Predicate::Name | Predicate::Param, _) => {
                return Err(atom.span.error("this condition is about a case, and no case is involved here"));
            }
        }))
    }

    fn sdk_absence(&self, name: &str) -> Result<Option<String>> {
        let sdk = self.sdk(name)?;
        let is_absent = matches!(self.presence(sdk)?, Presence::Absent(_));
        Ok(is_absent.then(|| format!("the SDK `{name}` was not found: {}", sdk::remedy(sdk))))
    }

    fn backend_absence(&self, backend: &str) -> Result<Option<String>> {
        Ok(match self.availability(self.backend(backend)?)? {
            Availability::Absent(reason) => Some(reason),
            Availability::Available | Availability::Undecided => None,
        })
    }

    fn sdk_bin(&self, sdk: &str) -> Result<Vec<PathBuf>> {
        self.sdk_programs(self.sdk(sdk)?)
    }

    fn value(&self, placeholder: &Placeholder, span: &Span, among: Among<'_>) -> Result<String> {
        let name = &placeholder.name;
        let unset = |fix: String| Error::usage(format!("`{placeholder}` has no value")).help(fix);
        match placeholder.kind {
            Kind::Env => (self.environment.raw(name).map(|value| value.to_string_lossy().into_owned()))
                .ok_or_else(|| unset(format!("set {name}, or guard its use with `env({name})`"))),
            Kind::Option => (self.option(name).text.clone())
                .ok_or_else(|| unset(format!("pass --{name}, or give the option a `default`"))),
            _ => Ok(self.path_value(placeholder, span, among)?.display().to_string()),
        }
    }

    fn plugin(&self, backend: &str, chosen: Option<&str>) -> Result<PathBuf> {
        self.plugin_path(backend, chosen)
    }

    fn artifact_variables(&self, among: Among<'_>) -> Result<Vec<(String, String)>> {
        let named: Vec<&str> = among.own.iter().chain(among.named).copied().collect();
        // The first of a name wins, and the target's own backend comes first.
        let backends = named.iter().copied().chain(self.with_dependencies(&named)?);
        let variables = backends.flat_map(|backend| self.artifacts(backend)).map(|artifact| {
            let kind = if artifact.kind == ArtifactKind::Executable { Kind::Exe } else { Kind::Lib };
            Ok((Placeholder::new(kind, &artifact.name).variable(), self.usable_path(&artifact)?.display().to_string()))
        });
        variables.collect()
    }

    fn bundled_library_folders(&self) -> Vec<PathBuf> {
        let artifacts = self.settings.bundles.values().filter(|bundle| !bundle.is_whole).flat_map(|it| &it.artifacts);
        let libraries = artifacts.filter(|artifact| artifact.kind != ArtifactKind::Executable);
        let folders = BTreeSet::from_iter(libraries.filter_map(|library| library.path.parent()));
        folders.into_iter().map(Path::to_owned).collect()
    }

    fn ctest(&self, backend: &str) -> Result<(PathBuf, PathBuf, String)> {
        Ok((self.tool("ctest")?, self.build_dir(backend), self.settings.variant.build_type().to_owned()))
    }

    fn own_cmake_folder(&self) -> Option<PathBuf> {
        let tools = self.tools.get()?.as_ref().ok().filter(|tools| tools.cmake_is_ours)?;
        tools.cmake.parent().map(Path::to_owned)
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
                && matches!(self.answer(atom, Among::default()), Ok(Some(false)))
                && !matches!(is_negated(), Ok(Some(false)))
            {
                remedies.extend(self.remedy(atom).filter(|remedy| !remedies.contains(remedy)));
            }
        }
        let colon = if remedies.is_empty() { "" } else { ": " };
        format!("requires `{condition}`{colon}{}", remedies.join("; "))
    }
}

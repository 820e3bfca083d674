//! What has been built and found, as the environment of a command that is no case.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::artifacts::ArtifactKind;
use super::library::Lookup;
use super::sdk::{Interpreter, Presence};
use super::target_exports::TargetScope;
use super::{BuildStatus, Machine};
use crate::error::{Error, Result};
use crate::files;
use crate::load::{Kind, Placeholder, Sdk, Target};
use crate::plan::Among;
use crate::report::console;
use crate::tosa::BASE_VARIABLE;

const LOADER_PATH: &str = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

#[derive(Default)]
struct Exports {
    variables: BTreeMap<String, String>,
    programs: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
}

impl Exports {
    fn set(&mut self, variable: impl Into<String>, path: &Path) {
        self.variables.insert(variable.into(), path.display().to_string());
    }

    fn offer(&mut self, kind: Kind, name: &str, path: &Path) {
        self.set(Placeholder::new(kind, name).variable(), path);
    }
}

impl<'p> Machine<'p> {
    /// The variables to lay over the caller's. Every backend must have been built or skipped.
    pub fn exports(&self, target: Option<&'p Target>) -> Result<BTreeMap<String, String>> {
        let own = target.and_then(|target| target.backend.as_ref()).map(|backend| backend.as_str());
        let mut backends: Vec<&str> = self.project.manifest.backends.iter().map(|it| it.name.as_str()).collect();
        backends.sort_by_key(|backend| Some(*backend) != own);
        let among = Among { own, named: &backends };

        let mut exports = Exports::default();
        self.export_basics(&mut exports)?;
        self.export_backends(among, &mut exports);
        self.export_libraries(&mut exports)?;
        self.sdks_for(target).into_iter().try_for_each(|sdk| self.export_sdk(sdk, &mut exports))?;
        let Exports { mut variables, programs, libraries } = exports;
        if let Some(target) = target {
            variables.extend(TargetScope { machine: self, target, among }.exports()?);
        }
        self.put_first("PATH", &programs, &mut variables);
        self.put_first(LOADER_PATH, &libraries, &mut variables);
        Ok(variables)
    }

    fn export_basics(&self, exports: &mut Exports) -> Result<()> {
        exports.offer(Kind::Root, "", &self.project.root);
        exports.offer(Kind::Datasets, "", &self.settings.datasets);
        for (name, value) in &self.settings.options {
            let variable = Placeholder::new(Kind::Option, name).variable();
            exports.variables.extend(value.text.clone().map(|text| (variable, text)));
        }
        let base = self.environment.get_path(BASE_VARIABLE).unwrap_or_else(|| self.project.out_dir.join("collate"));
        self.project.create_out_dir()?;
        files::create_dir(&base)?;
        exports.set(BASE_VARIABLE, &base);
        Ok(())
    }

    fn export_backends(&self, among: Among<'_>, exports: &mut Exports) {
        let outcomes = among.named.iter().filter_map(|backend| self.outcome(backend));
        for outcome in outcomes.filter(|outcome| outcome.status != BuildStatus::Skipped) {
            exports.offer(Kind::Build, &outcome.name, &self.build_dir(&outcome.name));
            for artifact in &outcome.artifacts {
                let kind = if artifact.kind == ArtifactKind::Executable { Kind::Exe } else { Kind::Lib };
                exports.offer(kind, &format!("{}:{}", outcome.name, artifact.name), &artifact.path);
                // A name that several backends build means none of them, unless one is the target's own.
                if let Ok(path) = self.artifact_path(kind, &artifact.name, among) {
                    exports.offer(kind, &artifact.name, &path);
                }
                if artifact.kind.is_loadable() {
                    exports.libraries.extend(artifact.path.parent().map(Path::to_owned));
                }
            }
        }
    }

    /// Their folders stay off the loader's path, where a package's own copies would hide the system's libraries.
    fn export_libraries(&self, exports: &mut Exports) -> Result<()> {
        for library in self.project.manifest.libraries.iter() {
            if let Lookup::Found(path) = self.lookup(library)? {
                exports.offer(Kind::Lib, &library.key, &path);
                library.env.iter().for_each(|variable| exports.set(variable, &path));
            }
        }
        Ok(())
    }

    /// Those of the target and its backend come first, so that a bare `python` is the one that can load its plugin.
    fn sdks_for(&self, target: Option<&'p Target>) -> Vec<&'p Sdk> {
        let manifest = &self.project.manifest;
        let backend = target.and_then(|target| manifest.backends.get(target.backend.as_ref()?));
        let mentions = target.iter().flat_map(|it| &it.mentions).chain(backend.iter().flat_map(|it| &it.mentions));
        let named = mentions.map(|it| &it.placeholder).filter(|it| matches!(it.kind, Kind::Sdk | Kind::Python));
        let named: Vec<&str> = named.map(|placeholder| placeholder.name.as_str()).collect();
        let mut sdks: Vec<&Sdk> = manifest.sdks.iter().collect();
        sdks.sort_by_key(|sdk| !named.contains(&sdk.name.as_str()));
        sdks
    }

    fn export_sdk(&self, sdk: &Sdk, exports: &mut Exports) -> Result<()> {
        let Presence::At(folder) = self.presence(sdk)? else { return Ok(()) };
        exports.offer(Kind::Sdk, &sdk.name, &folder);
        sdk.env.iter().for_each(|variable| exports.set(variable, &folder));
        match self.interpreter(sdk)? {
            Interpreter::Own(python) => exports.offer(Kind::Python, &sdk.name, &python),
            Interpreter::OnPath(python) if sdk.python.is_some() => exports.offer(Kind::Python, &sdk.name, &python),
            Interpreter::OnPath(_) | Interpreter::Absent(_) => {}
        }
        exports.programs.extend(self.sdk_programs(sdk)?);
        Ok(())
    }

    /// Puts `folders` before what a search path has already. It adds no empty entry, which would mean "here".
    fn put_first(&self, variable: &str, folders: &[PathBuf], variables: &mut BTreeMap<String, String>) {
        let mut entries: Vec<String> = Vec::new();
        for folder in folders.iter().map(|folder| folder.display().to_string()) {
            if folder.contains(':') {
                console::warning(&Error::usage(format!("{folder} has a `:`, so {variable} cannot hold it")));
            } else if !entries.contains(&folder) {
                entries.push(folder);
            }
        }
        if !entries.is_empty() {
            let earlier = variables.remove(variable).or_else(|| self.environment.get(variable).map(str::to_owned));
            entries.extend(earlier.filter(|earlier| !earlier.is_empty()));
            variables.insert(variable.to_owned(), entries.join(":"));
        }
    }
}

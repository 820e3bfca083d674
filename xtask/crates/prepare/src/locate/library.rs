//! Finds the one file of a `[library]`: by its variable, its `search` entries in turn, or its Python package.

use std::path::{Path, PathBuf};

use xtask_base::{Environment, Error, Result};
use xtask_model::{Facts, Kind, Library, Sdk, Template};
use xtask_plan::ManifestScope;

use super::Locator;
use super::library_files::{self, SearchEntry};
use super::python::{Package, ask_python, python_on_path};
use super::sdk::{self, Interpreter};

#[derive(Clone, Debug)]
pub enum Lookup {
    Found(PathBuf),
    /// The error lists every place that was tried.
    Absent(Error),
    /// The next place to look is in this backend's build.
    Unbuilt(String),
}

/// The search for one library, place by place. Each step gives the library if that place has it.
struct Search<'s> {
    name: &'s str,
    work_folder: Option<&'s Path>,
    tried: Vec<String>,
}

impl Search<'_> {
    fn what(&self) -> String {
        format!("the library {}", library_files::file_name(self.name))
    }

    fn in_variable(&mut self, variable: &str, environment: &Environment) -> Result<Option<PathBuf>> {
        let Some(path) = environment.get_path(variable) else { return self.skip(&format!("${variable}"), "not set") };
        let flaw = if path.is_dir() {
            match self.below(&path.display().to_string(), std::slice::from_ref(&path))? {
                Some(found) => return Ok(Some(found)),
                None => format!("has no {}", library_files::file_name(self.name)),
            }
        } else {
            let Some(flaw) = library_files::flaw(&path) else { return Ok(Some(path)) };
            flaw
        };
        Err(Error::missing(format!("{variable} is set to {}, which {flaw}", path.display()))
            .help(format!("point it at {} or its folder, or unset it", self.what())))
    }

    fn in_entry(&mut self, entry: &SearchEntry) -> Result<Option<PathBuf>> {
        self.below(&entry.to_string(), &entry.matches()?)
    }

    fn in_package(&mut self, name: &str, python: &Path, package: &Package) -> Result<Option<PathBuf>> {
        let folders: String = package.folders.iter().map(|folder| format!(" ({})", folder.display())).collect();
        self.below(&format!("the Python package {name} of {}{folders}", python.display()), &package.folders)
    }

    fn below(&mut self, place: &str, starts: &[PathBuf]) -> Result<Option<PathBuf>> {
        match &library_files::copies(self.name, starts, self.work_folder)?[..] {
            [] => self.skip(place, if starts.is_empty() { "not there" } else { "does not have it" }),
            [hit] => match library_files::flaw(hit) {
                Some(flaw) => Err(Error::missing(format!("{} {flaw}", hit.display()))),
                None => Ok(Some(hit.clone())),
            },
            hits => Err(sdk::several(&self.what(), place, hits).help("remove all but one, or narrow the search")),
        }
    }

    fn skip(&mut self, place: &str, why: &str) -> Result<Option<PathBuf>> {
        self.tried.push(format!("{place}: {why}"));
        Ok(None)
    }

    fn not_found(&self) -> Error {
        sdk::not_found(&self.what(), &self.tried)
    }
}

/// Where to look for a library that no manifest describes.
#[derive(Debug)]
pub struct Places<'a> {
    pub env: Option<&'a str>,
    pub search: &'a [String],
    pub python: Option<&'a str>,
}

impl Places<'_> {
    pub fn are_given(&self) -> bool {
        self.env.is_some() || !self.search.is_empty() || self.python.is_some()
    }

    /// A `project` lends the interpreters of its SDKs.
    pub fn locate(&self, name: &str, environment: &Environment, project: Option<&Locator<'_>>) -> Result<PathBuf> {
        let work_folder = project.map(|project| project.host.project.work.root());
        let mut search = Search { name, work_folder, tried: Vec::new() };
        let mut found = self.env.map_or(Ok(None), |variable| search.in_variable(variable, environment))?;
        for text in self.search {
            if found.is_none() {
                found = search.in_entry(&SearchEntry::new(text, &environment.cwd, environment))?;
            }
        }
        if let (None, Some(package)) = (&found, self.python) {
            found = match (project, python_on_path(environment)) {
                (Some(project), _) => project.search_package(&mut search, package)?,
                (None, Some(python)) => {
                    let answer = ask_python(&python, package, environment, &environment.cwd)?;
                    search.in_package(package, &python, &answer)?
                }
                (None, None) => search.skip("python3", "not on PATH")?,
            };
        }
        found.ok_or_else(|| search.not_found())
    }
}

fn named_by(template: &Template, kind: Kind) -> impl Iterator<Item = &str> {
    template.placeholders().filter(move |found| found.kind == kind).map(|found| found.name.as_str())
}

impl<'p> Locator<'p> {
    pub(crate) fn find_library(&self, library: &Library) -> Result<Lookup> {
        let is_final = |lookup: &Lookup| !matches!(lookup, Lookup::Unbuilt(_));
        self.libraries.get_until_final(&library.key, is_final, || self.look_for_library(library))
    }

    fn start_search<'s>(&'s self, library: &'s Library) -> Search<'s> {
        Search { name: &library.name, work_folder: Some(self.host.project.work.root()), tried: Vec::new() }
    }

    fn look_for_library(&self, library: &Library) -> Result<Lookup> {
        let mut search = self.start_search(library);
        let backends = self.host.manifest().backends_behind(Kind::Lib, &library.key);
        for bundle in backends.into_iter().filter_map(|backend| self.host.settings.bundles.get(backend)) {
            if let Some(path) = search.below("the bundle", std::slice::from_ref(&bundle.folder))? {
                return Ok(Lookup::Found(path));
            }
        }
        if let Some(variable) = &library.env
            && let Some(path) = search.in_variable(variable, self.host.environment)?
        {
            return Ok(Lookup::Found(path));
        }
        // Once a backend has been built without the library, only another of our own builds may supply it.
        let mut built_without = None;
        for template in library.search.active(&ManifestScope::new(self, &[]))? {
            let backends: Vec<&str> = named_by(template, Kind::Build).collect();
            if built_without.is_some() && backends.is_empty() {
                continue;
            }
            if let Some(reason) = self.entry_absence(template)? {
                search.skip(template.span.text().trim_matches(['"', '\'']), &reason)?;
                continue;
            }
            for backend in &backends {
                let Some(outcome) = self.outcomes.get(backend) else {
                    return Ok(Lookup::Unbuilt(backend.to_string()));
                };
                outcome.check()?;
                built_without = Some((*backend, template));
            }
            if let Some(path) = search.in_entry(&self.entry(template)?)? {
                return Ok(Lookup::Found(path));
            }
        }
        if let Some((backend, template)) = built_without {
            return Err(Error::missing(format!("the backend `{backend}` was built without {}", search.what()))
                .at(&template.span)
                .help(format!("looked at {}", search.tried.join("; ")))
                .help("check the backend's `defines` and `cmake_targets`, and the library's `name`"));
        }
        if let Some(package) = &library.python
            && let Some(path) = self.search_package(&mut search, package)?
        {
            return Ok(Lookup::Found(path));
        }
        Ok(Lookup::Absent(search.not_found().help(self.library_remedy(library))))
    }

    fn entry(&self, template: &Template) -> Result<SearchEntry> {
        SearchEntry::fill(template, &ManifestScope::new(self, &[]), self.host.environment)
    }

    /// Why a `search` entry leads nowhere on this machine.
    fn entry_absence(&self, template: &Template) -> Result<Option<String>> {
        let sdks = named_by(template, Kind::Sdk).map(|sdk| self.sdk_absence(sdk));
        let backends = named_by(template, Kind::Build).map(|backend| self.backend_absence(backend));
        sdks.chain(backends).find_map(Result::transpose).transpose()
    }

    fn sdk_with_package(&self, package: &str) -> Option<&'p Sdk> {
        let sdks = &self.host.manifest().sdks;
        let top = package.split('.').next().unwrap_or(package);
        let having = |name: &str| sdks.iter().find(|sdk| sdk.python.as_deref() == Some(name)).or(sdks.get(name));
        having(package).or_else(|| having(top))
    }

    fn search_package(&self, search: &mut Search<'_>, package: &str) -> Result<Option<PathBuf>> {
        let owner = self.sdk_with_package(package);
        match owner.map_or_else(|| Ok(self.default_interpreter()), |sdk| self.interpreter(sdk))? {
            Interpreter::Own(python) | Interpreter::OnPath(python) => {
                search.in_package(package, &python, &self.find_package(&python, package)?)
            }
            Interpreter::Absent(reason) => search.skip(&format!("the Python package {package}"), &reason),
        }
    }

    fn library_remedy(&self, library: &Library) -> String {
        let owner = library.python.as_ref().and_then(|package| self.sdk_with_package(package));
        match (owner.filter(|sdk| matches!(self.sdk_absence(&sdk.name), Ok(Some(_)))), &library.env) {
            (Some(sdk), _) => sdk::remedy(sdk),
            (None, Some(variable)) => format!("build or install it, or set {variable} to its path"),
            (None, None) => format!("build or install it, or add its folder to `search` in [library.{}]", library.key),
        }
    }

    /// The other copies of a library that `chosen` hides. Loading two of them can abort a process.
    pub(crate) fn shadowed_copies(&self, library: &Library, chosen: Option<&Path>) -> Result<Vec<PathBuf>> {
        let mut search = self.start_search(library);
        let mut copies = Vec::new();
        for template in library.search.active(&ManifestScope::new(self, &[]))? {
            if named_by(template, Kind::Build).next().is_none() && self.entry_absence(template)?.is_none() {
                let starts = self.entry(template)?.matches()?;
                copies.extend(library_files::copies(&library.name, &starts, search.work_folder)?);
            }
        }
        if let Some(package) = &library.python {
            copies.extend(self.search_package(&mut search, package)?);
        }
        let chosen = chosen.and_then(|path| path.canonicalize().ok());
        copies.retain(|copy| copy.canonicalize().ok() != chosen);
        Ok(copies)
    }
}

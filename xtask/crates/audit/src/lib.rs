//! Says why a library would not load, without loading it.

mod binary;
mod loader;
mod symbols;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use xtask_base::{Finding, Result};

pub use self::binary::{Binary, version_numbers};
use self::loader::Loaded;
pub use self::symbols::demangle;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Architecture,
    MissingDependency,
    MissingVersion,
    UndefinedSymbol,
    /// An undefined symbol that exists under the other C++ string ABI.
    StringAbi,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub cause: Cause,
    /// The library, version or symbol, as the loader would name it.
    pub name: String,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Debug, Serialize)]
pub struct Audit {
    #[serde(flatten)]
    pub binary: Binary,
    /// Where each needed library is.
    pub resolved: BTreeMap<String, Option<PathBuf>>,
    pub problems: Vec<Problem>,
}

impl Audit {
    /// `hosts` are what the process has loaded before: its program, or a framework's libraries.
    pub fn of(path: &Path, hosts: &[PathBuf], library_path: &[PathBuf]) -> Result<Audit> {
        let binary = Binary::read(path)?;
        let mut loaded = Loaded::new(library_path, Binary::read);
        let mut problems = Vec::new();
        for host in hosts {
            let host = Binary::read(host)?;
            if host.file_format != binary.file_format
                || !binary.architecture.split('+').any(|it| host.architecture.split('+').any(|own| own == it))
            {
                let (ours, theirs) = (&binary.architecture, &host.architecture);
                let summary = format!(
                    "wrong architecture: it is {ours} {}, but {} is {theirs} {}",
                    binary.file_format,
                    host.path.display(),
                    host.file_format
                );
                problems.push(Problem {
                    cause: Cause::Architecture,
                    name: ours.clone(),
                    finding: Finding::new(summary),
                });
            }
            loaded.load(host);
        }
        let own = loaded.load(binary.clone());
        if problems.is_empty() {
            problems.extend(missing_dependencies(&loaded, own).chain(missing_versions(&loaded, own)));
            problems.extend(undefined_symbols(&loaded, own, hosts.is_empty()));
        }
        let place = |name: &String| loaded.by_name.get(name).map(|place| loaded.binaries[*place].path.clone());
        Ok(Audit { resolved: binary.needed.iter().map(|name| (name.clone(), place(name))).collect(), binary, problems })
    }
}

fn missing_dependencies(loaded: &Loaded, own: usize) -> impl Iterator<Item = Problem> {
    let mut seen = HashSet::new();
    loaded.missing.iter().filter(move |missing| missing.needed_by >= own && seen.insert(&missing.name)).map(|missing| {
        let needer = loaded.binaries[missing.needed_by].path.file_name().unwrap_or_default().display();
        let searched: String = missing.searched.iter().map(|folder| format!("{}, ", folder.display())).collect();
        let mut finding = Finding::new(format!("missing dependency: {}, which {needer} needs", missing.name))
            .note(format!("looked in {searched}the system's folders"));
        finding.notes.extend(missing.unfit.clone());
        Problem { cause: Cause::MissingDependency, name: missing.name.clone(), finding }
    })
}

fn missing_versions(loaded: &Loaded, own: usize) -> impl Iterator<Item = Problem> {
    let needs = loaded.binaries[own..].iter().flat_map(|binary| &binary.needed_versions);
    let found = needs.filter_map(|(name, versions)| Some((&loaded.binaries[*loaded.by_name.get(name)?], versions)));
    // The loader only warns about a library that has no versions at all.
    found.filter(|(library, _)| !library.defined_versions.is_empty()).flat_map(|(library, versions)| {
        versions.iter().filter(|version| !library.defined_versions.contains(*version)).map(|version| {
            let finding = Finding::new(format!("missing version: {} has no {version}", library.path.display()));
            Problem {
                cause: Cause::MissingVersion,
                name: version.clone(),
                finding: finding.note("build against the oldest system that must load it"),
            }
        })
    })
}

fn undefined_symbols(loaded: &Loaded, own: usize, lacks_hosts: bool) -> Vec<Problem> {
    const MOST_DIAGNOSED: usize = 50;
    let imports =
        loaded.binaries[own..].iter().flat_map(|importer| importer.imports.iter().map(move |name| (importer, name)));
    let undefined =
        imports.filter(|(importer, name)| !loaded.binaries.iter().any(|binary| binary.provides(name, importer)));
    let problems = undefined.enumerate().filter_map(|(index, (importer, name))| {
        let mut others = loaded.binaries.iter().filter(|_| index < MOST_DIAGNOSED && name.starts_with("_Z"));
        let twin = others.find_map(|binary| Some((binary, symbols::abi_twin(name, binary.exports.iter())?)));
        let mut summary = format!("undefined symbol: {}", demangle(name));
        summary.extend(importer.symbol_versions.get(name).map(|versions| format!(", version {}", versions.join(", "))));
        if !std::ptr::eq(importer, &loaded.binaries[own]) {
            summary += &format!(", which {} needs", importer.path.file_name().unwrap_or_default().display());
        }
        let finding = Finding::new(summary);
        let finding = match twin {
            Some((binary, twin)) => {
                let theirs = u8::from(symbols::has_new_abi(twin));
                let differs = format!(
                    "{} has {}, which differs only in the C++ string ABI",
                    binary.path.display(),
                    demangle(twin)
                );
                finding.note(differs).note(format!("rebuild with -D_GLIBCXX_USE_CXX11_ABI={theirs}"))
            }
            // The missing library most likely has it.
            None if loaded.missing.iter().any(|missing| missing.needed_by >= own) => return None,
            None if lacks_hosts && index == 0 => {
                finding.note("if the program that loads it defines this, name that with --host")
            }
            None => finding,
        };
        Some(Problem {
            cause: if twin.is_some() { Cause::StringAbi } else { Cause::UndefinedSymbol },
            name: name.clone(),
            finding,
        })
    });
    problems.collect()
}

/// Every library that loading `path` would load, as far as that is found. Anything but a binary loads none.
pub fn libraries_loaded_by(path: &Path, library_path: &[PathBuf]) -> Vec<PathBuf> {
    let Ok(binary) = Binary::read_links(path) else { return Vec::new() };
    let mut loaded = Loaded::new(library_path, Binary::read_links);
    loaded.load(binary);
    loaded.binaries.into_iter().skip(1).map(|binary| binary.path).collect()
}

/// The causes of the loader's complaints among `log`. `libraries` are those that the case was given.
pub fn explain_load_failure(
    log: &[String],
    program: &Path,
    libraries: &[PathBuf],
    library_path: &[PathBuf],
) -> Vec<Finding> {
    const SIGNS: [&str; 5] =
        ["undefined symbol", "cannot open shared object", "wrong ELF class", "' not found (required by", "dlopen"];
    const MOST_SHOWN: usize = 3;
    let complaints: Vec<&String> = log.iter().filter(|line| SIGNS.iter().any(|sign| line.contains(sign))).collect();
    if complaints.is_empty() {
        return Vec::new();
    }
    let words = complaints.iter().flat_map(|line| line.split([' ', ':', '\'', '"', '(', ')', '[', ']', ',']));
    let named = words.filter(|word| word.starts_with('/') && word.contains(".so")).map(PathBuf::from);
    let mut candidates: Vec<PathBuf> = libraries.iter().cloned().chain(named).collect();
    let mut seen = HashSet::new();
    candidates.retain(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)));
    let hosts = Vec::from_iter(Binary::read(program).ok().map(|host| host.path));
    let audits = candidates.iter().filter_map(|path| Audit::of(path, &hosts, library_path).ok());
    let findings = audits.flat_map(|audit| {
        let file = audit.binary.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // The real process may have loaded more than we know of, so only what it complained of counts.
        let is_confirmed = |problem: &Problem| {
            let name = if problem.cause == Cause::Architecture { &file } else { &problem.name };
            complaints.iter().any(|line| line.contains(name))
        };
        let confirmed: Vec<Finding> =
            audit.problems.into_iter().filter(is_confirmed).map(|problem| problem.finding).collect();
        confirmed
            .into_iter()
            .map(move |finding| Finding { summary: format!("{file} cannot load: {}", finding.summary), ..finding })
    });
    findings.take(MOST_SHOWN).collect()
}

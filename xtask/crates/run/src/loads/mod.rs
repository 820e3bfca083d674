//! Proof of load: whether a case loaded the libraries that were built or bundled for it, or other copies of them.

mod packages;
mod trace;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use xtask_audit::{Archive, has_code_of, is_archive};
use xtask_base::files::{self, Hashes, Stat};
use xtask_base::{Finding, locked};
use xtask_model::Job;
use xtask_plan::Planner;

pub use self::trace::{ServerTrace, Traced, read_traces, trace_folder, with_tracing};
use crate::changed::FileFinder;

const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

/// What a case's loads come to.
#[derive(Default)]
pub struct Proof {
    /// One for each other copy that took a library's place.
    pub findings: Vec<Finding>,
    /// The backends of the bundles of which a file was loaded or executed.
    pub bundles: Vec<String>,
}

impl Proof {
    /// For a case whose loads cannot be seen, as on a device. A program that has a static library's code needs none.
    pub fn of_programs(job: &Job<'_>, planner: &Planner<'_>) -> Proof {
        let mut proof = Proof::default();
        for (name, subject) in planner.facts.bundles() {
            if job.process.programs.iter().any(|program| program == subject) {
                proof.bundles.push(name.to_owned());
            }
        }
        proof.bundles.sort();
        proof.bundles.dedup();
        proof
    }
}

/// Remembers what it has read, for as long as the run lasts.
#[derive(Default)]
pub struct LoadJudge {
    names: Mutex<HashMap<PathBuf, Vec<OsString>>>,
    hashes: Hashes,
}

impl LoadJudge {
    /// `loaded` are paths as the loader gave them.
    pub fn judge(&self, loaded: &BTreeSet<PathBuf>, job: &Job<'_>, planner: &Planner<'_>) -> Proof {
        let mut used: Vec<PathBuf> = loaded.iter().map(|path| files::resolve(&job.process.cwd, path)).collect();
        let (mut proven, mut strangers) = (Vec::new(), Vec::new());
        for path in used.iter().filter(|path| path.is_file()) {
            let places = job.libraries.iter().filter_map(|it| Some((it, packages::place_of(it, &job.packages)?)));
            let in_place =
                Vec::from_iter(places.filter(|(_, place)| packages::has_place(path, place)).map(|(it, _)| it));
            if let Some(first) = in_place.first() {
                // With the same bytes, another copy may still have other Python files around it.
                match in_place.iter().find(|library| Stat::of(library) == Stat::of(path)) {
                    Some(library) => proven.push(*library),
                    None => strangers.push((path.clone(), *first)),
                }
                continue;
            }
            let mut ours = self.libraries_named_like(path, &job.libraries);
            ours.retain(|library| {
                packages::is_linkable(library) || packages::place_of(library, &job.packages).is_none()
            });
            match ours.iter().find(|library| self.have_same_contents(path, library)) {
                Some(library) => proven.push(*library),
                None => strangers.extend(ours.first().map(|library| (path.clone(), *library))),
            }
        }
        let mut proof = Proof::default();
        for (path, library) in strangers {
            // A script's own tools may need the system's zlib, say, beside the one that the project builds.
            let is_systems = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder));
            if !(is_systems && proven.contains(&library) || is_meant(&path, job, planner)) {
                let summary = format!("it loaded {} in place of {}", path.display(), library.display());
                let note = "remove that copy from where it is looked for, or name it in the case if it is meant";
                proof.findings.push(Finding::new(summary).note(note));
            }
        }
        used.extend(proven.into_iter().cloned());
        // A static program or a script has no loader to tell of it.
        used.extend(job.process.steps.iter().map(|words| PathBuf::from(&words[0])));
        used.extend_from_slice(&job.process.programs);
        for (backend, subject) in planner.facts.bundles() {
            if used.iter().any(|path| path.starts_with(subject)) || has_linked_itself(subject, &used, job, planner) {
                proof.bundles.push(backend.to_owned());
            }
        }
        proof.bundles.sort();
        proof.bundles.dedup();
        proof
    }

    fn libraries_named_like<'l>(&self, path: &Path, libraries: &'l [PathBuf]) -> Vec<&'l PathBuf> {
        let mut names = locked(&self.names);
        let is_alike = |library: &&PathBuf| {
            let known = names.entry((*library).clone()).or_insert_with(|| names_of(library));
            known.iter().any(|name| path.ends_with(name))
        };
        libraries.iter().filter(is_alike).collect()
    }

    fn have_same_contents(&self, one: &Path, other: &Path) -> bool {
        let (Some(first), Some(second)) = (Stat::of(one), Stat::of(other)) else { return false };
        let hash = |path, stat| self.hashes.of(path, stat).ok();
        first == second
            || first.size == second.size && hash(one, first).is_some_and(|it| Some(it) == hash(other, second))
    }
}

/// Whether the case was given this static library, and ran a program of its own making that has the library's code.
fn has_linked_itself(library: &Path, used: &[PathBuf], job: &Job<'_>, planner: &Planner<'_>) -> bool {
    let made = Vec::from_iter(used.iter().filter(|path| path.starts_with(&planner.run_dir)));
    let processes = job.fixtures.iter().map(|fixture| &fixture.process).chain([&job.process]);
    let mut words = processes.flat_map(|process| process.steps.iter().flatten().chain(process.env.values()));
    !made.is_empty()
        && is_archive(library)
        && words.any(|word| word.contains(&*library.to_string_lossy()))
        && Archive::read(library).is_ok_and(|archive| made.iter().any(|program| has_code_of(program, &archive, &[])))
}

/// The names by which a library may be asked for: its own, and those of the links that lead to it, as its SONAME does.
fn names_of(library: &Path) -> Vec<OsString> {
    let mut names = Vec::from_iter(library.file_name().map(ToOwned::to_owned));
    let Ok(real) = library.canonicalize() else { return names };
    names.extend(real.file_name().map(ToOwned::to_owned));
    for path in files::entries(library.parent().unwrap_or(library)) {
        if path.is_symlink() && path.canonicalize().is_ok_and(|it| it == real) {
            names.extend(path.file_name().map(ToOwned::to_owned));
        }
    }
    names
}

/// Whether the case names this file, or has made it itself.
fn is_meant(path: &Path, job: &Job<'_>, planner: &Planner<'_>) -> bool {
    let real = path.canonicalize().unwrap_or_default();
    if real.starts_with(planner.run_dir.canonicalize().unwrap_or_else(|_| planner.run_dir.clone())) {
        return true;
    }
    // A package's C++ tests are linked to its libraries as they were before they were installed.
    let mut trees = job.packages.iter().filter_map(|package| package.tree.as_ref()?.canonicalize().ok());
    if trees.any(|tree| real.starts_with(tree)) {
        return true;
    }
    let mut finder = FileFinder::default();
    let processes = job.fixtures.iter().map(|fixture| &fixture.process).chain([&job.process]);
    let mut named = processes.flat_map(|process| finder.named_by(process, planner).files);
    named.any(|file| file.canonicalize().is_ok_and(|it| it == real))
}

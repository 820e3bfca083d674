//! Explanations for other commands: of a file that `doctor` has found, and of a failed case's log.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use xtask_base::{Finding, files};

use crate::binary::{Binary, Detail};
use crate::loader::Process;
use crate::problems::{Cause, Subject};
use crate::{Audit, search};

/// Says in a sentence why no program of this machine could load `path` as a library, if there is such a reason.
/// Symbols are left out: the program may define them.
pub fn why_unloadable(path: &Path, library_path: &[PathBuf]) -> Option<String> {
    let binary = match Binary::read_with(path, Detail::Links) {
        Ok(binary) => binary,
        Err(error) => return Some(error.message),
    };
    if !cfg!(target_os = "linux") {
        return None;
    }
    if let Some(why) = search::why_no_library(&binary) {
        return Some(format!("{} {why}", path.display()));
    }
    if binary.architecture != std::env::consts::ARCH {
        return Some(format!("{} is for {}, not for this machine", path.display(), binary.architecture));
    }
    let mut process = Process::new(library_path, Detail::Links);
    process.start_any_program(&binary);
    let own = process.load(binary);
    let subject = Subject { process: &process, places: own..process.binaries.len() };
    let problems = [subject.missing_dependencies(), subject.missing_versions(), subject.forbidden_to_dlopen()];
    let first = problems.into_iter().flatten().next()?;
    Some(format!("{} cannot load: {}", path.display(), first.finding.summary))
}

const COMPLAINTS: [&str; 10] = [
    "undefined symbol",
    "cannot open shared object",
    "wrong ELF class",
    "' not found (required by",
    "dlopen",
    "invalid ELF header",
    "ELF file OS ABI invalid",
    "file too short",
    "cannot dynamically load",
    "static TLS block",
];

/// The causes of the loader's complaints among `log`. `libraries` are those that the case was given.
pub fn explain_load_failure(
    log: &[String],
    program: &Path,
    libraries: &[PathBuf],
    library_path: &[PathBuf],
) -> Vec<Finding> {
    const MOST_SHOWN: usize = 3;
    let complaints: Vec<&String> = log.iter().filter(|line| COMPLAINTS.iter().any(|it| line.contains(it))).collect();
    if complaints.is_empty() {
        return Vec::new();
    }
    let is_named = |name: &str| complaints.iter().any(|line| line.contains(name));
    let words = complaints.iter().flat_map(|line| line.split([' ', ':', '\'', '"', '(', ')', '[', ']', ',']));
    let named = words.filter(|word| word.starts_with('/') && word.contains(".so")).map(PathBuf::from);
    let mut candidates: Vec<PathBuf> = libraries.iter().cloned().chain(named).collect();
    let mut seen = HashSet::new();
    candidates.retain(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)));
    let hosts = Vec::from_iter(Binary::read_with(program, Detail::Links).ok().map(|host| host.path));

    let mut findings = Vec::new();
    for path in candidates {
        let file = files::name_of(&path);
        // The real process may have loaded more than we know of, so only what it complained of counts.
        match Audit::of(&path, &hosts, library_path) {
            Ok(audit) => {
                for problem in audit.problems {
                    if is_named(if problem.cause == Cause::Architecture { &file } else { &problem.name }) {
                        let summary = format!("{file} cannot load: {}", problem.finding.summary);
                        findings.push(Finding { summary, ..problem.finding });
                    }
                }
            }
            Err(error) if is_named(&file) => findings.push(Finding::new(error.message)),
            Err(_) => {}
        }
        if findings.len() >= MOST_SHOWN {
            break;
        }
    }
    findings.truncate(MOST_SHOWN);
    findings
}

//! Says why a library would not load, without loading it. The verdict is that of glibc's `dlopen` with `RTLD_NOW`.
//! A static library is read as an [`Archive`] instead.

mod archive;
mod binary;
mod binding;
mod device_drivers;
mod elf;
mod explain;
mod functions;
mod gpu;
mod header;
mod linked;
mod linking;
mod loader;
mod problems;
mod processor;
mod read;
mod search;
mod segments;
mod size;
mod static_tls;
mod symbols;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use xtask_base::{Finding, Result};

pub use self::archive::{Archive, is_archive, without_dates};
use self::binary::Detail;
pub use self::binary::{Binary, version_numbers};
pub use self::device_drivers::is_driver;
pub use self::explain::{explain_load_failure, why_unloadable};
pub use self::functions::Functions;
pub use self::linked::has_code_of;
use self::loader::Process;
pub use self::problems::Cause;
use self::problems::{Problem, Subject};
pub use self::processor::Processor;
pub use self::size::{Memory, Size};
use self::static_tls::Fit;
pub use self::symbols::demangle;

#[derive(Debug, Serialize)]
pub struct Audit {
    #[serde(flatten)]
    pub binary: Binary,
    /// Where each needed library is.
    pub resolved: BTreeMap<String, Option<PathBuf>>,
    pub problems: Vec<Problem>,
    /// What might make the real loader decide otherwise, a sentence each.
    pub unchecked: Vec<String>,
}

impl Audit {
    /// `hosts` are what the process has loaded before: its program, or a framework's libraries.
    /// Without any, a program is audited as it would start.
    pub fn of(path: &Path, hosts: &[PathBuf], library_path: &[PathBuf]) -> Result<Audit> {
        let binary = Binary::read(path)?;
        let hosts: Vec<Binary> = hosts.iter().map(|host| Binary::read(host)).collect::<Result<_>>()?;
        let problems = hosts.iter().filter_map(|host| wrong_architecture(&binary, host)).collect();
        let mut audit = Audit { binary: binary.clone(), resolved: BTreeMap::new(), problems, unchecked: Vec::new() };

        audit.unchecked.extend(binary.unread_gpu_code.map(|why| format!("it may have code for other GPUs: {why}")));

        let knows_hosts = !hosts.is_empty();
        let is_started = !knows_hosts && binary.is_meant_to_start();
        let mut process = Process::new(library_path, Detail::Symbols);
        if !is_started {
            load_hosts(&mut process, hosts, &binary);
        }
        let first_new = process.binaries.len();
        let own = if is_started { process.start(binary) } else { process.load(binary) };
        for name in &audit.binary.needed {
            let place = process.by_name.get(name);
            audit.resolved.insert(name.clone(), place.map(|place| process.binaries[*place].path.clone()));
        }
        if !audit.problems.is_empty() || audit.binary.file_format != "elf" {
            return Ok(audit);
        }

        // A library that a host has loaded already brings nothing with it, and `dlopen` has nothing to refuse.
        let is_new = own == first_new;
        let subject = Subject { process: &process, places: own..if is_new { process.binaries.len() } else { own + 1 } };
        audit.problems.extend(subject.missing_dependencies());
        audit.problems.extend(subject.missing_versions());
        audit.problems.extend(subject.unbound_symbols(knows_hosts));
        if let Some(why) = &audit.binary.linking.damage {
            let finding = Finding::new(format!("damaged: it {why}"))
                .note("link it again; a tool such as strip or patchelf may have broken it");
            audit.problems.insert(0, Problem { cause: Cause::Damaged, name: audit.binary.file_name(), finding });
        }
        if is_new && !is_started {
            audit.check_dlopen(&subject);
        }
        audit.unchecked.extend(process.caveats.iter().cloned());
        for missing in process.missing.iter().filter(|missing| !subject.places.contains(&missing.needed_by)) {
            let (name, host) = (&missing.name, process.binaries[missing.needed_by].file_name());
            audit.unchecked.push(format!("{name}, which {host} needs, is not found, so its symbols are unknown"));
        }
        Ok(audit)
    }

    fn check_dlopen(&mut self, subject: &Subject<'_>) {
        if let Some(why) = search::why_no_library(&self.binary) {
            let finding = Finding::new(format!("not a library: it {why}"));
            self.problems.insert(0, Problem { cause: Cause::NotALibrary, name: self.binary.file_name(), finding });
        }
        self.problems.extend(subject.forbidden_to_dlopen());
        match static_tls::fit(subject) {
            Fit::Yes => {}
            Fit::Unknown(why) => self.unchecked.push(why),
            Fit::No(problem) => self.problems.push(problem),
        }
        for binary in subject.binaries().iter().filter(|binary| binary.executable_stack) {
            let name = binary.file_name();
            self.unchecked.push(format!("{name} has an executable stack, which glibc 2.41 and later refuse to load"));
        }
    }
}

/// The program comes first, in whatever order the hosts were named.
fn load_hosts(process: &mut Process, mut hosts: Vec<Binary>, library: &Binary) {
    if let Some(index) = hosts.iter().position(|host| host.linking.is_program) {
        process.start(hosts.remove(index));
    } else {
        process.start_any_program(library);
    }
    for host in hosts {
        process.load(host);
    }
}

fn wrong_architecture(binary: &Binary, host: &Binary) -> Option<Problem> {
    let (ours, theirs) = (&binary.architecture, &host.architecture);
    let shares_one = ours.split('+').any(|one| theirs.split('+').any(|other| one == other));
    if shares_one && host.file_format == binary.file_format {
        return None;
    }
    let (host_path, our_format, their_format) = (host.path.display(), binary.file_format, host.file_format);
    let summary = format!("wrong architecture: it is {ours} {our_format}, but {host_path} is {theirs} {their_format}");
    Some(Problem { cause: Cause::Architecture, name: ours.clone(), finding: Finding::new(summary) })
}

/// Every library that loading `path` would load, as far as that is found. Anything but a binary loads none.
pub fn libraries_loaded_by(path: &Path, library_path: &[PathBuf]) -> Vec<PathBuf> {
    let Ok(binary) = Binary::read_with(path, Detail::Links) else { return Vec::new() };
    let mut process = Process::new(library_path, Detail::Links);
    if binary.linking.is_program {
        process.start(binary);
    } else {
        process.load(binary);
    }
    process.binaries.into_iter().skip(1).map(|binary| binary.path).collect()
}

//! The parts of an ELF file that the loader acts on.

use std::collections::{BTreeSet, HashMap};

use crate::header::Machine;

/// What decides whether a file loads, beyond what a report shows.
#[derive(Clone, Debug, Default)]
pub struct Linking {
    pub machine: Machine,
    /// Why no process can load it, as the rest of a sentence about the file.
    pub flaw: Option<String>,
    /// The same for a file that is of the right kind, but broken.
    pub damage: Option<String>,
    pub is_program: bool,
    /// `-z nodlopen`
    pub forbids_dlopen: bool,
    /// `-z nodefaultlib`
    pub skips_default_folders: bool,
    /// `--filter`: loaded like needed libraries.
    pub filters: Vec<String>,
    /// `--auxiliary`: loaded if they are found.
    pub auxiliaries: Vec<String>,
    pub needed_versions: Vec<NeededVersion>,
    pub defined_versions: BTreeSet<String>,
    pub imports: Vec<Import>,
    /// Empty unless it defines versions.
    pub definitions: HashMap<String, Vec<Definition>>,
    pub tls: Tls,
}

#[derive(Clone, Debug)]
pub struct NeededVersion {
    pub name: String,
    pub library: String,
    pub is_weak: bool,
}

#[derive(Clone, Debug)]
pub struct Import {
    pub name: String,
    pub version: Option<NeededVersion>,
    pub is_weak: bool,
    /// The loader looks up only what a relocation names.
    pub is_used: bool,
    /// A thread-local variable that is reached by the initial-exec model.
    pub needs_static_tls: bool,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub version: Option<String>,
    /// It has no version, or the library's first. Old importers, which name none, get this one.
    pub is_oldest: bool,
    /// `name@VERSION`, as opposed to the default `name@@VERSION`.
    pub is_hidden: bool,
}

/// A file's thread-local variables.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub size: u64,
    pub alignment: u64,
    /// It reaches some of its own by the initial-exec model.
    pub is_static: bool,
}

//! Loads files on paper, in the order in which glibc's loader would.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use xtask_base::Result;

use crate::binary::{Binary, Detail};
use crate::search::{self, Candidate};

/// Everything that one process would have loaded. A `usize` here is a place in `binaries`.
#[derive(Default)]
pub struct Process {
    /// In the order in which symbols are looked up.
    pub binaries: Vec<Binary>,
    /// By SONAME, and by the names that they were asked for by.
    pub by_name: HashMap<String, usize>,
    pub missing: Vec<Missing>,
    /// Where the real loader may choose otherwise.
    pub caveats: BTreeSet<String>,
    /// How many of the binaries the program started with.
    pub started_with: usize,
    /// For each binary, the one that first needed it.
    parents: Vec<Option<usize>>,
    by_inode: HashMap<(u64, u64), usize>,
    program: Option<usize>,
    library_path: Vec<String>,
    /// What `ldconfig` last saw in the folders of `ld.so.conf`. A library that came later is not found.
    cache: Vec<u8>,
    detail: Detail,
}

pub struct Missing {
    pub name: String,
    pub needed_by: usize,
    /// Why the loader gave up at a file of that name. None if it found none.
    pub obstacle: Option<String>,
    pub notes: Vec<String>,
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Process {
    /// `library_path` is `LD_LIBRARY_PATH`, split at its colons.
    pub fn new(library_path: &[PathBuf], detail: Detail) -> Process {
        let mut folders = Vec::new();
        for entry in library_path {
            folders.extend(entry.to_string_lossy().split(';').map(str::to_owned));
        }
        let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
        Process { library_path: folders, cache, detail, ..Process::default() }
    }

    /// Loads the program of the process, whose RPATH serves every later search.
    pub fn start(&mut self, program: Binary) -> usize {
        self.program = Some(self.binaries.len());
        let place = self.load(program);
        self.started_with = self.binaries.len();
        place
    }

    /// Stands in for an unknown program that loads `library`: whatever it is, it has the C library.
    pub fn start_any_program(&mut self, library: &Binary) {
        let mut program = Binary { file_format: library.file_format, ..Binary::default() };
        program.architecture = library.architecture.clone();
        program.linking.machine = library.linking.machine;
        program.linking.auxiliaries = vec!["libc.so.6".to_owned()];
        self.start(program);
    }

    /// Loads `binary` and all that it needs, breadth first, unless that file is loaded already.
    pub fn load(&mut self, binary: Binary) -> usize {
        let mut next = self.binaries.len();
        let place = self.add(binary, None);
        while let Some(binary) = self.binaries.get(next).filter(|binary| binary.file_format == "elf") {
            let required = [&binary.needed[..], &binary.linking.filters].concat();
            let optional = binary.linking.auxiliaries.clone();
            for name in required {
                if let Err(missing) = self.load_dependency(name, next) {
                    self.missing.push(missing);
                }
            }
            for name in optional {
                let _may_be_absent = self.load_dependency(name, next);
            }
            next += 1;
        }
        place
    }

    fn add(&mut self, binary: Binary, parent: Option<usize>) -> usize {
        let place = self.binaries.len();
        if let Some(inode) = inode(&binary.path) {
            let first = *self.by_inode.entry(inode).or_insert(place);
            if first != place {
                return first;
            }
        }
        if let Some(soname) = &binary.soname {
            self.by_name.entry(soname.clone()).or_insert(place);
        }
        self.binaries.push(binary);
        self.parents.push(parent);
        place
    }

    fn load_dependency(&mut self, name: String, needed_by: usize) -> Result<(), Missing> {
        // The same `$ORIGIN/…` names another file for each library.
        if self.by_name.contains_key(&name) && !name.contains('$') {
            return Ok(());
        }
        let (candidates, mut notes) = self.candidates(&name, needed_by);
        let machine = self.binaries[needed_by].linking.machine;
        for path in candidates {
            match search::examine(&path, machine, self.detail) {
                Candidate::Absent => {}
                Candidate::PassedOver(why) if notes.contains(&why) => {}
                Candidate::PassedOver(why) => notes.push(why),
                Candidate::Fatal(why) => return Err(Missing { name, needed_by, obstacle: Some(why), notes: vec![] }),
                Candidate::Library(library) => {
                    let place = self.add(*library, Some(needed_by));
                    self.by_name.entry(name).or_insert(place);
                    return Ok(());
                }
            }
        }
        Err(Missing { name, needed_by, obstacle: None, notes })
    }

    /// The files to try, and what to say if none will do.
    fn candidates(&mut self, name: &str, needed_by: usize) -> (Vec<PathBuf>, Vec<String>) {
        if name.contains('/') {
            return (self.expand(&[name.to_owned()], needed_by), Vec::new());
        }
        let (binary, folders) = (&self.binaries[needed_by], self.folders(needed_by));
        let skips_defaults = binary.linking.skips_default_folders;
        let mut paths: Vec<PathBuf> = folders.iter().map(|folder| folder.join(name)).collect();
        paths.extend(search::system_candidates(&self.cache, name, &binary.architecture, skips_defaults));

        let searched: String = folders.iter().map(|folder| format!("{}, ", folder.display())).collect();
        let mut notes = vec![format!("looked in {searched}the system's folders")];
        if skips_defaults {
            notes.push(format!("{} is linked with -z nodefaultlib, which rules out /usr/lib", binary.file_name()));
        }
        for caveat in folders.iter().filter_map(|folder| search::processor_caveat(folder, name)) {
            self.caveats.insert(caveat.clone());
            notes.push(caveat);
        }
        (paths, notes)
    }

    /// The folders that come before the system's.
    fn folders(&self, needed_by: usize) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        // An RPATH also serves what its file's dependencies need. A RUNPATH does not, and switches RPATHs off.
        if self.binaries[needed_by].runpath.is_empty() {
            let mut owners: Vec<usize> = std::iter::successors(Some(needed_by), |place| self.parents[*place]).collect();
            if let Some(program) = self.program
                && !owners.contains(&program)
            {
                owners.push(program);
            }
            for owner in owners.into_iter().filter(|owner| self.binaries[*owner].runpath.is_empty()) {
                folders.extend(self.expand(&self.binaries[owner].rpath, owner));
            }
        }
        folders.extend(self.expand(&self.library_path, self.program.unwrap_or(needed_by)));
        folders.extend(self.expand(&self.binaries[needed_by].runpath, needed_by));
        folders
    }

    fn expand(&self, list: &[String], owner: usize) -> Vec<PathBuf> {
        let binary = &self.binaries[owner];
        // The kernel follows a link to a program. A library's origin is the folder that it was found in.
        let real = if self.program == Some(owner) { binary.path.canonicalize().ok() } else { None };
        let folder = real.as_ref().unwrap_or(&binary.path).parent();
        let origin = folder.filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // An empty entry is the current folder, but an empty list is not.
        let entries = if list == [""] { &[] } else { list };
        entries.iter().map(|entry| search::expand(entry, origin, &binary.architecture)).collect()
    }
}

//! Finds a library's dependencies in the order in which glibc's loader would.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use xtask_base::{Result, files};

use crate::binary::Binary;

const DEEPEST_INCLUDE: usize = 8;

type Reader = fn(&Path) -> Result<Binary>;

/// Everything that one process would have loaded.
pub struct Loaded {
    pub binaries: Vec<Binary>,
    /// Places in `binaries`, by the names that they were asked for by.
    pub by_name: HashMap<String, usize>,
    pub missing: Vec<Missing>,
    library_path: Vec<PathBuf>,
    configured: Vec<PathBuf>,
    read: Reader,
}

pub struct Missing {
    pub name: String,
    /// A place in `binaries`.
    pub needed_by: usize,
    pub searched: Vec<PathBuf>,
    /// A file of that name which the loader passes over, and why.
    pub unfit: Option<String>,
}

impl Loaded {
    /// `library_path` is `LD_LIBRARY_PATH`.
    pub fn new(library_path: &[PathBuf], read: Reader) -> Loaded {
        let configured = configured_folders(Path::new("/etc/ld.so.conf"), 0);
        Loaded {
            binaries: Vec::new(),
            by_name: HashMap::new(),
            missing: Vec::new(),
            library_path: library_path.to_owned(),
            configured,
            read,
        }
    }

    /// Loads `binary` and all that it needs, breadth first, and returns its place.
    pub fn load(&mut self, binary: Binary) -> usize {
        let first = self.add(binary);
        // An RPATH, unlike a RUNPATH, also serves what its library's dependencies need.
        let mut inherited: Vec<Vec<PathBuf>> = vec![Vec::new()];
        let mut next = first;
        while let Some(binary) = self.binaries.get(next).filter(|binary| binary.file_format == "elf") {
            let (needed, architecture) = (binary.needed.clone(), binary.architecture.clone());
            let rpath = [expand(&binary.rpath, binary), inherited[next - first].clone()].concat();
            let own = [
                if binary.runpath.is_empty() { &rpath[..] } else { &[] },
                &self.library_path,
                &expand(&binary.runpath, binary),
            ]
            .concat();
            let triple = format!("{architecture}-linux-gnu");
            // The last is where Debian keeps a cross compiler's libraries.
            let system = [
                format!("/lib/{triple}"),
                format!("/usr/lib/{triple}"),
                "/lib64".into(),
                "/usr/lib64".into(),
                "/lib".into(),
                "/usr/lib".into(),
                format!("/usr/{triple}/lib"),
            ];
            let folders: Vec<PathBuf> =
                own.iter().chain(&self.configured).cloned().chain(system.map(PathBuf::from)).collect();
            for name in needed {
                if self.by_name.contains_key(&name) {
                    continue;
                }
                match find(&name, &folders, &architecture, self.read) {
                    Ok(found) => {
                        let place = self.add(found);
                        self.by_name.insert(name, place);
                        inherited.push(rpath.clone());
                    }
                    Err(unfit) => self.missing.push(Missing { name, needed_by: next, searched: own.clone(), unfit }),
                }
            }
            next += 1;
        }
        first
    }

    fn add(&mut self, binary: Binary) -> usize {
        let place = self.binaries.len();
        binary.soname.iter().for_each(|soname| _ = self.by_name.entry(soname.clone()).or_insert(place));
        self.binaries.push(binary);
        place
    }
}

fn expand(folders: &[String], binary: &Binary) -> Vec<PathBuf> {
    let origin = binary.path.parent().unwrap_or(Path::new("/")).to_string_lossy();
    folders
        .iter()
        .map(|folder| files::resolve(Path::new(""), folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)))
        .collect()
}

fn find(name: &str, folders: &[PathBuf], architecture: &str, read: Reader) -> Result<Binary, Option<String>> {
    let candidates: Vec<PathBuf> =
        if name.contains('/') { vec![name.into()] } else { folders.iter().map(|folder| folder.join(name)).collect() };
    let mut unfit = None;
    for path in candidates.iter().filter(|path| path.exists()) {
        match read(path) {
            Ok(binary) if binary.architecture == architecture => return Ok(binary),
            Ok(binary) => drop(unfit.get_or_insert(format!("{} is for {}", path.display(), binary.architecture))),
            Err(error) => drop(unfit.get_or_insert(error.message)),
        }
    }
    Err(unfit)
}

fn configured_folders(file: &Path, depth: usize) -> Vec<PathBuf> {
    let text = std::fs::read_to_string(file).ok().filter(|_| depth < DEEPEST_INCLUDE).unwrap_or_default();
    let lines =
        text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).filter(|line| !line.is_empty());
    let folders = lines.flat_map(|line| match line.strip_prefix("include ") {
        Some(pattern) => {
            let included = files::glob(Path::new("/etc"), pattern.trim(), true, |_| false).unwrap_or_default();
            included.iter().flat_map(|file| configured_folders(file, depth + 1)).collect()
        }
        None => vec![line.into()],
    });
    folders.collect()
}

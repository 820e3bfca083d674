//! The files and folders that a process must find on its device.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use xtask_audit::libraries_loaded_by;
use xtask_base::files::{self, Hashes, Stat, Walk};
use xtask_base::{Error, IoContext, Result, locked};
use xtask_model::{Process, Remote};

use super::working_folder::FolderData;

/// A file of this machine.
#[derive(Clone)]
pub struct Source {
    /// Without links.
    pub real: PathBuf,
    pub stat: Stat,
    /// Its permissions on the device.
    pub mode: u32,
    /// What its content is stored as: its hash, its size and its mode.
    pub name: String,
}

#[derive(Default)]
pub struct Needs {
    /// Those that later cases may use too.
    pub shared: BTreeMap<PathBuf, Source>,
    /// Those in the case's own folders, which it may change.
    pub own: BTreeMap<PathBuf, Source>,
    /// Those of a working folder. They never replace what an earlier case has written.
    pub offered: BTreeMap<PathBuf, Source>,
    pub folders: BTreeSet<PathBuf>,
    pub library_folders: Vec<PathBuf>,
}

/// A file, and the folders in which its libraries are looked for.
type LibrarySearch = (PathBuf, Vec<PathBuf>);

/// Remembers, for a run, what takes reading a file to know.
#[derive(Default)]
pub struct Finder {
    pub hashes: Hashes,
    libraries: Mutex<HashMap<LibrarySearch, Arc<[PathBuf]>>>,
}

fn is_library(path: &Path) -> bool {
    let name = files::name_of(path);
    name.ends_with(".so") || name.contains(".so.")
}

/// The mode of a copy on another machine, whose groups are not ours: it is for everybody to read, or only for its owner.
pub fn mode_of_copy(mode: u32) -> u32 {
    let public = if mode & 0o111 == 0 { 0o644 } else { 0o755 };
    if mode & 0o004 == 0 { public & 0o700 } else { public }
}

impl Finder {
    /// `own` are the case's folders, and `built` the libraries that its programs may be linked to.
    pub fn needs_of(&self, process: &Process, remote: &Remote, own: &[PathBuf], built: &[PathBuf]) -> Result<Needs> {
        let is_ours = |path: &Path| remote.roots.iter().any(|root| path.starts_with(root));
        let mut needs = Needs::default();
        let mut paths = named_files(process, remote, &mut needs.folders)?;
        let mut own_paths = Vec::new();
        for folder in own {
            add_tree(Walk::new(folder), &mut own_paths, &mut needs.folders);
        }
        let given = process.env.get("LD_LIBRARY_PATH").map_or("", String::as_str).split(':').map(Path::new);
        let libraries = paths.iter().filter(|path| is_library(path)).chain(built);
        let mut searched: Vec<PathBuf> =
            given.chain(libraries.filter_map(|it| it.parent())).map(Path::to_owned).collect();
        searched.retain(|folder| folder.is_absolute());
        searched.dedup();
        let loaders = paths.iter().chain(&own_paths).filter(|path| is_library(path) || files::is_executable(path));
        let loaded: Vec<Arc<[PathBuf]>> = loaders.map(|path| self.loaded_by(path, &searched)).collect();
        let loaded = loaded.iter().flat_map(|all| all.iter()).map(|path| files::resolve(Path::new("/"), path));
        // First, so that what a program is linked to is not hidden by another library of its name.
        paths.splice(..0, loaded.filter(|path| is_ours(path)));

        for path in paths.into_iter().chain(own_paths) {
            let Some(folder) = path.parent().map(Path::to_owned) else { continue };
            if is_library(&path) && !needs.library_folders.contains(&folder) {
                needs.library_folders.push(folder.clone());
            }
            needs.folders.insert(folder);
            let all = if own.iter().any(|own| path.starts_with(own)) {
                &mut needs.own
            } else if process.reads_cwd && path.starts_with(&process.cwd) && !files::is_executable(&path) {
                // This machine's copy must not replace what an earlier test has written on the device.
                &mut needs.offered
            } else {
                &mut needs.shared
            };
            if !all.contains_key(&path) {
                all.insert(path.clone(), self.source(&path)?);
            }
        }
        if is_ours(&process.cwd) {
            needs.folders.insert(process.cwd.clone());
        }
        Ok(needs)
    }

    pub fn needs_of_folder(&self, data: &FolderData) -> Result<Needs> {
        let mut needs = Needs { folders: data.folders.clone(), ..Needs::default() };
        for path in &data.files {
            needs.offered.insert(path.clone(), self.source(path)?);
        }
        Ok(needs)
    }

    fn loaded_by(&self, path: &Path, searched: &[PathBuf]) -> Arc<[PathBuf]> {
        let key = (path.to_owned(), searched.to_owned());
        locked(&self.libraries).entry(key).or_insert_with(|| libraries_loaded_by(path, searched).into()).clone()
    }

    fn source(&self, path: &Path) -> Result<Source> {
        let real = path.canonicalize().cannot("read", path)?;
        let stat = Stat::of(path).ok_or_else(|| Error::usage(format!("{} has vanished", path.display())))?;
        let hash = self.hashes.of(path, stat)?;
        let mode = mode_of_copy(real.metadata().cannot("read", path)?.permissions().mode());
        let name = format!("{}-{}-{mode:o}", &hash[..hash.len().min(32)], stat.size);
        Ok(Source { real, stat, mode, name })
    }
}

/// What its words, its variables, its globs and its stage come to.
fn named_files(process: &Process, remote: &Remote, folders: &mut BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let is_git = |folder: &Path| folder.ends_with(".git");
    let below = |top: &Path| Walk::new(top).follow_links().without_folders(is_git).without_generated();
    let mut paths = Vec::new();
    for path in &remote.named {
        match path.metadata() {
            Ok(found) if found.is_file() => paths.push(path.clone()),
            Ok(_) if remote.whole.contains(path) && !files::is_generated_folder(path) => {
                add_tree(below(path), &mut paths, folders);
            }
            Ok(found) => folders.extend(found.is_dir().then(|| path.clone())),
            // It may be a file to write.
            Err(_) => folders.extend(path.parent().filter(|it| it.is_dir()).map(Path::to_owned)),
        }
    }
    for pattern @ (base, glob) in process.inputs.iter().chain(&remote.push) {
        let matches = files::glob_with_hidden(base, glob, |it| is_git(it) || files::is_own_dir(it))?;
        if matches.is_empty() && remote.push.contains(pattern) {
            return Err(Error::usage(format!("`{glob}` of the target's `push` matches no file")));
        }
        for top in matches {
            add_tree(below(&top).without_folders(files::is_own_dir), &mut paths, folders);
        }
    }
    if let Some(stage) = &process.stage {
        add_tree(below(&stage.mirror_of(&stage.folder)), &mut paths, folders);
    }
    Ok(paths)
}

/// A link travels as the file that it leads to.
fn add_tree(walk: Walk<'_>, paths: &mut Vec<PathBuf>, folders: &mut BTreeSet<PathBuf>) {
    for entry in walk.entries().flatten() {
        if entry.file_type().is_dir() {
            folders.insert(entry.into_path());
        } else if entry.path().is_file() {
            paths.push(entry.into_path());
        } else if entry.path().is_dir() && entry.depth() > 0 {
            add_tree(Walk::new(entry.path()).follow_links(), paths, folders);
        }
    }
}

//! A package's sources, without what earlier builds left among them, and a copy of them to build in.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use xtask_base::files::{self, DirEntry, Walk};
use xtask_base::{IoContext, Result};
use xtask_model::MANIFEST_NAME;

use crate::host::Host;

const LEFT_OVER_FOLDERS: [&str; 6] = ["__pycache__", "_skbuild", ".eggs", ".tox", ".nox", "node_modules"];
/// How setuptools' folders in `build` begin. It ships whatever it finds in them.
const SETUPTOOLS_FOLDERS: [&str; 4] = ["lib", "temp", "bdist", "scripts-"];
/// The first day that a zip archive can hold in every time zone.
const LONG_AGO: Duration = Duration::from_secs(315_619_200);

/// The files below `top`, and the links that lead to nothing or back into it. They are sorted.
pub fn list(top: &Path, excluded: &[PathBuf], host: &Host<'_>) -> Vec<PathBuf> {
    let datasets = host.datasets();
    let is_left_out = |entry: &DirEntry| {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
        name == ".git"
            || name == MANIFEST_NAME
            || name.ends_with(".test.toml")
            || path == host.project.work.root()
            || path == datasets
            || excluded.iter().any(|other| other == path)
            || entry.file_type().is_dir() && is_left_over(path)
    };
    let real_top = top.canonicalize().unwrap_or_default();
    let mut found = Vec::new();
    for entry in Walk::new(top).without(is_left_out).files() {
        let path = entry.path();
        // A linked folder from elsewhere is part of the sources too.
        let leads_out = || path.canonicalize().is_ok_and(|it| !it.starts_with(&real_top) && !real_top.starts_with(it));
        if entry.path_is_symlink() && path.is_dir() && leads_out() {
            if !is_left_over(path) && !host.project.work.root().starts_with(path) {
                found.extend(Walk::new(path).follow_links().without(is_left_out).files().map(DirEntry::into_path));
            }
        } else if entry.path_is_symlink() || entry.file_type().is_file() {
            found.push(entry.into_path());
        }
    }
    // The record cannot hold a name that is not UTF-8.
    found.retain(|path| path.to_str().is_some());
    found.sort();
    found
}

fn is_left_over(folder: &Path) -> bool {
    let name = files::name_of(folder);
    let has_setup = |package: &Path| package.join("setup.py").exists() || package.join("pyproject.toml").exists();
    let is_in_build = || folder.parent().is_some_and(|it| it.ends_with("build") && it.parent().is_some_and(has_setup));
    LEFT_OVER_FOLDERS.contains(&&*name)
        || name.ends_with(".egg-info")
        || SETUPTOOLS_FOLDERS.iter().any(|start| name.starts_with(start)) && is_in_build()
        || files::is_generated_folder(folder)
}

/// Makes `copy` anew, from these files below `top`.
pub fn copy(sources: &[PathBuf], top: &Path, copy: &Path) -> Result<()> {
    files::remove(copy)?;
    files::create_dir(copy)?;
    let real_top = top.canonicalize().cannot("read", top)?;
    for source in sources {
        let place = moved(source, top, copy);
        files::create_parent(&place)?;
        if source.is_file() {
            copy_file(source, &place).cannot("copy", source)?;
        } else if let Ok(real) = source.canonicalize() {
            files::symlink(&moved(&real, &real_top, copy), &place).cannot("write", &place)?;
        }
    }
    // For a version that comes from git.
    let (repository, link) = (top.join(".git"), copy.join(".git"));
    if repository.exists() {
        files::symlink(&repository, &link).cannot("write", &link)?;
    }
    Ok(())
}

/// What has changed in a copy.
#[derive(Default)]
pub struct Changes {
    pub paths: Vec<PathBuf>,
    /// Whether one of them has come or gone.
    pub has_new_names: bool,
}

/// Brings an earlier `copy` up to date. Ninja and Cargo go by dates, so an edited file gets the present one.
pub fn update_copy(sources: &[PathBuf], top: &Path, copy: &Path) -> Result<Changes> {
    let (real_top, mut changes) = (top.canonicalize().cannot("read", top)?, Changes::default());
    for path in Vec::from_iter(Walk::new(copy).files().map(DirEntry::into_path)) {
        let is_wanted = sources.binary_search(&moved(&path, copy, top)).is_ok();
        // Cargo writes a lock file where the project has none.
        if !is_wanted && !path.ends_with("Cargo.lock") && !path.ends_with(".git") {
            files::remove(&path)?;
            // Python would import an empty folder.
            for folder in path.ancestors().skip(1).take_while(|folder| *folder != copy) {
                let _ = fs::remove_dir(folder);
            }
            changes.has_new_names = true;
            changes.paths.push(path);
        }
    }
    for source in sources {
        let place = moved(source, top, copy);
        let link = source.canonicalize().ok().filter(|_| !source.is_file()).map(|real| moved(&real, &real_top, copy));
        if place.read_link().ok() == link && (!source.is_file() || has_same_contents(source, &place)) {
            continue;
        }
        changes.has_new_names |= !place.is_file();
        files::remove(&place).and_then(|()| files::create_parent(&place))?;
        match link {
            Some(target) => files::symlink(&target, &place).cannot("write", &place)?,
            None if source.is_file() => drop(fs::copy(source, &place).cannot("copy", source)?),
            None => {}
        }
        changes.paths.push(place);
    }
    Ok(changes)
}

/// Has all of the package built again, but not the crates that it depends on.
pub fn touch_copy(sources: &[PathBuf], top: &Path, copy: &Path) -> Result<()> {
    for place in sources.iter().filter(|source| source.is_file()).map(|source| moved(source, top, copy)) {
        File::open(&place).and_then(|file| file.set_modified(SystemTime::now())).cannot("write", &place)?;
    }
    Ok(())
}

fn has_same_contents(source: &Path, copy: &Path) -> bool {
    files::is_executable(source) == files::is_executable(copy)
        && files::hash_of_regular(copy).is_some_and(|hash| Some(hash) == files::hash_of_regular(source))
}

/// Dates are kept, but for those of libraries and objects: one that was built in place must never look up to date.
fn copy_file(source: &Path, place: &Path) -> std::io::Result<()> {
    fs::copy(source, place)?;
    let is_built = source.extension().is_some_and(|extension| ["so", "o", "a"].iter().any(|it| extension == *it));
    let earliest = SystemTime::UNIX_EPOCH + LONG_AGO;
    let date = if is_built { earliest } else { source.metadata()?.modified()?.max(earliest + Duration::from_secs(60)) };
    File::open(place)?.set_modified(date)
}

/// Where a path of the sources is in their copy, or the other way round.
pub fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or(path.to_owned(), |below| files::resolve(to, below))
}

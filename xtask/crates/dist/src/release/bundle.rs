//! The bundle format: one folder with the files, `manifest.json` and `SHA256SUMS`. Fields are never renamed or dropped.
//!
//! A wheel is a bundle too. Its `manifest.json` is in `.dist-info`, and its `RECORD` stands for `SHA256SUMS`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_audit::Processor;
use xtask_base::files::{self, TempFolder, Walk};
use xtask_base::{Area, Error, Exit, Finding, IoContext, Result, WorkDir};
use xtask_model::{Artifact, Backend};
use xtask_prepare::{Unpacked, Wheel};
use xtask_process::allows_programs;

use super::wheel::format::{self as wheel, RECORD_NAME};
use crate::archive::{self, ArchiveEntry};

pub const FORMAT: u32 = 1;
pub const SUMS_NAME: &str = "SHA256SUMS";
const FOLDER_PREFIX: &str = "xtask-bundle-";
const BUNDLE_MANIFEST: &str = "manifest.json";

/// Paths are from the bundle's folder.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BundleManifest {
    pub format: u32,
    /// The backend's, or that of its one CMake target.
    pub name: String,
    /// Before it was recorded, this was always `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cmake_target: Option<String>,
    /// A wheel's file name, without which pip does not take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wheel: Option<String>,
    pub version: String,
    pub platform: String,
    pub commit: Option<String>,
    pub dirty: bool,
    pub source_date_epoch: u64,
    /// By language.
    pub compilers: BTreeMap<String, String>,
    pub flags: Vec<String>,
    pub sdks: BTreeMap<String, Option<String>>,
    /// The CMake targets that are in the bundle, and the names of those that are not.
    pub artifacts: Vec<Artifact>,
    pub unbundled_artifacts: Vec<String>,
    pub libraries: Vec<BundledLibrary>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub static_libraries: Vec<BundledArchive>,
    pub files: Vec<BundledFile>,
}

impl BundleManifest {
    pub fn backend(&self) -> &str {
        self.backend.as_deref().unwrap_or(&self.name)
    }

    /// The static libraries that it was made for. A plugin's bundle has none.
    pub fn static_products(&self) -> Vec<&BundledArchive> {
        self.static_libraries.iter().filter(|archive| archive.is_product).collect()
    }

    /// The names that the cases' records must have for it to be tested, each with the static library that it stands for.
    pub fn parts_to_test(&self) -> Vec<(String, Option<&BundledArchive>)> {
        match &self.static_products()[..] {
            [] => vec![(self.name.clone(), None)],
            [only] => vec![(self.name.clone(), Some(only))],
            several => {
                several.iter().map(|archive| (format!("{}:{}", self.name, archive.name), Some(*archive))).collect()
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BundledLibrary {
    /// Its CMake target, else its file's name.
    pub name: String,
    pub path: PathBuf,
    pub exports: BTreeSet<String>,
    pub needed: Vec<String>,
    pub soname: Option<String>,
    pub glibc: Option<String>,
    pub glibcxx: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BundledArchive {
    /// Its CMake target, else its file's name.
    pub name: String,
    pub path: PathBuf,
    /// Whether the bundle was made for it, and is tested through it.
    pub is_product: bool,
    /// For a product, the bundle's programs that have its code.
    pub linked_by: Vec<PathBuf>,
    pub architecture: String,
    #[serde(flatten)]
    pub processor: Processor,
    pub exports: BTreeSet<String>,
    pub undefined: BTreeSet<String>,
}

/// A file has a hash, and a link has what it points at.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct BundledFile {
    pub path: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<PathBuf>,
}

/// A line that `sha256sum --check` reads.
pub fn sums_line(sha256: &str, path: &Path) -> String {
    format!("{sha256}  {}\n", path.display())
}

fn list_files(folder: &Path) -> Result<Vec<BundledFile>> {
    let mut listed = Vec::new();
    for entry in Walk::new(folder).entries() {
        let entry = entry?;
        let (whole, kind) = (entry.path(), entry.file_type());
        if !kind.is_dir()
            && let Ok(path) = whole.strip_prefix(folder)
        {
            let link = if kind.is_symlink() { Some(whole.read_link().cannot("read", whole)?) } else { None };
            let sha256 = if kind.is_file() { Some(files::sha256(whole)?.1) } else { None };
            listed.push(BundledFile { path: path.to_owned(), sha256, link });
        }
    }
    Ok(listed)
}

fn sums_of(listed: &[BundledFile]) -> String {
    let others = listed.iter().filter(|file| file.path != Path::new(SUMS_NAME));
    others.filter_map(|file| Some(sums_line(file.sha256.as_ref()?, &file.path))).collect()
}

fn name_is_taken(manifest: &BundleManifest, name: &str) -> Error {
    Error::usage(format!("`{}` ships a file named {name}, which every bundle has already", manifest.name))
        .help("rename it")
}

/// Lists the files of `folder` in the manifest, and writes that into `place`.
pub fn add_manifest(mut manifest: BundleManifest, folder: &Path, place: &Path) -> Result<()> {
    let path = place.join(BUNDLE_MANIFEST);
    if path.exists() {
        return Err(name_is_taken(&manifest, BUNDLE_MANIFEST));
    }
    manifest.files = list_files(folder)?;
    if manifest.wheel.is_some() {
        manifest.files.retain(|file| folder.join(&file.path) != place.join(RECORD_NAME));
    }
    files::write_atomically(&path, serde_json::to_string_pretty(&manifest).cannot("describe", folder)? + "\n")
}

pub fn pack(manifest: BundleManifest, folder: &Path, archive: &Path) -> Result<()> {
    if folder.join(SUMS_NAME).exists() {
        return Err(name_is_taken(&manifest, SUMS_NAME));
    }
    let seconds = manifest.source_date_epoch;
    add_manifest(manifest, folder, folder)?;
    files::write_atomically(&folder.join(SUMS_NAME), sums_of(&list_files(folder)?))?;
    let top = Path::new(folder.file_name().unwrap_or_default());
    let entries = list_files(folder)?.into_iter().map(|file| {
        (top.join(&file.path), file.link.map_or(ArchiveEntry::File(folder.join(&file.path)), ArchiveEntry::Link))
    });
    archive::write(archive, &entries.collect(), seconds)
}

/// An unpacked bundle, in a temporary folder far from any build.
pub struct Bundle {
    pub manifest: BundleManifest,
    pub folder: PathBuf,
    /// What it was unpacked from. Its `.debug` files lie beside that.
    pub archive: PathBuf,
    _temporary: TempFolder,
}

impl Bundle {
    /// Unpacks a bundle and checks every file. Damage is an error with [`Exit::Failed`].
    pub fn open(path: &Path) -> Result<Bundle> {
        Bundle::open_in(path, TempFolder::new_in(&std::env::temp_dir(), FOLDER_PREFIX)?)
    }

    /// The same, in a place where its files can be executed. A temporary folder is often mounted `noexec`.
    pub fn open_to_run(path: &Path, work: &WorkDir) -> Result<Bundle> {
        if allows_programs(&std::env::temp_dir()) {
            return Bundle::open(path);
        }
        Bundle::open_in_work(path, work)
    }

    pub fn open_in_work(path: &Path, work: &WorkDir) -> Result<Bundle> {
        let parent = work.path(Area::Unpacked);
        work.create()?;
        files::create_dir(&parent)?;
        Bundle::open_in(path, TempFolder::new_in(&parent, FOLDER_PREFIX)?)
    }

    fn open_in(path: &Path, temporary: TempFolder) -> Result<Bundle> {
        let is_wheel = wheel::is_wheel(path);
        let mut folder = unpack(path, is_wheel, temporary.path())?;
        let listed = list_files(&folder)?;
        let (mut manifest_path, mut sums_path, mut sums) = (BUNDLE_MANIFEST.into(), SUMS_NAME.into(), sums_of(&listed));
        if is_wheel {
            let info = wheel::dist_info(&folder).map_err(|_| damaged(path, "it must hold one .dist-info folder"))?;
            let info = Path::new(info.file_name().unwrap_or_default());
            (manifest_path, sums_path, sums) =
                (info.join(BUNDLE_MANIFEST), info.join(RECORD_NAME), wheel::record_of(&folder)?);
        }
        // A link could lead out of the bundle.
        let read = |name: &Path| {
            let is_file = listed.iter().any(|file| file.path == name && file.sha256.is_some());
            if is_file { std::fs::read(folder.join(name)).ok() } else { None }
        };
        let document: serde_json::Value =
            serde_json::from_slice(&read(&manifest_path).unwrap_or_default()).unwrap_or_default();
        if let Some(format) = document["format"].as_u64()
            && format > FORMAT.into()
        {
            let error = Error::usage(format!("{} has the format {format}", path.display()));
            return Err(error.help("use a later backend-xtask"));
        }
        let manifest = BundleManifest::deserialize(document)
            .map_err(|error| damaged(path, &format!("its {BUNDLE_MANIFEST} is missing or invalid: {error}")))?;
        let mut problems = differences(&manifest, &listed, [&manifest_path, &sums_path]);
        if read(&sums_path) != Some(sums.into()) {
            problems.push(format!("{} does not match the files", sums_path.display()));
        }
        let is_wheel_name =
            |name: &String| name.ends_with(".whl") && !(name.clone() + &manifest.platform).contains('/');
        if manifest.wheel.as_ref().map_or(is_wheel, |name| !is_wheel || !is_wheel_name(name)) {
            problems.push(format!("its {BUNDLE_MANIFEST} has no fitting `wheel`"));
        }
        if !problems.is_empty() {
            return Err(damaged(path, &problems.join("\n")));
        }
        if let Some(name) = &manifest.wheel {
            // Debug files are found by the folder's name.
            let named = folder.with_file_name(wheel::stem(name, &manifest.platform));
            std::fs::rename(&folder, &named).cannot("rename", &folder)?;
            folder = named;
            std::fs::copy(path, folder.with_file_name(name)).cannot("copy", path)?;
        }
        Ok(Bundle { manifest, folder, archive: path.to_owned(), _temporary: temporary })
    }

    /// Only a wheel can stand for a Python package, and it for nothing else.
    pub fn check_kind(&self, path: &Path, backend: &Backend) -> Result<()> {
        let what = match (&self.manifest.wheel, &backend.packaging) {
            (None, Some(_)) => "is no wheel, but `install_into` is set",
            (Some(_), None) => "is a wheel, but `install_into` is not set",
            _ => return Ok(()),
        };
        Err(backend.name.span.error(format!("{} {what} for `{}`", path.display(), backend.name)))
    }

    /// What a run needs to test it in place of its backend's build.
    pub fn for_testing(&self) -> Unpacked {
        let (manifest, folder) = (&self.manifest, self.folder.clone());
        let wheel = manifest.wheel.as_ref().map(|name| Wheel {
            file: folder.with_file_name(name),
            artifacts: manifest.artifacts.clone(),
            is_draft: false,
        });
        let unpacked = |artifact: &Artifact| Artifact { path: folder.join(&artifact.path), ..artifact.clone() };
        let artifacts = if wheel.is_some() { Vec::new() } else { manifest.artifacts.iter().map(unpacked).collect() };
        // The plugins of one tree share their other libraries, so loading one of those shows nothing.
        let plugin = artifacts.iter().find(|artifact| Some(&artifact.name) == manifest.cmake_target.as_ref());
        let mut subjects = Vec::new();
        for (name, archive) in manifest.parts_to_test() {
            match archive {
                Some(archive) => {
                    let paths = archive.linked_by.iter().chain([&archive.path]);
                    subjects.extend(paths.map(|path| (name.clone(), folder.join(path))));
                }
                None => subjects.push((name, plugin.map_or(&folder, |plugin| &plugin.path).clone())),
            }
        }
        let is_archive = |artifact: &&Artifact| manifest.static_libraries.iter().any(|it| it.name == artifact.name);
        let archives = artifacts.iter().filter(is_archive).cloned().collect();
        Unpacked { folder, subjects, artifacts, archives, is_whole: manifest.unbundled_artifacts.is_empty(), wheel }
    }
}

fn damaged(bundle: &Path, why: &str) -> Error {
    Error::new(Exit::Failed, format!("{} is not a sound bundle\n{why}", bundle.display()))
}

/// Returns the folder that has the archive's files.
fn unpack(path: &Path, is_wheel: bool, into: &Path) -> Result<PathBuf> {
    let file = File::open(path).cannot("read", path)?;
    let broken = |error| damaged(path, &format!("it cannot be unpacked: {error}"));
    if is_wheel {
        return wheel::unpack(file, &into.join("wheel")).map(|()| into.join("wheel")).map_err(broken);
    }
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(file));
    archive.unpack(into).map_err(broken)?;
    // The checksum of gzip comes after the archive's end.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).map_err(broken)?;
    match &Vec::from_iter(files::entries(into))[..] {
        [folder] => Ok(folder.clone()),
        _ => Err(damaged(path, "it must hold one folder and nothing else")),
    }
}

/// Where the files are not as the manifest says. It cannot list the two that describe it all.
fn differences(manifest: &BundleManifest, listed: &[BundledFile], unlisted: [&Path; 2]) -> Vec<String> {
    let present: BTreeMap<&Path, &BundledFile> = listed.iter().map(|file| (file.path.as_path(), file)).collect();
    let mut promised = BTreeSet::from(unlisted);
    let mut problems = Vec::new();
    for file in &manifest.files {
        promised.insert(&file.path);
        if present.get(file.path.as_path()) != Some(&file) {
            problems.push(format!("{} is missing or has changed", file.path.display()));
        }
    }
    let artifacts = manifest.artifacts.iter().map(|artifact| artifact.path.as_path());
    let libraries = manifest.libraries.iter().map(|library| library.path.as_path());
    let archives = manifest.static_libraries.iter().flat_map(|archive| archive.linked_by.iter().chain([&archive.path]));
    for path in present.keys().copied().chain(artifacts).chain(libraries).chain(archives.map(PathBuf::as_path)) {
        if !promised.contains(path) {
            problems.push(format!("{} is not listed", path.display()));
        }
    }
    problems
}

pub fn about(file: &Path, summary: impl std::fmt::Display) -> Finding {
    Finding::new(format!("{}: {summary}", file.display()))
}

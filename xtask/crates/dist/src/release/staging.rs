//! Gathers a bundle's files in a folder: what CMake installs, the libraries that those need, a licence and extras.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xtask_audit::{Binary, is_archive, is_driver};
use xtask_base::files::{self, DirEntry, Walk};
use xtask_base::{Exit, Finding, IoContext, Result, Spanned};
use xtask_model::{Artifact, Facts};
use xtask_plan::ManifestScope;
use xtask_prepare::{CmakeModel, Installer};

use super::bundle::about;
use super::{Packer, static_libraries};

pub const TOOL_TIMEOUT: Duration = Duration::from_secs(1800);

pub struct Staging {
    pub folder: PathBuf,
    /// With paths from `folder`.
    pub artifacts: Vec<Artifact>,
    pub unbundled: Vec<String>,
    /// That of the platform.
    pub architecture: String,
    pub is_bare_metal: bool,
    /// Whether its product is static libraries, and not a plugin.
    pub is_of_static_libraries: bool,
}

impl Staging {
    pub fn new(packer: &Packer<'_>, folder: &Path) -> Staging {
        Staging {
            folder: folder.to_owned(),
            artifacts: Vec::new(),
            unbundled: Vec::new(),
            architecture: packer.architecture(),
            is_bare_metal: packer.is_bare_metal(),
            is_of_static_libraries: false,
        }
    }

    pub fn assemble(packer: &Packer<'_>, model: &CmakeModel, folder: &Path) -> Result<Staging> {
        let Packer { locator, unit, backend, .. } = packer;
        let mut staging = Staging::new(packer, folder);
        let mut built = locator.artifacts(&backend.name).unwrap_or_default().to_vec();
        let products = packer.static_products(model);
        staging.is_of_static_libraries = !products.is_empty();
        if unit.target.is_some() {
            staging.add_library(&locator.plugin(&backend.name, unit.target())?)?;
            // The others have not all been built, but its tests may need them.
            built.clone_from(&model.artifacts);
        } else {
            staging.install(packer)?;
            staging.make_writable()?;
            if products.is_empty() {
                staging.add_uninstalled(&built, locator.plugin(&backend.name, None).ok())?;
            }
        }
        for library in static_libraries::with_needed(&products, model) {
            staging.add_library(&library.path)?;
        }
        let backends = locator.with_dependencies(&[&backend.name])?;
        let ours = backends.into_iter().flat_map(|name| locator.artifacts(name).unwrap_or_default());
        staging.add_needed(&Vec::from_iter(ours.filter(|artifact| can_be_added(artifact)).cloned()))?;
        for artifact in &built {
            match staging.place_of(&artifact.path) {
                Some(path) => staging.artifacts.push(Artifact { path, ..artifact.clone() }),
                None => staging.unbundled.push(artifact.name.clone()),
            }
        }
        staging.add_documents(packer)?;
        staging.make_writable()?;
        Ok(staging)
    }

    /// Adds the plugin, and all other libraries too where CMake has installed none.
    fn add_uninstalled(&self, built: &[Artifact], plugin: Option<PathBuf>) -> Result<()> {
        let is_plugin = |artifact: &Artifact| plugin.as_ref() == Some(&artifact.path);
        let loadable = Vec::from_iter(built.iter().filter(|artifact| can_be_added(artifact) || is_plugin(artifact)));
        let installs_libraries = loadable.iter().any(|library| self.place_of(&library.path).is_some());
        for library in loadable.iter().filter(|library| !installs_libraries || is_plugin(library)) {
            self.add_library(&library.path)?;
        }
        Ok(())
    }

    fn install(&self, packer: &Packer<'_>) -> Result<()> {
        let backend = packer.backend;
        files::create_dir(&self.folder)?;
        let tools = Installer::new(packer.locator).tools_for(&backend.name)?;
        let (cmake, tree) = (packer.helper(&tools.cmake), packer.locator.host.build_dir(&backend.name));
        // With DESTDIR, even an absolute destination stays inside.
        let install = cmake.args(["--install"]).args([tree]).args(["--prefix", "/."]).env("DESTDIR", &self.folder);
        let installed = install.without_env("CMAKE_INSTALL_MODE").capture(TOOL_TIMEOUT)?;
        if installed.succeeded() {
            return Ok(());
        }
        let error = installed.failure(Exit::Build, &format!("the install step of `{}` failed", backend.name));
        if backend.cmake_targets.is_empty() {
            return Err(error);
        }
        let help = "it installs more than `cmake_targets` builds, so the bundle gets only the libraries";
        packer.warn(error.help(help).into_warning());
        files::remove(&self.folder)?;
        files::create_dir(&self.folder)
    }

    /// Files keep the modes of their originals, but we add to folders and strip libraries in place.
    fn make_writable(&self) -> Result<()> {
        for entry in Walk::new(&self.folder).entries() {
            let entry = entry?;
            let path = entry.path();
            if !entry.path_is_symlink() {
                let mode = entry.metadata().cannot("read", path)?.permissions().mode();
                std::fs::set_permissions(path, Permissions::from_mode(mode | 0o600)).cannot("write", path)?;
            }
        }
        Ok(())
    }

    /// The path that a staged file has in the bundle.
    pub fn inside<'f>(&self, file: &'f Path) -> &'f Path {
        file.strip_prefix(&self.folder).unwrap_or(file)
    }

    pub fn about(&self, file: &Path, summary: impl std::fmt::Display) -> Finding {
        about(self.inside(file), summary)
    }

    pub fn entries(&self) -> impl Iterator<Item = DirEntry> {
        Walk::new(&self.folder).files()
    }

    fn all_binaries(&self) -> impl Iterator<Item = Binary> {
        self.entries().filter(|entry| entry.file_type().is_file()).filter_map(|entry| Binary::read(entry.path()).ok())
    }

    /// A CMake target for another processor is no device's code, but a mistake that the policy reports.
    fn is_device_code(&self, binary: &Binary) -> bool {
        binary.is_foreign_to(&self.architecture) && self.artifact_of(binary).is_none()
    }

    /// Every library and program of the platform, each once.
    pub fn binaries(&self) -> Vec<Binary> {
        self.all_binaries().filter(|binary| !self.is_device_code(binary)).collect()
    }

    /// The ELF files that are only data to the host, such as a GPU's kernels.
    pub fn device_code(&self) -> Vec<PathBuf> {
        self.all_binaries().filter(|binary| self.is_device_code(binary)).map(|binary| binary.path).collect()
    }

    /// Every static library, each once.
    pub fn archives(&self) -> Vec<PathBuf> {
        let files = self.entries().filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path);
        // A Debian package is an archive too.
        let is_library =
            |file: &PathBuf| file.extension().is_some_and(|it| it == "a") || self.artifact_at(file).is_some();
        files.filter(|file| is_archive(file) && is_library(file)).collect()
    }

    pub fn artifact_of(&self, binary: &Binary) -> Option<&Artifact> {
        self.artifact_at(&binary.path)
    }

    pub fn artifact_at(&self, file: &Path) -> Option<&Artifact> {
        let real = file.canonicalize().ok();
        self.artifacts.iter().find(|artifact| self.folder.join(&artifact.path).canonicalize().ok() == real)
    }

    fn place_of(&self, built: &Path) -> Option<PathBuf> {
        let entry = self.entries().find(|entry| Some(entry.file_name()) == built.file_name())?;
        Some(self.inside(entry.path()).to_owned())
    }

    /// Copies a library that is not there yet into `lib`, with the links by which it is asked for.
    fn add_library(&self, built: &Path) -> Result<()> {
        if self.place_of(built).is_some() {
            return Ok(());
        }
        let (real, lib) = (built.canonicalize().cannot("read", built)?, self.folder.join("lib"));
        let real_name = Path::new(real.file_name().unwrap_or_default());
        files::create_dir(&lib)?;
        std::fs::copy(&real, lib.join(real_name)).cannot("copy", &real)?;
        let soname = if is_archive(&real) { None } else { Binary::read(&real)?.soname };
        let soname = soname.map(PathBuf::from).filter(|name| name.components().count() == 1);
        let links = built.file_name().map(PathBuf::from).into_iter().chain(soname).map(|name| lib.join(name));
        for link in links {
            if !link.exists() {
                files::symlink(real_name, &link).cannot("write", &link)?;
            }
        }
        Ok(())
    }

    /// Adds the project's own libraries that bundled ones need, since nobody else could provide them.
    fn add_needed(&self, ours: &[Artifact]) -> Result<()> {
        let mut others: Vec<Binary> =
            ours.iter().map(|artifact| Binary::read(&artifact.path)).collect::<Result<_>>()?;
        loop {
            let needed: Vec<String> = self.binaries().into_iter().flat_map(|binary| binary.needed).collect();
            let is_needed = |other: &Binary| other.soname.as_ref().is_some_and(|name| needed.contains(name));
            let Some(index) = others.iter().position(is_needed) else { return Ok(()) };
            self.add_library(&others.remove(index).path)?;
        }
    }

    fn add_documents(&self, packer: &Packer<'_>) -> Result<()> {
        for document in &documents(packer)? {
            for entry in Walk::new(document).follow_links().entries() {
                let source = entry?.into_path();
                let copy =
                    self.folder.join(source.strip_prefix(document.parent().unwrap_or(document)).unwrap_or(&source));
                if source.is_dir() {
                    files::create_dir(&copy)?;
                } else if !copy.exists() {
                    std::fs::copy(&source, &copy).cannot("copy", &source)?;
                } else if files::sha256(&copy)? != files::sha256(&source)? {
                    let message = format!("{} would replace another file of that name in the bundle", source.display());
                    return Err(packer.backend.name.span.error(message));
                }
            }
        }
        Ok(())
    }

    /// Strips the platform's ELF files, and returns the `.debug` files that take up what was removed.
    pub fn split_debug_symbols(&self, packer: &Packer<'_>, objcopy: &Path, stem: &str) -> Result<Vec<PathBuf>> {
        let mut debug_files = Vec::new();
        let is_own = |binary: &Binary| binary.file_format == "elf" && binary.architecture == self.architecture;
        for binary in self.binaries().into_iter().filter(is_own) {
            let named = |part: &str| packer.scratch.join(format!("{stem}-{part}.debug"));
            let by_name = named(&files::name_of(&binary.path));
            let whole = self.inside(&binary.path).to_string_lossy().replace('/', "-");
            let debug = if debug_files.contains(&by_name) { named(&whole) } else { by_name };
            let steps: [&[&Path]; 2] = [
                &["--only-keep-debug".as_ref(), &binary.path, &debug],
                &["--strip-unneeded".as_ref(), "--add-gnu-debuglink".as_ref(), &debug, &binary.path],
            ];
            for step in steps {
                let ran = packer.helper(objcopy).args(step).capture(TOOL_TIMEOUT)?;
                if !ran.succeeded() {
                    return Err(ran.failure(Exit::Build, &format!("cannot strip {}", binary.path.display())));
                }
            }
            debug_files.push(debug);
        }
        Ok(debug_files)
    }
}

/// A project builds a driver's library only as a stub to link against.
fn can_be_added(artifact: &Artifact) -> bool {
    artifact.kind.is_loadable() && !is_driver(&files::name_of(&artifact.path))
}

/// The licence and the extra files.
fn documents(packer: &Packer<'_>) -> Result<Vec<PathBuf>> {
    let (release, root) = (&packer.backend.release, &packer.project.root);
    let matching = |glob: &Spanned<String>| {
        let found = files::glob(root, glob, true, |folder| folder == packer.project.work.root())
            .map_err(|error| error.at(&glob.span))?;
        if found.is_empty() { Err(glob.span.error(format!("nothing matches `{glob}`"))) } else { Ok(found) }
    };
    let mut documents = match &release.license {
        Some(license) => matching(license)?,
        None => usual_licences(&packer.backend.source).or_else(|| usual_licences(root)).unwrap_or_default(),
    };
    for glob in release.extra_files.active(&ManifestScope::new(packer.locator, &[]))? {
        documents.extend(matching(glob)?);
    }
    Ok(documents)
}

fn usual_licences(folder: &Path) -> Option<Vec<PathBuf>> {
    let matching = |glob| files::glob(folder, glob, false, |_| false).unwrap_or_default();
    let found = [matching("LICEN[CS]E*"), matching("COPYING*")].concat();
    if found.is_empty() { None } else { Some(found) }
}

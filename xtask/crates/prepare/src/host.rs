//! The project, this machine's environment and the flags: what locating, building and installing all start from.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use xtask_base::{Area, Environment, Progress, Result, env_name, fingerprint, which};
use xtask_model::{
    Artifact, Backend, Library, Manifest, OptionValue, Platform, Project, Sdk, SharedBuilds, Variant, tree_in,
};
use xtask_process::Helper;

/// What the command line says about preparing.
#[derive(Clone, Debug)]
pub struct PrepareSettings {
    pub options: BTreeMap<String, OptionValue>,
    /// Unless it is `.datasets` in the root.
    pub datasets: Option<PathBuf>,
    pub jobs: usize,
    /// Whether `jobs` comes from `-j`, and not from the number of cores.
    pub has_given_jobs: bool,
    pub variant: Variant,
    /// By the backend that each stands in for.
    pub bundles: HashMap<String, Unpacked>,
    pub offline: bool,
    /// For a Slurm shard.
    pub shared_builds: Option<SharedBuilds>,
}

/// The release bundles whose files take the place of a backend's.
#[derive(Clone, Debug)]
pub struct Unpacked {
    pub folder: PathBuf,
    /// Each one's name, and its folder or, if it is of one plugin, that plugin. One of static libraries has an entry
    /// for each of those, and for each of its programs that has their code.
    pub subjects: Vec<(String, PathBuf)>,
    pub artifacts: Vec<Artifact>,
    /// Those of them that the build's programs are linked against.
    pub archives: Vec<Artifact>,
    /// Whether it has all that the backend builds, so that no build is needed.
    pub is_whole: bool,
    /// For a Python package, whose `artifacts` are known only once this is installed.
    pub wheel: Option<Wheel>,
}

impl Unpacked {
    /// Keeps what an earlier bundle of the same backend has besides.
    pub fn add_earlier(&mut self, mut earlier: Unpacked) {
        earlier.subjects.retain(|(name, _)| self.subjects.iter().all(|(own, _)| own != name));
        if earlier.subjects.is_empty() {
            return;
        }
        earlier.artifacts.retain(|artifact| self.artifacts.iter().all(|own| own.name != artifact.name));
        self.subjects.extend(earlier.subjects);
        self.archives.extend(earlier.archives);
        self.artifacts.extend(earlier.artifacts);
        if earlier.is_whole {
            (self.is_whole, self.folder) = (true, earlier.folder);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Wheel {
    /// In a temporary folder, which also takes the environment that it is installed into.
    pub file: PathBuf,
    /// With their paths in the archive.
    pub artifacts: Vec<Artifact>,
    /// Whether `dist` is about to release it.
    pub is_draft: bool,
}

/// A hash of the variables whose names are wanted, since their values may be secrets.
pub fn hash_of_variables(environment: &Environment, is_wanted: impl Fn(&str) -> bool) -> String {
    let mut variables = environment.steady_variables();
    variables.retain(|(name, _)| is_wanted(&name.to_string_lossy()));
    fingerprint(&[&variables])
}

pub struct Host<'p> {
    pub project: &'p Project,
    pub environment: &'p Environment,
    pub settings: PrepareSettings,
    pub progress: &'p dyn Progress,
}

impl<'p> Host<'p> {
    pub fn manifest(&self) -> &'p Manifest {
        &self.project.manifest
    }

    pub fn backend(&self, name: &str) -> Result<&'p Backend> {
        self.manifest().backends.find("backend", name)
    }

    pub fn sdk(&self, name: &str) -> Result<&'p Sdk> {
        self.manifest().sdks.find("SDK", name)
    }

    /// The `[library]` of this name, as written or as a script's variable spells it.
    pub fn library(&self, name: &str) -> Option<&'p Library> {
        let libraries = &self.manifest().libraries;
        libraries.get(name).or_else(|| libraries.iter().find(|library| env_name(&library.key) == name))
    }

    pub fn platform(&self) -> Option<&'p Platform> {
        self.manifest().platforms.get(self.settings.variant.platform.as_ref()?)
    }

    /// The same, building for a target's platform. Bundles are the run's own platform's.
    pub fn for_platform(&self, platform: &str) -> Host<'p> {
        let shared_builds = self.settings.shared_builds.as_ref().map(|builds| builds.for_platform(platform));
        let mut settings = PrepareSettings { bundles: HashMap::new(), shared_builds, ..self.settings.clone() };
        settings.variant.platform = Some(platform.to_owned());
        Host { settings, ..*self }
    }

    pub fn datasets(&self) -> PathBuf {
        self.settings.datasets.clone().unwrap_or_else(|| self.project.root.join(".datasets"))
    }

    pub fn backend_folder(&self, backend: &str) -> PathBuf {
        self.project.work.path(Area::Backends).join(self.settings.variant.folder()).join(backend)
    }

    /// A backend's build tree, whether or not it exists yet.
    pub fn build_dir(&self, backend: &str) -> PathBuf {
        tree_in(&self.backend_folder(backend))
    }

    /// Finds a program as a shell in the root would.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        which(program, self.environment.raw("PATH").unwrap_or_default(), &self.project.root)
    }

    /// A helper program that starts in the root.
    pub fn helper(&self, program: &Path) -> Helper {
        Helper::new(program, self.environment, &self.project.root)
    }
}

//! Everything that decides how one backend is built, apart from its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use xtask_base::{Environment, Progress, Result, WorkDir, fingerprint, stamps, wildcard_matches};
use xtask_model::{BuildJob, Project, tree_in};
use xtask_process::Helper;

use super::presets;
use super::variant::defines_of;
use crate::host::{Host, hash_of_variables};
use crate::installer::Installer;
use crate::locate::{Locator, Tools};

/// The variables that name a compiler, and the programs that CMake tries without them.
const COMPILERS: [(&str, &[&str]); 8] = [
    ("CC", &["cc", "gcc", "clang"]),
    ("CXX", &["c++", "g++", "clang++"]),
    ("ASM", &[]),
    ("FC", &[]),
    ("CUDACXX", &[]),
    ("CUDAHOSTCXX", &[]),
    ("HIPCXX", &[]),
    ("OBJC", &[]),
];
/// What else CMake, the compilers and the linker read, besides `CMAKE_*`.
const VARIABLES: &str = "CFLAGS CXXFLAGS CPPFLAGS ASMFLAGS FFLAGS CUDAFLAGS CUDAARCHS HIPFLAGS LDFLAGS CPATH \
    C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH COMPILER_PATH GCC_EXEC_PREFIX PKG_CONFIG_PATH \
    PKG_CONFIG_LIBDIR PKG_CONFIG_SYSROOT_DIR SDKROOT MACOSX_DEPLOYMENT_TARGET SOURCE_DATE_EPOCH";

#[derive(Clone)]
pub struct CmakeBuild<'m> {
    pub job: &'m BuildJob<'m>,
    pub name: &'m str,
    pub project: &'m Project,
    pub environment: &'m Environment,
    pub progress: &'m dyn Progress,
    pub tools: Tools,
    pub source: &'m Path,
    /// Holds the build tree, the log and the state.
    pub folder: &'m Path,
    /// `NAME=value`: the variant's, then the backend's own. A later one wins.
    pub defines: Vec<String>,
    /// The artifacts of the backends that it depends on.
    pub dependencies: Vec<PathBuf>,
}

impl<'m> CmakeBuild<'m> {
    pub fn new(locator: &'m Locator<'_>, job: &'m BuildJob<'m>, source: &'m Path) -> Result<Self> {
        let Host { project, environment, progress, .. } = locator.host;
        let (name, folder) = (&job.backend.name, &job.folder);
        let defines = defines_of(job, project)?;
        let tools = Installer::new(locator).tools_for(name)?;
        let dependencies = job.dependencies.iter().map(|artifact| artifact.path.clone()).collect();
        Ok(CmakeBuild { job, name, project, environment, progress, tools, source, folder, defines, dependencies })
    }

    pub fn tree(&self) -> PathBuf {
        tree_in(self.folder)
    }

    /// What no part of a build tree survives a change of: a hash for each thing, by its name in messages.
    pub fn foundation(&self) -> BTreeMap<String, String> {
        let mut parts = BTreeMap::from([
            ("the version of backend-xtask".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
            ("the source's path".to_owned(), fingerprint(&[&self.source, &self.source.canonicalize().ok()])),
            ("the tree's path".to_owned(), fingerprint(&[&self.folder])),
            ("CMake".to_owned(), stamps::identity(&self.tools.cmake)),
            ("the build program".to_owned(), stamps::identity(&self.tools.builder)),
        ]);
        parts.extend(compiler_identities(self.environment));
        for (name, value) in &self.environment.variables {
            let name = name.to_string_lossy();
            if affects_every_file(&name) {
                parts.insert(format!("${name}"), fingerprint(&[value]));
            }
        }
        for (name, value) in self.defines.iter().filter_map(|define| define.split_once('=')) {
            let name = name.split(':').next().unwrap_or(name);
            if name.starts_with("CMAKE_") && (name.ends_with("_COMPILER") || name.ends_with("_TOOLCHAIN_FILE")) {
                parts.insert(format!("the define {name}"), fingerprint(&[&value]));
            }
            // Compilers note the real paths of headers, so an SDK link that now leads elsewhere changes none of them.
            let folders: Vec<PathBuf> = value.split(';').filter_map(|path| self.folder_behind(path.as_ref())).collect();
            if !folders.is_empty() {
                parts.insert(format!("the linked folder in {name}"), fingerprint(&[&folders]));
            }
        }
        // A preset may choose the compiler.
        if let Some(name) = &self.job.backend.preset {
            let files = presets::identity(self.source, self.environment);
            parts.insert("the preset".to_owned(), fingerprint(&[&name, &files]));
        }
        parts
    }

    /// Where `path` leads, if it is a folder outside the work folder that is reached through a link.
    fn folder_behind(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_absolute() || self.project.work.contains(path) {
            return None;
        }
        path.canonicalize().ok().filter(|real| real != path && real.is_dir())
    }

    /// A hash of what CMake's cache does not survive a change of.
    pub fn settings(&self) -> String {
        let targets: Vec<&str> = self.job.targets.iter().map(|target| target.as_str()).collect();
        fingerprint(&[&self.job.variant.build_type(), &self.defines, &targets])
    }

    /// A hash of a variable's value, or of those of all that match a name with a `*`.
    pub fn variable(&self, name: &str) -> String {
        if name.contains('*') {
            return hash_of_variables(self.environment, |other| wildcard_matches(name, other));
        }
        fingerprint(&[&self.environment.raw(name)])
    }

    /// The environment of CMake and of the build.
    pub fn variables(&self) -> Environment {
        with_tools(self.environment, &self.tools, &self.project.work)
    }

    pub fn helper(&self, program: &Path) -> Helper {
        Helper::new(program, &self.variables(), self.folder)
    }
}

/// A hash for each compiler that a build could find, by its name in messages.
pub fn compiler_identities(environment: &Environment) -> BTreeMap<String, String> {
    let mut parts = BTreeMap::new();
    for (variable, usual) in COMPILERS {
        let programs: Vec<PathBuf> = match environment.get(variable) {
            // The words may be a launcher, a compiler and flags.
            Some(given) => given.split(' ').filter_map(|word| environment.which(word)).collect(),
            None => usual.iter().find_map(|name| environment.which(name)).into_iter().collect(),
        };
        let programs: Vec<String> = programs.into_iter().map(stamps::identity).collect();
        parts.insert(format!("the compiler ({variable})"), fingerprint(&[&programs]));
    }
    parts
}

/// An environment in which a build finds `tools`.
pub fn with_tools(given: &Environment, tools: &Tools, work: &WorkDir) -> Environment {
    let mut environment = given.clone();
    let variables = &mut environment.variables;
    variables.insert("CMAKE".into(), tools.cmake.clone().into());
    variables.retain(|name, _| name != "NUM_JOBS" && name != "CARGO_MAKEFLAGS");
    // A nested project looks for the tools itself, and installed wheels are not on PATH.
    let path = std::env::split_paths(given.raw("PATH").unwrap_or_default());
    let ours = [&tools.cmake, &tools.builder].into_iter().filter(|tool| work.contains(tool));
    if let Ok(path) = std::env::join_paths(path.chain(ours.filter_map(|tool| Some(tool.parent()?.to_owned())))) {
        variables.insert("PATH".into(), path);
    }
    // The user did not choose CMake 4, which refuses projects that ask for less than this.
    if tools.cmake_is_ours && given.get("CMAKE_POLICY_VERSION_MINIMUM").is_none() {
        variables.insert("CMAKE_POLICY_VERSION_MINIMUM".into(), "3.5".into());
    }
    environment
}

fn affects_every_file(variable: &str) -> bool {
    variable.starts_with("CMAKE_") && variable != "CMAKE_BUILD_PARALLEL_LEVEL"
        || COMPILERS.iter().any(|(name, _)| *name == variable)
        || VARIABLES.split(' ').any(|name| name == variable)
}

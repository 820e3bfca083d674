//! Everything that decides how one backend is built, apart from its files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use xtask_base::{Environment, Progress, Spanned, fingerprint, stamps};
use xtask_model::{Project, tree_in};

use super::presets;
use crate::locate::Tools;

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

pub struct CmakeBuild<'m> {
    pub name: &'m str,
    pub project: &'m Project,
    pub environment: &'m Environment,
    pub progress: &'m dyn Progress,
    pub tools: &'m Tools,
    pub source: &'m Path,
    /// Holds the build tree, the log and the state.
    pub folder: PathBuf,
    pub build_type: &'static str,
    pub preset: Option<&'m str>,
    /// `NAME=value`. A later one wins.
    pub defines: Vec<String>,
    pub targets: Vec<&'m Spanned<String>>,
    /// A hash of the state of the dependencies' artifacts.
    pub dependencies: String,
}

impl CmakeBuild<'_> {
    pub fn tree(&self) -> PathBuf {
        tree_in(&self.folder)
    }

    /// A hash of what no part of a build tree survives a change of.
    pub fn foundation(&self) -> String {
        let mut programs = vec![self.tools.cmake.clone(), self.tools.builder.clone()];
        for (variable, usual) in COMPILERS {
            match self.environment.get(variable) {
                // The words may be a launcher, a compiler and flags.
                Some(given) => programs.extend(given.split(' ').filter_map(|word| self.environment.which(word))),
                None => programs.extend(usual.iter().find_map(|name| self.environment.which(name))),
            }
        }
        let programs: Vec<String> = programs.into_iter().map(stamps::identity).collect();
        let matters = |name: &OsString| {
            let name = name.to_string_lossy();
            name.starts_with("CMAKE_") && name != "CMAKE_BUILD_PARALLEL_LEVEL"
                || COMPILERS.iter().any(|(variable, _)| *variable == name)
                || VARIABLES.split(' ').any(|variable| variable == name)
        };
        let variables: Vec<_> = self.environment.variables.iter().filter(|(name, _)| matters(name)).collect();
        let chooses_tools = |define: &&String| {
            let name = define.split([':', '=']).next().unwrap_or_default();
            name.starts_with("CMAKE_") && (name.ends_with("_COMPILER") || name.ends_with("_TOOLCHAIN_FILE"))
        };
        let defines: Vec<_> = self.defines.iter().filter(chooses_tools).collect();
        // A preset may choose the compiler.
        let presets = self.preset.map(|name| (name, presets::identity(self.source, self.environment)));
        // Compilers note the real paths of headers, so an SDK link that now leads elsewhere changes none of them.
        let given =
            self.defines.iter().filter_map(|define| define.split_once('=')).flat_map(|(_, value)| value.split(';'));
        let outside =
            given.map(Path::new).filter(|path| path.is_absolute() && !path.starts_with(self.project.work.root()));
        let links: Vec<_> =
            outside.filter_map(|path| path.canonicalize().ok().filter(|real| real != path && real.is_dir())).collect();
        let (version, real_source) = (env!("CARGO_PKG_VERSION"), self.source.canonicalize().ok());
        fingerprint(&[
            &version,
            &presets,
            &links,
            &self.source,
            &real_source,
            &self.folder,
            &programs,
            &variables,
            &defines,
        ])
    }

    /// A hash of what CMake's cache does not survive a change of.
    pub fn configuration(&self) -> String {
        let targets: Vec<&str> = self.targets.iter().map(|target| target.as_str()).collect();
        fingerprint(&[&self.build_type, &self.defines, &targets])
    }

    /// A hash of a variable's value, which may be a secret.
    pub fn variable(&self, name: &str) -> String {
        fingerprint(&[&self.environment.raw(name)])
    }
}

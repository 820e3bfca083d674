//! Finds CMake and a build program, on PATH or among the wheels that this tool has installed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xtask_base::{Area, Environment, Error, Result, WorkDir, files, stamps};

/// The version in [`WHEELS`].
pub const PINNED_CMAKE: &str = "4.5.1";
pub const WHEELS: [&str; 2] = ["cmake==4.5.1", "ninja==1.13.2"];
/// The wheel's `bin/cmake` is a Python wrapper around this.
const WHEEL_CMAKE: &str = "cmake/data/bin/cmake";
const WHEEL_NINJA: &str = "bin/ninja";
/// Written last, so that an interrupted installation is never taken for a whole one.
pub const COMPLETE: &str = "complete";
pub const INSTALL_BY_HAND: &str = "install CMake 3.20 or later, and Ninja or Make, with your package manager";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Generator {
    Ninja,
    Make,
}

impl Generator {
    pub fn name(self) -> &'static str {
        if self == Generator::Ninja { "Ninja" } else { "Unix Makefiles" }
    }

    pub fn build_file(self) -> &'static str {
        if self == Generator::Ninja { "build.ninja" } else { "Makefile" }
    }
}

#[derive(Clone, Debug)]
pub struct Tools {
    pub cmake: PathBuf,
    /// Whether this tool chose CMake's version, rather than the user.
    pub cmake_is_ours: bool,
    pub generator: Generator,
    /// Ninja or Make.
    pub builder: PathBuf,
}

/// A note in a backend's folder, that the user's CMake could not configure it.
#[derive(Serialize, Deserialize)]
pub struct TooOld {
    /// Its identity, so that an upgraded one is tried again.
    pub cmake: String,
    pub why: String,
}

impl TooOld {
    pub fn path(backend_folder: &Path) -> PathBuf {
        backend_folder.join("cmake-too-old.json")
    }

    pub fn load(backend_folder: &Path, tools: &Tools) -> Option<TooOld> {
        let note: TooOld = stamps::load(&TooOld::path(backend_folder))?;
        (note.cmake == stamps::identity(&tools.cmake)).then_some(note)
    }
}

impl Tools {
    /// These, with the pinned CMake in place of one that is [`TooOld`] for this backend.
    pub fn for_backend(&self, backend_folder: &Path, work: &WorkDir) -> Tools {
        let wheels = wheels_folder(work);
        if TooOld::load(backend_folder, self).is_some() && is_complete(&wheels) {
            return Tools { cmake: wheels.join(WHEEL_CMAKE), cmake_is_ours: true, ..self.clone() };
        }
        self.clone()
    }

    /// The path of `cmake`, or of a program that comes with it, such as `ctest`.
    pub fn program(&self, name: &str, environment: &Environment) -> Result<PathBuf> {
        if name == "cmake" {
            return Ok(self.cmake.clone());
        }
        let beside = [Some(self.cmake.clone()), self.cmake.canonicalize().ok()].into_iter().flatten();
        let found = beside.map(|cmake| cmake.with_file_name(name)).find(|path| files::is_executable(path));
        found.or_else(|| environment.which(name)).ok_or_else(|| {
            Error::missing(format!("{name} is neither beside {} nor on PATH", self.cmake.display()))
                .help(INSTALL_BY_HAND)
        })
    }

    /// Prefers the user's own programs to those in `wheels`. None when something is missing.
    pub fn find(environment: &Environment, wheels: Option<&Path>) -> Result<Option<Tools>> {
        let wheels = wheels.filter(|folder| is_complete(folder));
        let own_cmake = match environment.get("CMAKE") {
            Some(given) => {
                Some(environment.which(given).ok_or_else(|| no_program("CMAKE", given).help("correct or unset it"))?)
            }
            None => environment.which("cmake"),
        };
        let cmake_is_ours = own_cmake.is_none();
        let first_of = |names: [&str; 2]| names.into_iter().find_map(|name| environment.which(name));
        let ninja = || first_of(["ninja", "ninja-build"]).map(|path| (Generator::Ninja, path));
        let wheel_ninja = || wheels.map(|folder| (Generator::Ninja, folder.join(WHEEL_NINJA)));
        let make = || first_of(["make", "gmake"]).map(|path| (Generator::Make, path));
        let builder = match environment.get("CMAKE_GENERATOR") {
            None if cmake_is_ours => ninja().or_else(wheel_ninja),
            None => ninja().or_else(make).or_else(wheel_ninja),
            Some("Ninja") => ninja().or_else(wheel_ninja),
            Some("Unix Makefiles") => Some(make().ok_or_else(|| {
                Error::missing("CMAKE_GENERATOR asks for Make, which is not on PATH").help("install it, or unset that")
            })?),
            Some(other) => {
                return Err(Error::usage(format!("CMAKE_GENERATOR is set to `{other}`, which is not supported"))
                    .help("set it to `Ninja` or `Unix Makefiles`, or unset it"));
            }
        };
        let cmake = own_cmake.or_else(|| wheels.map(|folder| folder.join(WHEEL_CMAKE)));
        Ok(cmake.zip(builder).map(|(cmake, (generator, builder))| Tools { cmake, cmake_is_ours, generator, builder }))
    }
}

/// The error for a variable or a flag that must name a program.
pub fn no_program(origin: &str, given: &str) -> Error {
    Error::missing(format!("{origin} is set to {given}, which is not a program"))
}

pub fn is_complete(wheels: &Path) -> bool {
    wheels.join(COMPLETE).exists() && [WHEEL_CMAKE, WHEEL_NINJA].iter().all(|it| files::is_executable(&wheels.join(it)))
}

pub fn wheels_folder(work: &WorkDir) -> PathBuf {
    work.path(Area::Tools).join(WHEELS.join("-").replace("==", "-"))
}

//! Finds CMake and a build program, and installs their wheels on a machine that has none.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::Helper;
use super::work_log::WorkLog;
use super::{Machine, python, venv};
use crate::error::{Error, Result};
use crate::files;
use crate::load::Environment;
use crate::report::console;
use crate::sys;

const WHEELS: [&str; 2] = ["cmake==4.5.1", "ninja==1.13.2"];
/// The wheel's `bin/cmake` is a Python wrapper around this.
const WHEEL_CMAKE: &str = "cmake/data/bin/cmake";
const WHEEL_NINJA: &str = "bin/ninja";
/// Written last, so that an interrupted installation is never taken for a whole one.
const COMPLETE: &str = "complete";
pub const INSTALL_BY_HAND: &str = "install CMake 3.20 or later, and Ninja or Make, with your package manager";

#[derive(Clone, Copy, Debug, PartialEq)]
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

impl Tools {
    /// Prefers the user's own programs to those in `wheels`. None when something is missing.
    pub fn find(environment: &Environment, wheels: Option<&Path>) -> Result<Option<Tools>> {
        let wheels = wheels.filter(|folder| is_complete(folder));
        let own_cmake = match environment.get("CMAKE") {
            Some(given) => Some(environment.which(given).ok_or_else(|| {
                Error::missing(format!("CMAKE is set to {given}, which is not a program")).help("correct or unset it")
            })?),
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

fn is_complete(wheels: &Path) -> bool {
    wheels.join(COMPLETE).exists() && [WHEEL_CMAKE, WHEEL_NINJA].iter().all(|it| sys::is_executable(&wheels.join(it)))
}

impl Machine<'_> {
    /// The path of `cmake`, or of a program that comes with it, such as `ctest`. Installs CMake if need be.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        let cmake = &self.tools()?.cmake;
        if name == "cmake" {
            return Ok(cmake.clone());
        }
        let beside = [Some(cmake.clone()), cmake.canonicalize().ok()].into_iter().flatten();
        let found = beside.map(|cmake| cmake.with_file_name(name)).find(|path| sys::is_executable(path));
        found.or_else(|| self.environment.which(name)).ok_or_else(|| {
            Error::missing(format!("{name} is neither beside {} nor on PATH", cmake.display())).help(INSTALL_BY_HAND)
        })
    }

    pub(super) fn wheels(&self) -> PathBuf {
        self.project.out_dir.join("tools").join(WHEELS.join("-").replace("==", "-"))
    }

    pub(super) fn tools(&self) -> Result<&Tools> {
        let find = || Tools::find(self.environment, Some(&self.wheels()));
        let tools = self.tools.get_or_init(|| {
            if let Some(tools) = find()? {
                return Ok(tools);
            }
            self.install_wheels().map_err(|error| error.help(INSTALL_BY_HAND))?;
            find()?.ok_or_else(|| {
                Error::missing(format!("the wheels in {} lack CMake or Ninja", self.wheels().display()))
                    .help(INSTALL_BY_HAND)
            })
        });
        tools.as_ref().map_err(Error::clone)
    }

    fn install_wheels(&self) -> Result<()> {
        let (folder, wheels) = (self.wheels(), WHEELS.join(" "));
        let lack = "cmake, or both ninja and make, are not on PATH";
        if self.settings.offline {
            return Err(Error::missing(format!("{lack}, and --offline forbids installing {wheels}")));
        }
        let python = python::on_path(self.environment)
            .ok_or_else(|| Error::missing(format!("{lack}, and there is no python3 to install them with")))?;
        self.project.create_out_dir()?;
        let log = WorkLog::lock(&folder.with_file_name("install.log"), "cmake and ninja")?;
        if is_complete(&folder) {
            return Ok(());
        }
        console::status("Setup", format!("installing cmake and ninja ({wheels}) into {}", folder.display()));
        log.clear()?;
        files::remove_dir(&folder)?;
        let helper = |python: &Path| Helper::new(python, self.environment, &self.project.root);
        let has_pip = helper(&python).args(["-c", "import pip"]).capture(Duration::from_secs(60))?.succeeded();
        // Some distributions' Python has no pip until it is in a venv.
        let installer = if has_pip { python } else { self.create_venv(&python, &folder.join("venv"), &log)? };
        let pip = venv::pip_install(helper(&installer)).args(["--only-binary", ":all:", "--target"]).args([&folder]);
        log.install(&pip.args(WHEELS), "cannot install cmake and ninja")?;
        files::write_atomically(&folder.join(COMPLETE), wheels)
    }
}

//! The child process that runs CMake.
//!
//! The `cmake` crate is made for build scripts: it prints, panics on failure and reads the process's environment.
//! In a process of its own, with a log as its output, none of that matters.

use std::env::consts::{ARCH, OS};
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xtask_base::{Environment, Error, Exit, Result};
use xtask_model::tree_in;
use xtask_process::{Launch, Launcher};

use super::state::Work;

/// The crate sets these to suit a Rust build, with `-w` among the flags. Unset again, they are as in plain CMake.
const CRATE_DEFINES: [&str; 8] = [
    "CMAKE_C_FLAGS",
    "CMAKE_CXX_FLAGS",
    "CMAKE_ASM_FLAGS",
    "CMAKE_C_COMPILER",
    "CMAKE_CXX_COMPILER",
    "CMAKE_ASM_COMPILER",
    "CMAKE_INSTALL_PREFIX",
    "CMAKE_OSX_ARCHITECTURES",
];

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub work: Work,
    /// The crate takes this from `$CMAKE` instead.
    pub cmake: PathBuf,
    pub source: PathBuf,
    pub folder: PathBuf,
    pub generator: String,
    pub build_type: String,
    pub preset: Option<String>,
    pub defines: Vec<String>,
    /// For Ninja or Make.
    pub build_arguments: Vec<String>,
}

/// Carries out a [`Request`], given as JSON.
pub fn drive_cmake(request: &str) -> Result<Exit> {
    let request: Request =
        serde_json::from_str(request).map_err(|error| Error::usage(format!("this command is internal: {error}")))?;
    let is_plain_start = request.work >= Work::ResetCache && request.preset.is_none();
    let succeeded = if is_plain_start { request.configure_and_build() } else { request.resume()? };
    Ok(if succeeded { Exit::Success } else { Exit::Build })
}

impl Request {
    fn configure_and_build(&self) -> bool {
        // The same for host and target, so that the crate sets up no cross build.
        let architecture = match ARCH {
            "x86" => "i686",
            "riscv64" => "riscv64gc",
            other => other,
        };
        let triple = format!("{architecture}-{}", if OS == "macos" { "apple-darwin" } else { "unknown-linux-gnu" });
        let mut config = cmake::Config::new(&self.source);
        config.target(&triple).host(&triple).out_dir(&self.folder).no_default_flags(true).no_build_target(true);
        config.generator(&self.generator).profile(&self.build_type);
        config.configure_arg("--no-warn-unused-cli");
        // These come after the crate's own arguments, so they win.
        let unset = CRATE_DEFINES.iter().map(|name| format!("-U{name}"));
        for argument in unset.chain(self.defines.iter().map(|define| format!("-D{define}"))) {
            config.configure_arg(argument);
        }
        for argument in &self.build_arguments {
            config.build_arg(argument);
        }
        std::panic::set_hook(Box::new(|panic| {
            let message = panic.payload().downcast_ref::<String>().map_or("", |message| message.trim());
            let _ = writeln!(std::io::stderr(), "{}", message.lines().next().unwrap_or_default());
        }));
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.build())).is_ok()
    }

    /// The crate is kept from a tree that has a cache: it would wipe it whenever the source's path has a `=`.
    /// It is kept from presets too, whose compilers and flags it would override.
    fn resume(&self) -> Result<bool> {
        let tree = tree_in(&self.folder);
        let mut configure: Vec<OsString> = vec![self.cmake.clone().into()];
        if let Some(preset) = &self.preset {
            configure.extend(["--no-warn-unused-cli", "--preset", preset, "-G", &self.generator].map(OsString::from));
            configure.extend(["-S".into(), self.source.clone().into(), "-B".into(), tree.clone().into()]);
            configure.push(format!("-DCMAKE_BUILD_TYPE={}", self.build_type).into());
            configure.extend(self.defines.iter().map(|define| format!("-D{define}").into()));
        } else {
            configure.push(tree.clone().into());
        }
        let mut build: Vec<OsString> = vec![self.cmake.clone().into(), "--build".into(), tree.into(), "--".into()];
        build.extend(self.build_arguments.iter().map(OsString::from));

        let environment = Environment::capture(None)?;
        let launcher = Launcher::new(&environment, |_| false);
        let succeeds = |words: &[OsString]| -> Result<bool> {
            Ok(launcher.run_at_terminal(words, Launch::in_folder(&environment.cwd)).map_err(Error::usage)?.success())
        };
        Ok((self.work < Work::Reconfigure || succeeds(&configure)?) && succeeds(&build)?)
    }
}

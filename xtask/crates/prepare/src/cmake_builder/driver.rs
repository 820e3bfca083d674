//! The child process that configures a tree without a cache.
//!
//! The `cmake` crate is made for build scripts: it prints, panics on failure and reads the process's environment.
//! In a process of its own, with a log as its output, none of that matters.

use std::env::consts::{ARCH, OS};
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xtask_base::{Error, Exit, Result};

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

/// The crate takes the program from `$CMAKE`.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub source: PathBuf,
    pub folder: PathBuf,
    pub generator: String,
    pub build_type: String,
    pub arguments: Vec<String>,
}

/// Carries out a [`Request`], given as JSON.
pub fn drive_cmake(request: &str) -> Result<Exit> {
    let request: Request =
        serde_json::from_str(request).map_err(|error| Error::usage(format!("this command is internal: {error}")))?;
    // The same for host and target, so that the crate sets up no cross build.
    let architecture = match ARCH {
        "x86" => "i686",
        "riscv64" => "riscv64gc",
        other => other,
    };
    let triple = format!("{architecture}-{}", if OS == "macos" { "apple-darwin" } else { "unknown-linux-gnu" });
    let mut config = cmake::Config::new(&request.source);
    config.target(&triple).host(&triple).out_dir(&request.folder).no_default_flags(true).no_build_target(true);
    config.generator(&request.generator).profile(&request.build_type);
    // These come after the crate's own arguments, so they win.
    for name in CRATE_DEFINES {
        config.configure_arg(format!("-U{name}"));
    }
    for argument in &request.arguments {
        config.configure_arg(argument);
    }
    // The crate cannot configure without starting Ninja or Make, and it is too early to build.
    config.build_arg("--version");
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload().downcast_ref::<String>().map_or("", |message| message.trim());
        let _ = writeln!(std::io::stderr(), "{}", message.lines().next().unwrap_or_default());
        // The crate fails by a panic, which the release profile would turn into an abort.
        std::process::exit(Exit::Build.into());
    }));
    config.build();
    Ok(Exit::Success)
}

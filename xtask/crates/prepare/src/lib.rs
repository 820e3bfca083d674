//! Finds out what this machine has, and builds or installs what it lacks.
//!
//! A [`Locator`] only looks. [`Builds`] and an [`Installer`] change the machine, and only when they are told to.

mod builds;
mod cmake_builder;
mod contents;
mod coverage;
mod doctor;
mod holds;
mod host;
mod installer;
mod locate;
mod package_builder;
mod work_log;

pub use self::builds::Builds;
pub use self::cmake_builder::{
    CmakeModel, TargetCommands, build_inputs, compiled_files, compiler_arguments, describe_build, drive_cmake,
    expand_flags, programs_linking,
};
pub use self::coverage::{describe_for_coverage, is_compiled_code};
pub use self::doctor::{Checkup, Health, examine_project, examine_tools};
pub use self::holds::Holds;
pub use self::host::{Host, PrepareSettings, Unpacked, Wheel};
pub use self::installer::Installer;
pub use self::locate::{Locator, Places};
pub use self::package_builder::{BuildSystem, binaries_in, built_wheel, only_entry, packaged_inputs, requirements};
pub use self::work_log::WorkLog;

//! Builds native ML backends through CMake, runs tests across them and asserts on their logs.
//!
//! The product is the command line. To make it a repository's `cargo xtask`:
//!
//! ```no_run
//! fn main() {
//!     backend_xtask::main()
//! }
//! ```
#![allow(clippy::needless_doctest_main)]

mod affected;
mod bisect;
mod checkout;
mod cli;
mod commands;
mod coverage;
mod drivers;
mod execution;
mod flags;
mod followed;
mod found;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod history;
mod init;
mod invocation;
mod outlets;
mod pipeline;
mod releases;
mod request;
mod run_info;
mod setting;
mod shrinking;
mod watch;

use std::ffi::OsString;

/// Runs the command line of this process, and exits with its exit code.
pub fn main() -> ! {
    std::process::exit(cli::run_as_program(std::env::args_os().collect()))
}

/// Runs one command, such as `["test", "--target", "simd"]`, and returns its exit code.
///
/// `args` does not include the program's name. The tool starts its own executable again for some jobs, with
/// subcommands that begin with `__`: an xtask that has commands of its own must forward all that it does not know.
///
/// ```no_run
/// let args: Vec<String> = std::env::args().skip(1).collect();
/// match args.first().map(String::as_str) {
///     Some("codegen") => println!("our own task"),
///     _ => std::process::exit(backend_xtask::run(args)),
/// }
/// ```
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> i32 {
    cli::run(args.into_iter().map(Into::into).collect())
}

//! `clean`: removes what the tool made in its work folder, and nothing else.

use super::Invocation;
use crate::error::{Error, Exit, Result};
use crate::files;
use crate::report::{RunStore, console};

const MADE: [&str; 13] = [
    "backends",
    "cargo",
    "clock",
    "collate",
    "dist",
    "history.json",
    "launchers",
    "listings",
    "passes.json",
    "pytest",
    "python",
    "staging",
    "staging.lock",
];
const INSTALLED: [&str; 2] = ["tools", "venvs"];

/// Remove builds, runs, bundles and caches from the work folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask clean --all")]
pub struct Args {
    /// Also remove the SDKs and tools that were installed
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let folder = &invocation.project()?.out_dir;
    RunStore::remove_all(folder)?;
    // In any other folder, a `dist` or `tools` may be the user's.
    if !files::is_own_dir(folder) && folder.exists() {
        let warning = Error::usage(format!(
            "{} had files before this tool used it, so only its runs were removed",
            folder.display()
        ));
        console::warning(&warning.help("point XTASK_OUT_DIR at a folder of its own"));
        return Ok(Exit::Success);
    }
    MADE.iter().chain(INSTALLED.iter().filter(|_| args.all)).try_for_each(|name| files::remove(&folder.join(name)))?;
    console::status("Cleaned", folder.display().to_string());
    Ok(Exit::Success)
}

//! `clean`: removes what the tool made in its work folder, and nothing else.

use xtask_base::{Diagnostic, Exit, Result};
use xtask_model::RunStore;
use xtask_prepare::Holds;
use xtask_report::console;

use crate::invocation::Invocation;

/// Remove builds, runs, bundles and caches from the work folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask clean --all")]
pub struct Args {
    /// Also remove the history, and the SDKs and tools that were installed
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let work = &invocation.project()?.work;
    let folder = work.root();
    Holds::default().wait_for(work, folder, "a backend", &console::Console)?;
    RunStore::remove_all(work)?;
    if work.is_shared() {
        let warning = Diagnostic::warning(format!(
            "{} had files before this tool used it, so only its runs were removed",
            folder.display()
        ));
        console::report(&warning.help("point XTASK_OUT_DIR at a folder of its own"));
        return Ok(Exit::Success);
    }
    work.clean(args.all)?;
    console::status("Cleaned", folder.display().to_string());
    Ok(Exit::Success)
}

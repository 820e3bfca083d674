//! `build`: configures and builds backends.

use xtask_base::{Diagnostic, Error, Exit, Result};
use xtask_model::BuildStatus;
use xtask_prepare::Builds;
use xtask_process::interrupt;
use xtask_report::console;

use crate::flags::BuildArgs;
use crate::invocation::Invocation;

/// Configure and build backends
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask build simd --release")]
pub struct Args {
    /// Build these and what they depend on [default: all]
    #[arg(value_name = "BACKEND")]
    backends: Vec<String>,
    #[command(flatten)]
    build: BuildArgs,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    interrupt::watch();
    let project = invocation.project()?;
    let locator = args.build.locator(project, invocation)?;
    let builds = Builds::new(&locator);
    let names: Vec<&str> = if args.backends.is_empty() {
        project.manifest.backends.iter().map(|backend| backend.name.as_str()).collect()
    } else {
        args.backends.iter().map(String::as_str).collect()
    };
    for name in &names {
        project.manifest.backends.find("backend", name)?;
    }
    if names.is_empty() {
        let warning = Diagnostic::warning("there is nothing to build");
        console::report(&warning.help("add a [backend.NAME] table to xtask.toml"));
    }
    // A build that fails here fails again below, where it is reported with the others.
    builds.check_options().or_else(|error| if error.exit == Exit::Build { Ok(()) } else { Err(error) })?;
    let outcomes = builds.build(&names)?;
    let mut exit = Exit::Success;
    for outcome in &outcomes {
        let (name, reason) = (&outcome.name, outcome.reason.as_deref().unwrap_or_default());
        match outcome.status {
            BuildStatus::Built => console::status("Built", name),
            BuildStatus::Fresh => console::status("Fresh", name),
            BuildStatus::Skipped if args.backends.contains(name) => {
                console::error(&Error::missing(format!("cannot build `{name}`: {reason}")));
                exit = Exit::Missing;
            }
            BuildStatus::Skipped => console::status("Skipped", format!("{name}: {reason}")),
            BuildStatus::Failed => {
                if let Err(error) = outcome.check() {
                    console::error(&error);
                }
            }
        }
    }
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "backends": outcomes }))?;
    }
    if outcomes.iter().any(|outcome| outcome.status == BuildStatus::Failed) {
        return Ok(Exit::Build);
    }
    builds.check_options().map(|()| exit)
}

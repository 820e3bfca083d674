//! `build`: configures and builds backends.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::Invocation;
use crate::error::{Error, Exit, Result};
use crate::prepare::BuildStatus;
use crate::report::console;
use crate::sys::interrupt;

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

// The flags of every command that may build.
#[derive(clap::Args, Default, Clone)]
pub struct BuildArgs {
    /// How many things to do at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Build with optimisation, in folders of its own
    #[arg(long)]
    pub release: bool,
    /// Build for this [platform] of the manifest, and run its programs under its launcher
    #[arg(long, value_name = "NAME")]
    pub platform: Option<String>,
    /// Build with these sanitizers, in folders of their own; any report fails its case
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = ["address", "undefined", "thread", "leak", "memory"])]
    pub sanitize: Vec<String>,
    /// Put a program such as ccache or sccache before the compiler [env: XTASK_COMPILER_CACHE]
    #[arg(long, value_name = "PROGRAM")]
    pub compiler_cache: Option<String>,
    /// What `test --bundle` has unpacked.
    #[arg(skip)]
    pub bundles: Vec<std::sync::Arc<crate::dist::Bundle>>,
    /// The folder behind %{datasets} [default: .datasets in the root]
    #[arg(long, value_name = "DIR")]
    pub external_datasets_dir: Option<PathBuf>,
}

impl BuildArgs {
    /// The flags without which a case would run differently.
    pub fn flags_to_repeat(&self) -> Vec<String> {
        let datasets =
            self.external_datasets_dir.iter().map(|folder| format!("--external-datasets-dir={}", folder.display()));
        let platform = self.platform.iter().map(|platform| format!("--platform={platform}"));
        let sanitizers = self.sanitize.iter().map(|sanitizer| format!("--sanitize={sanitizer}"));
        self.release
            .then(|| "--release".to_owned())
            .into_iter()
            .chain(datasets)
            .chain(platform)
            .chain(sanitizers)
            .collect()
    }

    pub fn jobs(&self) -> usize {
        self.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    interrupt::watch();
    let project = invocation.project()?;
    let machine = invocation.machine(project, &args.build)?;
    let names: Vec<&str> = match args.backends.is_empty() {
        true => project.manifest.backends.iter().map(|backend| backend.name.as_str()).collect(),
        false => args.backends.iter().map(String::as_str).collect(),
    };
    names.iter().try_for_each(|name| project.manifest.backends.find("backend", name).map(drop))?;
    if names.is_empty() {
        console::warning(&Error::usage("there is nothing to build").help("add a [backend.NAME] table to xtask.toml"));
    }
    // A build that fails here fails again below, where it is reported with the others.
    machine.check_options().or_else(|error| if error.exit == Exit::Build { Ok(()) } else { Err(error) })?;
    let outcomes = machine.build(&names)?;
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
            BuildStatus::Failed => outcome.error.iter().for_each(console::error),
        }
    }
    if invocation.json {
        console::out_json(&serde_json::json!({ "format": 1, "backends": outcomes }))?;
    }
    if outcomes.iter().any(|outcome| outcome.status == BuildStatus::Failed) {
        return Ok(Exit::Build);
    }
    machine.check_options().map(|()| exit)
}

//! `exec`: runs any command at the terminal, with what has been built and found in its environment.

use std::ffi::OsString;

use super::Invocation;
use super::build::BuildArgs;
use crate::error::{Error, Result};
use crate::load::{Manifest, Target};
use crate::plan::Process;
use crate::run::Launcher;
use crate::select::require_named_targets;
use crate::sys::{self, interrupt};

/// Build, then run a command with the libraries, SDKs and collate base in its environment
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cargo xtask exec -- pytest tests\n  cargo xtask exec --target simd -- bash")]
pub struct Args {
    /// Add this target's plugin, variables and `env`
    #[arg(long, value_name = "T")]
    target: Option<String>,
    #[command(flatten)]
    build: BuildArgs,
    /// The program and its arguments. No shell runs it
    #[arg(value_name = "CMD", required = true, last = true)]
    command: Vec<OsString>,
}

/// Returns the command's exit code, which can be any.
pub fn run(args: &Args, invocation: &Invocation) -> Result<i32> {
    if invocation.json {
        return Err(Error::usage("`exec` has no --json: stdout belongs to the command"));
    }
    interrupt::watch();
    let project = invocation.project()?;
    let (manifest, machine) = (&project.manifest, invocation.machine(project, &args.build)?);
    let target = args.target.as_deref().map(|name| one_target(manifest, name)).transpose()?;
    let names = Vec::from_iter(target.map(|target| target.name.value.clone()));
    require_named_targets(manifest, &names, &machine)?;
    machine.check_options()?;
    machine.build_or_fail(&Vec::from_iter(manifest.backends.iter().map(|backend| backend.name.as_str())))?;
    // Only now can a `lib(…)` in the target's `requires` be answered.
    require_named_targets(manifest, &names, &machine)?;
    let process =
        Process { env: machine.exports(target)?, cwd: invocation.environment.cwd.clone(), ..Process::default() };
    interrupt::check()?;

    let program = args.command[0].to_string_lossy().into_owned();
    let launcher = Launcher::new(&invocation.environment);
    let mut command = launcher.interactive(std::slice::from_ref(&program), &process).map_err(Error::missing)?;
    sys::run_in_foreground(command.args(&args.command[1..]))
        .map_err(|error| Error::missing(format!("cannot start `{program}`: {error}")))
}

/// A kind will do when only one target has it.
fn one_target<'m>(manifest: &'m Manifest, name: &str) -> Result<&'m Target> {
    let of_kind: Vec<&Target> = manifest.targets.iter().filter(|target| target.is(name)).collect();
    match (manifest.targets.get(name), &of_kind[..]) {
        (Some(target), _) | (None, &[target]) => Ok(target),
        (None, []) => Err(Error::unknown("target", name, &manifest.names.targets)),
        (None, several) => {
            let names: Vec<&str> = several.iter().map(|target| target.name.as_str()).collect();
            Err(Error::usage(format!("`{name}` is a kind of several targets, and a command runs on one"))
                .help(format!("name one of: {}", names.join(", "))))
        }
    }
}

//! `exec`: runs any command at the terminal, with what has been built and found in its environment.

use std::ffi::OsString;

use xtask_base::{Area, Error, Result, files};
use xtask_model::{BASE_VARIABLE, Manifest, Target, case_launcher};
use xtask_plan::{plan_command, require_named_targets};
use xtask_prepare::Builds;
use xtask_process::{interrupt, shell_code};
use xtask_report::console;

use crate::flags::BuildArgs;
use crate::invocation::Invocation;
use crate::releases::Releases;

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
    let (manifest, locator) = (&project.manifest, args.build.locator(project, invocation)?);
    let target = args.target.as_deref().map(|name| one_target(manifest, name)).transpose()?;
    let names = Vec::from_iter(target.map(|target| target.name.value.clone()));
    require_named_targets(manifest, &names, &locator)?;
    Builds::new(&locator).check_options()?;
    let of_target = locator.on(target.and_then(|target| target.platform.as_ref()).map(|name| name.as_str()));
    let releases = Releases::default();
    releases.open(target, &locator)?;
    Builds::new(of_target).build_all_or_fail()?;
    // Only now can a `lib(…)` in the target's `requires` be answered.
    require_named_targets(manifest, &names, &locator)?;

    project.work.create()?;
    let base = invocation.environment.get_path(BASE_VARIABLE).unwrap_or_else(|| project.work.path(Area::Collate));
    files::create_dir(&base)?;
    let mut warnings = Vec::new();
    let process = plan_command(manifest, of_target, target, &base, &mut warnings)?;
    for warning in &warnings {
        console::report(warning);
    }
    interrupt::check()?;
    let status = case_launcher(&invocation.environment).run_at_terminal(&args.command, process.launch());
    status.map(shell_code).map_err(Error::missing)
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

//! `list`: the selection, without running it.

use super::Invocation;
use super::build::BuildArgs;
use super::selection::{SelectionArgs, load_suites};
use crate::error::{Exit, Result};
use crate::report::print_listing;
use crate::select::select;

/// Print the cases that `test` would run, and why any would be skipped
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask list -E 'target(simd) & param(dtype=i8)'")]
pub struct Args {
    #[command(flatten)]
    build: BuildArgs,
    #[command(flatten)]
    selection: SelectionArgs,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    crate::sys::interrupt::watch();
    let project = invocation.project()?;
    let machine = invocation.machine(project, &args.build)?;
    let (suites, selection) = (load_suites(project, &machine)?, args.selection.resolve(project, invocation)?);
    print_listing(&select(&project.manifest, &suites, &selection, &machine)?, invocation.json)?;
    Ok(Exit::Success)
}

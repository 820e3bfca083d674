//! `list`: the selection, without running it.

use super::Invocation;
use super::build::BuildArgs;
use super::pipeline::Pipeline;
use super::selection::SelectionArgs;
use crate::error::{Error, Exit, Result};
use crate::native::Breakage;
use crate::plan;
use crate::report::{console, print_listing};
use crate::run::Reuse;
use crate::select::Origin;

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
    let settings = plan::Settings { timeout_scale: 1.0, ..plan::Settings::default() };
    let mut pipeline =
        Pipeline::load(invocation, invocation.project()?, &args.build, &args.selection, settings, Reuse::Nothing)?;
    pipeline.discover()?;
    let selected = pipeline.select()?;
    print_listing(&selected, invocation.json)?;
    let mut exit = Exit::Success;
    for case in &selected.cases {
        if let Origin::Broken(Breakage { reason, log }) = case.origin {
            console::error(
                &Error::usage(format!("{}: {reason}", case.id)).help(format!("the log is {}", log.display())),
            );
            exit = Exit::Failed;
        }
    }
    Ok(exit)
}

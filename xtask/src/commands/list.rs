//! `list`: the selection, without running it.

use xtask_base::{Error, Exit, Result};
use xtask_model::Origin;
use xtask_prepare::Holds;
use xtask_report::{console, print_listing};
use xtask_run::Reuse;

use crate::flags::{BuildArgs, SelectionArgs};
use crate::invocation::Invocation;
use crate::pipeline::Pipeline;
use crate::request::TestRequest;

/// Print the cases that `test` would run, and why any would be skipped
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask list -E 'target(simd) & param(dtype=i8)'")]
pub struct Args {
    #[command(flatten)]
    build: BuildArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    /// The seed for the rows of `draw`
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Selection")]
    seed: u64,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let project = invocation.project()?;
    let prepare = args.build.resolve(project, invocation)?;
    let mut request = TestRequest::new(prepare, args.selection.resolve(project, &invocation.environment)?, invocation);
    request.plan.seed = args.seed;
    request.affected = args.selection.affected(&invocation.environment);
    let mut pipeline = Pipeline::load(&request, project, invocation, Reuse::Nothing, &Holds::default())?;
    pipeline.list_suites()?;
    let selected = pipeline.select_for_list()?;
    print_listing(&selected, invocation.json)?;
    let mut exit = Exit::Success;
    for case in &selected.cases {
        if let Origin::Broken(breakage) = case.origin {
            let mut error = Error::new(Exit::Failed, format!("{}: {}", case.id, breakage.reason));
            error.help.extend(breakage.log.iter().map(|log| format!("the log is {}", log.display())));
            let error = breakage.failed_build.as_ref().unwrap_or(&error);
            console::error(error);
            exit = error.exit;
        }
    }
    Ok(exit)
}

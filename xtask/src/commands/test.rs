//! `test`: builds what the selected cases need, runs them and judges them.

use std::path::PathBuf;

use xtask_base::{Exit, Result};
use xtask_model::{BASE_VARIABLE, Project, Results};
use xtask_prepare::PrepareSettings;

use crate::flags::{BuildArgs, ReportArgs, RunArgs, SelectionArgs, SlurmArgs};
use crate::invocation::Invocation;
use crate::pipeline::run_tests;
use crate::request::{Screen, TestRequest};
use crate::watch;

/// Build what the selected cases need, run them and check them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cargo xtask test\n  cargo xtask test conv --target simd -E '!param(dtype=i8)'")]
pub struct Args {
    #[command(flatten)]
    pub build: BuildArgs,
    #[command(flatten)]
    pub selection: SelectionArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub reports: ReportArgs,
    #[command(flatten)]
    pub slurm: SlurmArgs,
    /// Test this release bundle in place of its backend's build, with the cases that use it; repeatable
    #[arg(long = "bundle", value_name = "FILE", help_heading = "Selection")]
    bundles: Vec<PathBuf>,
}

impl Args {
    /// `prepare` is what its build flags come to.
    pub fn resolve(&self, prepare: PrepareSettings, project: &Project, invocation: &Invocation) -> Result<TestRequest> {
        let environment = &invocation.environment;
        let mut request = TestRequest::new(prepare, self.selection.resolve(project, environment)?, invocation);
        request.output.screen = if invocation.json { Screen::Json } else { Screen::Lines };
        request.output.is_slurm_task = self.slurm.as_slurm_task;
        request.prepare.shared_builds = self.slurm.slurm_builds.clone().map(xtask_model::SharedBuilds);
        request.output.reports = self.reports.resolve(environment);
        request.slurm = self.slurm.resolve(invocation)?;
        self.run.apply(&mut request, environment)?;
        for path in &self.bundles {
            request.add_bundle(path, project, environment)?;
        }
        Ok(request)
    }
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let environment = &invocation.environment;
    let reports = args.reports.resolve(environment);
    if !args.slurm.as_slurm_task && args.run.debug.is_none() {
        reports.discard()?;
    }
    let project = invocation.project()?;
    if args.run.watch && !args.run.no_watch {
        let mut outputs: Vec<PathBuf> = reports.0.into_iter().map(|(path, _)| path).collect();
        outputs.extend(args.run.run_dir.iter().chain(&args.run.dump_path).map(|path| environment.path(path)));
        outputs.extend(environment.get_path(BASE_VARIABLE));
        return watch::run(project, invocation, &outputs);
    }
    let request =
        args.build.resolve(project, invocation).and_then(|prepare| args.resolve(prepare, project, invocation));
    match request.and_then(|request| run_tests(&request, project, invocation)) {
        Ok((exit, _)) => Ok(exit),
        Err(error) => {
            if !args.slurm.as_slurm_task {
                reports.write_failure(&error, Results::default());
            }
            Err(error)
        }
    }
}

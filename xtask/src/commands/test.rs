//! `test`: builds what the selected cases need, runs them and judges them.

use std::path::PathBuf;

use xtask_base::{Exit, Result, WorkDir};
use xtask_model::{Project, Results, RunStore};
use xtask_prepare::PrepareSettings;
use xtask_report::{ReportFiles, console};

use crate::drivers::DRIVERS;
use crate::flags::{BuildArgs, ReportArgs, RunArgs, SelectionArgs, SlurmArgs};
use crate::followed::places_of;
use crate::invocation::Invocation;
use crate::pipeline::run_tests;
use crate::request::{Output, Screen, TestRequest};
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

    /// Does `work` as a run: whatever it ends with, no stored result or report of an earlier run passes for its own.
    /// `work` leaves the results of any tests in its second argument.
    pub fn as_run(
        &self,
        invocation: &Invocation,
        work: impl FnOnce(&mut RunStore, &mut Results) -> Result<Exit>,
    ) -> Result<Exit> {
        let environment = &invocation.environment;
        let is_task = self.slurm.as_slurm_task;
        let writes_reports = !is_task && self.run.debug.is_none();
        let reports = if writes_reports { self.reports.resolve(environment) } else { ReportFiles::default() };
        reports.discard()?;
        let mut results = Results::default();
        let chosen = self.run.run_dir.as_ref().map(|folder| environment.path(folder));
        // The manifest may be what is broken, so this does without it.
        let root = if is_task { None } else { Project::find_root(environment) };
        let work_dir = root.map(|root| WorkDir::of_project(root, environment));
        if work_dir.is_none() && chosen.is_none() {
            invocation.project()?;
        }
        let exit = RunStore::begin(chosen.as_deref(), work_dir.as_ref(), DRIVERS, &console::Console)
            .and_then(|mut store| work(&mut store, &mut results).inspect_err(|error| store.fail(error)));
        exit.inspect_err(|error| reports.write_failure(error, results))
    }
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let environment = &invocation.environment;
    if args.run.watch && !args.run.no_watch {
        let reports = args.reports.resolve(environment);
        reports.discard()?;
        let project = invocation.project()?;
        let locator = invocation.locator(project, args.build.resolve(project, invocation)?);
        let output = Output { reports, dump: args.run.dump(environment)?, ..Output::default() };
        return watch::run(project, invocation, places_of(&locator.host, &output));
    }
    args.as_run(invocation, |store, _| {
        let project = invocation.project()?;
        let request = args.resolve(args.build.resolve(project, invocation)?, project, invocation)?;
        run_tests(&request, project, invocation, store).map(|(exit, _)| exit)
    })
}

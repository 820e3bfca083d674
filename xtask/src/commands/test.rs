//! `test`: builds what the selected cases need, runs them and judges them.

use std::path::PathBuf;

use xtask_base::{Error, Exit, Result};
use xtask_model::Project;
use xtask_prepare::PrepareSettings;
use xtask_report::ReportFiles;

use crate::coverage::annotate_untested;
use crate::flags::{BuildArgs, ReportArgs, RunArgs, SelectionArgs, SlurmArgs};
use crate::followed::places_of;
use crate::invocation::Invocation;
use crate::outlets::Outlets;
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
        request.affected = self.selection.affected(environment);
        request.prepare.variant.counts_coverage = self.reports.coverage.is_some();
        self.refuse_conflicts(&request).map(|()| request)
    }

    fn refuse_conflicts(&self, request: &TestRequest) -> Result<()> {
        let (coverage, affected) = (self.reports.coverage.is_some(), request.affected.is_some());
        let conflicts = [
            (
                coverage && request.run.skips_unchanged,
                "--coverage counts only cases that run, so it takes no --changed",
            ),
            (coverage && !self.bundles.is_empty(), "--coverage needs a build of its own, so it takes no --bundle"),
            (affected && !self.bundles.is_empty(), "--affected compares sources, so it takes no --bundle"),
            (affected && request.slurm.is_some(), "--affected takes no --slurm, since a node may choose otherwise"),
        ];
        conflicts.iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, message)| Err(Error::usage(*message)))
    }

    pub fn outlets(&self, invocation: &Invocation) -> Result<Outlets> {
        let environment = &invocation.environment;
        let is_task = self.slurm.as_slurm_task;
        let writes_reports = !is_task && self.run.debug.is_none();
        let outlets = Outlets {
            reports: if writes_reports { self.reports.resolve(environment) } else { ReportFiles::default() },
            run_dir: self.run.run_dir.as_ref().map(|folder| environment.path(folder)),
            work: if is_task { None } else { Outlets::work_dir(environment) },
        };
        if outlets.work.is_none() && outlets.run_dir.is_none() {
            outlets.reports.discard()?;
            invocation.project()?;
        }
        Ok(outlets)
    }
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let environment = &invocation.environment;
    if args.run.watch && !args.run.no_watch {
        let reports = args.reports.resolve(environment);
        reports.discard()?;
        let project = invocation.project()?;
        if args.reports.coverage.is_some() {
            return Err(Error::usage("--coverage counts only cases that run, so it takes no --watch"));
        }
        let locator = invocation.locator(project, args.build.resolve(project, invocation)?);
        let output = Output { reports, dump: args.run.dump(environment)?, ..Output::default() };
        return watch::run(project, invocation, places_of(&locator.host, &output));
    }
    args.outlets(invocation)?.fill(|store, _| {
        let project = invocation.project()?;
        let request = args.resolve(args.build.resolve(project, invocation)?, project, invocation)?;
        let (exit, results) = run_tests(&request, project, invocation, store)?;
        annotate_untested(&results, project, invocation).map(|()| exit)
    })
}

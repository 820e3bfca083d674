//! `ci`: doctor, build, test and release, as one step of a pipeline.

use xtask_base::{Error, Exit, Result};
use xtask_model::{Results, RunStore};
use xtask_prepare::Builds;
use xtask_report::{GitHub, console, last_line};

use super::{dist, doctor, test};
use crate::invocation::Invocation;
use crate::pipeline::run_tests;

/// Run doctor, build and test, with the flags of the manifest's [profile.ci]
#[derive(clap::Args)]
#[group(id = "ci")]
#[command(after_help = "Example:\n  cargo xtask ci --profile nightly --junit junit.xml --dist")]
pub struct Args {
    /// Make release bundles when the tests have passed
    #[arg(long)]
    dist: bool,
    #[command(flatten)]
    test: test::Args,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    if args.test.slurm.as_slurm_task {
        return test::run(&args.test, invocation);
    }
    if args.test.run.watch {
        return Err(Error::usage("`ci` runs once, so it takes no --watch").help("use `test --watch`"));
    }
    args.test.outlets(invocation)?.fill(|store, results| take_steps(args, invocation, store, results))
}

fn take_steps(args: &Args, invocation: &Invocation, store: &mut RunStore, results: &mut Results) -> Result<Exit> {
    let project = invocation.project()?;
    let github = if invocation.json { None } else { GitHub::detect(&invocation.environment, &project.root) };
    let print = |text: String| {
        if !invocation.json {
            return console::out(text);
        }
        console::err(text);
        Ok(())
    };
    let step = |title: &str, step: &mut dyn FnMut() -> Result<Exit>| match &github {
        Some(github) => github.group(title, step),
        None => step(),
    };
    let prepare = args.test.build.resolve(project, invocation)?;
    let mut for_tests = prepare.clone();
    for_tests.variant.counts_coverage = args.test.reports.coverage.is_some();
    let locator = invocation.locator(project, for_tests);
    step("Doctor", &mut || {
        let checkups = doctor::examine(Some(&locator), invocation)?;
        print(checkups.iter().map(doctor::render).collect())?;
        let is_sound = doctor::is_sound(&checkups);
        if is_sound { Ok(Exit::Success) } else { Err(Error::missing("doctor found something broken")) }
    })?;
    step("Build", &mut || {
        let builds = Builds::new(&locator);
        builds.check_options()?;
        builds.build_all_or_fail().map(|()| Exit::Success)
    })?;
    let request = args.test.resolve(prepare.clone(), project, invocation);
    let exit = step("Test", &mut || {
        let exit;
        (exit, *results) = run_tests(request.as_ref().map_err(Error::clone)?, project, invocation, store)?;
        Ok(exit)
    })?;
    if let Some(github) = &github {
        github.report(&results.with_problems_as_cases())?;
    }
    if args.dist && exit == Exit::Success {
        let tests = request?.for_release(prepare, invocation);
        step("Release", &mut || match dist::release_all(tests.clone(), project, invocation)? {
            Exit::Success => Ok(Exit::Success),
            exit => Err(Error::new(exit, "the tests passed, but the release failed")),
        })?;
    }
    if github.is_some() || args.dist {
        print(last_line(&results.summary()) + "\n")?;
    }
    Ok(exit)
}

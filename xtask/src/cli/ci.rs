//! `ci`: doctor, build, test and release, as one step of a pipeline.

use super::test::{self, Output};
use super::{Invocation, dist, doctor};
use crate::error::{Error, Exit, Result};
use crate::report::{GitHub, Results, console, last_line};

/// Check the machine, build, test and release, under the manifest's [profile.ci]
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
    let mut results = Results::default();
    take_steps(args, invocation, &mut results)
        .inspect_err(|error| args.test.reports.write_failure(error, results, &invocation.environment))
}

fn take_steps(args: &Args, invocation: &Invocation, results: &mut Results) -> Result<Exit> {
    let project = invocation.project()?;
    let github = GitHub::detect(&invocation.environment, &project.root).filter(|_| !invocation.json);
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
    let machine = invocation.machine(project, &args.test.build)?;
    step("Doctor", &mut || {
        let (report, is_sound) = doctor::summarise(&machine, invocation)?;
        print(report)?;
        if is_sound { Ok(Exit::Success) } else { Err(Error::missing("doctor found something broken")) }
    })?;
    step("Build", &mut || {
        let backends: Vec<&str> = project.manifest.backends.iter().map(|backend| backend.name.as_str()).collect();
        machine.check_options().and_then(|()| machine.build_or_fail(&backends)).map(|()| Exit::Success)
    })?;
    let exit = step("Test", &mut || {
        let exit;
        (exit, *results) =
            test::execute(&args.test, project, invocation, if invocation.json { Output::Json } else { Output::Lines })?;
        Ok(exit)
    })?;
    github.iter().try_for_each(|github| github.report(&results.with_problems_as_cases()))?;
    if args.dist && exit == Exit::Success {
        step("Release", &mut || match dist::release_all(&args.test, project, invocation)? {
            Exit::Success => Ok(Exit::Success),
            exit => Err(Error::new(exit, "the tests passed, but the release failed")),
        })?;
    }
    if github.is_some() || args.dist {
        print(last_line(&results.summary()) + "\n")?;
    }
    Ok(exit)
}

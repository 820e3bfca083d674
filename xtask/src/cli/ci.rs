//! `ci`: doctor, build, test and release, as one step of a pipeline.

use super::test::{self, Output};
use super::{Invocation, dist, doctor};
use crate::error::{Error, Exit, Result};
use crate::report::{GitHub, console, last_line};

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
    let mut results = Default::default();
    let mut exit = step("Test", &mut || {
        let exit;
        (exit, results) =
            test::execute(&args.test, project, invocation, if invocation.json { Output::Json } else { Output::Lines })?;
        Ok(exit)
    })?;
    github.iter().try_for_each(|github| github.report(&results))?;
    if args.dist && exit == Exit::Success {
        exit = step("Release", &mut || dist::release_all(&args.test.build, project, invocation))?;
    }
    if github.is_some() || args.dist {
        print(last_line(&results.summary()) + "\n")?;
    }
    Ok(exit)
}

//! `bisect`: finds the commit that brought a failure.

use std::fs::File;

use serde_json::json;
use xtask_base::files::{self, Lock};
use xtask_base::{Area, Error, Exit, IoContext, Result};
use xtask_model::Results;
use xtask_process::interrupt;
use xtask_report::console::{self, BAD, NOTICE, labelled};
use xtask_report::render_failure;

use super::test;
use crate::bisect::{Checkout, Conclusion, Judge, Today, search};
use crate::invocation::Invocation;
use crate::request::TestRequest;

const MOST_FILES_SHOWN: usize = 30;

/// Find the commit that made a case fail, or made it slower
#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Examples:\n  cargo xtask bisect v1.2 conv\n  cargo xtask bisect HEAD~30..main --release speed")]
pub struct Args {
    /// A commit that passes, and one that fails [default: HEAD]
    #[arg(value_name = "GOOD[..BAD]")]
    range: String,
    #[command(flatten)]
    test: test::Args,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let project = invocation.project()?;
    let request = args.test.resolve(args.test.build.resolve(project, invocation)?, project, invocation)?;
    refuse_unfit_flags(args, &request)?;
    request.output.reports.discard()?;
    let checkout = Checkout::around(&project.root)?;
    let range = checkout.range(&args.range)?;

    project.work.create()?;
    let folder = project.work.path(Area::Bisect);
    files::create_ignored_dir(&folder)?;
    if !files::is_own_dir(&folder) {
        let error = Error::usage(format!("{} has files that this tool did not make", folder.display()));
        return Err(error.help("point XTASK_OUT_DIR at a folder of its own"));
    }
    let lock_path = folder.join("lock");
    let Some(_lock) = Lock::try_on(&File::create(&lock_path).cannot("create", &lock_path)?, &lock_path)? else {
        let error = Error::usage(format!("another bisect is at work in {}", folder.display()));
        return Err(error.help("wait for it, or give this one an XTASK_OUT_DIR of its own"));
    };
    interrupt::watch();

    let today = Today::read(project, invocation, &request, &checkout)?;
    let found = Judge::from_ends(&today, &range, &folder.canonicalize().cannot("find", &folder)?)
        .and_then(|mut judge| Ok((search(&mut judge, &range)?, judge)));
    // Ctrl-C ends git too, whose error is then no news.
    interrupt::check()?;
    let (mut conclusion, judge) = found?;

    if let Some(failure) = &mut conclusion.failure {
        if let Some(repeat) = &mut failure.record.repeat {
            repeat.command = request.rerun_command(&failure.record.id);
            if let Ok(below) = repeat.file.strip_prefix(&judge.workspace.clone.top) {
                repeat.file = checkout.top.join(below);
            }
        }
        request.output.reports.write(&Results { records: vec![failure.record.clone()], ..Results::default() })?;
    }
    if invocation.json {
        print_json(&conclusion, &judge, &checkout)?;
    } else {
        print_lines(&conclusion, &checkout)?;
    }
    Ok(Exit::success_if(conclusion.first_bad().is_some()))
}

fn refuse_unfit_flags(args: &Args, request: &TestRequest) -> Result<()> {
    for (flag, is_given, why) in [
        ("--watch", args.test.run.watch, "it tests commits, and not your edits"),
        ("--debug", request.run.debug_wrapper.is_some(), "it has to judge each run"),
        ("--bless", request.plan.bless.is_some(), "it changes none of your files"),
        ("--bundle", !request.bundles.is_empty(), "it tests each commit's own build"),
        ("--affected", request.affected.is_some(), "it tests commits, and not your edits"),
        ("--coverage", request.prepare.variant.counts_coverage, "it makes many runs"),
        ("--slurm", request.slurm.is_some(), "it runs one case at a time; start it with srun"),
        ("--run-dir", request.output.run_dir.is_some(), "it makes many runs"),
    ] {
        if is_given {
            return Err(Error::usage(format!("bisect cannot take {flag}: {why}")).help("leave that flag out"));
        }
    }
    Ok(())
}

fn print_json(conclusion: &Conclusion, judge: &Judge<'_>, checkout: &Checkout) -> Result<()> {
    let mut steps = Vec::new();
    for (commit, verdict) in &judge.steps {
        steps.push(json!({ "commit": commit, "result": verdict.name(), "reason": verdict.reason() }));
    }
    let first_bad = conclusion.first_bad();
    console::out_json(&json!({
        "format": 1,
        "first_bad": first_bad,
        "candidates": conclusion.candidates,
        "steps": steps,
        "files": first_bad.map(|commit| checkout.changed_files(commit)).transpose()?,
        "case": conclusion.failure.as_ref().map(|failure| &failure.record),
    }))
}

fn print_lines(conclusion: &Conclusion, checkout: &Checkout) -> Result<()> {
    let mut text = String::new();
    if let Some(commit) = conclusion.first_bad() {
        text += &labelled(BAD, "First bad", &checkout.describe(commit)?);
        text += &labelled(NOTICE, "By", &checkout.author(commit)?);
        let files = checkout.changed_files(commit)?;
        for file in files.iter().take(MOST_FILES_SHOWN) {
            text += &labelled(NOTICE, "Changed", file);
        }
        if files.len() > MOST_FILES_SHOWN {
            text += &labelled(NOTICE, "Changed", &format!("{} more files", files.len() - MOST_FILES_SHOWN));
        }
    } else {
        let count = conclusion.candidates.len();
        text += &labelled(NOTICE, "Undecided", &format!("the first bad commit is among these {count}"));
        for commit in &conclusion.candidates {
            text += &labelled(NOTICE, "Candidate", &checkout.describe(commit)?);
        }
    }
    if let Some(failure) = &conclusion.failure {
        text += &labelled(BAD, "FAIL", &format!("{}: {}", failure.record.id, failure.summary));
        text += &render_failure(&failure.record, true);
    }
    console::out(text.trim_end().to_owned() + "\n")
}

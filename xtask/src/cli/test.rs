//! `test`: the whole pipeline, from the manifest to the verdict.

use super::Invocation;
use super::build::BuildArgs;
use super::pipeline::Pipeline;
use super::run_flags::RunArgs;
use super::selection::SelectionArgs;
use crate::error::{Error, Exit, Result};
use crate::load::{Action, Kind};
use crate::report::{self, Dump, History, Recorder, RunStore, Terminal, console};
use crate::select::{Case, Selected, Selection};
use crate::sys::interrupt;
use crate::{plan, tosa};

/// Build what the selected cases need, run them and check them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cargo xtask test\n  cargo xtask test conv --target simd -E '!param(dtype=i8)'")]
pub struct Args {
    #[command(flatten)]
    build: BuildArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let project = invocation.project()?;
    let settings = args.run.plan_settings(&invocation.environment);
    let mut pipeline = Pipeline::load(invocation, project, &args.build, &args.selection, settings)?;
    let dump_folder = args.run.dump_path.as_ref().map(|folder| invocation.environment.path(folder));
    let dump_name = dump_folder
        .as_ref()
        .map(|folder| Dump::name(folder, &args.run.dump_prefix, &args.run.date_format))
        .transpose()?;
    let run_settings = args.run.run_settings(args.build.jobs())?;

    pipeline.discover()?;
    let mut selected = pipeline.build()?;
    if args.run.debug.is_some() {
        narrow_to_one(&mut selected, &pipeline.selection)?;
    }
    warn_of_unused_args(&args.run.args, &selected.cases);
    let planner = pipeline.planner(RunStore::new_folder(&project.out_dir));
    planner.check(&selected.cases)?;
    let history = History::load(&project.out_dir).unwrap_or_default();
    let tasks = plan::tasks(&selected.cases, &project.manifest, |id| history.seconds(id), args.run.shuffle_seed())?;

    project.create_out_dir()?;
    let store = RunStore::create(&planner.run_dir, selected.cases.len())?;
    let dump = dump_folder
        .zip(dump_name)
        .map(|(folder, name)| Dump::create(&folder, &args.run.dump_prefix, &name))
        .transpose()?;
    console::status(
        "Starting",
        format!(
            "{} case(s), {} at a time",
            tasks.iter().map(|task| task.cases.len()).sum::<usize>(),
            run_settings.jobs
        ),
    );
    let terminal =
        Terminal::new(selected.cases.len(), invocation.json, args.run.no_capture || args.run.debug.is_some());
    let rerun = |id: &str| rerun_command(id, args, invocation);
    let mut recorder = Recorder::new(&selected, terminal, store, dump, &rerun);
    let collated = invocation.environment.get_path(tosa::BASE_VARIABLE).map(|base| (tosa::Snapshot::of(&base), base));
    recorder.record_skips(args.run.no_skips)?;
    let ran = crate::run::run(&planner, &selected.cases, &tasks, &pipeline.discoveries, &run_settings, &mut |event| {
        recorder.handle(event)
    });

    if let Some(Err(unindexed)) = collated.map(|(before, base)| tosa::Index::update(&base, &before)) {
        console::warning(&unindexed);
    }
    let why_stopped = match &ran {
        Err(_) => "the run stopped at an error",
        Ok(()) if interrupt::requested() => "interrupted",
        Ok(()) => "--max-fail was reached",
    };
    let results = ran.and(recorder.finish(why_stopped, invocation.json))?;
    if args.run.debug.is_none() {
        History::update(&project.out_dir, &results.records)?;
    }
    Ok(if interrupt::requested() { Exit::Interrupted } else { Exit::success_if(results.is_success) })
}

/// For `--debug`. A whole id picks its case, even when it is part of other ids.
fn narrow_to_one(selected: &mut Selected<'_>, selection: &Selection) -> Result<()> {
    if selected.cases.iter().any(|case| selection.filters.contains(&case.id)) {
        selected.cases.retain(|case| selection.filters.contains(&case.id));
    }
    match selected.cases.as_slice() {
        [Case { skip: None, .. }] => Ok(()),
        [Case { skip: Some(skip), id, .. }] => Err(Error::missing(format!("{id} is skipped: {}", skip.reason))),
        cases => {
            let some: Vec<&str> = cases.iter().take(5).map(|case| case.id.as_str()).collect();
            Err(Error::usage(format!("--debug runs one case, but {} are selected\n{}", cases.len(), some.join("\n")))
                .help("pass its whole id"))
        }
    }
}

fn warn_of_unused_args(words: &[String], cases: &[Case<'_>]) {
    let takes_args = |case: &Case<'_>| {
        let recipe = &case.test.recipe;
        let mut mentions = recipe.mentions.iter().chain(case.target.iter().flat_map(|target| &target.mentions));
        matches!(recipe.action, Action::Script(_))
            || recipe.native().is_some_and(|native| native.args.is_none())
            || mentions.any(|mention| mention.placeholder.kind == Kind::Args)
    };
    if !words.is_empty() && !cases.iter().any(takes_args) {
        console::warning(&Error::usage("no selected test has `%{args}`, so the words after `--` go nowhere"));
    }
}

fn rerun_command(id: &str, args: &Args, invocation: &Invocation) -> String {
    let mut words = invocation.program_words();
    words.extend(invocation.directory.iter().flat_map(|folder| ["-C".to_owned(), folder.display().to_string()]));
    words.extend(["test", "--exact", id].map(str::to_owned));
    words.extend(args.selection.flags_to_repeat());
    words.extend(args.build.flags_to_repeat());
    let mut options: Vec<String> =
        invocation.option_arguments.iter().map(|(name, value)| format!("--{name}={value}")).collect();
    options.sort();
    words.extend(options);
    words.extend(args.run.flags_to_repeat());
    report::shell_line(&words)
}

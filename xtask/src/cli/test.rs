//! `test`: the whole pipeline, from the manifest to the verdict.

use std::path::PathBuf;

use super::Invocation;
use super::build::BuildArgs;
use super::pipeline::Pipeline;
use super::report::ReportFiles;
use super::run_flags::RunArgs;
use super::selection::{ScopeArgs, SelectionArgs};
use super::slurm::SlurmArgs;
use crate::check::Status;
use crate::dist::{Bundle, native_platform};
use crate::error::{Error, Exit, Result};
use crate::load::{Action, Kind, Project};
use crate::report::{self, CaseOutput, Dump, History, Recorder, Results, RunStore, Terminal, console};
use crate::run::{Passes, Reuse};
use crate::select::{Case, Selected, Selection};
use crate::sys::interrupt;
use crate::{plan, tosa};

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
    pub reports: ReportFiles,
    #[command(flatten)]
    pub slurm: SlurmArgs,
    /// Test this release bundle in place of its backend's build, with the cases that use it; repeatable
    #[arg(long = "bundle", value_name = "FILE", help_heading = "Selection")]
    bundles: Vec<PathBuf>,
}

impl Args {
    /// What a command line with only these flags would give.
    pub fn with(build: &BuildArgs, scope: &ScopeArgs) -> Result<Args> {
        let command = <Args as clap::Args>::augment_args(clap::Command::new("test").no_binary_name(true));
        let parsed =
            command.try_get_matches_from([""; 0]).and_then(|matches| clap::FromArgMatches::from_arg_matches(&matches));
        let mut args: Args = parsed.map_err(|error| Error::usage(error.to_string()))?;
        (args.build, args.selection.scope) = (build.clone(), scope.clone());
        Ok(args)
    }

    fn reuse(&self) -> Reuse {
        if self.run.case_output() != CaseOutput::Logged || self.slurm.shards().is_some() {
            Reuse::Nothing
        } else if self.selection.may_pick_a_few() {
            Reuse::Lister
        } else {
            Reuse::ListerAndSpares
        }
    }
}

/// Where a run's results go.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Lines,
    Json,
    /// Another command owns stdout.
    Stderr,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<Exit> {
    let project = invocation.project()?;
    if args.run.watch && !args.run.no_watch {
        let outputs = args
            .reports
            .paths()
            .chain(&args.run.run_dir)
            .chain(&args.run.dump_path)
            .map(|path| invocation.environment.path(path));
        return super::watch::run(
            project,
            invocation,
            &outputs.chain(invocation.environment.get_path(tosa::BASE_VARIABLE)).collect::<Vec<_>>(),
        );
    }
    let executed = execute(args, project, invocation, if invocation.json { Output::Json } else { Output::Lines });
    if let Some(error) = executed.as_ref().err().filter(|_| !args.slurm.as_slurm_task) {
        args.reports.write_failure(error, Results::default(), &invocation.environment);
    }
    executed.map(|(exit, _)| exit)
}

/// For `dist`: whether the cases that use these bundles pass.
pub fn test_bundles(bundles: Vec<PathBuf>, args: Args, project: &Project, invocation: &Invocation) -> Result<bool> {
    match execute(&Args { bundles, ..args }, project, invocation, Output::Stderr) {
        Err(error) if error.exit == Exit::NoCases => {
            console::warning(&Error::usage(format!("nothing was tested: {}", error.message)));
            Ok(true)
        }
        tested => interrupt::check().and(tested).map(|(exit, _)| exit == Exit::Success),
    }
}

/// Unpacks `--bundle`s. One for a [platform] is tested as that platform.
fn with_bundles(args: &Args, project: &Project, invocation: &Invocation) -> Result<BuildArgs> {
    let mut build = args.build.clone();
    for path in &args.bundles {
        let bundle = Bundle::open(&invocation.environment.path(path))?;
        let (name, platform) = (&bundle.manifest.name, &bundle.manifest.platform);
        project
            .manifest
            .backends
            .find("backend", name)
            .map_err(|error| error.help(format!("{} is a bundle of it", path.display())))?;
        build.platform = build.platform.or_else(|| project.manifest.platforms.get(platform).map(|_| platform.clone()));
        let here = build.platform.clone().unwrap_or_else(native_platform);
        if *platform != here {
            return Err(Error::missing(format!("{} is for {platform}, not for {here}", path.display())));
        }
        build.bundles.push(bundle.into());
    }
    Ok(build)
}

pub fn execute(args: &Args, project: &Project, invocation: &Invocation, output: Output) -> Result<(Exit, Results)> {
    // A Slurm task leaves all reports to the run that submitted it.
    let reports = !args.slurm.as_slurm_task;
    let build = with_bundles(args, project, invocation)?;
    let settings =
        plan::Settings { is_sanitized: !build.sanitize.is_empty(), ..args.run.plan_settings(&invocation.environment) };
    let mut pipeline = Pipeline::load(invocation, project, &build, &args.selection, settings, args.reuse())?;
    let dump_folder = args.run.dump_path.as_ref().filter(|_| reports).map(|folder| invocation.environment.path(folder));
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
    if !args.bundles.is_empty() && selected.cases.iter().all(|case| case.skip.is_some()) {
        return Err(Error::new(Exit::NoCases, "no case that can run here uses the bundle"));
    }
    warn_of_unused_args(&args.run.args, &selected.cases);
    let chosen_dir = args.run.run_dir.as_ref().map(|folder| invocation.environment.path(folder));
    let planner = pipeline.planner(chosen_dir.unwrap_or_else(|| RunStore::new_folder(&project.out_dir)));
    project.create_out_dir()?;
    let mut passes = Passes::load(&planner)?;
    planner.check(&selected, &mut |case, job| passes.note(case, job))?;
    let may_skip =
        args.run.changed && args.run.repeat == 1 && args.run.debug.is_none() && args.slurm.shards().is_none();
    let unchanged = if may_skip { passes.unchanged(&selected.cases) } else { Default::default() };
    let history = History::load(&project.out_dir).unwrap_or_default();
    let tasks =
        plan::tasks(&selected.cases, &project.manifest, |id| history.seconds(id), args.run.shuffle_seed(), &unchanged)?;

    RunStore::reclaim(&planner.run_dir)?;
    let store = RunStore::create(&planner.run_dir, &project.out_dir, &selected)?;
    let dump = dump_folder
        .zip(dump_name)
        .map(|(folder, name)| Dump::create(&folder, &args.run.dump_prefix, &name))
        .transpose()?;
    let terminal = Terminal::new(selected.cases.len(), output != Output::Lines, args.run.case_output());
    let rerun = |id: &str| rerun_command(id, args, invocation);
    let mut recorder = Recorder::new(&selected, terminal, store, dump, &rerun);
    let collated = invocation
        .environment
        .get_path(tosa::BASE_VARIABLE)
        .filter(|_| reports)
        .map(|base| (tosa::Snapshot::of(&base), base));
    let ran = match args.slurm.shards() {
        Some(shards) => args.slurm.run(shards, &selected.cases, &planner.run_dir, &mut recorder, invocation),
        None => {
            let count: usize = tasks.iter().map(|task| task.cases.len()).sum();
            recorder.status("Starting", &format!("{count} case(s), {} at a time", run_settings.jobs));
            recorder.record_skips(args.run.no_skips)?;
            recorder.record_cached(&unchanged)?;
            crate::run::run(&planner, &selected.cases, &tasks, &pipeline.listed, &run_settings, &mut |event| {
                recorder.handle(event)
            })
        }
    };

    if let Some(Err(unindexed)) = collated.map(|(before, base)| tosa::Index::update(&base, &before)) {
        console::warning(&unindexed);
    }
    let why_stopped = match &ran {
        Err(_) => "the run stopped at an error",
        Ok(()) if interrupt::requested() => "interrupted",
        Ok(()) => "--max-fail was reached",
    };
    let results = ran.and(recorder.finish(why_stopped, output == Output::Json))?;
    if args.run.debug.is_none() && args.slurm.shards().is_none() {
        let ran = selected.cases.iter().zip(&results.records).filter(|(_, record)| record.ran.is_some());
        // After a failure that belongs to no case, such as a teardown's, any of them may be at fault.
        let is_trusted = results.problems.is_empty();
        passes.save(ran.map(|(case, record)| (case, is_trusted && record.status == Status::Passed)))?;
    }
    if reports && args.run.debug.is_none() {
        History::update(&project.out_dir, &results.records)?;
        args.reports.write(&results, &invocation.environment)?;
    } else if !reports && !interrupt::requested() {
        crate::files::write_atomically(&planner.run_dir.join(crate::run::slurm::DONE_NAME), "")?;
    }
    Ok((if interrupt::requested() { Exit::Interrupted } else { Exit::success_if(results.is_success()) }, results))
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
    words.extend(args.bundles.iter().map(|bundle| format!("--bundle={}", bundle.display())));
    let mut options: Vec<String> =
        invocation.option_arguments.iter().map(|(name, value)| format!("--{name}={value}")).collect();
    options.sort();
    words.extend(options);
    words.extend(args.run.flags_to_repeat());
    report::shell_line(&words)
}

//! The command line: clap's types, and one thin function for each command.

mod audit;
mod build;
mod check;
mod ci;
mod clean;
mod collate;
mod compare;
mod dist;
mod doctor;
mod exec;
mod filecheck;
mod init;
mod invocation;
mod list;
mod locate;
mod pipeline;
mod profiles;
mod project_options;
mod report;
mod run_flags;
mod selection;
mod setup;
mod slurm;
mod test;
mod watch;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::invocation::Invocation;
use crate::error::{Error, Exit, Result, program};
use crate::load::{Environment, Project};
use crate::report::console;

/// Builds native ML backends through CMake, runs tests across them and asserts on their logs.
#[derive(Parser)]
#[command(name = "xtask", bin_name = "cargo xtask", version, args_override_self = true)]
#[command(after_help = "Example:\n  cargo xtask test conv --target simd")]
struct Cli {
    /// Start in DIR instead of the current folder
    #[arg(short = 'C', value_name = "DIR", global = true)]
    directory: Option<PathBuf>,
    /// Print one JSON document on stdout, and nothing else there
    #[arg(long, global = true)]
    json: bool,
    /// Install nothing; say what is missing instead [env: XTASK_OFFLINE]
    #[arg(long, global = true)]
    offline: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Test(Box<test::Args>),
    List(list::Args),
    Compare(compare::Args),
    #[command(subcommand)]
    Collate(collate::Command),
    #[command(name = crate::run::WATCHDOG_COMMAND, hide = true)]
    Watchdog {
        variable: String,
    },
    Build(build::Args),
    Locate(locate::Args),
    Check(check::Args),
    /// Match LLVM FileCheck directives against a log
    #[command(disable_help_flag = true)]
    Filecheck {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        words: Vec<OsString>,
    },
    Dist(dist::Args),
    Audit(audit::Args),
    Ci(Box<ci::Args>),
    Report(report::Args),
    Clean(clean::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  xtask completions bash > ~/.local/share/bash-completion/completions/xtask")]
    Completions {
        shell: clap_complete::Shell,
    },
    Doctor(doctor::Args),
    Setup(setup::Args),
    #[command(name = crate::native::DESCRIBE_COMMAND, hide = true)]
    DescribeTestBinary {
        report: PathBuf,
        binary: PathBuf,
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<String>,
    },
    Init(init::Args),
    Exec(exec::Args),
    #[command(name = "__cmake", hide = true)]
    Cmake {
        request: String,
    },
}

pub fn run_as_program(mut args: Vec<OsString>) -> i32 {
    match args.first_mut() {
        Some(program) if filecheck::is_program_name(program.as_ref()) => *program = "filecheck".into(),
        Some(_) => drop(args.remove(0)),
        None => {}
    }
    run(args)
}

pub fn run(args: Vec<OsString>) -> i32 {
    dispatch(args).unwrap_or_else(|error| {
        console::error(&error);
        error.exit.into()
    })
}

/// Returns a number and not an [`Exit`], because `exec` passes on that of any program.
fn dispatch(args: Vec<OsString>) -> Result<i32> {
    // lit calls this thousands of times, with flags in LLVM's syntax.
    if args.first().is_some_and(|command| command == "filecheck") {
        return filecheck::run(args[1..].to_vec(), &Environment::capture(None)?).map(i32::from);
    }
    // A project's options are flags too, so its manifest is read before the command line is parsed.
    let environment = Environment::capture(project_options::start_folder(&args).as_deref())?;
    let project = Project::find(&environment);
    let manifest = project.as_ref().ok().and_then(Option::as_ref).map(|project| &project.manifest);
    let (mut command, shadowed) = project_options::add_to(Cli::command(), manifest);
    let parse = |command: &mut clap::Command, words: &[OsString]| {
        command.try_get_matches_from_mut([&["xtask".into()], words].concat())
    };
    let mut parsed = parse(&mut command, &args);
    if let Some((matches, manifest)) = parsed.as_ref().ok().zip(manifest)
        && let Some(words) = profiles::apply(&args, matches, &command, manifest)?
    {
        parsed = parse(&mut command, &words);
    }
    let matches = match parsed {
        Ok(matches) => matches,
        Err(usage) => return explain_usage(&usage, project.err()).map(i32::from),
    };
    let cli = Cli::from_arg_matches(&matches).map_err(|error| Error::usage(error.to_string()))?;
    let invocation = Invocation {
        option_arguments: project_options::given(&matches, manifest),
        directory: cli.directory,
        words: args,
        json: cli.json,
        offline: cli.offline || environment.is_on("XTASK_OFFLINE"),
        environment,
        project,
        shadowed,
    };
    let exit = match cli.command {
        Command::Test(args) => test::run(&args, &invocation),
        Command::List(args) => list::run(&args, &invocation),
        Command::Compare(args) => compare::run(&args, &invocation),
        Command::Collate(command) => collate::run(&command, &invocation),
        Command::Watchdog { variable } => {
            crate::run::watch_over_run(&variable);
            Ok(Exit::Success)
        }
        Command::Build(args) => build::run(&args, &invocation),
        Command::Locate(args) => locate::run(&args, &invocation),
        Command::Filecheck { words } => filecheck::run(words, &invocation.environment),
        Command::Check(args) => check::run(&args, &invocation),
        Command::Dist(args) => dist::run(&args, &invocation),
        Command::Audit(args) => audit::run(&args, &invocation),
        Command::Ci(args) => ci::run(&args, &invocation),
        Command::Report(args) => report::run(&args, &invocation),
        Command::Clean(args) => clean::run(&args, &invocation),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "xtask", &mut script);
            console::out_raw(script).map(|()| Exit::Success)
        }
        Command::Doctor(args) => doctor::run(&args, &invocation),
        Command::Setup(args) => setup::run(&args, &invocation),
        Command::DescribeTestBinary { report, binary, args } => {
            crate::native::describe_test_binary(&report, &binary, &args, &invocation.environment)
                .map(|()| Exit::Success)
        }
        Command::Init(args) => init::run(&args, &invocation),
        Command::Exec(args) => return exec::run(&args, &invocation),
        Command::Cmake { request } => crate::prepare::drive_cmake(&request),
    };
    exit.map(i32::from)
}

fn explain_usage(usage: &clap::Error, broken_manifest: Option<Error>) -> Result<Exit> {
    let text = usage.render().ansi().to_string().replace("cargo xtask", program());
    match broken_manifest {
        // The unknown flag may well be one that the broken manifest defines.
        Some(error) if usage.kind() == clap::error::ErrorKind::UnknownArgument => Err(error),
        _ if usage.use_stderr() => {
            console::err(text);
            Ok(Exit::Usage)
        }
        _ => console::out(text).map(|()| Exit::Success),
    }
}

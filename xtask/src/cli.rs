//! Parses the command line, and calls the command.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use xtask_base::{Environment, Error, Exit, Result};
use xtask_drivers::{DESCRIBE_COMMAND, LIST_CTEST_COMMAND, describe_test_binary, list_ctest_tests};
use xtask_model::Project;
use xtask_prepare::drive_cmake;
use xtask_process::{WATCHDOG_COMMAND, watch_over_run};
use xtask_report::console;

use crate::commands;
use crate::flags::{self, explain_usage};
use crate::invocation::Invocation;
use crate::outlets::store_usage_error;

const GLOBAL: &str = "For every command";

/// Builds native ML backends through CMake, runs tests across them and asserts on their logs.
#[derive(Parser)]
#[command(name = "xtask", bin_name = "cargo xtask", version, args_override_self = true)]
#[command(after_help = "Example:\n  cargo xtask test conv --target simd")]
struct Cli {
    /// Start in DIR instead of the current folder
    #[arg(short = 'C', value_name = "DIR", global = true, help_heading = GLOBAL)]
    directory: Option<PathBuf>,
    /// Print one JSON document on stdout, and nothing else there
    #[arg(long, global = true, help_heading = GLOBAL)]
    json: bool,
    /// Install nothing; say what is missing instead [env: XTASK_OFFLINE]
    #[arg(long, global = true, help_heading = GLOBAL)]
    offline: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Test(Box<commands::test::Args>),
    List(commands::list::Args),
    Compare(commands::compare::Args),
    #[command(subcommand)]
    Collate(commands::collate::Command),
    #[command(name = WATCHDOG_COMMAND, hide = true)]
    Watchdog {
        variable: String,
    },
    Build(commands::build::Args),
    Locate(commands::locate::Args),
    Check(commands::check::Args),
    /// Match LLVM FileCheck directives against a log
    #[command(disable_help_flag = true)]
    Filecheck {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        words: Vec<OsString>,
    },
    Dist(commands::dist::Args),
    Audit(commands::audit::Args),
    Ci(Box<commands::ci::Args>),
    Report(commands::report::Args),
    Bisect(Box<commands::bisect::Args>),
    Clean(commands::clean::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  xtask completions bash > ~/.local/share/bash-completion/completions/xtask")]
    Completions {
        shell: clap_complete::Shell,
    },
    Doctor(commands::doctor::Args),
    Setup(commands::setup::Args),
    #[command(name = DESCRIBE_COMMAND, hide = true)]
    DescribeTestBinary {
        report: PathBuf,
        binary: PathBuf,
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<String>,
    },
    Init(commands::init::Args),
    Exec(commands::exec::Args),
    #[command(name = "__cmake", hide = true)]
    Cmake {
        request: String,
    },
}

pub fn run_as_program(mut args: Vec<OsString>) -> i32 {
    xtask_process::grow_heap_in_large_steps();
    match args.first_mut() {
        Some(program) if commands::filecheck::is_program_name(program.as_ref()) => *program = "filecheck".into(),
        Some(_) => drop(args.remove(0)),
        None => {}
    }
    run(args)
}

pub fn run(args: Vec<OsString>) -> i32 {
    let code = dispatch(args).unwrap_or_else(|error| {
        console::error(&error);
        error.exit.into()
    });
    xtask_process::daemons::end_all();
    code
}

/// Returns a number and not an [`Exit`], because `exec` passes on that of any program.
fn dispatch(args: Vec<OsString>) -> Result<i32> {
    // lit calls this thousands of times, with flags in LLVM's syntax.
    if args.first().is_some_and(|command| command == "filecheck") {
        return commands::filecheck::run(args[1..].to_vec(), &Environment::capture(None)?).map(i32::from);
    }
    // It needs no manifest, and takes CTest's flags as they are.
    if args.first().is_some_and(|command| command == LIST_CTEST_COMMAND) {
        return list_ctest_tests(&args[1..]).map(|()| Exit::Success.into());
    }
    // A project's options are flags too, so its manifest is read before the command line is parsed.
    let environment = Environment::capture(flags::project_options::start_folder(&args).as_deref())?;
    let project = Project::find(&environment);
    let manifest = project.as_ref().ok().and_then(Option::as_ref).map(|project| &project.manifest);
    let (mut command, shadowed) = flags::project_options::add_to(Cli::command(), manifest);
    let parse = |command: &mut clap::Command, words: &[OsString]| {
        command.try_get_matches_from_mut([&["xtask".into()], words].concat())
    };
    let mut parsed = parse(&mut command, &args);
    if let Some((matches, manifest)) = parsed.as_ref().ok().zip(manifest)
        && let Some(words) = flags::profiles::apply(&args, matches, &command, manifest)
            .inspect_err(|error| store_usage_error(&args, &error.message, &environment))?
    {
        parsed = parse(&mut command, &words);
    }
    let matches = match parsed {
        Ok(matches) => matches,
        Err(mut usage) => {
            if matches!(usage.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand) {
                let (command, _) = flags::project_options::add_to(Cli::command(), manifest);
                usage = parse(&mut flags::help::arrange(command, &args), &args).err().unwrap_or(usage);
            }
            if usage.use_stderr() {
                store_usage_error(&args, usage.to_string().lines().next().unwrap_or_default(), &environment);
            }
            return explain_usage(&usage, project.err()).map(i32::from);
        }
    };
    let cli = Cli::from_arg_matches(&matches).map_err(|error| Error::usage(error.to_string()))?;
    let invocation = Invocation {
        option_arguments: flags::project_options::given(&matches, manifest),
        directory: cli.directory,
        words: args,
        json: cli.json,
        offline: cli.offline || environment.is_on("XTASK_OFFLINE"),
        environment,
        project,
        shadowed,
    };
    run_command(cli.command, &invocation)
}

fn run_command(command: Command, invocation: &Invocation) -> Result<i32> {
    let exit = match command {
        Command::Test(args) => commands::test::run(&args, invocation),
        Command::List(args) => commands::list::run(&args, invocation),
        Command::Compare(args) => commands::compare::run(&args, invocation),
        Command::Collate(command) => commands::collate::run(&command, invocation),
        Command::Watchdog { variable } => {
            watch_over_run(&variable);
            Ok(Exit::Success)
        }
        Command::Build(args) => commands::build::run(&args, invocation),
        Command::Locate(args) => commands::locate::run(&args, invocation),
        Command::Filecheck { words } => commands::filecheck::run(words, &invocation.environment),
        Command::Check(args) => commands::check::run(&args, invocation),
        Command::Dist(args) => commands::dist::run(&args, invocation),
        Command::Audit(args) => commands::audit::run(&args, invocation),
        Command::Ci(args) => commands::ci::run(&args, invocation),
        Command::Report(args) => commands::report::run(&args, invocation),
        Command::Bisect(args) => commands::bisect::run(&args, invocation),
        Command::Clean(args) => commands::clean::run(&args, invocation),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "xtask", &mut script);
            console::out_raw(script).map(|()| Exit::Success)
        }
        Command::Doctor(args) => commands::doctor::run(&args, invocation),
        Command::Setup(args) => commands::setup::run(&args, invocation),
        Command::DescribeTestBinary { report, binary, args } => {
            describe_test_binary(&report, &binary, &args, &invocation.environment).map(|()| Exit::Success)
        }
        Command::Init(args) => commands::init::run(&args, invocation),
        Command::Exec(args) => return commands::exec::run(&args, invocation),
        Command::Cmake { request } => drive_cmake(&request),
    };
    exit.map(i32::from)
}

//! Turns a manifest's `[option.NAME]` tables into flags.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command};
use xtask_base::{Diagnostic, program};
use xtask_model::{Manifest, OptionType, ProjectOption};

/// The commands whose outcome an option can change.
const COMMANDS: [&str; 10] = ["test", "list", "build", "locate", "doctor", "setup", "exec", "dist", "ci", "bisect"];

/// The value of `-C`, which has to be known before the flags are.
pub fn start_folder(args: &[OsString]) -> Option<PathBuf> {
    let mut args = args.iter().take_while(|arg| *arg != "--");
    let mut folder = None;
    while let Some(arg) = args.next() {
        match arg.to_str().and_then(|arg| arg.strip_prefix("-C")) {
            Some("") => folder = args.next().map(PathBuf::from),
            Some(attached) => folder = Some(attached.trim_start_matches('=').into()),
            None => {}
        }
    }
    folder
}

fn id(option: &ProjectOption) -> String {
    format!("option:{}", option.name)
}

/// Returns the extended command line, and a warning for each built-in flag that lost its name.
pub fn add_to(mut command: Command, manifest: Option<&Manifest>) -> (Command, Vec<Diagnostic>) {
    let mut warnings = Vec::new();
    for option in manifest.iter().flat_map(|manifest| manifest.options.iter()) {
        let name = option.name.as_str();
        let mut shadows = name == "help";
        let mut make_way = |command: Command| {
            command.mut_args(|arg| {
                let clashes = arg.get_long() == Some(name);
                shadows |= clashes;
                if clashes { arg.long(format!("xtask-{name}")) } else { arg }
            })
        };
        command = make_way(command).mut_subcommands(|subcommand| match COMMANDS.contains(&subcommand.get_name()) {
            true if name == "help" => subcommand.disable_help_flag(true).arg(flag(option)),
            true => make_way(subcommand).arg(flag(option)),
            false => subcommand,
        });
        if shadows {
            let warning = option.name.span.warning(format!("the option `{name}` replaces the built-in flag --{name}"));
            warnings.push(warning.help(if name == "help" {
                format!("use `{} help`", program())
            } else {
                format!("that flag is --xtask-{name} here")
            }));
        }
    }
    (command, warnings)
}

fn flag(option: &ProjectOption) -> Arg {
    let default = option.default.as_ref().map_or(String::new(), |default| format!(" [default: {default}]"));
    let help = format!("{}{default} [env: {}]", option.help, option.variable());
    let arg = Arg::new(id(option))
        .long(option.name.value.clone())
        .help(help.trim().to_owned())
        .help_heading("Project options");
    match option.of_type {
        OptionType::Flag => arg.value_name("1|0").num_args(0..=1).require_equals(true).default_missing_value("1"),
        OptionType::String => arg.value_name("TEXT"),
        OptionType::Int => arg.value_name("N").allow_negative_numbers(true),
        OptionType::Dir => arg.value_name("DIR"),
    }
}

pub fn given(matches: &ArgMatches, manifest: Option<&Manifest>) -> HashMap<String, String> {
    let Some((_, matches)) = matches.subcommand().filter(|(name, _)| COMMANDS.contains(name)) else {
        return HashMap::new();
    };
    let options = manifest.into_iter().flat_map(|manifest| manifest.options.iter());
    options
        .filter_map(|option| Some((option.name.value.clone(), matches.get_one::<String>(&id(option))?.clone())))
        .collect()
}

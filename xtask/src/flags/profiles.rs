//! Adds the flags of a profile that the command line does not give itself.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use xtask_base::{Error, Result, files};
use xtask_model::Manifest;

/// The profile that `ci` takes unless told another.
const CI_PROFILE: &str = "ci";

/// The words to parse instead of `words`, if they choose a profile.
pub fn apply(
    words: &[OsString],
    matches: &ArgMatches,
    cli: &Command,
    manifest: &Manifest,
) -> Result<Option<Vec<OsString>>> {
    let Some((name, matches)) = matches.subcommand() else { return Ok(None) };
    let profile = match matches.try_get_one::<String>("profile") {
        Ok(Some(profile)) => Some(manifest.profiles.find("profile", profile)?),
        _ if name == "ci" => manifest.profiles.get(CI_PROFILE),
        _ => None,
    };
    let (Some(profile), Some(command), Some(widest)) = (profile, cli.find_subcommand(name), cli.find_subcommand("ci"))
    else {
        return Ok(None);
    };
    let mut known = Vec::from_iter(widest.get_arguments().chain(cli.get_arguments()));
    known.retain(|arg| !arg.is_hide_set() && arg.get_id() != "profile");
    let mut flags = Vec::new();
    for (key, values) in &profile.flags {
        let is_named = |long: &str| long == key.as_str() || long == key.replace('_', "-");
        let Some(arg) = known.iter().find(|arg| arg.get_long().is_some_and(is_named)) else {
            return Err(Error::unknown("flag", key, known.iter().filter_map(|arg| arg.get_long())).at(&key.span));
        };
        let long = arg.get_long().unwrap_or_default();
        // `list` has no use for the flags that say how cases run.
        if !arg.is_global_set() && command.get_arguments().all(|own| own.get_long() != Some(long)) {
            continue;
        }
        let is_given = matches
            .ids()
            .any(|id| id == arg.get_id() && matches.value_source(id.as_str()) == Some(ValueSource::CommandLine));
        let mut value_names = arg.get_value_names().unwrap_or_default().iter();
        let is_path = value_names.any(|name| ["FILE", "DIR", "RESULTS"].contains(&name.as_str()));
        let is_switch = !arg.get_action().takes_values() || arg.get_num_args().is_some_and(|it| it.min_values() == 0);
        for value in values {
            let flag = match value.as_str() {
                "false" if is_switch => continue,
                "true" if is_switch => format!("--{long}"),
                path if is_path && !path.starts_with('~') => {
                    format!("--{long}={}", files::resolve(value.span.folder(), path).display())
                }
                text => format!("--{long}={text}"),
            };
            if let Err(refusal) = cli.clone().try_get_matches_from(["xtask", name, &flag]) {
                let refusal = refusal.to_string();
                return Err(value.span.error(refusal.lines().next().unwrap_or_default().trim_start_matches("error: ")));
            }
            if !is_given {
                flags.push(OsString::from(flag));
            }
        }
    }
    let is_command = |(index, word): (usize, &OsString)| word == name && (index == 0 || words[index - 1] != "-C");
    let after_command = words.iter().enumerate().position(is_command).map_or(words.len(), |index| index + 1);
    Ok(Some([&words[..after_command], &flags, &words[after_command..]].concat()))
}

//! Lays out the help: commands by their use, and for `-h` only the everyday flags of a command that has many.

use std::ffi::OsString;

use clap::Command;

const GROUPS: &[(&str, &[&str])] = &[
    ("Getting started", &["init", "setup", "doctor"]),
    ("Building and testing", &["test", "list", "build", "exec", "report", "bisect", "ci"]),
    ("Checking one result", &["check", "filecheck", "compare", "collate"]),
    ("Releasing", &["dist", "audit"]),
    ("Housekeeping", &["locate", "clean", "completions"]),
];

/// The commands whose `-h` would not fit a screen, and the ids of the flags that it shows.
const ABRIDGED: &[(&str, &str)] = &[
    ("test", "filters targets conditions rerun_failed affected changed watch no_capture release jobs html"),
    ("list", "filters targets conditions rerun_failed"),
    ("ci", "filters profile dist targets shard no_skips jobs junit html"),
    ("bisect", "range filters targets conditions rerun_failed release jobs"),
    ("dist", "backends output baselines verify targets"),
];

/// For those whose full help does not fit 80 columns.
const SHORT_TEXTS: &[(&str, &str)] = &[
    ("affected", "Keep what the edits since --coverage reach"),
    ("backends", "Release these, and not all"),
    ("baselines", "Fail if users of this release could not switch"),
    ("changed", "Leave out what has passed and not changed"),
    ("conditions", "Keep the cases for which COND holds"),
    ("jobs", "How many things to do at once"),
    ("no_skips", "Fail what this machine would have to skip"),
    ("output", "Where the releases go"),
    ("profile", "Take further flags from [profile.NAME]"),
    ("shard", "Keep the Kth of N parts"),
    ("targets", "Run only on this target"),
    ("verify", "Only check this release against its hashes"),
    ("watch", "Do that whenever a file changes"),
];

/// `words` is the command line that asked for help.
pub fn arrange(cli: Command, words: &[OsString]) -> Command {
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    if let Some((name, ids)) = ABRIDGED.iter().find(|(name, _)| has(name) && has("-h")) {
        return cli.mut_args(|global| global.hide(true)).mut_subcommand(name, |command| abridged(command, ids));
    }
    let template = format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{{options}}{{after-help}}", grouped(&cli));
    cli.help_template(template)
}

fn grouped(cli: &Command) -> String {
    let (header, literal) = (cli.get_styles().get_header(), cli.get_styles().get_literal());
    let mut text = String::new();
    for (heading, names) in GROUPS {
        text += &format!("{header}{heading}:{header:#}\n");
        for name in *names {
            let about = cli.find_subcommand(name).and_then(Command::get_about).cloned().unwrap_or_default();
            text += &format!("  {literal}{name:<11}{literal:#}  {about}\n");
        }
        text += "\n";
    }
    text + &format!("{header}Options:{header:#}\n")
}

fn abridged(command: Command, ids: &str) -> Command {
    let name = command.get_name().to_owned();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{{positionals}}\n\n{{options}}{{after-help}}\n\n\
         `cargo xtask {name} --help` has all the flags."
    );
    command.help_template(template).mut_args(|mut arg| {
        let Some(place) = ids.split(' ').position(|id| arg.get_id() == id) else { return arg.hide(true) };
        if let Some((_, text)) = SHORT_TEXTS.iter().find(|(id, _)| arg.get_id() == id) {
            arg = arg.help(text);
        }
        arg.display_order(place).help_heading(None)
    })
}

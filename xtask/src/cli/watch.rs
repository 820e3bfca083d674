//! `test --watch`: runs `test --changed` anew whenever a file of the project changes.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use walkdir::{DirEntry, WalkDir};

use super::Invocation;
use crate::error::{Exit, IoContext, Result};
use crate::files;
use crate::load::Project;
use crate::report::console;
use crate::sys::{self, Stat, interrupt};

const POLL: Duration = Duration::from_millis(300);

fn snapshot(project: &Project) -> Vec<(Option<Stat>, PathBuf)> {
    let is_source = |entry: &DirEntry| {
        let is_other = || {
            entry.file_type().is_dir() && (entry.path() == project.out_dir || files::is_generated_folder(entry.path()))
        };
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".") && !is_other()
    };
    let entries = WalkDir::new(&project.root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_source)
        .flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .map(|entry| (Stat::of(entry.path()), entry.into_path()))
        .collect()
}

/// Each run is a process of its own, so that it reads the manifest anew and a mistake there ends only that run.
pub fn run(project: &Project, invocation: &Invocation, outputs: &[PathBuf]) -> Result<Exit> {
    interrupt::watch();
    let (before, after) = invocation.own_command()?;
    let sources = || {
        snapshot(project)
            .into_iter()
            .filter(|(_, path)| !outputs.iter().any(|output| path.starts_with(output)))
            .collect::<Vec<_>>()
    };
    let mut is_echo = false;
    while !interrupt::requested() {
        let before_run = sources();
        let mut command = Command::new(&before[0]);
        sys::run_in_foreground(command.args(&before[1..]).args(["--changed", "--no-watch"]).args(&after))
            .cannot("start", before[0].as_ref())?;
        // A change during a run may be an edit, or the run's own output. Following that for ever would spin.
        let has_changed = sources() != before_run;
        is_echo = has_changed && !is_echo;
        if is_echo {
            continue;
        } else if has_changed {
            console::status("Ignoring", "what changed during this run, since files changed during the last one too");
        }
        console::status("Watching", format!("{}; Ctrl-C ends this", project.root.display()));
        let seen = sources();
        while !interrupt::requested() && sources() == seen {
            sys::wait_readable([interrupt::wake()], POLL);
        }
    }
    Ok(Exit::Interrupted)
}

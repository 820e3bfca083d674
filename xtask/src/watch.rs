//! `test --watch`: runs `test --changed` anew whenever a file of the project changes.

use std::path::PathBuf;
use std::time::Duration;

use xtask_base::files::{Stat, Walk};
use xtask_base::{Environment, Error, Exit, Result};
use xtask_model::Project;
use xtask_process::{Launch, Launcher, interrupt, wait_readable};
use xtask_report::console;

use crate::invocation::Invocation;

const POLL: Duration = Duration::from_millis(300);

fn snapshot(project: &Project) -> Vec<(Option<Stat>, PathBuf)> {
    let walk = Walk::new(&project.root).follow_links().without_hidden();
    let files = walk.without_folders(|folder| folder == project.work.root()).without_generated().files();
    files.map(|entry| (Stat::of(entry.path()), entry.into_path())).collect()
}

/// Each run is a process of its own, so that it reads the manifest anew and a mistake there ends only that run.
pub fn run(project: &Project, invocation: &Invocation, outputs: &[PathBuf]) -> Result<Exit> {
    interrupt::watch();
    let (before, after) = invocation.own_command()?;
    let words = [before, vec!["--changed".to_owned(), "--no-watch".to_owned()], after].concat();
    // The words have any `-C`, so they start where we did.
    let caller = Environment::capture(None)?;
    let launcher = Launcher::new(&caller, |_| false);
    let sources = || {
        snapshot(project)
            .into_iter()
            .filter(|(_, path)| !outputs.iter().any(|output| path.starts_with(output)))
            .collect::<Vec<_>>()
    };
    let mut is_echo = false;
    while !interrupt::requested() {
        let before_run = sources();
        launcher.run_at_terminal(&words, Launch::in_folder(&caller.cwd)).map_err(Error::usage)?;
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
            wait_readable([interrupt::wake()], POLL);
        }
    }
    Ok(Exit::Interrupted)
}

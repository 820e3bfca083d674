//! `test --watch`: runs `test --changed` anew whenever a file of the project changes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use xtask_base::files::{DirEntry, Stat, Walk};
use xtask_base::{Environment, Error, Exit, Result};
use xtask_model::Project;
use xtask_process::{FolderWatch, Launch, Launcher, interrupt, wait_readable};
use xtask_report::console;
use xtask_run::PreloadFolder;

use crate::invocation::Invocation;

/// Between a change and the look at it, so that a save in several steps, or a busy hidden file, costs one look.
const SETTLING: Duration = Duration::from_millis(100);
const SHORTEST_WAIT: Duration = Duration::from_millis(300);
/// Looking for the changes that the kernel does not tell of takes at most one part in this many of the time.
const IDLE_SHARE: u32 = 300;

/// The project's files at some moment.
struct Sources {
    files: Vec<(Option<Stat>, PathBuf)>,
    /// The folders, and the links to files, whose changes show in no folder of the project.
    watched: Vec<PathBuf>,
    cost: Duration,
}

impl Sources {
    fn read(project: &Project, outputs: &[PathBuf]) -> Sources {
        let start = Instant::now();
        let is_output =
            |entry: &DirEntry| entry.path() == project.work.root() || outputs.iter().any(|it| entry.path() == it);
        let walk = Walk::new(&project.root).follow_links().without_hidden().without(is_output).without_generated();
        // Python writes there whenever anybody imports a module.
        let walk = walk.without(|entry| entry.file_name() == "__pycache__");
        let (mut files, mut watched) = (Vec::new(), Vec::new());
        for entry in walk.entries().flatten() {
            if entry.file_type().is_dir() || entry.path_is_symlink() {
                watched.push(entry.path().to_owned());
            }
            if !entry.file_type().is_dir() {
                files.push((Stat::of(entry.path()), entry.into_path()));
            }
        }
        Sources { files, watched, cost: start.elapsed() }
    }
}

/// Each run is a process of its own, so that it reads the manifest anew and a mistake there ends only that run.
pub fn run(project: &Project, invocation: &Invocation, outputs: &[PathBuf]) -> Result<Exit> {
    interrupt::watch();
    let (before, after) = invocation.own_command()?;
    let preloads = PreloadFolder::create()?;
    let own = ["--changed", "--no-watch", "--preloads-in", &preloads.path().to_string_lossy()].map(str::to_owned);
    let words = [before, own.to_vec(), after].concat();
    // The words have any `-C`, so they start where we did.
    let caller = Environment::capture(None)?;
    let launcher = Launcher::new(&caller, |_| false);
    let read = || Sources::read(project, outputs);
    let mut is_echo = false;
    while !interrupt::requested() {
        let before_run = read();
        launcher.run_at_terminal(&words, Launch::in_folder(&caller.cwd)).map_err(Error::usage)?;
        let after_run = read();
        // A change during a run may be an edit, or the run's own output. Following that for ever would spin.
        let has_changed = after_run.files != before_run.files;
        is_echo = has_changed && !is_echo;
        if is_echo {
            continue;
        } else if has_changed {
            console::status("Ignoring", "what changed during this run, since files changed during the last one too");
        }
        console::status("Watching", format!("{}; Ctrl-C ends this", project.root.display()));
        wait_for_change(after_run, &read);
    }
    Ok(Exit::Interrupted)
}

fn wait_for_change(mut seen: Sources, read: &dyn Fn() -> Sources) {
    while !interrupt::requested() {
        // It is set before looking, so that no change falls between the two.
        let watch = FolderWatch::on(seen.watched.iter().map(PathBuf::as_path));
        let now = read();
        if now.files != seen.files {
            return;
        }
        if now.watched == seen.watched {
            wait_readable([interrupt::wake(), watch.wake()], SHORTEST_WAIT.max(now.cost * IDLE_SHARE));
            wait_readable([interrupt::wake()], SETTLING);
        }
        seen = now;
    }
}

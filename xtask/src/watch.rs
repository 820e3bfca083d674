//! `test --watch`: runs `test --changed` anew whenever a file that it follows changes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xtask_base::stamps::Moment;
use xtask_base::{Environment, Error, Exit, Result};
use xtask_model::Project;
use xtask_process::{FolderWatch, Launch, Launcher, interrupt, wait_readable};
use xtask_report::console;
use xtask_run::{Places, PreloadFolder, ProjectFiles};

use crate::followed::take_watched;
use crate::invocation::Invocation;

/// Between a change and the look at it, so that a save in several steps, or a busy file, costs one look.
const SETTLING: Duration = Duration::from_millis(100);
const SHORTEST_WAIT: Duration = Duration::from_millis(300);
/// Looking for the changes that the kernel does not tell of takes at most one part in this many of the time.
const IDLE_SHARE: u32 = 300;

struct Watched<'w> {
    project: &'w Project,
    places: Places,
    /// What runs have named: files anywhere, and folders that count without their contents.
    named: BTreeSet<PathBuf>,
}

impl Watched<'_> {
    fn read(&self) -> ProjectFiles {
        let mut found = ProjectFiles::read(&self.places);
        let sources = self.project.manifest.backends.iter().map(|backend| &backend.source.value);
        for source in sources.filter(|source| !source.starts_with(&self.project.root)) {
            found.add_sources(source, &self.places);
        }
        for path in &self.named {
            if !found.files.contains_key(path) {
                found.folders.push(path.clone());
                found.add_file(path.clone());
            }
        }
        found
    }

    /// Returns the paths that have changed. There are none if `patience` ran out.
    fn wait_for_change(&self, mut seen: ProjectFiles, patience: Duration) -> Vec<PathBuf> {
        let start = Instant::now();
        while !interrupt::requested() && start.elapsed() < patience {
            // It is set before looking, so that no change falls between the two.
            let watch = FolderWatch::on(seen.folders.iter().map(PathBuf::as_path));
            let look = Instant::now();
            let now = self.read();
            let changed = differences(&seen, &now);
            if !changed.is_empty() {
                return changed;
            }
            if now.folders == seen.folders {
                let until_next_look = SHORTEST_WAIT.max(look.elapsed() * IDLE_SHARE);
                let left = patience.saturating_sub(start.elapsed());
                wait_readable([interrupt::wake(), watch.wake()], until_next_look.min(left));
                wait_readable([interrupt::wake()], SETTLING);
            }
            seen = now;
        }
        Vec::new()
    }
}

/// Each run is a process of its own, so that it reads the manifest anew and a mistake there ends only that run.
pub fn run(project: &Project, invocation: &Invocation, places: Places) -> Result<Exit> {
    interrupt::watch();
    let (before, after) = invocation.own_command()?;
    let shared = PreloadFolder::create()?;
    let own = ["--changed", "--no-watch", "--preloads-in", &shared.path().to_string_lossy()].map(str::to_owned);
    let words = [before, own.to_vec(), after].concat();
    // The words have any `-C`, so they start where we did.
    let caller = Environment::capture(None)?;
    let launcher = Launcher::new(&caller, |_| false);
    let mut watched = Watched { project, places, named: BTreeSet::new() };
    // The files that no test of this watch has made.
    let mut sources: HashSet<PathBuf> = watched.read().files.into_keys().collect();
    let mut disturbed_runs = 0;
    while !interrupt::requested() {
        let start = Moment::next(shared.path())?;
        let mut before_run = watched.read();
        launcher.run_at_terminal(&words, Launch::in_folder(&caller.cwd)).map_err(Error::usage)?;
        for path in take_watched(shared.path())?.into_iter().filter(|path| !project.work.contains(path)) {
            if watched.named.insert(path.clone()) && !start.precedes_change_of(&path) {
                before_run.add_file(path.clone());
                sources.insert(path);
            }
        }
        let mut after_run = watched.read();
        let changed = differences(&before_run, &after_run);
        disturbed_runs = if changed.is_empty() { 0 } else { disturbed_runs + 1 };
        let pause = pause_after(disturbed_runs, changed.iter().any(|path| sources.contains(path)));
        if pause.is_zero() {
            continue;
        }
        announce(&project.root, changed.first(), pause);
        if !changed.is_empty() {
            // The next run is due anyway, and `tee` may be about to write those lines into a watched file.
            wait_readable([interrupt::wake()], SETTLING);
            let now = watched.read();
            if differences(&after_run, &now).iter().all(|path| changed.contains(path)) {
                after_run = now;
            }
        }
        let edited = watched.wait_for_change(after_run, pause);
        if !edited.is_empty() {
            disturbed_runs = 0;
            sources.extend(edited);
        }
    }
    Ok(Exit::Interrupted)
}

/// How long to wait for an edit, when files have changed during each of the last `disturbed_runs`.
///
/// Nobody can tell a save from a test's own output. So the next run always comes, but ever later, or it would spin.
fn pause_after(disturbed_runs: u32, has_source_changed: bool) -> Duration {
    let (prompt_runs, first_pause) = if has_source_changed { (3, 1) } else { (1, 60) };
    match disturbed_runs.checked_sub(prompt_runs + 1) {
        _ if disturbed_runs == 0 => Duration::MAX,
        None => Duration::ZERO,
        Some(doublings) => Duration::from_secs(first_pause << doublings.min(20)),
    }
}

fn announce(root: &Path, changed: Option<&PathBuf>, pause: Duration) {
    if let Some(path) = changed {
        let path = path.strip_prefix(root).unwrap_or(path).display();
        let why = format!("{path} changed during this run too; if a test writes it, have that use %{{tmp}}");
        console::status("Pausing", format!("for up to {} s, since {why}", pause.as_secs()));
    }
    console::status("Watching", format!("{}; Ctrl-C ends this", root.display()));
}

fn differences(old: &ProjectFiles, new: &ProjectFiles) -> Vec<PathBuf> {
    let changed = new.files.iter().filter(|(path, stat)| old.files.get(*path) != Some(stat)).map(|(path, _)| path);
    changed.chain(old.files.keys().filter(|path| !new.files.contains_key(*path))).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_during_a_run_is_always_tested_but_ever_later() {
        let seconds = |has_source_changed| [1, 2, 3, 4, 5].map(|runs| pause_after(runs, has_source_changed).as_secs());
        assert_eq!(seconds(true), [0, 0, 0, 1, 2]);
        assert_eq!(seconds(false), [0, 60, 120, 240, 480]);
        assert_eq!(pause_after(0, false), Duration::MAX);
    }
}

//! Keeps track of processes that outlive their parents, so that none outlives its case or the run.
//!
//! This process adopts every orphan below it. An orphan is known by its session, or else by a mark in its environment.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::SystemTime;

use xtask_base::locked;

use crate::stop::stop;
use crate::tree::{self, Pid, Signal};

pub const WATCHDOG_COMMAND: &str = "__watchdog";

/// Holds the mark. It is unique to this process, so that nested runs keep their own marks.
static VARIABLE: LazyLock<String> = LazyLock::new(|| {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("XTASK_RUN_{}_{}", std::process::id(), now.as_micros())
});

pub struct Orphans {
    /// Children that were there before the run. The lock also keeps the kernel's list steady while it is read.
    foreign: Mutex<Vec<Pid>>,
    /// Orphans that are collected when they end, but never killed.
    spared: Mutex<Vec<Pid>>,
    watchdog: Option<std::process::Child>,
}

/// A case or a fixture, as the owner of processes.
pub struct Owner {
    mark: String,
    pub sessions: Vec<Pid>,
    /// For a process that another has forked for us: that other, which gets its orphans, and the fork.
    pub forked: Option<(Pid, Pid)>,
}

impl Orphans {
    /// From here until the drop, only other threads than the main one may start processes.
    #[expect(clippy::disallowed_methods, reason = "the watchdog needs a pipe as its input")]
    pub fn open() -> Orphans {
        let watchdog = std::env::current_exe().and_then(|program| {
            let mut command = Command::new(program);
            // In a group of its own, it is out of reach of the signals that end this process.
            command.process_group(0).args([WATCHDOG_COMMAND, &VARIABLE]);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        });
        tree::adopt_orphans(true);
        Orphans { foreign: Mutex::new(tree::main_thread_children()), spared: Mutex::default(), watchdog: watchdog.ok() }
    }

    /// Marks a child as no orphan. It would look like one once the thread that started it has ended.
    pub fn exempt(&self, child: Pid) {
        locked(&self.foreign).push(child);
    }

    /// Collects the orphans that have ended, as init would, and returns the others.
    pub fn living(&self) -> Vec<Pid> {
        let foreign = locked(&self.foreign);
        loop {
            let mut orphans = tree::main_thread_children();
            orphans.retain(|pid| !foreign.contains(pid));
            // One that has just ended may have left orphans of its own, which the list does not have yet.
            if orphans.iter().filter(|pid| tree::reap(**pid)).count() == 0 {
                let spared = locked(&self.spared);
                orphans.retain(|pid| !spared.contains(pid));
                return orphans;
            }
        }
    }

    /// Lets the orphans live on that have come since `earlier` were living, unless they are a case's.
    ///
    /// A device's own commands may start daemons, such as adb's server, that are meant to stay.
    pub fn spare_new(&self, earlier: &[Pid]) {
        let mut new = self.living();
        new.retain(|pid| !earlier.contains(pid) && tree::variable_of(*pid, &VARIABLE).is_none());
        locked(&self.spared).extend(new);
    }

    /// The owner's orphans and all below them.
    pub fn processes_of(&self, owner: &Owner) -> Vec<Pid> {
        let mut orphans = self.living();
        if let Some((forker, fork)) = owner.forked {
            orphans.extend(tree::children_of(forker).into_iter().filter(|child| *child != fork));
        }
        orphans.retain(|&pid| {
            tree::session_of(pid).is_some_and(|session| owner.sessions.contains(&session))
                || tree::variable_of(pid, &VARIABLE).is_some_and(|mark| mark == owner.mark)
        });
        tree::with_descendants(orphans)
    }

    /// Kills what the owner left, waits until it is gone, and returns its names.
    pub fn kill(&self, owner: &mut Owner) -> Vec<String> {
        let mut find = || {
            let found = self.processes_of(owner);
            owner.claim(&found);
            found
        };
        let names = stop(&mut find, &[]);
        if !tree::SEES_PROCESSES {
            for group in &owner.sessions {
                tree::signal_group(*group, Signal::KILL);
            }
        }
        names
    }

    /// Kills the orphans that no owner could be found for.
    pub fn kill_strays(&self) -> Vec<String> {
        stop(&mut || tree::with_descendants(self.living()), &[])
    }
}

impl Owner {
    pub(crate) fn new() -> Owner {
        static NEXT_MARK: AtomicU64 = AtomicU64::new(0);
        Owner { mark: NEXT_MARK.fetch_add(1, Ordering::Relaxed).to_string(), sessions: Vec::new(), forked: None }
    }

    /// The `NAME=value` that marks its processes.
    pub fn variable(&self) -> String {
        format!("{}={}", *VARIABLE, self.mark)
    }

    /// Remembers these processes' sessions, so that they are still known once their parents are gone.
    pub fn claim(&mut self, processes: &[Pid]) {
        for session in processes.iter().filter_map(|pid| tree::session_of(*pid)) {
            if !self.sessions.contains(&session) {
                self.sessions.push(session);
            }
        }
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        tree::adopt_orphans(false);
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
    }
}

/// The watchdog's whole life. Its stdin ends only if the run was killed outright; it then kills the run's cases.
pub fn watch_over_run(variable: &str) {
    let _ = std::io::stdin().read(&mut [0]);
    let is_marked = |pid: &Pid| tree::variable_of(*pid, variable).is_some();
    stop(&mut || tree::with_descendants(tree::all_processes().into_iter().filter(is_marked).collect()), &[]);
}

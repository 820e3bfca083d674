//! Keeps track of processes that outlive their parents, so that none outlives its case or the run.
//!
//! This process adopts every orphan below it. An orphan is known by its session, or else by a mark in its environment.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use xtask_base::locked;

use crate::daemons;
use crate::stop::stop;
use crate::tree::{self, Adoption, Pid, Signal};
use crate::watchdog::{CASE_MARK, Watchdog};

/// Children that somebody else waits for. They may outlive the listing or the run that has started them.
static EXEMPT: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub struct Orphans {
    /// Children that were there before the run. The lock also keeps the kernel's list steady while it is read.
    foreign: Mutex<Vec<Pid>>,
    _adoption: Adoption,
    _watchdog: Watchdog,
}

/// A case or a fixture, as the owner of processes.
pub struct Owner {
    pub mark: String,
    pub sessions: Vec<Pid>,
    /// For a process that another has forked for us: that other, which gets its orphans, and the fork.
    pub forked: Option<(Pid, Pid)>,
}

impl Orphans {
    /// From here until the drop, only other threads than the main one may start processes.
    pub fn open() -> Orphans {
        let (_watchdog, _adoption) = (Watchdog::start(&CASE_MARK), Adoption::begin());
        Orphans { foreign: Mutex::new(tree::main_thread_children()), _adoption, _watchdog }
    }

    /// Marks a child as no orphan. It would look like one once the thread that started it has ended.
    pub fn exempt(&self, child: Pid) {
        locked(&EXEMPT).push(child);
    }

    /// Collects the orphans that have ended, as init would, and returns the others.
    pub fn living(&self) -> Vec<Pid> {
        let foreign = locked(&self.foreign);
        loop {
            let mut orphans = tree::main_thread_children();
            orphans.retain(|pid| !foreign.contains(pid) && !locked(&EXEMPT).contains(pid));
            // One that has just ended may have left orphans of its own, which the list does not have yet.
            if orphans.iter().filter(|pid| tree::reap(**pid)).count() == 0 {
                return orphans;
            }
        }
    }

    /// The owner's orphans and all below them.
    pub fn processes_of(&self, owner: &Owner) -> Vec<Pid> {
        let mut orphans = self.living();
        if let Some((forker, fork)) = owner.forked {
            orphans.extend(tree::children_of(forker).into_iter().filter(|child| *child != fork));
        }
        orphans.retain(|&pid| {
            tree::session_of(pid).is_some_and(|session| owner.sessions.contains(&session))
                || tree::variable_of(pid, &CASE_MARK).is_some_and(|mark| mark == owner.mark)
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
        let strays = || self.living().into_iter().filter(|pid| !daemons::is_daemon(*pid)).collect();
        stop(&mut || tree::with_descendants(strays()), &[])
    }
}

impl Owner {
    pub(crate) fn new() -> Owner {
        static NEXT_MARK: AtomicU64 = AtomicU64::new(0);
        Owner { mark: NEXT_MARK.fetch_add(1, Ordering::Relaxed).to_string(), sessions: Vec::new(), forked: None }
    }

    /// The `NAME=value` that marks its processes.
    pub fn variable(&self) -> String {
        format!("{}={}", *CASE_MARK, self.mark)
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

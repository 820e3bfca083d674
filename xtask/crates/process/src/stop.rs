//! The one way to end processes: each signal in turn, with time to obey it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::spawn::Child;
use crate::tree::{self, Pid, Signal};

/// Between one signal and the next, harsher one. Make needs it to delete a half-written file.
const GRACE: Duration = Duration::from_secs(2);
/// A process in uninterruptible sleep cannot be killed; it must not hang the run either.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// Processes that are ended together.
pub trait Family {
    /// Those that are alive now. It is asked again and again, since they may start others.
    fn living(&mut self) -> Vec<Pid>;

    /// Lets a moment pass.
    fn pause(&mut self) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl<F: FnMut() -> Vec<Pid>> Family for F {
    fn living(&mut self) -> Vec<Pid> {
        self()
    }
}

/// Sends `warnings` and then KILL, until the family is gone. Returns the names of those that were there at first.
pub fn stop(family: &mut dyn Family, warnings: &[Signal]) -> Vec<String> {
    let mut living = family.living();
    let names = living.iter().filter_map(|pid| tree::name_of(*pid)).collect();
    for warning in warnings {
        send(&living, *warning);
        // A stopped process handles no signal until it is continued.
        send(&living, Signal::CONT);
        let start = Instant::now();
        while !living.is_empty() && start.elapsed() < GRACE {
            family.pause();
            living = family.living();
        }
    }
    let start = Instant::now();
    while !living.is_empty() && start.elapsed() < KILL_PATIENCE {
        send(&living, Signal::KILL);
        family.pause();
        living = family.living();
    }
    names
}

/// Ninja gives each compiler a process group of its own, so the group alone is not enough.
pub fn stop_tree(child: &Child) {
    let mut left = vec![child.pid()];
    let mut living = || {
        left.retain(|pid| !tree::reap(*pid) || *pid != child.pid() && tree::is_running(*pid));
        let mut seen = HashSet::new();
        left = tree::with_descendants(std::mem::take(&mut left));
        left.retain(|pid| seen.insert(*pid));
        left.clone()
    };
    stop(&mut living, &[Signal::TERM]);
}

fn send(processes: &[Pid], signal: Signal) {
    for pid in processes {
        // Where descendants cannot be seen, the group reaches most. Elsewhere it would deliver a warning twice.
        if signal == Signal::KILL || !tree::SEES_PROCESSES {
            tree::signal_group(*pid, signal);
        }
        if tree::SEES_PROCESSES {
            tree::signal(*pid, signal);
        }
    }
}

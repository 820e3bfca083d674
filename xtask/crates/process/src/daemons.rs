//! What a project's own helper commands leave running, such as adb's server. Later commands and cases may need such a
//! daemon, so it lives until the tool ends, and no longer.

use std::sync::{LazyLock, Mutex};

use xtask_base::locked;

use crate::stop::stop;
use crate::tree::{self, Pid, Signal};
use crate::watchdog::{self, CASE_MARK, DAEMON_MARK, Watchdog};

/// The orphans that have come while a helper command ran, and the watchdog. No run may take these for strays.
static ADOPTED: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
/// The orphans that outlive the tool.
static SPARED: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
/// Started with the first helper command.
static WATCHDOG: Mutex<Option<Watchdog>> = Mutex::new(None);

/// The `NAME=value` that a helper command must have in its environment.
pub fn mark() -> &'static str {
    static MARK: LazyLock<String> = LazyLock::new(|| format!("{}=1", *DAEMON_MARK));
    &MARK
}

/// Calls `run`, which starts a helper command, and adopts the orphans that come meanwhile, unless they are a case's.
///
/// That also finds a daemon which has cleared its environment.
pub fn adopt_during<T>(run: impl FnOnce() -> T) -> T {
    note_orphans(&ADOPTED, run)
}

/// The same for a command that brings a device back. What it leaves running may be that device, and is never ended.
pub(crate) fn spare_during<T>(run: impl FnOnce() -> T) -> T {
    note_orphans(&SPARED, run)
}

fn note_orphans<T>(list: &Mutex<Vec<Pid>>, run: impl FnOnce() -> T) -> T {
    locked(&WATCHDOG).get_or_insert_with(|| {
        let watchdog = Watchdog::start(&DAEMON_MARK);
        locked(&ADOPTED).extend(watchdog.pid());
        watchdog
    });
    let _adoption = tree::Adoption::begin();
    let earlier = tree::main_thread_children();
    let result = run();
    let mut new = tree::main_thread_children();
    new.retain(|pid| !earlier.contains(pid) && tree::variable_of(*pid, &CASE_MARK).is_none());
    locked(list).extend(new);
    result
}

pub(crate) fn is_daemon(pid: Pid) -> bool {
    locked(&ADOPTED).contains(&pid) || locked(&SPARED).contains(&pid) || tree::variable_of(pid, &DAEMON_MARK).is_some()
}

/// Ends all that are not spared. The tool calls this last.
pub fn end_all() {
    let Some(watchdog) = locked(&WATCHDOG).take() else { return };
    let mut adopted = std::mem::take(&mut *locked(&ADOPTED));
    // A pid that is no child of ours any more may have become somebody else's.
    let children = tree::main_thread_children();
    adopted.retain(|pid| children.contains(pid) && !locked(&SPARED).contains(pid) && Some(*pid) != watchdog.pid());
    let mut living = || {
        adopted.retain(|pid| tree::is_running(*pid));
        adopted.extend(watchdog::marked(&DAEMON_MARK));
        adopted = tree::with_descendants(std::mem::take(&mut adopted));
        adopted.sort_by_key(|pid| pid.as_raw_pid());
        adopted.dedup();
        // Waiting for another user's process, as one that `sudo` has started, would be in vain.
        adopted.retain(|pid| tree::can_signal(*pid));
        adopted.clone()
    };
    stop(&mut living, &[Signal::TERM]);
}

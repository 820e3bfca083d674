//! Finds and signals the processes below this one. Where there is no `/proc`, only process groups are reached.

use std::fs;
use std::sync::Mutex;

pub use rustix::process::{Pid, Signal};
use xtask_base::locked;

/// Whether this system has the `/proc` that shows a process's children and environment.
pub const SEES_PROCESSES: bool = cfg!(target_os = "linux");

fn parse_pids(text: &str) -> impl Iterator<Item = Pid> {
    text.split_ascii_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?))
}

/// While one exists, this process, rather than init, becomes the parent of any descendant whose own parent ends.
pub struct Adoption(());

static ADOPTIONS: Mutex<usize> = Mutex::new(0);

impl Adoption {
    pub fn begin() -> Adoption {
        let mut count = locked(&ADOPTIONS);
        *count += 1;
        adopt_orphans(true);
        Adoption(())
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        let mut count = locked(&ADOPTIONS);
        *count -= 1;
        adopt_orphans(*count > 0);
    }
}

fn adopt_orphans(adopt: bool) {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(adopt.then(rustix::process::getpid));
    #[cfg(not(target_os = "linux"))]
    let _ = adopt;
}

/// The children of the main thread, which is where the kernel puts adopted orphans.
pub fn main_thread_children() -> Vec<Pid> {
    let listed = fs::read_to_string(format!("/proc/self/task/{}/children", std::process::id()));
    parse_pids(&listed.unwrap_or_default()).collect()
}

pub fn children_of(pid: Pid) -> Vec<Pid> {
    let mut children = Vec::new();
    for thread in fs::read_dir(format!("/proc/{}/task", pid.as_raw_pid())).into_iter().flatten().flatten() {
        children.extend(parse_pids(&fs::read_to_string(thread.path().join("children")).unwrap_or_default()));
    }
    children
}

/// `roots` and everything below them, parents first.
pub fn with_descendants(mut roots: Vec<Pid>) -> Vec<Pid> {
    let mut next = 0;
    while let Some(pid) = roots.get(next) {
        roots.extend(children_of(*pid));
        next += 1;
    }
    roots
}

pub fn all_processes() -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| parse_pids(entry.file_name().to_str()?).next()).collect()
}

/// The value that `variable` had when the process started.
pub fn variable_of(pid: Pid, variable: &str) -> Option<String> {
    let environment = fs::read(format!("/proc/{}/environ", pid.as_raw_pid())).ok()?;
    let mut entries = environment.split(|byte| *byte == 0);
    let value = entries.find_map(|entry| entry.strip_prefix(variable.as_bytes())?.strip_prefix(b"="))?;
    Some(String::from_utf8_lossy(value).into_owned())
}

/// `None` too for a session whose leader is outside this PID namespace, as in some containers.
#[allow(unsafe_code)]
pub fn session_of(pid: Pid) -> Option<Pid> {
    // SAFETY: the call only takes a number. rustix's takes for granted that the answer is never 0.
    let session = unsafe { libc::getsid(pid.as_raw_pid()) };
    Pid::from_raw(session.max(0))
}

pub fn name_of(pid: Pid) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/{}/comm", pid.as_raw_pid())).ok()?.trim_end().to_owned())
}

/// Collects a child of ours if it has ended, and says whether it is gone.
pub fn reap(pid: Pid) -> bool {
    !matches!(rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::NOHANG), Ok(None))
}

pub fn can_signal(pid: Pid) -> bool {
    rustix::process::test_kill_process(pid).is_ok()
}

pub fn signal(pid: Pid, signal: Signal) {
    let _ = rustix::process::kill_process(pid, signal);
}

pub fn signal_group(group: Pid, signal: Signal) {
    let _ = rustix::process::kill_process_group(group, signal);
}

/// Whether a process has yet to end. One that only waits to be collected has ended.
pub fn is_running(pid: Pid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    status.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['Z', 'X']))
}

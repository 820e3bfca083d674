//! Marks in the environment of what the tool starts, and a process that ends the marked if the tool is killed outright.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::SystemTime;

use crate::stop::stop;
use crate::tree::{self, Pid, Signal};

pub const WATCHDOG_COMMAND: &str = "__watchdog";
const DAEMON_PREFIX: &str = "XTASK_HELPER";

/// The variable that marks the processes of cases.
pub static CASE_MARK: LazyLock<String> = LazyLock::new(|| unique_name("XTASK_RUN"));
/// The variable that marks the processes of a project's helper commands.
pub static DAEMON_MARK: LazyLock<String> = LazyLock::new(|| unique_name(DAEMON_PREFIX));

/// The name is unique to this process, so that nested runs keep their own marks.
fn unique_name(prefix: &str) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{prefix}_{}_{}", std::process::id(), now.as_micros())
}

/// Dropping it ends the watchdog, and nothing else.
pub struct Watchdog(Option<Child>);

impl Watchdog {
    #[expect(clippy::disallowed_methods, reason = "the watchdog needs a pipe as its input")]
    pub fn start(variable: &str) -> Watchdog {
        let child = std::env::current_exe().and_then(|program| {
            let mut command = Command::new(program);
            // In a group of its own, it is out of reach of the signals that end this process.
            command.process_group(0).args([WATCHDOG_COMMAND, variable]);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        });
        Watchdog(child.ok())
    }

    pub fn pid(&self) -> Option<Pid> {
        self.0.as_ref().map(Pid::from_child)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// The processes that have `variable` in their environment.
pub fn marked(variable: &str) -> Vec<Pid> {
    tree::all_processes().into_iter().filter(|pid| tree::variable_of(*pid, variable).is_some()).collect()
}

/// The watchdog's whole life. Its stdin ends only if the tool was killed outright; it then ends the marked processes.
pub fn watch_over_run(variable: &str) {
    let _ = std::io::stdin().read(&mut [0]);
    // A connection or a server gets the time to clean up.
    let warnings: &[Signal] = if variable.starts_with(DAEMON_PREFIX) { &[Signal::TERM] } else { &[] };
    stop(&mut || tree::with_descendants(marked(variable)), warnings);
}

//! Runs a command at the terminal, as a shell would.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGTERM};
use signal_hook::low_level::{pipe, unregister};

/// The exit code, or 128 plus the signal that ended the command, as a shell gives it.
pub fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// The terminal sends Ctrl-C to the command itself. SIGTERM comes to this process alone, so it is passed on.
pub fn run_in_foreground(command: &mut Command) -> io::Result<ExitStatus> {
    let (terminated, (mut wake, writer)) = (Arc::new(AtomicBool::new(false)), io::pipe()?);
    let handlers = [
        signal_hook::flag::register(SIGTERM, terminated.clone())?,
        pipe::register(SIGTERM, writer.try_clone()?)?,
        pipe::register(SIGCHLD, writer)?,
    ];
    let status = command.spawn().and_then(|mut child| {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if terminated.swap(false, Ordering::Relaxed) {
                let _ = kill_process(Pid::from_child(&child), Signal::TERM);
            }
            wake.read_exact(&mut [0])?;
        }
    });
    for handler in handlers {
        unregister(handler);
    }
    status
}

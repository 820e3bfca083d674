//! Ctrl-Z. Cases have sessions of their own, where the terminal cannot stop them, so we stop them and their clocks.

use std::io::{self, Read};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use signal_hook::consts::SIGTSTP;
use xtask_base::locked;

use crate::tree::{self, Pid, Signal};

/// How long this process has been suspended in all. It is locked throughout a suspension.
static SUSPENDED: Mutex<Duration> = Mutex::new(Duration::ZERO);

/// The time by a clock that stands still while this process is suspended.
pub fn running_time() -> Instant {
    let suspended = locked(&SUSPENDED);
    Instant::now() - *suspended
}

/// From here on, Ctrl-Z also stops the processes that we have started.
pub fn listen_for_suspension() -> io::Result<()> {
    let (mut signals, writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || {
        while signals.read_exact(&mut [0]).is_ok() {
            suspend();
        }
    })?;
    signal_hook::low_level::pipe::register(SIGTSTP, writer).map(drop)
}

fn suspend() {
    let mut suspended = locked(&SUSPENDED);
    let start = Instant::now();
    // Those of our own session have had the signal from the terminal.
    let ours = rustix::process::getpid();
    let mut children = tree::children_of(ours);
    children.retain(|child| tree::session_of(*child) != tree::session_of(ours));
    let mut stopped: Vec<Pid> = Vec::new();
    // One may start another before it has stopped.
    loop {
        let mut running = tree::with_descendants(children.clone());
        running.retain(|pid| !stopped.contains(pid));
        if running.is_empty() {
            break;
        }
        for pid in &running {
            tree::signal(*pid, Signal::STOP);
        }
        stopped.append(&mut running);
    }
    stop_this_process();
    // Children first, so that a shell does not find its job stopped.
    for pid in stopped.iter().rev() {
        tree::signal(*pid, Signal::CONT);
    }
    *suspended += start.elapsed();
}

/// Returns once it has been continued. Unlike SIGSTOP, this does nothing where no shell could continue it.
#[allow(unsafe_code)]
fn stop_this_process() {
    // SAFETY: zeroes are a valid `sigaction`, the default one, and the earlier one is put back as it was.
    unsafe {
        let (default, mut handler): (libc::sigaction, libc::sigaction) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigaction(SIGTSTP, &default, &mut handler);
        libc::raise(SIGTSTP);
        libc::sigaction(SIGTSTP, &handler, std::ptr::null_mut());
    }
}

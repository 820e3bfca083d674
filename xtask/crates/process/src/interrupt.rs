//! Ctrl-C, SIGTERM and a closed terminal, as something that any thread can ask about or wait for.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP};
use xtask_base::{Error, Exit, Result};

use crate::suspend::listen_for_suspension;

struct Watch {
    requested: Arc<AtomicBool>,
    /// Never drained, so that it wakes every thread that polls it.
    wake: PipeReader,
}

static WATCH: OnceLock<Option<Watch>> = OnceLock::new();

/// From here on the signals no longer end this process: whoever waits must look at [`requested`].
pub fn watch() {
    let install = || -> io::Result<Watch> {
        let (requested, (wake, writer)) = (Arc::new(AtomicBool::new(false)), io::pipe()?);
        // Whoever starts a run under `nohup` wants it to go on.
        for signal in [SIGINT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP)) {
            signal_hook::flag::register(signal, requested.clone())?;
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        if !is_ignored(SIGTSTP) {
            // Without a thread for it, Ctrl-Z stops only this process.
            let _ = listen_for_suspension();
        }
        Ok(Watch { requested, wake })
    };
    WATCH.get_or_init(|| install().ok());
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and without a new one the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Once an interrupt is a second old, whether another has come since. One press may arrive as several signals.
pub fn repeated() -> Option<bool> {
    static FIRST_SEEN: OnceLock<Instant> = OnceLock::new();
    static AGAIN: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    let is_old = requested() && FIRST_SEEN.get_or_init(Instant::now).elapsed() >= Duration::from_secs(1);
    let listen = || {
        let again = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            let _ = signal_hook::flag::register(signal, again.clone());
        }
        again
    };
    is_old.then(|| AGAIN.get_or_init(listen).load(Ordering::Relaxed))
}

pub fn requested() -> bool {
    WATCH.get().and_then(Option::as_ref).is_some_and(|watch| watch.requested.load(Ordering::Relaxed))
}

/// Fails with exit code 130 once an interrupt has come.
pub fn check() -> Result<()> {
    if requested() { Err(Error::new(Exit::Interrupted, "interrupted")) } else { Ok(()) }
}

/// Becomes readable on an interrupt, and stays so.
pub fn wake() -> Option<BorrowedFd<'static>> {
    WATCH.get()?.as_ref().map(|watch| watch.wake.as_fd())
}

//! Ctrl-C and SIGTERM, as something that any thread can ask about or wait for.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::error::{Error, Exit, Result};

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
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, requested.clone())?;
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
        Ok(Watch { requested, wake })
    };
    WATCH.get_or_init(|| install().ok());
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

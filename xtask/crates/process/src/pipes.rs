//! Pipes, and waiting for them.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

pub fn stdin_as_file() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// Lets a fast writer run further ahead of us. It does no harm to what is not a pipe.
pub fn enlarge_pipe(pipe: &impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
    #[cfg(not(target_os = "linux"))]
    let _ = pipe;
}

/// Waits until one of `sources` can be read, or `timeout` has passed. Returns which can.
pub fn wait_readable<const N: usize>(sources: [Option<BorrowedFd<'_>>; N], timeout: Duration) -> [bool; N] {
    use rustix::event::{PollFd, PollFlags, poll};
    let mut polled: Vec<PollFd<'_>> =
        sources.iter().flatten().map(|source| PollFd::new(source, PollFlags::IN)).collect();
    // An error can only be an interruption, after which callers look again.
    let _ = poll(&mut polled, timeout.min(Duration::from_secs(3600)).try_into().ok().as_ref());
    let mut ready = polled.iter().map(|source| !source.revents().is_empty());
    sources.each_ref().map(|source| source.is_some() && ready.next() == Some(true))
}

/// Whether a read or a write that has failed is to be tried again.
pub fn must_wait(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

pub fn set_nonblocking(file: &impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(file, true)?)
}

//! Every system call that the standard library does not offer. Linux is the tested platform.

mod foreground;
pub mod interrupt;
mod spawn;
mod stat;
pub mod tree;

pub use foreground::run_in_foreground;
pub use spawn::{CHANNEL_DESCRIPTOR, Channel, Child, Launch, exit_status, fatal_signal, signal_name};
pub use stat::{Stat, is_running};

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

pub fn stdin_as_file() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// Lets a fast writer run further ahead of us. It does no harm to what is not a pipe.
pub fn enlarge_pipe(pipe: &impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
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

/// Keeps a child out of reach of the signals that go to this process's group.
pub fn in_own_group(command: &mut std::process::Command) -> &mut std::process::Command {
    std::os::unix::process::CommandExt::process_group(command, 0)
}

pub fn set_nonblocking(file: &impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(file, true)?)
}

pub fn symlink(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// Opens a lock file that every user of the machine can lock, making it and its folder if need be.
pub fn open_shared_lock(path: &Path) -> io::Result<File> {
    let open_to_all = |path: &Path, mode| std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode));
    if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
        std::fs::create_dir_all(folder)?;
        let _ = open_to_all(folder, 0o1777);
    }
    match File::create_new(path) {
        Ok(file) => open_to_all(path, 0o666).map(|()| file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => File::open(path),
        Err(error) => Err(error),
    }
}

/// A regular file's contents without a copy. Anything else, or a file that has been read from, gives none.
#[allow(unsafe_code)]
pub fn map_file(mut file: &File) -> Option<memmap2::Mmap> {
    let is_whole = file.metadata().ok()?.is_file() && io::Seek::stream_position(&mut file).ok()? == 0;
    // SAFETY: the bytes are only read. As for any tool that maps files, truncating one meanwhile is fatal.
    is_whole.then(|| unsafe { memmap2::Mmap::map(file) }.ok()).flatten().filter(|map| !map.is_empty())
}

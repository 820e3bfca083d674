//! Starts a process in a session of its own.
//!
//! Without a controlling terminal, a case can neither be stopped by one nor garble it. `Command` can only do that
//! through `pre_exec`, which forks and so doubles the cost of a short case; `posix_spawn` has a flag for it.

use std::ffi::{CStr, CString};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use rustix::process::{Pid, WaitOptions};
use xtask_base::Result;

#[cfg(not(target_os = "macos"))]
const NEW_SESSION: libc::c_short = libc::POSIX_SPAWN_SETSID as libc::c_short;
/// `POSIX_SPAWN_SETSID` of `<sys/spawn.h>`, which the libc crate lacks there.
#[cfg(target_os = "macos")]
const NEW_SESSION: libc::c_short = 0x0400;

pub struct Spawn<'a> {
    pub program: &'a Path,
    /// Starts with the program's name.
    pub arguments: &'a [String],
    /// `NAME=value` entries.
    pub environment: &'a [&'a CStr],
    pub cwd: &'a Path,
    pub streams: Streams<'a>,
    /// Becomes [`CHANNEL_DESCRIPTOR`].
    pub channel: Option<BorrowedFd<'a>>,
}

#[derive(Clone, Copy)]
pub struct Streams<'a> {
    /// Without one, stdin reads as empty.
    pub input: Option<BorrowedFd<'a>>,
    pub output: BorrowedFd<'a>,
    pub errors: BorrowedFd<'a>,
}

pub type Channel = std::os::unix::net::UnixStream;
/// High enough to stay clear of what shell scripts use.
pub const CHANNEL_DESCRIPTOR: i32 = 77;

pub struct Child {
    pid: Pid,
    exit_watch: Option<OwnedFd>,
    /// For one that another process has forked for us, and so has to wait for.
    forked: Option<Channel>,
}

impl Spawn<'_> {
    #[allow(unsafe_code)]
    pub fn start(&self) -> io::Result<Child> {
        let path = |path: &Path| CString::new(path.as_os_str().as_encoded_bytes());
        let (program, cwd) = (path(self.program)?, path(self.cwd)?);
        let arguments = self.arguments.iter().map(|word| CString::new(word.as_str())).collect::<Result<Vec<_>, _>>()?;
        let argv = null_terminated(arguments.iter().map(CString::as_c_str));
        let envp = null_terminated(self.environment.iter().copied());
        let flags = NEW_SESSION | libc::POSIX_SPAWN_SETSIGDEF as libc::c_short;
        let (mut actions, mut attributes, mut signals) =
            (MaybeUninit::zeroed(), MaybeUninit::zeroed(), MaybeUninit::zeroed());
        let (actions, attributes, signals) = (actions.as_mut_ptr(), attributes.as_mut_ptr(), signals.as_mut_ptr());
        let mut pid = 0;
        // SAFETY: each object is initialised before its use and destroyed once, and the strings outlive the call.
        let code = unsafe {
            // A case must not inherit what we, or whoever started us, ignore.
            // Naming every signal also spares glibc a system call for each, to ask how it is handled.
            libc::sigfillset(signals);
            let prepared = [
                libc::posix_spawn_file_actions_init(actions),
                libc::posix_spawnattr_init(attributes),
                libc::posix_spawn_file_actions_adddup2(actions, self.streams.output.as_raw_fd(), 1),
                libc::posix_spawn_file_actions_adddup2(actions, self.streams.errors.as_raw_fd(), 2),
                self.channel.map_or(0, |channel| {
                    libc::posix_spawn_file_actions_adddup2(actions, channel.as_raw_fd(), CHANNEL_DESCRIPTOR)
                }),
                match self.streams.input {
                    Some(input) => libc::posix_spawn_file_actions_adddup2(actions, input.as_raw_fd(), 0),
                    None => {
                        libc::posix_spawn_file_actions_addopen(actions, 0, c"/dev/null".as_ptr(), libc::O_RDONLY, 0)
                    }
                },
                libc::posix_spawn_file_actions_addchdir_np(actions, cwd.as_ptr()),
                libc::posix_spawnattr_setsigdefault(attributes, signals),
                libc::posix_spawnattr_setflags(attributes, flags),
            ];
            let code = (prepared.into_iter().find(|code| *code != 0)).unwrap_or_else(|| {
                libc::posix_spawn(&mut pid, program.as_ptr(), actions, attributes, argv.as_ptr(), envp.as_ptr())
            });
            libc::posix_spawn_file_actions_destroy(actions);
            libc::posix_spawnattr_destroy(attributes);
            code
        };
        let pid = Pid::from_raw(pid).filter(|_| code == 0).ok_or_else(|| io::Error::from_raw_os_error(code))?;
        #[cfg(target_os = "linux")]
        let exit_watch = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok();
        #[cfg(not(target_os = "linux"))]
        let exit_watch = None;
        Ok(Child { pid, exit_watch, forked: None })
    }
}

fn null_terminated<'a>(strings: impl Iterator<Item = &'a CStr>) -> Vec<*mut libc::c_char> {
    strings.map(|string| string.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
}

impl Child {
    pub(crate) fn forked(pid: Pid, connection: Channel) -> Child {
        Child { pid, exit_watch: None, forked: Some(connection) }
    }

    /// Also the id of its process group and of its session.
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Becomes readable when the process ends. Without one (Linux before 5.3), callers have to keep asking.
    pub fn exit_watch(&self) -> Option<BorrowedFd<'_>> {
        self.exit_watch.as_ref().map(AsFd::as_fd).or(self.forked.as_ref().map(AsFd::as_fd))
    }

    pub fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        if let Some(connection) = &self.forked {
            return Ok(match read_number(connection) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
                // With its forker gone, it counts as killed.
                status => Some(exit_status(status.unwrap_or(libc::SIGKILL))),
            });
        }
        let status = rustix::process::waitpid(Some(self.pid), WaitOptions::NOHANG)?;
        Ok(status.map(|(_, status)| ExitStatus::from_raw(status.as_raw())))
    }
}

pub fn read_number(mut connection: &Channel) -> io::Result<i32> {
    let mut bytes = [0; 4];
    connection.read_exact(&mut bytes)?;
    Ok(i32::from_ne_bytes(bytes))
}

pub fn exit_status(wait_status: i32) -> ExitStatus {
    ExitStatus::from_raw(wait_status)
}

/// The name of the signal that ended a process, if one did.
pub fn fatal_signal(status: ExitStatus) -> Option<String> {
    status.signal().map(signal_name)
}

pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}

//! Starts a process in a session of its own.
//!
//! Without a controlling terminal, a case can neither be stopped by one nor garble it. `Command` can only do that
//! through `pre_exec`, which forks and so doubles the cost of a short case; `posix_spawn` has a flag for it.
//! Before glibc 2.29 `posix_spawn` cannot set the working folder, so those systems do fork.

use std::ffi::{CStr, CString};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, WaitOptions};
use xtask_base::Result;

#[cfg(not(target_os = "macos"))]
const NEW_SESSION: libc::c_short = libc::POSIX_SPAWN_SETSID as libc::c_short;
/// `POSIX_SPAWN_SETSID` of `<sys/spawn.h>`, which the libc crate lacks there.
#[cfg(target_os = "macos")]
const NEW_SESSION: libc::c_short = 0x0400;

/// Linux's highest. Other systems refuse the numbers that they lack.
const LAST_SIGNAL: libc::c_int = 64;

type AddChdir = unsafe extern "C" fn(*mut libc::posix_spawn_file_actions_t, *const libc::c_char) -> libc::c_int;

/// Looked up at run time, because a program that links to this function does not start on an older glibc.
#[allow(unsafe_code)]
static ADD_CHDIR: LazyLock<Option<AddChdir>> = LazyLock::new(|| {
    // SAFETY: the function has this signature, and a null address becomes `None`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"posix_spawn_file_actions_addchdir_np".as_ptr());
        std::mem::transmute::<*mut libc::c_void, Option<AddChdir>>(address)
    }
});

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

/// The three arguments of `execve`. Each list ends in a null pointer.
struct Exec<'a> {
    program: &'a CStr,
    argv: &'a [*mut libc::c_char],
    envp: &'a [*mut libc::c_char],
}

impl Spawn<'_> {
    pub fn start(&self) -> io::Result<Child> {
        self.start_with(*ADD_CHDIR)
    }

    fn start_with(&self, add_chdir: Option<AddChdir>) -> io::Result<Child> {
        let program = CString::new(self.program.as_os_str().as_encoded_bytes())?;
        let arguments = self.arguments.iter().map(|word| CString::new(word.as_str())).collect::<Result<Vec<_>, _>>()?;
        let argv = null_terminated(arguments.iter().map(CString::as_c_str));
        let envp = null_terminated(self.environment.iter().copied());
        let exec = Exec { program: &program, argv: &argv, envp: &envp };
        let pid = match add_chdir {
            Some(add_chdir) => self.posix_spawn(&exec, add_chdir)?,
            None => self.fork(&exec)?,
        };
        #[cfg(target_os = "linux")]
        let exit_watch = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok();
        #[cfg(not(target_os = "linux"))]
        let exit_watch = None;
        Ok(Child { pid, exit_watch, forked: None })
    }

    #[allow(unsafe_code)]
    fn posix_spawn(&self, Exec { program, argv, envp }: &Exec<'_>, add_chdir: AddChdir) -> io::Result<Pid> {
        let cwd = CString::new(self.cwd.as_os_str().as_encoded_bytes())?;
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
                add_chdir(actions, cwd.as_ptr()),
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
        match Pid::from_raw(pid) {
            Some(pid) if code == 0 => Ok(pid),
            _ => Err(io::Error::from_raw_os_error(code)),
        }
    }

    #[allow(unsafe_code)]
    #[expect(clippy::disallowed_methods, reason = "this is the one launcher")]
    fn fork(&self, exec: &Exec<'_>) -> io::Result<Pid> {
        let mut command = Command::new(self.program);
        command.current_dir(self.cwd).stdin(Stdio::null());
        command.stdout(self.streams.output.try_clone_to_owned()?).stderr(self.streams.errors.try_clone_to_owned()?);
        if let Some(input) = self.streams.input {
            command.stdin(input.try_clone_to_owned()?);
        }
        let channel = self.channel.map(|channel| channel.as_raw_fd());
        // As numbers, because the closure must be `Send` and `'static`.
        let (program, argv, envp) =
            (exec.program.as_ptr() as usize, exec.argv.as_ptr() as usize, exec.envp.as_ptr() as usize);
        // SAFETY: the closure only makes calls that are safe after a fork, and `exec` outlives `command`.
        unsafe {
            command.pre_exec(move || {
                rustix::process::setsid()?;
                for signal in 1..=LAST_SIGNAL {
                    libc::signal(signal, libc::SIG_DFL);
                }
                // `dup2` leaves close-on-exec set if the channel has that number already.
                if let Some(channel) = channel
                    && (libc::dup2(channel, CHANNEL_DESCRIPTOR) < 0
                        || libc::fcntl(CHANNEL_DESCRIPTOR, libc::F_SETFD, 0) < 0)
                {
                    return Err(io::Error::last_os_error());
                }
                // `Command` would call `execvp`, which hands a file that it cannot run to the shell.
                libc::execve(program as *const _, argv as *const _, envp as *const _);
                Err(io::Error::last_os_error())
            });
        }
        Ok(Pid::from_child(&command.spawn()?))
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

pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// The output of a command that is given a line on stdin, and the one variable `GIVEN`.
    fn output_of(words: &[&str], cwd: &Path, add_chdir: Option<AddChdir>) -> io::Result<String> {
        let (input, mut to_input) = io::pipe()?;
        let (mut from_output, output) = io::pipe()?;
        to_input.write_all(b"input\n")?;
        let spawn = Spawn {
            program: Path::new(words[0]),
            arguments: &words.iter().map(|word| word.to_string()).collect::<Vec<_>>(),
            environment: &[c"GIVEN=variable"],
            cwd,
            streams: Streams { input: Some(input.as_fd()), output: output.as_fd(), errors: output.as_fd() },
            channel: Some(output.as_fd()),
        };
        let child = spawn.start_with(add_chdir)?;
        assert_eq!(rustix::process::getsid(Some(child.pid))?, child.pid);
        drop(output);
        let mut text = String::new();
        from_output.read_to_string(&mut text)?;
        rustix::process::waitpid(Some(child.pid), WaitOptions::empty())?;
        Ok(text)
    }

    #[test]
    fn a_process_starts_alike_on_a_new_glibc_and_an_old_one() {
        let folder = tempfile::tempdir().unwrap();
        let text = folder.path().join("text");
        std::fs::write(&text, "echo no first line\n").unwrap();
        std::fs::set_permissions(&text, PermissionsExt::from_mode(0o755)).unwrap();
        // This process ignores SIGPIPE, and the child must not.
        let script = "read line; echo $line $GIVEN $HOME; pwd >&2; echo channel >&77; kill -PIPE $$; echo ignored";
        for add_chdir in [*ADD_CHDIR, None] {
            let output = output_of(&["/bin/bash", "-c", script], Path::new("/usr"), add_chdir);
            assert_eq!(output.unwrap(), "input variable\n/usr\nchannel\n");
            let code = |program, cwd| output_of(&[program], cwd, add_chdir).unwrap_err().raw_os_error();
            assert_eq!(code(text.to_str().unwrap(), folder.path()), Some(libc::ENOEXEC));
            assert_eq!(code("./absent", folder.path()), Some(libc::ENOENT));
            assert_eq!(code("/bin/sh", Path::new("/absent")), Some(libc::ENOENT));
        }
    }
}

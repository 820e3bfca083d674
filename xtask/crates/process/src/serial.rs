//! A serial port that is only read, and never waited for without a limit.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, ControlModes, InputModes, OptionalActions};

use crate::interrupt;
use crate::pipes::{must_wait, wait_readable};

pub struct SerialPort {
    file: File,
    /// Its device number and inode, which differ for a port that has come anew under the same path.
    pub identity: (u64, u64),
    pub is_pseudo_terminal: bool,
}

impl SerialPort {
    /// Takes the lock that terminal programs and pyserial take, and sets the port to raw bytes at `baud`.
    pub fn open(path: &Path, baud: u32) -> io::Result<SerialPort> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let (status, is_terminal) = (file.metadata()?, termios::isatty(&file));
        if !is_terminal && !status.file_type().is_fifo() {
            return Err(io::Error::other("it is no serial port"));
        }
        if is_exclusive(&file) || matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(io::Error::other("it is busy: another program has locked it"));
        }
        if is_terminal {
            let mut settings = termios::tcgetattr(&file)?;
            settings.make_raw();
            settings.set_speed(baud)?;
            settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
            settings.control_modes -= ControlModes::CRTSCTS | ControlModes::CSTOPB;
            settings.input_modes -= InputModes::IXOFF;
            termios::tcsetattr(&file, OptionalActions::Now, &settings)?;
        }
        let is_pseudo_terminal = path.canonicalize()?.starts_with("/dev/pts");
        Ok(SerialPort { file, identity: (status.rdev(), status.ino()), is_pseudo_terminal })
    }

    /// Lets other programs have it. It stays open, so the board sees no hang-up.
    pub fn unlock(&self) {
        let _ = self.file.unlock();
    }

    /// Gives 0 once the port has gone, and [`io::ErrorKind::TimedOut`] if nothing comes within `patience`.
    pub fn read(&mut self, buffer: &mut [u8], patience: Duration) -> io::Result<usize> {
        wait_readable([Some(self.file.as_fd()), interrupt::wake()], patience);
        match self.file.read(buffer) {
            Err(error) if must_wait(&error) => Err(io::ErrorKind::TimedOut.into()),
            read => read,
        }
    }
}

impl Drop for SerialPort {
    /// A child that is just starting may share the open file, and with it the lock.
    fn drop(&mut self) {
        self.unlock();
    }
}

/// Whether a program such as `screen` has claimed the terminal. That keeps only users other than root from opening it.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn is_exclusive(file: &File) -> bool {
    let mut is_exclusive: libc::c_int = 0;
    // SAFETY: this request writes one int.
    unsafe { libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(file), libc::TIOCGEXCL, &mut is_exclusive) };
    is_exclusive != 0
}

#[cfg(not(target_os = "linux"))]
fn is_exclusive(_: &File) -> bool {
    false
}

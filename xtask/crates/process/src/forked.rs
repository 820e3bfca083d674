//! A process that another one forks for us. That one tells us its pid, and later how it ended.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::spawn::{Channel, Child, read_number};
use crate::tree::Pid;

/// A connection to a process that has agreed to fork, and waits for the fork's descriptors.
pub struct Forker(pub Channel);

impl Forker {
    /// `mark` is one more `NAME=value` for the fork. Also returns the forker, which adopts the fork's orphans.
    pub(crate) fn fork(self, mark: &str, descriptors: &[BorrowedFd<'_>]) -> io::Result<(Child, Pid)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        sendmsg(&self.0, &[IoSlice::new(mark.as_bytes())], &mut control, SendFlags::empty())?;
        let read_pid = || Pid::from_raw(read_number(&self.0)?).ok_or(io::Error::from(io::ErrorKind::InvalidData));
        let (pid, parent) = (read_pid()?, read_pid()?);
        self.0.set_nonblocking(true)?;
        Ok((Child::forked(pid, self.0), parent))
    }
}

//! The socket on which a server and xtask exchange lines of JSON.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use xtask_base::Result;
use xtask_process::{Channel, Child, End, Supervisor, Waited};

pub struct Conversation {
    channel: Channel,
    received: Vec<u8>,
    write_timeout: Option<Duration>,
}

impl Conversation {
    pub fn new(channel: Channel) -> Conversation {
        Conversation { channel, received: Vec::new(), write_timeout: None }
    }

    /// A process that cannot be written to has ended or hangs, which the wait for its answer will show.
    pub fn send(&mut self, line: &str, timeout: Duration) {
        if self.write_timeout != Some(timeout) && self.channel.set_write_timeout(Some(timeout)).is_err() {
            return;
        }
        self.write_timeout = Some(timeout);
        let _ = self.channel.write_all(line.as_bytes());
    }

    /// The first message: the files to collect, or none for all.
    pub fn send_files(&mut self, files: Option<&[PathBuf]>, timeout: Duration) {
        self.send(&format!("{}\n", serde_json::json!({ "files": files })), timeout);
    }

    /// The next line, or how `child` ended instead.
    pub fn receive(
        &mut self,
        supervisor: &mut Supervisor<'_>,
        child: &Child,
        deadline: Instant,
        timeout: Duration,
    ) -> Result<Result<Vec<u8>, End>> {
        let (mut is_open, mut searched) = (true, 0);
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.received[searched..]) {
                let rest = self.received.split_off(searched + end + 1);
                return Ok(Ok(std::mem::replace(&mut self.received, rest)));
            }
            searched = self.received.len();
            if let Waited::Ended(end) =
                supervisor.wait(child, deadline, timeout, is_open.then(|| self.channel.as_fd()))?
            {
                return Ok(Err(end));
            }
            let mut buffer = [0; 8192];
            match self.channel.read(&mut buffer) {
                Ok(length @ 1..) => self.received.extend_from_slice(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => is_open = false,
            }
        }
    }

    pub fn hang_up(&self) {
        let _ = self.channel.shutdown(std::net::Shutdown::Write);
    }
}

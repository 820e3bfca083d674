//! The socket on which a server and xtask exchange lines of JSON.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use xtask_base::Result;
use xtask_process::{Channel, Child, End, Supervisor, Waited};

pub struct Conversation {
    channel: Channel,
    received: Vec<u8>,
}

impl Conversation {
    pub fn new(channel: Channel) -> Conversation {
        Conversation { channel, received: Vec::new() }
    }

    /// A process that cannot be written to has ended or hangs, which the wait for its answer will show.
    pub fn send(&mut self, message: &serde_json::Value, timeout: Duration) {
        let _ = self
            .channel
            .set_write_timeout(Some(timeout))
            .and_then(|()| self.channel.write_all(format!("{message}\n").as_bytes()));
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
                return Ok(Ok(self.received.drain(..=searched + end).collect()));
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

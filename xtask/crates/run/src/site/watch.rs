//! The deadline of a running process, which moves when its reader hears the next test begin.

use std::time::{Duration, Instant};

use xtask_base::Result;
use xtask_process::{End, Supervisor, running_time};

use crate::reading::Reading;

pub struct Watch<'w, 'r> {
    pub timeout: Duration,
    /// By [`running_time`].
    pub deadline: Instant,
    reading: Option<&'w mut Reading<'r>>,
}

impl<'w, 'r> Watch<'w, 'r> {
    pub fn start(timeout: Duration, reading: Option<&'w mut Reading<'r>>, supervisor: &mut Supervisor<'_>) -> Self {
        if reading.is_some() {
            supervisor.follow();
        }
        Watch { timeout, deadline: running_time() + timeout, reading }
    }

    pub fn has_last_line(&self) -> bool {
        self.reading.as_deref().is_some_and(Reading::has_last_line)
    }

    /// See [`Reading::ends`].
    pub fn ends(&self) -> usize {
        self.reading.as_deref().map_or(0, Reading::ends)
    }

    /// Call it whenever the log has grown. If it returns an end, the site has to stop the process.
    pub fn catch_up(&mut self, supervisor: &mut Supervisor<'_>) -> Result<Option<End>> {
        let Some(reading) = &mut self.reading else { return Ok(None) };
        reading.catch_up()?;
        supervisor.is_timeout_a_hang = !reading.has_last_line();
        if let Some(timeout) = reading.allowance.take() {
            (self.timeout, self.deadline) = (timeout, running_time() + timeout);
            supervisor.renew_log_limit();
        }
        Ok(reading.is_stopped.then_some(End::Interrupted))
    }
}

//! A board as a site: the pool's commands flash and start an image, and its output comes through a console.
//!
//! No line of an earlier image may get into the log, and no first line of this image may be lost.

mod noise;
mod port;

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use xtask_base::{Result, locked, workers};
use xtask_model::{ConsolePlan, DevicePlan, scaled_timeout};
use xtask_process::{End, Supervisor, interrupt, running_time};

use self::noise::NoiseFilter;
pub use self::port::Port;
use self::port::{ImageState, LONGEST_WAIT_FOR_QUIET, QUIET};
use crate::context::RunContext;
use crate::reading::Reading;
use crate::site::{Loss, Remains, Site, Trip, Watch};

/// `flash` and `start` each have the case's timeout, but no less than this.
const LEAST_FLASH_SECONDS: f64 = 20.0;
/// For how long a port may be away after the reset that starts an image.
const RETURN_SECONDS: f64 = 5.0;
/// How often a running flasher is looked after.
const TICK: Duration = Duration::from_millis(2);
const SECOND_END: &str = "the board printed a second end, so the flasher has restarted an image or the board resets; \
    give the pool a `start`, and have `flash` only load";

const NEVER_QUIET: &str = "the board goes on printing between `flash` and `start`; have `flash` leave it halted";

pub struct Console<'c> {
    pub device: &'c DevicePlan,
    pub plan: &'c ConsolePlan,
    pub port: &'c Mutex<Port>,
    pub context: &'c RunContext<'c>,
}

/// Why an image was not started.
enum Failure {
    Port(String),
    /// `flash` or `start` has failed, which may be the image's fault or the board's.
    Refused(String),
    /// What it prints after `flash` cannot be told from what it would print after `start`.
    NeverQuiet,
}

/// What the board has printed while a command of the pool ran.
#[derive(Default)]
struct Overheard {
    output: Vec<u8>,
    /// How long the command went on after the first of it.
    lead: Duration,
}

impl Site for Console<'_> {
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        let mut supervisor = self.context.supervisor(trip.log)?;
        if let Some(why) = trip.process.why_not_started() {
            return Ok((End::NotStarted(why), Remains::default()));
        }
        let (flash, start) = self.plan.commands(&trip.process.steps[0][0], &trip.process.steps[0][1..])?;
        let mut port = locked(self.port);
        let started = match &start {
            Some(start) => self.flash_and_start(&flash, start, &mut port, trip),
            None => self.flash_only(&flash, &mut port, trip),
        };
        port.image = ImageState::Running;
        let ran = match started {
            _ if interrupt::requested() => Ok((End::Interrupted, Remains::default())),
            Err(Failure::Port(why)) => Ok(Loss { why, had_started: false }.into_result()),
            Err(Failure::NeverQuiet) => Ok((End::NotStarted(NEVER_QUIET.to_owned()), Remains::default())),
            Err(Failure::Refused(why)) => {
                Ok((End::NotStarted(why.clone()), Remains { refusal: Some(why), ..Remains::default() }))
            }
            Ok(first_output) => {
                let watch = Watch::start(trip.process.timeout, reading, &mut supervisor);
                let followed = self.follow(first_output, &mut port, watch, &mut supervisor);
                followed.map(|(end, remains)| (end, Remains { was_flashed: true, ..remains }))
            }
        };
        port.detach();
        ran
    }
}

impl Console<'_> {
    /// Once `flash` has ended the earlier image is gone, so all that comes after the drain is this image's.
    fn flash_and_start(
        &self,
        flash: &[String],
        start: &[String],
        port: &mut Port,
        trip: &Trip<'_>,
    ) -> Result<Vec<u8>, Failure> {
        port.attach(&self.plan.port, self.device, self.context).map_err(Failure::Port)?;
        port.unlock();
        self.run_command("flash", flash, trip).map_err(Failure::Refused)?;
        // A terminal server may still hold seconds of the earlier image's output.
        if !self.drain(port, scaled_timeout(LEAST_FLASH_SECONDS, self.device.timeout_scale))? {
            return Err(Failure::NeverQuiet);
        }
        let Overheard { output, lead } = self.overhear("start", start, port, trip)?;
        if lead <= QUIET || trip.process.steps[0].len() == 1 {
            return Ok(output);
        }
        // `flash` may have started the image without its arguments.
        self.drain(port, LONGEST_WAIT_FOR_QUIET)?;
        Ok(self.overhear("start", start, port, trip)?.output)
    }

    /// Nothing tells when `flash` has replaced the earlier image, so what comes while it runs may be either's.
    fn flash_only(&self, flash: &[String], port: &mut Port, trip: &Trip<'_>) -> Result<Vec<u8>, Failure> {
        port.attach(&self.plan.port, self.device, self.context).map_err(Failure::Port)?;
        let was_settled = port.settle().map_err(Failure::Port)?;
        let Overheard { output, lead } = self.overhear("flash", flash, port, trip)?;
        if output.is_empty() || was_settled && lead <= QUIET {
            return Ok(output);
        }
        // After a second flash there is no doubt, since the earlier image is then this one too.
        self.drain(port, LONGEST_WAIT_FOR_QUIET)?;
        Ok(self.overhear("flash", flash, port, trip)?.output)
    }

    /// After a command that may have reset the board. A port that has gone may show that only when it is read.
    fn drain(&self, port: &mut Port, patience: Duration) -> Result<bool, Failure> {
        let mut drain = || self.await_port(port).and_then(|()| port.drain(patience));
        drain().or_else(|_| drain()).map_err(Failure::Port)
    }

    /// Reads the port while a command runs, since a port holds only a few kilobytes.
    fn overhear(&self, key: &str, words: &[String], port: &mut Port, trip: &Trip<'_>) -> Result<Overheard, Failure> {
        let (mut heard, mut first_at) = (Overheard::default(), None);
        thread::scope(|threads| {
            let command = workers::spawn(threads, || self.run_command(key, words, trip));
            let command = command.map_err(|error| Failure::Refused(error.message))?;
            while !command.is_finished() {
                match port.read(TICK) {
                    Ok(output) if output.is_empty() => {}
                    Ok(_) if heard.output.len() as u64 > self.context.supervision.logging.limit => {}
                    Ok(output) => {
                        first_at.get_or_insert_with(running_time);
                        heard.output.extend(output);
                    }
                    // The reset has taken the port away. If it stays so, the next read tells.
                    Err(_) => {
                        thread::sleep(TICK * 5);
                        let _ = port.attach(&self.plan.port, self.device, self.context);
                    }
                }
            }
            heard.lead = first_at.map_or(Duration::ZERO, |at| running_time().duration_since(at));
            command.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Failure::Refused)
        })?;
        Ok(heard)
    }

    fn run_command(&self, key: &str, words: &[String], trip: &Trip<'_>) -> Result<(), String> {
        let timeout = trip.process.timeout.max(scaled_timeout(LEAST_FLASH_SECONDS, self.device.timeout_scale));
        self.context.run_pool_command(self.device, key, words, trip.log, timeout)
    }

    fn await_port(&self, port: &mut Port) -> Result<(), String> {
        let patience = scaled_timeout(RETURN_SECONDS, self.device.timeout_scale);
        port.attach_within(patience, &self.plan.port, self.device, self.context)
    }

    /// Logs the image's output. As at any site, a timeout soon after the last line is a normal end.
    fn follow(
        &self,
        mut output: Vec<u8>,
        port: &mut Port,
        mut watch: Watch<'_, '_>,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<(End, Remains)> {
        let (mut noise, mut may_await_port, mut latest_deadline) = (NoiseFilter::default(), true, None);
        let mut heard_at = running_time();
        let end = loop {
            if !output.is_empty() {
                (may_await_port, heard_at) = (false, running_time());
                supervisor.log(&noise.pass(&output))?;
                if let Some(end) = watch.catch_up(supervisor)? {
                    break end;
                }
                if self.plan.start.is_none() && watch.ends() > 1 {
                    break End::NotStarted(SECOND_END.to_owned());
                } else if self.plan.start.is_none() && watch.has_last_line() {
                    let latest = *latest_deadline.get_or_insert(heard_at + LONGEST_WAIT_FOR_QUIET);
                    watch.deadline = latest.min(heard_at + QUIET);
                }
            }
            let left = watch.deadline.saturating_duration_since(running_time());
            if supervisor.is_over_limit() {
                break End::LogTooLarge(self.context.supervision.logging.limit);
            } else if interrupt::requested() {
                break End::Interrupted;
            } else if left.is_zero() && (output.is_empty() || running_time() > watch.deadline + QUIET) {
                break End::TimedOut(watch.timeout);
            }
            output = match port.read(left) {
                Ok(output) => output,
                Err(_) if std::mem::take(&mut may_await_port) && self.await_port(port).is_ok() => Vec::new(),
                // A board on USB that resets after its last line takes its port along.
                Err(_) if watch.has_last_line() && self.await_port(port).is_ok() => break End::TimedOut(watch.timeout),
                Err(why) => return Ok(Loss { why, had_started: true }.into_result()),
            };
        };
        if watch.has_last_line() && matches!(end, End::TimedOut(_)) {
            let is_quiet = running_time() >= heard_at + QUIET;
            port.image = if is_quiet { ImageState::Ended(running_time()) } else { ImageState::Unknown };
        }
        Ok((end, Remains::default()))
    }
}

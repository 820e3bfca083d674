//! Where a board's output comes from: a serial port, or a command that prints it.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use xtask_model::{DevicePlan, PortPlan};
use xtask_process::{Dialogue, Launch, SerialPort, daemons, end_of_output, interrupt, running_time, wait_readable};

use crate::context::RunContext;

/// A board that has printed nothing for so long is quiet.
pub const QUIET: Duration = Duration::from_millis(250);
/// Some boards never are.
pub const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(1);
/// QEMU looks once a second whether its pseudo-terminal has a reader, and throws output away until then.
const PSEUDO_TERMINAL_DELAY: Duration = Duration::from_millis(1050);
const RETURN_POLL: Duration = Duration::from_millis(10);

/// Each error says what is wrong with the port.
#[derive(Default)]
pub struct Port {
    source: Option<Source>,
    /// How the source is named in errors.
    name: String,
    /// From when on no output is lost.
    ready_at: Option<Instant>,
    pub image: ImageState,
}

enum Source {
    /// It stays open between cases, since closing it resets some boards.
    Serial(SerialPort),
    Program(Dialogue),
}

/// What is known of the image that is on the board.
#[derive(Clone, Copy, Default)]
pub enum ImageState {
    #[default]
    Unknown,
    /// It has not come to its end, so it may print at any time.
    Running,
    /// It had come to its end, and the port was quiet at this time.
    Ended(Instant),
}

impl Port {
    /// Opens and locks it. A serial port is opened anew each time, since a flasher may have changed or replaced it.
    pub fn attach(&mut self, port: &PortPlan, device: &DevicePlan, context: &RunContext<'_>) -> Result<(), String> {
        self.name = format!("its console, {port},");
        let source = match (port, self.source.take()) {
            (PortPlan::Run(_), Some(running)) => running,
            (PortPlan::Run(words), None) => {
                let env = BTreeMap::from_iter(device.variables.iter().cloned());
                let launch = Launch { env: &env, ..Launch::in_folder(&device.cwd) };
                let start = || Dialogue::start(&context.supervision.launcher, words, launch, Some(daemons::mark()));
                Source::Program(daemons::adopt_during(start).map_err(|why| format!("{} failed: {why}", self.name))?)
            }
            (PortPlan::Serial { path, baud }, earlier) => {
                let earlier = if let Some(Source::Serial(earlier)) = earlier { Some(earlier) } else { None };
                earlier.iter().for_each(SerialPort::unlock);
                let opened = SerialPort::open(path, *baud);
                let opened = opened.map_err(|error| format!("{} cannot be opened: {error}", self.name))?;
                if opened.is_pseudo_terminal && earlier.is_none_or(|earlier| earlier.identity != opened.identity) {
                    self.ready_at = Some(running_time() + PSEUDO_TERMINAL_DELAY);
                }
                Source::Serial(opened)
            }
        };
        self.source = Some(source);
        Ok(())
    }

    /// Like [`Port::attach`], for a port that goes away while its board resets, as one on USB does.
    pub fn attach_within(
        &mut self,
        patience: Duration,
        port: &PortPlan,
        device: &DevicePlan,
        context: &RunContext<'_>,
    ) -> Result<(), String> {
        let deadline = running_time() + patience;
        loop {
            match self.attach(port, device, context) {
                Err(_) if running_time() < deadline && !interrupt::requested() => {
                    wait_readable([interrupt::wake()], RETURN_POLL);
                }
                attached => return attached,
            }
        }
    }

    /// Lets a flasher use the serial port.
    pub fn unlock(&self) {
        if let Some(Source::Serial(serial)) = &self.source {
            serial.unlock();
        }
    }

    /// Lets other runs use it. A command would take their output, and so is ended.
    pub fn detach(&mut self) {
        self.unlock();
        if self.source.take_if(|source| matches!(source, Source::Program(_))).is_some()
            && let ImageState::Ended(_) = self.image
        {
            self.image = ImageState::Unknown;
        }
    }

    /// Returns some output, or none if nothing comes within `patience`.
    pub fn read(&mut self, patience: Duration) -> Result<Vec<u8>, String> {
        let mut block = [0; 1 << 14];
        let read = match &mut self.source {
            Some(Source::Serial(serial)) => serial.read(&mut block, patience),
            Some(Source::Program(dialogue)) => dialogue.read(&mut block, patience),
            None => Ok(0),
        };
        match read {
            Ok(length @ 1..) => Ok(block[..length].to_vec()),
            Err(error) if error.kind() == io::ErrorKind::TimedOut || interrupt::requested() => Ok(Vec::new()),
            _ => Err(match self.source.take() {
                Some(Source::Program(mut dialogue)) => {
                    format!("{} has ended\n{}", self.name, end_of_output(&dialogue.complaints())).trim_end().to_owned()
                }
                _ => format!("{} has vanished", self.name),
            }),
        }
    }

    /// Throws output away until the port is ready and quiet. Returns whether it has become quiet.
    pub fn drain(&mut self, patience: Duration) -> Result<bool, String> {
        let start = running_time();
        let ready_at = self.ready_at.take().unwrap_or(start);
        let (mut quiet_at, limit) = (start + QUIET, ready_at.max(start + patience.max(LONGEST_WAIT_FOR_QUIET)));
        loop {
            let end = quiet_at.max(ready_at).min(limit);
            if !self.read(end.saturating_duration_since(running_time()))?.is_empty() {
                quiet_at = running_time() + QUIET;
            }
            let now = running_time();
            if now >= quiet_at.max(ready_at).min(limit) || interrupt::requested() {
                return Ok(now >= quiet_at);
            }
        }
    }

    /// Drains it. Returns whether the image on the board is unlikely to print again.
    pub fn settle(&mut self) -> Result<bool, String> {
        match std::mem::replace(&mut self.image, ImageState::Running) {
            // The case before has just waited for silence.
            ImageState::Ended(at)
                if running_time() < at + QUIET && self.ready_at.is_none() && self.read(Duration::ZERO)?.is_empty() =>
            {
                Ok(true)
            }
            ImageState::Running => self.drain(LONGEST_WAIT_FOR_QUIET).map(|_| false),
            ImageState::Ended(_) | ImageState::Unknown => self.drain(LONGEST_WAIT_FOR_QUIET),
        }
    }

    /// Whether it can be opened, and a command stays connected.
    pub fn examine(&mut self, port: &PortPlan, device: &DevicePlan, context: &RunContext<'_>) -> Result<(), String> {
        let mut found = self.attach(port, device, context);
        if found.is_ok() && matches!(port, PortPlan::Run(_)) {
            found = self.drain(LONGEST_WAIT_FOR_QUIET).map(drop);
        }
        self.detach();
        found
    }
}

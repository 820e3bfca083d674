//! The seam between a planned run and wherever it takes place, and the events that cross it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use xtask_base::{Diagnostic, Result};
use xtask_check::{Outcome, Status};

use crate::device::SetAside;
use crate::results::{History, Record, Results};

/// Runs the selected cases somewhere.
pub trait Executor {
    /// Calls `report` on this thread. After an error no more cases start, but all is still torn down.
    fn run(&self, report: &mut dyn FnMut(Event) -> Result<()>) -> Result<()>;

    /// Keeps the passes that `--changed` can serve in a later run.
    fn remember(&self, _results: &Results, _history: &mut History) -> Result<()> {
        Ok(())
    }
}

/// `case` is a place among the selected cases.
#[derive(Debug)]
pub enum Event {
    /// A line of progress.
    Status {
        verb: &'static str,
        subject: String,
    },
    /// It does not run, for the reason that it has from being selected.
    Skipped {
        case: usize,
    },
    Started {
        case: usize,
    },
    /// It no longer runs, but its verdict waits for a process that it shares. It may yet start again.
    Paused {
        case: usize,
    },
    /// Only under `--no-capture`.
    Output(Vec<u8>),
    Finished(Box<Finished>),
    /// It comes before the end of its program's case.
    Found(Box<FoundResult>),
    /// Another process, or an earlier run, has run it and judged it. The record may be that of one of its found cases.
    Recorded {
        case: usize,
        record: Box<Record>,
    },
    /// Other processes hold every device that the remaining cases could use.
    Stalled {
        pool: String,
    },
    SetAside(SetAside),
    /// Something that belongs to no one case. An error fails the run.
    Diagnostic(Diagnostic),
    /// A batch of events is complete.
    Tick,
}

/// A case that a worker is done with.
#[derive(Debug)]
pub struct Finished {
    pub case: usize,
    pub outcome: Outcome,
    pub started: Instant,
    pub duration: Duration,
    pub worker: usize,
    pub devices: Vec<String>,
    /// The case ran on this machine, though it held a device that other cases run on.
    pub is_on_host: bool,
    pub dir: Option<PathBuf>,
    pub commands: Vec<Vec<String>>,
    pub recoveries: Vec<Recovery>,
}

/// The verdict on a case that was found in a program's output.
#[derive(Debug)]
pub struct FoundResult {
    /// The program's place among the selected cases.
    pub program: usize,
    pub id: String,
    pub known: Option<Status>,
    pub outcome: Outcome,
    pub seconds: f64,
}

impl Finished {
    pub fn without_attempt(case: usize, outcome: Outcome, worker: usize) -> Finished {
        let (started, duration) = (xtask_process::running_time(), Duration::ZERO);
        let (devices, is_on_host, dir, commands, recoveries) = Default::default();
        Finished { case, outcome, started, duration, worker, devices, is_on_host, dir, commands, recoveries }
    }
}

/// An attempt to bring a failed device back, which a case waited for.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub device: String,
    pub why: String,
    pub was_reset: bool,
    pub is_back: bool,
    pub started: Instant,
    pub duration: Duration,
}

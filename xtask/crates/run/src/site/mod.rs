//! The places where a process can run. A site starts the process, logs its output, ends it, and brings its files back.
//!
//! A site does not know how the output is read, and it judges nothing.

mod debugger;
mod host;
mod unpacking;
mod watch;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use xtask_base::Result;
use xtask_model::Process;
use xtask_process::stacks::RawStack;
use xtask_process::{End, signal_name};

pub use self::debugger::Debugger;
pub use self::host::{Host, run_steps};
pub use self::unpacking::Unpacking;
pub use self::watch::Watch;
use crate::reading::Reading;

/// The exit codes by which a shell reports signals 1 to 31.
const SHELL_SIGNALS: std::ops::RangeInclusive<i32> = 129..=159;

pub trait Site {
    /// The process's folders and files have been laid out on this machine.
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)>;
}

/// A process, with what has to travel if its site is another machine.
#[derive(Clone, Copy)]
pub struct Trip<'t> {
    pub process: &'t Process,
    pub log: &'t Path,
    /// What lies in this folder is of no use to a later run.
    pub run_dir: &'t Path,
    /// Folders that go there, such as the fixtures'.
    pub sent: &'t [PathBuf],
    /// Folders that go there and come back.
    pub returned: &'t [PathBuf],
    /// A file that comes back if it is written.
    pub report: Option<&'t Path>,
    /// The built libraries that the process may need.
    pub libraries: &'t [PathBuf],
    /// Whether what the process leaves running lives until the run ends.
    pub keeps_children: bool,
}

impl<'t> Trip<'t> {
    pub fn of(process: &'t Process, log: &'t Path) -> Trip<'t> {
        let run_dir = log.parent().unwrap_or(log);
        Trip { process, log, run_dir, sent: &[], returned: &[], report: None, libraries: &[], keeps_children: false }
    }
}

/// What a site knows of a process that has ended.
#[derive(Default)]
pub struct Remains {
    /// The names of the processes that it left running.
    pub leftovers: Vec<String>,
    /// Its programs and libraries, if it was traced.
    pub loaded: BTreeSet<PathBuf>,
    /// What its threads have recorded as they crashed or hung, the latest first.
    pub stacks: Vec<RawStack>,
    /// The device's folder below which its paths lay.
    pub prefix: Option<String>,
    /// What it may have missed on the device, each as a sentence.
    pub unsent: Vec<String>,
    /// What is wrong with the files that it has printed, each as a sentence.
    pub broken_files: Vec<String>,
    pub loss: Option<Loss>,
    /// Why a board did not take the image.
    pub refusal: Option<String>,
    pub was_flashed: bool,
}

/// The connection to a device has failed.
#[derive(Clone, Debug)]
pub struct Loss {
    pub why: String,
    /// Whether the process had started, and so may be the cause.
    pub had_started: bool,
}

impl Loss {
    pub fn into_result(self) -> (End, Remains) {
        (End::NotStarted(self.why.clone()), Remains { loss: Some(self), ..Remains::default() })
    }
}

/// How a process has ended, when the last of its steps to run, counted from 1, has come to `end`.
pub fn end_of_steps(process: &Process, step: usize, end: End) -> End {
    match end {
        End::Exited(code) if process.is_script && SHELL_SIGNALS.contains(&code) => {
            End::Crashed(signal_name(code - 128))
        }
        End::Exited(code @ 1..) if step < process.steps.len() => {
            End::StepFailed { step, of: process.steps.len(), code }
        }
        end => end,
    }
}

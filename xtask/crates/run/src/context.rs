//! What all processes of a run share, and the way from a planned process to its end.

use std::path::Path;

use xtask_base::{Environment, IoContext, Result, files};
use xtask_model::{Process, case_launcher};
use xtask_process::{Echo, End, Supervision, Supervisor, Waited, running_time, signal_name};

use crate::stage::Stages;

/// The exit codes by which a shell reports signals 1 to 31.
const SHELL_SIGNALS: std::ops::RangeInclusive<i32> = 129..=159;

pub struct RunContext<'r> {
    pub environment: &'r Environment,
    pub supervision: Supervision<'r>,
    stages: Stages,
}

impl<'r> RunContext<'r> {
    pub fn new(environment: &'r Environment, log_limit: u64, echo: Option<&'r Echo<'r>>) -> Self {
        let supervision = Supervision::new(case_launcher(environment), log_limit, echo);
        RunContext { environment, supervision, stages: Stages::default() }
    }

    pub fn supervisor(&'r self, log: &Path) -> Result<Supervisor<'r>> {
        Supervisor::new(log, &self.supervision)
    }

    /// Makes the mirror, the folders and the files that a process expects to find.
    pub fn lay_out(&self, process: &Process) -> Result<()> {
        if let Some(stage) = &process.stage {
            self.stages.provide(stage)?;
        }
        if let Some(tmp) = process.tmp.as_ref().filter(|_| !process.makes_tmp) {
            files::create_dir(if process.cwd.starts_with(tmp) { &process.cwd } else { tmp })?;
        }
        for folder in process.folders.iter().filter(|folder| !folder.is_dir()) {
            files::create_ignored_dir(folder)?;
        }
        for (path, contents) in &process.files {
            files::create_parent(path)?;
            std::fs::write(path, contents).cannot("write", path)?;
        }
        Ok(())
    }
}

/// Runs the steps in turn, all within the process's one timeout. What they leave running lives until the finish.
pub fn run_steps(supervisor: &mut Supervisor<'_>, process: &Process) -> Result<End> {
    if let Some(why) = process.why_not_started() {
        return Ok(End::NotStarted(why));
    }
    let (steps, deadline) = (&process.steps, running_time() + process.timeout);
    for (index, words) in steps.iter().enumerate() {
        let child = match supervisor.spawn(words, process.launch(), None) {
            Ok(child) => child,
            Err(why) => return Ok(End::NotStarted(why)),
        };
        let Waited::Ended(end) = supervisor.wait(&child, deadline, process.timeout, None)? else { continue };
        if end != End::Exited(0) {
            return Ok(end_of_steps(process, index + 1, end));
        }
    }
    Ok(End::Exited(0))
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

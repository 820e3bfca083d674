//! What all processes of a run share.

use std::path::Path;
use std::time::Duration;

use xtask_base::{Environment, IoContext, Result, files, shell_line};
use xtask_coverage::Counter;
use xtask_model::{DevicePlan, Process, case_launcher};
use xtask_process::{Echo, End, Helper, Supervision, Supervisor};

use crate::stage::Stages;

/// Something that was awaited from a process, or how the process ended instead.
pub enum Awaited<T> {
    Ready(T),
    Ended(End),
}

pub struct RunContext<'r> {
    pub environment: &'r Environment,
    pub supervision: Supervision<'r>,
    /// Under `--coverage`.
    pub counter: Option<&'r Counter>,
    stages: Stages,
}

impl<'r> RunContext<'r> {
    pub fn new(environment: &'r Environment, log_limit: u64, echo: Option<&'r Echo<'r>>) -> Self {
        let supervision = Supervision::new(case_launcher(environment), log_limit, echo);
        RunContext { environment, supervision, counter: None, stages: Stages::default() }
    }

    pub fn supervisor(&'r self, log: &Path) -> Result<Supervisor<'r>> {
        Supervisor::new(log, &self.supervision)
    }

    /// Runs the pool's `key` for a device. Its log lies beside `logs`. The error says how it has failed.
    pub fn run_pool_command(
        &self,
        device: &DevicePlan,
        key: &str,
        words: &[String],
        logs: &Path,
        timeout: Duration,
    ) -> Result<(), String> {
        let mut helper = Helper::new(words[0].as_ref(), self.environment, &device.cwd).args(&words[1..]);
        for (name, value) in &device.variables {
            helper = helper.env(name, value);
        }
        let helper = if key == "reset" { helper.sparing_daemons() } else { helper.adopting_daemons() };
        let why = match helper.capture_in(&logs.with_extension(format!("{key}.log")), timeout) {
            Ok(captured) if captured.succeeded() => return Ok(()),
            Ok(captured) => captured.last_words(),
            Err(error) => error.message,
        };
        Err(format!("its `{key}`, `{}`, failed: {why}", shell_line(words)))
    }

    /// Makes the mirror, the folders and the files that a process expects to find.
    pub fn lay_out(&self, process: &Process) -> Result<()> {
        if let Some(stage) = &process.stage {
            self.stages.provide(stage)?;
        }
        if let Some(tmp) = &process.tmp
            && !process.makes_tmp
        {
            files::create_dir(if process.cwd.starts_with(tmp) { &process.cwd } else { tmp })?;
        }
        for folder in process.folders.iter().filter(|folder| !folder.is_dir()) {
            files::create_ignored_dir(folder)?;
        }
        if let Some(mark) = process.wrapper_mark() {
            files::create_parent(mark)?;
            std::fs::write(mark, "").cannot("write", mark)?;
        }
        for (path, contents) in &process.files {
            files::create_parent(path)?;
            std::fs::write(path, contents).cannot("write", path)?;
        }
        Ok(())
    }
}

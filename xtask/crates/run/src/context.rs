//! What all processes of a run share.

use std::path::Path;

use xtask_base::{Environment, IoContext, Result, files};
use xtask_model::{Process, case_launcher};
use xtask_process::{Echo, End, Supervision, Supervisor};

use crate::stage::Stages;

/// Something that was awaited from a process, or how the process ended instead.
pub enum Awaited<T> {
    Ready(T),
    Ended(End),
}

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
        if let Some(tmp) = &process.tmp
            && !process.makes_tmp
        {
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

//! The site of `--debug`: the user's terminal, with no timeout and no log.

use xtask_base::Result;
use xtask_model::Process;
use xtask_process::End;

use super::{Remains, Site, Trip};
use crate::context::RunContext;
use crate::reading::Reading;

pub struct Debugger<'r> {
    /// The words that go before each command.
    pub wrapper: &'r [String],
    pub context: &'r RunContext<'r>,
}

impl Site for Debugger<'_> {
    fn run(&self, trip: &Trip<'_>, _: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        Ok((self.run_steps(trip.process), Remains::default()))
    }
}

impl Debugger<'_> {
    fn run_steps(&self, process: &Process) -> End {
        if let Some(why) = process.why_not_started() {
            return End::NotStarted(why);
        }
        for step in &process.steps {
            match self.context.supervision.launcher.run_at_terminal(&[self.wrapper, step].concat(), process.launch()) {
                Ok(status) if status.success() => {}
                Ok(status) => return End::of(status),
                Err(why) => return End::NotStarted(why),
            }
        }
        End::Exited(0)
    }
}

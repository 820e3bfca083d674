//! This machine as a site.

use xtask_base::{Result, files};
use xtask_model::Process;
use xtask_process::{Child, End, Supervisor, Waited};

use super::{Remains, Site, Trip, Watch, end_of_steps};
use crate::context::RunContext;
use crate::reading::Reading;

pub struct Host<'r>(pub &'r RunContext<'r>);

impl Site for Host<'_> {
    fn run(&self, trip: &Trip<'_>, reading: Option<&mut Reading<'_>>) -> Result<(End, Remains)> {
        // An earlier attempt's report must not pass for this attempt's.
        if let Some(report) = trip.report {
            files::remove(report)?;
        }
        let mut supervisor = self.0.supervisor(trip.log)?;
        let end = run_steps(&mut supervisor, trip.process, reading);
        let leftovers =
            if trip.keeps_children { supervisor.abandon().map(|()| Vec::new()) } else { supervisor.finish() };
        let stacks = supervisor.take_stacks();
        Ok((supervisor.unless_over_limit(end?), Remains { leftovers: leftovers?, stacks, ..Remains::default() }))
    }
}

/// Runs the steps in turn, all within the process's one timeout. What they leave running lives until the finish.
pub fn run_steps(supervisor: &mut Supervisor<'_>, process: &Process, reading: Option<&mut Reading<'_>>) -> Result<End> {
    if let Some(why) = process.why_not_started() {
        return Ok(End::NotStarted(why));
    }
    let mut watch = Watch::start(process.timeout, reading, supervisor);
    for (index, words) in process.steps.iter().enumerate() {
        let end = match supervisor.spawn(words, process.launch(), None) {
            Ok(child) => wait_for(&child, supervisor, &mut watch)?,
            Err(why) => End::NotStarted(why),
        };
        if end != End::Exited(0) {
            return Ok(end_of_steps(process, index + 1, end));
        }
    }
    Ok(End::Exited(0))
}

fn wait_for(child: &Child, supervisor: &mut Supervisor<'_>, watch: &mut Watch<'_, '_>) -> Result<End> {
    loop {
        if let Waited::Ended(end) = supervisor.wait(child, watch.deadline, watch.timeout, None)? {
            return Ok(end);
        }
        if let Some(stopped) = watch.catch_up(supervisor).transpose() {
            supervisor.terminate(child);
            return stopped;
        }
    }
}

//! Lists a suite on any sound device of its pool.

use std::path::Path;

use xtask_base::{IoContext, Result};
use xtask_check::{Attempt, Decision, Past, Policy, decide};
use xtask_model::{ListingJob, report_path};
use xtask_process::End;

use crate::context::RunContext;
use crate::device::{Devices, Fleet, Lease};
use crate::site::{Site, Trip};

pub fn list(job: &ListingJob, log: &Path, fleet: &Fleet, context: &RunContext<'_>) -> Result<End> {
    context.lay_out(&job.process)?;
    std::fs::write(log, "").cannot("write", log)?;
    let (report, sent) = (report_path(&job.folder), std::slice::from_ref(&job.folder));
    let trip = Trip { run_dir: &job.folder, sent, report: Some(&report), ..Trip::of(&job.process, log) };
    let pool = Devices::new(&job.devices, fleet, context.environment);
    let (mut lease, mut past, release) = (Lease::on(&pool, 1), Past::default(), &mut || Ok(()));
    loop {
        lease.move_on(&[], past.taken_down(), release)?;
        let why_none = lease.make_ready(past.taken_down(), release, context)?;
        let Some(device) = lease.device() else { return Ok(End::NotStarted(why_none.unwrap_or_default())) };
        let (end, remains) = device.shell(&fleet.finder, context).run(&trip, None)?;
        if end == End::Exited(0) {
            return Ok(end);
        }
        let Some(fault) = lease.find_fault(remains.loss.as_ref(), release, context)? else { return Ok(end) };
        if let Decision::Done(outcome) = decide(&mut past, Attempt::Lost(fault), &Policy::default()) {
            return Ok(End::NotStarted(outcome.verdict.reason.unwrap_or_default()));
        }
    }
}

//! Lists a suite on any sound device of its pool.

use std::path::Path;

use xtask_base::{IoContext, Result};
use xtask_model::{ListingJob, report_path};
use xtask_process::End;

use crate::context::RunContext;
use crate::device::{Devices, Fleet, Held, Wish};
use crate::remote::Trip;

pub fn list(job: &ListingJob, log: &Path, fleet: &Fleet, context: &RunContext<'_>) -> Result<End> {
    context.lay_out(&job.process)?;
    std::fs::write(log, "").cannot("write", log)?;
    let report = report_path(&job.folder);
    let trip = Trip {
        process: &job.process,
        log,
        run_dir: &job.folder,
        sent: vec![job.folder.clone()],
        returned: Vec::new(),
        report: Some(&report),
        libraries: &[],
        keeps_children: false,
    };
    let pool = Devices::new(&job.devices, fleet, context.environment);
    let (mut held, mut wish) = (Held::default(), Wish::default());
    loop {
        pool.exchange(&mut held, 1, &wish)?;
        let Some(device) = held.devices.first() else { return Ok(End::NotStarted(pool.why_none())) };
        let Some(failures) = device.make_ready(false, context) else { continue };
        let ran = device.board.run(&trip, &device.plan, &fleet.finder, context)?;
        let fault = match &ran {
            Ok(ran) if ran.end == End::Exited(0) => None,
            _ => device.find_fault(failures, ran.as_ref().err(), &mut || {}, context),
        };
        let Some(fault) = fault else { return Ok(ran.map_or_else(|loss| End::NotStarted(loss.why), |ran| ran.end)) };
        if fault.had_started {
            wish.avoided.push(fault.device);
        }
        if let [first, second] = &wish.avoided[..] {
            return Ok(End::NotStarted(format!("it took down a device twice: {first}, and then {second}")));
        }
    }
}

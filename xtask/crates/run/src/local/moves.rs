//! One case's way over devices: a failed device is not the case's failure, unless the case brings down a second.

use std::path::PathBuf;

use xtask_base::{IoContext, Result};
use xtask_check::{Status, Verdict};
use xtask_model::{Case, Job, Outcome};
use xtask_plan::Planner;
use xtask_process::{End, interrupt};

use super::attempts::CaseRunner;
use super::ended::Ended;
use super::lease::Lease;
use super::sessions::Sessions;
use crate::device::{Device, Fault, Wish};
use crate::remote::{Loss, Trip};

/// A case with its plan for the devices that it has now.
pub struct Placed<'a, 'p> {
    pub case: &'a Case<'p>,
    lease: &'a Lease<'a>,
    pub job: Job<'p>,
    /// Those that `job` was planned for.
    pub slots: Vec<String>,
    /// Others of its batch still need its devices.
    pub is_pinned: bool,
    /// Whether an earlier round has used its folders.
    pub has_run: bool,
    pub notes: Vec<String>,
    wish: Wish,
    /// The devices that failed while it ran.
    taken_down: Vec<Fault>,
    has_said_where: bool,
    lost_attempts: usize,
    last_lost_log: Option<PathBuf>,
}

fn plan<'p>(planner: &Planner<'p>, case: &Case<'p>, slots: &[String], lease: &Lease<'_>) -> Result<Job<'p>> {
    let mut job = planner.job(case, &Vec::from_iter(slots.iter().map(String::as_str)))?;
    if let Some(native) = &job.native {
        native.driver.hand_out(native.test, &lease.granted, &mut job.process);
    }
    Ok(job)
}

impl<'a, 'p> Placed<'a, 'p> {
    pub fn plan(planner: &Planner<'p>, case: &'a Case<'p>, lease: &'a Lease<'a>) -> Result<Self> {
        let mut slots = lease.slots();
        // With no device left it will not run, but `%{slot}` needs a value all the same.
        if slots.is_empty() && case.devices(planner.manifest).is_some() {
            slots.push("none".to_owned());
        }
        Ok(Placed::new(case, lease, plan(planner, case, &slots, lease)?))
    }

    pub fn new(case: &'a Case<'p>, lease: &'a Lease<'a>, job: Job<'p>) -> Self {
        Placed {
            case,
            lease,
            job,
            slots: lease.slots(),
            is_pinned: false,
            has_run: false,
            notes: Vec::new(),
            wish: Wish::default(),
            taken_down: Vec::new(),
            has_said_where: false,
            lost_attempts: 0,
            last_lost_log: None,
        }
    }

    /// For its next attempt.
    pub fn prefer_other_devices(&mut self, sessions: &mut Sessions<'_>) -> Result<()> {
        self.wish.avoided.clone_from(&self.slots);
        self.wish.avoided.extend(self.taken_down.iter().map(|fault| fault.device.clone()));
        if self.is_pinned { Ok(()) } else { self.lease.move_on(&self.wish, sessions) }
    }

    /// Says so if the case's runner has stayed on this machine, though its target is a board.
    fn note_site(&mut self, outcome: &mut Outcome) {
        let Some(device) = self.lease.device() else { return };
        outcome.is_on_host = device.plan.connect.is_some() && self.job.process.remote.is_none();
        if outcome.is_on_host && !self.has_said_where {
            self.has_said_where = true;
            let slot = &device.plan.slot;
            outcome.notes.push(format!("it ran on this machine, not on the device {slot}, which it only held"));
        }
    }

    fn without_verdict(&self, status: Status, reason: String) -> Outcome {
        let unrecordable = Some(format!("{reason}; write \"skipped\" to keep it off the devices"));
        let verdict = if interrupt::requested() {
            Verdict::new(Status::Skipped, End::Interrupted.describe())
        } else {
            Verdict::new(status, reason)
        };
        Outcome {
            log: self.last_lost_log.clone(),
            unrecordable: unrecordable.filter(|_| status == Status::Crashed),
            ..verdict.into()
        }
    }

    fn note_fault(&mut self, fault: Fault, outcome: &Outcome) -> Result<()> {
        self.lost_attempts += 1;
        if fault.had_started {
            let mut note = format!("the device {} failed under it: {}", fault.device, fault.why);
            if outcome.log.as_ref() == Some(&self.job.log) {
                let kept = self.job.log.with_extension(format!("lost{}.log", self.lost_attempts));
                std::fs::rename(&self.job.log, &kept).cannot("write", &kept)?;
                note += &format!("; that attempt's log is {}", kept.display());
                self.last_lost_log = Some(kept);
            }
            self.notes.push(note);
            // If it shared that device, another case may have been the cause.
            self.wish.is_alone = true;
            self.taken_down.push(fault);
        }
        Ok(())
    }
}

impl<'r> CaseRunner<'r, '_> {
    /// An attempt that no device has failed under. The inner error is the case's outcome if there can be none.
    pub fn attempt_on_sound_devices(
        &self,
        placed: &mut Placed<'_, 'r>,
        mut is_again: bool,
        sessions: &mut Sessions<'_>,
        next: Option<&str>,
    ) -> Result<Result<Outcome, Outcome>> {
        let lease = placed.lease;
        loop {
            let ready = lease.make_ready(&placed.wish, sessions, self.context)?;
            let failures = match ready {
                Ok(failures) => failures,
                Err(why) => return Ok(Err(placed.without_verdict(Status::Error, why))),
            };
            if lease.slots() != placed.slots {
                placed.slots = lease.slots();
                placed.job = plan(self.planner, placed.case, &placed.slots, lease)?;
            }
            let mut loss = None;
            let mut outcome = self.attempt(&placed.job, is_again, &mut |job| match lease.device() {
                Some(device) if job.process.remote.is_some() => self.execute_on(&device, placed.case, job, &mut loss),
                _ => self.execute(job, sessions, next),
            })?;
            // A dead device also brings about an expected failure, a skip, and an exit code that a case asks for.
            let is_sure = outcome.verdict.status == Status::Passed && placed.job.expectation.exit.accepts(0);
            let fault = if is_sure || interrupt::requested() {
                None
            } else {
                lease.find_fault(&failures, loss.as_ref(), sessions, self.context)?
            };
            let Some(fault) = fault else {
                placed.note_site(&mut outcome);
                return Ok(Ok(outcome));
            };
            placed.note_fault(fault, &outcome)?;
            if let [first, second] = &placed.taken_down[..] {
                let reason = format!("it took down a device twice: {}, and then {}", first.device, second.device);
                return Ok(Err(placed.without_verdict(Status::Crashed, reason)));
            }
            placed.prefer_other_devices(sessions)?;
            is_again = true;
        }
    }

    fn execute_on(&self, device: &Device, case: &Case<'r>, job: &Job<'_>, loss: &mut Option<Loss>) -> Result<Outcome> {
        self.context.lay_out(&job.process)?;
        let fixtures = job.fixtures.iter().map(|fixture| fixture.copy.as_ref().unwrap_or(&fixture.folder));
        let trip = Trip {
            process: &job.process,
            log: &job.log,
            run_dir: &self.planner.run_dir,
            sent: fixtures.cloned().collect(),
            returned: job.process.tmp.iter().chain(&job.collate).cloned().collect(),
            report: job.native.as_ref().map(|native| native.report.as_path()),
            libraries: &job.libraries,
            keeps_children: job.native.as_ref().is_some_and(|native| native.test.schedule.keeps_children),
        };
        match device.board.run(&trip, &device.plan, &self.fleet.finder, self.context)? {
            Ok(ran) => {
                device.note_start();
                let job = self.planner.job_at(case, &[&device.plan.slot], Some((trip.remote(), &ran.prefix)))?;
                let has_succeeded = ran.end == End::Exited(0);
                let mut outcome = self.judge(&job, Ended { leftovers: ran.leftovers, ..ran.end.into() })?;
                // A missing file also brings about a failure that a test asks for.
                if !has_succeeded || outcome.verdict.status != Status::Passed {
                    for what in ran.unsent {
                        let help = "name what it needs in the test's `inputs` or the target's `push`";
                        device.warn_once(&format!("a case may lack files on {}: {what}; {help}", device.plan.slot));
                        outcome.notes.push(format!("{what}; {help}"));
                    }
                }
                Ok(outcome)
            }
            Err(lost) => {
                let verdict = Verdict::new(Status::Error, &loss.insert(lost).why);
                Ok(Outcome { log: Some(job.log.clone()), ..verdict.into() })
            }
        }
    }
}

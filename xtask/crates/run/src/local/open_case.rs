//! A case from the moment a worker takes it until its verdict.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use xtask_base::{IoContext, Result};
use xtask_check::{Attempt, Outcome, Past};
use xtask_model::{Case, Finished, Job, Recovery};
use xtask_plan::Planner;
use xtask_process::running_time;

use super::found_cases::FoundCases;
use crate::device::Device;

pub struct OpenCase<'p> {
    /// Among the selected cases.
    pub place: usize,
    pub case: &'p Case<'p>,
    pub job: Box<Job<'p>>,
    /// The job as it was before its devices were filled in.
    planned: Option<Box<Job<'p>>>,
    /// The devices that `job` is for.
    pub slots: Vec<String>,
    pub past: Past,
    /// The boards that did not take its image, each with the reason. Who is at fault shows when another board does.
    pub refusals: Vec<(Arc<Device>, String)>,
    /// For `cases_from`, from the first attempt on.
    pub found: Option<Box<FoundCases>>,
    pub due: Due,
    /// An attempt whose process died before its teardown. It counts only if the run ends early.
    pub unconfirmed: Option<Attempt>,
    /// Whether an earlier attempt has used the case's folders.
    pub has_run: bool,
    pub is_on_host: bool,
    /// The start and the duration of the latest attempt, and of all attempts that count.
    pub latest_time: (Instant, Duration),
    time: Option<(Instant, Duration)>,
    pub recoveries: Vec<Recovery>,
}

/// Why a case waits for an attempt.
#[derive(Clone, Copy, PartialEq)]
pub enum Due {
    /// The case, or its round, has not begun. The end of the run cancels only such an attempt.
    First,
    Again,
    AgainElsewhere,
}

impl<'p> OpenCase<'p> {
    pub fn new(place: usize, case: &'p Case<'p>, job: Box<Job<'p>>) -> Self {
        OpenCase {
            place,
            case,
            job,
            planned: None,
            slots: Vec::new(),
            past: Past::default(),
            refusals: Vec::new(),
            found: None,
            due: Due::First,
            unconfirmed: None,
            has_run: false,
            is_on_host: false,
            latest_time: (running_time(), Duration::ZERO),
            time: None,
            recoveries: Vec::new(),
        }
    }

    pub fn use_devices(&mut self, slots: &[String], planner: &Planner<'p>) -> Result<()> {
        if self.slots != slots || self.job.process.is_tentative {
            let job = planner.with_devices(self.case, self.planned.as_ref().unwrap_or(&self.job), slots)?;
            let earlier = std::mem::replace(&mut self.job, Box::new(job));
            self.planned.get_or_insert(earlier);
            self.slots = slots.to_vec();
        }
        Ok(())
    }

    pub fn refusing_slots(&self) -> Vec<String> {
        self.refusals.iter().map(|(device, _)| device.plan.slot.clone()).collect()
    }

    pub fn count_latest_time(&mut self) {
        let (started, duration) = self.latest_time;
        self.time.get_or_insert((started, Duration::ZERO)).1 += duration;
    }

    /// Moves the latest attempt's log and folder out of the next attempt's way.
    pub fn keep_failed_attempt(&self, kept_log: &Path) -> Result<()> {
        for (path, kept) in [(Some(&self.job.log), kept_log), (self.job.process.tmp.as_ref(), &kept_dir(kept_log))] {
            if let Some(path) = path.filter(|path| path.exists()) {
                std::fs::rename(path, kept).cannot("write", kept)?;
            }
        }
        Ok(())
    }

    pub fn finish(self, outcome: Outcome, worker: usize) -> Finished {
        let OpenCase { place: case, job, slots: devices, is_on_host, recoveries, .. } = self;
        let (started, duration) = self.time.unwrap_or(self.latest_time);
        let Job { process, collate, .. } = *job;
        let commands = if outcome.attempts > 0 { process.steps } else { Vec::new() };
        let kept = outcome.log.as_deref().filter(|_| outcome.has_kept_log).map(kept_dir).filter(|dir| dir.is_dir());
        let dir = kept.or(process.tmp).or(collate).filter(|dir| dir.is_dir());
        Finished { case, outcome, started, duration, worker, devices, is_on_host, dir, commands, recoveries }
    }
}

fn kept_dir(kept_log: &Path) -> PathBuf {
    kept_log.with_extension("dir")
}

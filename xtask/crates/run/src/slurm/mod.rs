//! The [`Executor`] for Slurm: it runs this very command as a job array of shards, and passes their results on.

mod array;
mod queue;
mod shard_results;

use std::collections::{BTreeSet, HashMap, HashSet};

use xtask_base::{Diagnostic, Result};
use xtask_check::{Obstacle, Policy, outcome_without_attempt};
use xtask_model::{Case, Event, Executor, Facts, History, Record, SharedBuilds};
use xtask_plan::{Planner, Selected, plan_tasks};
use xtask_process::interrupt;

use self::array::{Array, News};
use self::queue::Queue;

#[derive(Clone, Debug)]
pub struct SlurmSettings {
    pub shards: usize,
    /// The command that runs the whole plan, before and after the place where flags can be added.
    pub command: (Vec<String>, Vec<String>),
    pub sbatch_flags: Vec<String>,
}

pub struct Slurm<'r, 'p> {
    array: Array<'r>,
    planner: &'r Planner<'p>,
    cases: &'r [Case<'p>],
}

impl<'r, 'p> Slurm<'r, 'p> {
    /// Plans every case, so that a mistake in any is an error here, and not one on each node.
    pub fn new(planner: &'r Planner<'p>, selected: &'r Selected<'p>, settings: &'r SlurmSettings) -> Result<Self> {
        planner.plan_all(selected, 1)?;
        plan_tasks(&selected.cases, planner.manifest, &History::default(), None, &BTreeSet::new())?;
        let array = Array { settings, run_dir: &planner.run_dir, queue: Queue(planner.facts.environment()) };
        Ok(Slurm { array, planner, cases: &selected.cases })
    }

    fn share_builds(&self) -> Result<()> {
        let Planner { manifest, facts, .. } = *self.planner;
        let own = SharedBuilds(self.array.builds_folder());
        let mut all: Vec<(SharedBuilds, &dyn Facts)> = vec![(own.clone(), facts)];
        for platform in manifest.platforms.iter() {
            all.extend(facts.for_platform(&platform.name).map(|facts| (own.for_platform(&platform.name), facts)));
        }
        for (builds, facts) in all {
            for backend in manifest.backends.iter() {
                if let Some(artifacts) = facts.artifacts(&backend.name) {
                    builds.add(&backend.name, artifacts)?;
                }
            }
        }
        Ok(())
    }
}

impl Executor for Slurm<'_, '_> {
    /// Every case gets a record, from a node's point of view: this machine may lack the hardware that they have.
    fn run(&self, report: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        let places: HashMap<&str, usize> =
            self.cases.iter().enumerate().map(|(place, case)| (case.id.as_str(), place)).collect();
        let mut recorded = HashSet::new();
        let mut failed_elsewhere = Vec::new();
        self.share_builds()?;
        let logs_of_dead = self.array.run(&mut |news| match news {
            News::Submitted { job, shards, is_again } => {
                let verb = if is_again { "Resubmitted" } else { "Submitted" };
                report(Event::Status { verb, subject: format!("shard(s) {shards:?} as the Slurm job {job}") })
            }
            News::Awaited(shards) => {
                let subject = format!("for the results of shard(s) {shards:?} to show on this machine");
                report(Event::Status { verb: "Waiting", subject })
            }
            News::Result(shard, mut record) => {
                if let Some(ran) = &mut record.ran {
                    ran.shard = Some(shard);
                }
                match places.get(record.found_in.as_deref().unwrap_or(&record.id)) {
                    Some(&case) if record.found_in.is_some() || recorded.insert(case) => {
                        report(Event::Recorded { case, record })?
                    }
                    None if record.status.is_failure() => failed_elsewhere.push(record.id),
                    _ => {}
                }
                Ok(())
            }
            News::Problem(shard, problem) => {
                report(Event::Diagnostic(Diagnostic::error(format!("in shard {shard}: {problem}"))))
            }
            News::SetAside(device) => report(Event::SetAside(device)),
            News::Tick => report(Event::Tick),
        })?;
        if interrupt::requested() {
            return Ok(());
        }
        for id in failed_elsewhere {
            let message = format!("{id} failed on a node, though it is not selected on this machine");
            report(Event::Diagnostic(Diagnostic::error(message)))?;
        }
        let logs: Vec<String> = logs_of_dead.iter().map(|log| log.display().to_string()).collect();
        let reason = if logs.is_empty() {
            "no shard selected it".to_owned()
        } else {
            format!("its shard died twice; see {}", logs.join(", "))
        };
        for case in (0..self.cases.len()).filter(|case| !recorded.contains(case)) {
            let outcome = outcome_without_attempt(Obstacle::Broken(reason.clone(), None), &Policy::default());
            let record = Record::of(&self.cases[case]).with(outcome.verdict);
            report(Event::Recorded { case, record: Box::new(record) })?;
        }
        Ok(())
    }
}

//! `test --slurm N`: its flags, and the way from a job array's news to the usual report.

use std::collections::HashMap;
use std::path::Path;

use super::Invocation;
use crate::check::{Status, Verdict};
use crate::error::{Error, Exit, Result};
use crate::report::{Record, Recorder};
use crate::run::Event;
use crate::run::slurm::{Array, News};
use crate::select::Case;
use crate::sys::interrupt;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Slurm")]
pub struct SlurmArgs {
    /// Build here, then run N shards as a Slurm job array
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000), conflicts_with = "debug")]
    slurm: Option<u16>,
    /// sbatch's --partition
    #[arg(long, value_name = "NAME")]
    slurm_partition: Option<String>,
    /// sbatch's --gres, for each shard
    #[arg(long, value_name = "LIST")]
    slurm_gres: Option<String>,
    /// sbatch's --time, for each shard
    #[arg(long, value_name = "TIME")]
    slurm_time: Option<String>,
    /// One more argument for sbatch; repeatable
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    slurm_args: Vec<String>,
    /// This process is one shard of such an array
    #[arg(long, hide = true)]
    pub as_slurm_task: bool,
}

impl SlurmArgs {
    pub fn shards(&self) -> Option<usize> {
        self.slurm.filter(|_| !self.as_slurm_task).map(usize::from)
    }

    /// Every case gets a record, from a node's point of view: this machine may lack the hardware that they have.
    pub fn run(
        &self,
        shards: usize,
        cases: &[Case<'_>],
        run_dir: &Path,
        recorder: &mut Recorder<'_, '_>,
        invocation: &Invocation,
    ) -> Result<()> {
        let named = [("partition", &self.slurm_partition), ("gres", &self.slurm_gres), ("time", &self.slurm_time)];
        let named = named.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
        let sbatch_flags = named.chain(self.slurm_args.iter().cloned()).collect();
        let array = Array {
            shards,
            command: invocation.own_command()?,
            sbatch_flags,
            run_dir,
            environment: &invocation.environment,
        };
        let mut waiting: HashMap<&str, usize> =
            cases.iter().enumerate().map(|(index, case)| (case.id.as_str(), index)).collect();
        let mut strangers = Vec::new();
        let dead = array.run(&mut |news| match news {
            News::Submitted { job, shards, is_again } => {
                recorder.status(
                    if is_again { "Resubmitted" } else { "Submitted" },
                    &format!("shard(s) {shards:?} as the Slurm job {job}"),
                );
                Ok(())
            }
            News::Result(shard, mut record) => {
                record.ran.iter_mut().for_each(|ran| ran.shard = Some(shard));
                match waiting.remove(record.id.as_str()) {
                    Some(index) => recorder.record(index, *record),
                    None => {
                        strangers.extend(record.status.is_failure().then_some(record.id));
                        Ok(())
                    }
                }
            }
            News::Problem(shard, problem) => {
                recorder.handle(Event::Trouble(Error::new(Exit::Failed, format!("in shard {shard}: {problem}"))))
            }
            News::Tick => recorder.handle(Event::Tick),
        })?;
        if interrupt::requested() {
            return Ok(());
        }
        for id in strangers.iter().filter(|id| cases.iter().all(|case| case.id != **id)) {
            recorder.handle(Event::Trouble(Error::new(
                Exit::Failed,
                format!("{id} failed on a node, though it is not selected on this machine"),
            )))?;
        }
        let logs: Vec<String> = dead.iter().map(|log| log.display().to_string()).collect();
        let reason = if logs.is_empty() {
            "no shard selected it".to_owned()
        } else {
            format!("its shard died twice; see {}", logs.join(", "))
        };
        let lost = std::collections::BTreeSet::from_iter(waiting.into_values());
        lost.into_iter().try_for_each(|index| {
            recorder.record(index, Record::of(&cases[index]).with(Verdict::new(Status::Error, &reason)))
        })
    }
}

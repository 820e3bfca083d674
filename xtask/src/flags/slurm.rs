//! The flags of `test --slurm N`.

use std::path::PathBuf;

use xtask_base::Result;
use xtask_run::SlurmSettings;

use crate::invocation::Invocation;

#[derive(clap::Args)]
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
    /// The folder that says what has been built for the array
    #[arg(long, hide = true, requires = "as_slurm_task")]
    pub slurm_builds: Option<PathBuf>,
}

impl SlurmArgs {
    /// None for a run on this machine, which a shard's is too.
    pub fn resolve(&self, invocation: &Invocation) -> Result<Option<SlurmSettings>> {
        let (Some(shards), false) = (self.slurm, self.as_slurm_task) else { return Ok(None) };
        let mut sbatch_flags = Vec::new();
        let named = [("partition", &self.slurm_partition), ("gres", &self.slurm_gres), ("time", &self.slurm_time)];
        for (flag, value) in named {
            sbatch_flags.extend(value.iter().map(|value| format!("--{flag}={value}")));
        }
        sbatch_flags.extend_from_slice(&self.slurm_args);
        Ok(Some(SlurmSettings { shards: shards.into(), command: invocation.own_command()?, sbatch_flags }))
    }
}

//! What has been built for the shards of one Slurm run.
//!
//! They take it as it is. A node's compiler is another file than the submitter's, so a shard that checked a build would
//! redo it, under the shards that are running it.

use std::path::PathBuf;

use xtask_base::{Result, files, stamps};

use crate::artifact::Artifact;

#[derive(Clone, Debug)]
pub struct SharedBuilds(pub PathBuf);

impl SharedBuilds {
    /// Those for a target's platform.
    pub fn for_platform(&self, platform: &str) -> SharedBuilds {
        SharedBuilds(self.0.join(platform))
    }

    pub fn artifacts(&self, backend: &str) -> Option<Vec<Artifact>> {
        stamps::load(&self.0.join(format!("{backend}.json")))
    }

    pub fn add(&self, backend: &str, artifacts: &[Artifact]) -> Result<()> {
        files::create_dir(&self.0)?;
        stamps::save(&self.0.join(format!("{backend}.json")), &artifacts)
    }

    /// Held by the shard that builds a backend which the submitting machine could not.
    pub fn lock_path(&self, backend: &str) -> PathBuf {
        self.0.join(format!("{backend}.lock"))
    }
}

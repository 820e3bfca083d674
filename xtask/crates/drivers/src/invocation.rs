//! What several drivers share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xtask_model::Process;

/// A command as its runner would start it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Invocation {
    pub words: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
}

impl Invocation {
    pub fn apply(self, process: &mut Process) {
        process.steps = vec![self.words];
        process.cwd = self.cwd.unwrap_or_else(|| process.cwd.clone());
        process.env.extend(self.env);
    }
}

//! What has become of each backend so far. An outcome is final for the run.

use std::collections::HashMap;
use std::sync::OnceLock;

use xtask_model::{Artifact, BuildOutcome, BuildStatus, Manifest};

pub struct Outcomes<'p>(HashMap<&'p str, OnceLock<BuildOutcome>>);

impl<'p> Outcomes<'p> {
    pub fn new(manifest: &'p Manifest) -> Self {
        Outcomes(manifest.backends.iter().map(|backend| (backend.name.as_str(), OnceLock::new())).collect())
    }

    pub fn get(&self, backend: &str) -> Option<&BuildOutcome> {
        self.0.get(backend)?.get()
    }

    /// Empty until the backend has been built.
    pub fn artifacts(&self, backend: &str) -> &[Artifact] {
        self.get(backend).map_or(&[], |outcome| &outcome.artifacts)
    }

    pub fn set(&self, outcome: BuildOutcome) {
        if let Some(slot) = self.0.get(outcome.name.as_str()) {
            slot.get_or_init(|| outcome);
        }
    }

    pub fn count(&self, status: BuildStatus) -> usize {
        self.0.values().filter_map(OnceLock::get).filter(|outcome| outcome.status == status).count()
    }
}

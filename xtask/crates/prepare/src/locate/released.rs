//! Targets with a `bundle`. Each sees the run's builds, with an earlier release in the place of its own backend's.

use xtask_model::{BuildOutcome, Target};

use super::Locator;
use crate::host::{Host, Unpacked};

impl<'p> Locator<'p> {
    /// From now on the target's cases get these files. Call it on the locator of the target's platform.
    pub fn add_release(&self, target: &Target, bundle: Unpacked) {
        let (Some(slot), Some(backend)) = (self.releases.get(target.name.as_str()), target.backend_name()) else {
            return;
        };
        let mut settings = self.host.settings.clone();
        settings.bundles.insert(backend.to_owned(), bundle);
        let release = slot
            .get_or_init(|| Box::new(Locator::for_one_platform(Host { settings, ..self.host }, self.probes.clone())));
        for outcome in self.host.manifest().backends.iter().filter_map(|it| self.outcomes.get(&it.name)) {
            release.conclude(outcome.clone());
        }
    }

    pub(super) fn release(&self, target: &str) -> Option<&Locator<'p>> {
        self.releases.get(target)?.get().map(Box::as_ref)
    }

    /// Notes what a backend has built, or what a bundle has instead.
    pub(crate) fn conclude(&self, mut outcome: BuildOutcome) {
        if outcome.reason.is_none()
            && let Some(bundle) = self.host.settings.bundles.get(&outcome.name)
        {
            let is_replaced = |name: &str| bundle.is_whole || bundle.artifacts.iter().any(|it| it.name == name);
            outcome.artifacts.retain(|built| !is_replaced(&built.name));
            outcome.artifacts.extend_from_slice(&bundle.artifacts);
        }
        for release in self.releases.values().filter_map(|slot| slot.get()) {
            release.conclude(outcome.clone());
        }
        self.outcomes.set(outcome);
    }
}

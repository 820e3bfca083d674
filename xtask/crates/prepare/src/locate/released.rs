//! Targets with a `bundle`. Each sees the run's builds, with an earlier release in the place of its own backend's.

use xtask_model::Target;

use super::Locator;
use crate::host::{Host, Unpacked};

impl<'p> Locator<'p> {
    /// Returns the locator of the target's cases, which knows of no build yet.
    pub(crate) fn add_release(&self, target: &Target, bundle: Unpacked) -> Option<&Locator<'p>> {
        let (slot, backend) = (self.releases.get(target.name.as_str())?, target.backend_name()?);
        let mut settings = self.host.settings.clone();
        settings.bundles.insert(backend.to_owned(), bundle);
        let host = Host { settings, ..self.host };
        Some(slot.get_or_init(|| Box::new(Locator::for_one_platform(host, self.probes.clone()))))
    }

    pub(super) fn release(&self, target: &str) -> Option<&Locator<'p>> {
        self.releases.get(target)?.get().map(Box::as_ref)
    }

    pub(crate) fn open_releases(&self) -> impl Iterator<Item = &Locator<'p>> {
        self.releases.values().filter_map(|slot| slot.get().map(Box::as_ref))
    }
}

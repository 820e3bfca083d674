//! The devices that a worker or a listing holds. They change when one fails, and for a retry.

use std::sync::Arc;

use xtask_base::Result;
use xtask_check::Fault;
use xtask_model::Recovery;

use super::health::Device;
use super::slots::{Devices, Held};
use crate::context::RunContext;
use crate::site::Loss;

/// Ends the holder's processes that may still use the devices.
pub type Release<'r> = dyn FnMut() -> Result<()> + 'r;

/// Dropping it frees the devices.
#[derive(Default)]
pub struct Lease<'s> {
    /// With how many of its slots.
    pool: Option<(&'s Devices, usize)>,
    held: Held,
    /// How often each device had failed when it was last made ready.
    failures: Vec<u32>,
    pub recoveries: Vec<Recovery>,
}

impl<'s> Lease<'s> {
    /// It holds nothing until [`Lease::move_on`].
    pub fn on(pool: &'s Devices, cards: usize) -> Lease<'s> {
        Lease { pool: Some((pool, cards)), ..Lease::default() }
    }

    /// None while the slots are taken.
    pub fn try_take(pool: &'s Devices, cards: usize) -> Result<Option<Lease<'s>>> {
        Ok(pool.try_take(cards)?.map(|held| Lease { held, ..Lease::on(pool, cards) }))
    }

    pub fn slots(&self) -> Vec<String> {
        self.held.devices.iter().map(|device| device.plan.slot.clone()).collect()
    }

    pub fn device(&self) -> Option<Arc<Device>> {
        self.held.devices.first().cloned()
    }

    /// Whether the pool has a usable device beside those of `slots`.
    pub fn has_other_than(&self, slots: &[String]) -> bool {
        self.pool.is_some_and(|(pool, _)| pool.has_other_than(slots))
    }

    /// Before an attempt: sees to it that the devices are well. Returns the reason if there are none.
    ///
    /// `taken_down` are the devices that have failed under the case before.
    pub fn make_ready(
        &mut self,
        taken_down: &[String],
        release: &mut Release<'_>,
        context: &RunContext<'_>,
    ) -> Result<Option<String>> {
        let Some((pool, _)) = self.pool else { return Ok(None) };
        while !self.held.devices.is_empty() {
            // A case under suspicion must not be blamed for a device that was down before it came.
            let failures = self.held.devices.iter().map(|it| it.make_ready(!taken_down.is_empty(), context)).collect();
            self.recoveries.extend(self.held.devices.iter().flat_map(|device| device.recoveries()));
            if let Some(failures) = failures {
                self.failures = failures;
                return Ok(None);
            }
            self.move_on(&[], taken_down, release)?;
        }
        Ok(Some(pool.why_none()))
    }

    /// After an attempt that may have met a failed device.
    pub fn find_fault(
        &mut self,
        loss: Option<&Loss>,
        release: &mut Release<'_>,
        context: &RunContext<'_>,
    ) -> Result<Option<Fault>> {
        let (mut first, mut released) = (None, Ok(()));
        for (device, failures) in self.held.devices.iter().zip(&self.failures).filter(|(it, _)| it.is_watched()) {
            first = first.or(device.find_fault(*failures, loss, &mut || released = release(), context));
            self.recoveries.extend(device.recoveries());
        }
        released.map(|()| first)
    }

    /// Takes devices other than those that a case has `used` or `taken_down`, or else any.
    pub fn move_on(&mut self, used: &[String], taken_down: &[String], release: &mut Release<'_>) -> Result<()> {
        let Some((pool, cards)) = self.pool else { return Ok(()) };
        release()?;
        // If the case shared the device that failed, another case may have been the cause.
        let is_alone = !taken_down.is_empty();
        pool.exchange(&mut self.held, cards, &[used, taken_down].concat(), is_alone)
    }
}

//! What a worker holds for a task. Its devices change when one fails, and for a retry.

use std::cell::RefCell;
use std::sync::Arc;

use xtask_base::Result;
use xtask_model::Recovery;

use super::resources::Grant;
use super::sessions::Sessions;
use crate::context::RunContext;
use crate::device::{Device, Devices, Fault, Held, Wish};
use crate::remote::Loss;

/// Dropping it frees the devices.
#[derive(Default)]
pub struct Lease<'s> {
    /// With how many of its slots.
    pool: Option<(&'s Devices, usize)>,
    held: RefCell<Held>,
    /// Of its suite's own resources. The scheduler counts those.
    pub granted: Grant,
    /// Those since the last case was finished.
    pub recoveries: RefCell<Vec<Recovery>>,
}

impl<'s> Lease<'s> {
    /// None while the slots are taken.
    pub fn try_take(pool: &'s Devices, cards: usize) -> Result<Option<Lease<'s>>> {
        let lease = |held| Lease { pool: Some((pool, cards)), held: RefCell::new(held), ..Lease::default() };
        Ok(pool.try_take(cards)?.map(lease))
    }

    pub fn slots(&self) -> Vec<String> {
        self.held.borrow().devices.iter().map(|device| device.plan.slot.clone()).collect()
    }

    pub fn device(&self) -> Option<Arc<Device>> {
        self.held.borrow().devices.first().cloned()
    }

    /// Before an attempt: sees to it that its devices are well. The inner error says why it has none.
    ///
    /// It returns how often each has failed so far.
    pub fn make_ready(
        &self,
        wish: &Wish,
        sessions: &mut Sessions<'_>,
        context: &RunContext<'_>,
    ) -> Result<Result<Vec<u32>, String>> {
        let Some((pool, _)) = self.pool else { return Ok(Ok(Vec::new())) };
        loop {
            let devices = self.held.borrow().devices.clone();
            if devices.is_empty() {
                return Ok(Err(pool.why_none()));
            }
            // A case under suspicion must not be blamed for a device that was down before it came.
            let failures = devices.iter().map(|device| device.make_ready(wish.is_alone, context)).collect();
            self.recoveries.borrow_mut().extend(devices.iter().flat_map(|device| device.recoveries()));
            match failures {
                Some(failures) => return Ok(Ok(failures)),
                None => self.move_on(wish, sessions)?,
            }
        }
    }

    /// After an attempt that may have met a failed device. `failures` are from [`Lease::make_ready`].
    pub fn find_fault(
        &self,
        failures: &[u32],
        loss: Option<&Loss>,
        sessions: &mut Sessions<'_>,
        context: &RunContext<'_>,
    ) -> Result<Option<Fault>> {
        let (mut first, mut released) = (None, Ok(()));
        for (device, failures) in self.held.borrow().devices.iter().zip(failures).filter(|(it, _)| it.is_watched()) {
            let fault = device.find_fault(*failures, loss, &mut || released = sessions.release_devices(), context);
            first = first.or(fault);
            self.recoveries.borrow_mut().extend(device.recoveries());
        }
        released.map(|()| first)
    }

    /// Takes other devices if there are any, and else the same again.
    pub fn move_on(&self, wish: &Wish, sessions: &mut Sessions<'_>) -> Result<()> {
        let Some((pool, cards)) = self.pool else { return Ok(()) };
        sessions.release_devices()?;
        pool.exchange(&mut self.held.borrow_mut(), cards, wish)
    }
}

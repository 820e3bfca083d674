//! The devices of a run's pools: who holds each, and whether it is well.

mod health;
mod lease;
mod slots;

use std::sync::{Arc, Mutex};

use xtask_base::{Environment, Result, locked, workers};
use xtask_model::{DevicePlan, Event};

pub use self::health::Device;
pub use self::lease::Lease;
pub use self::slots::{Devices, POLL};
use crate::context::RunContext;
use crate::remote::Finder;

/// It lasts from the first listing to the last case.
#[derive(Default)]
pub struct Fleet {
    devices: Mutex<Vec<Arc<Device>>>,
    pub finder: Finder,
}

impl Fleet {
    pub fn device(&self, plan: &DevicePlan) -> Arc<Device> {
        let mut devices = locked(&self.devices);
        if let Some(known) = devices.iter().find(|it| it.plan.pool == plan.pool && it.plan.slot == plan.slot) {
            return known.clone();
        }
        let device = Arc::new(Device::new(plan.clone()));
        devices.push(device.clone());
        device
    }

    /// What has happened to them since this was last asked.
    pub fn news(&self) -> Vec<Event> {
        locked(&self.devices).iter().flat_map(|device| device.news()).collect()
    }

    /// Ends the connections, which would otherwise be taken for strays.
    pub fn close(&self, is_end_of_run: bool) {
        let devices = locked(&self.devices).clone();
        for device in devices {
            device.close(is_end_of_run);
        }
    }
}

/// How a device is, for `doctor`.
pub enum Condition {
    Well,
    /// Another run holds it, so it is left alone.
    Busy,
    Unwell(String),
}

/// Checks devices side by side, and resets none.
pub fn examine_devices(plans: &[DevicePlan], environment: &Environment) -> Result<Vec<Condition>> {
    let (fleet, context) = (Fleet::default(), RunContext::new(environment, 0, None));
    workers::map(Vec::from_iter(plans), plans.len().max(1), |plan| {
        let pool = Devices::new(std::slice::from_ref(plan), &fleet, environment);
        let Some(_held) = pool.try_take(1)? else { return Ok(Condition::Busy) };
        let device = fleet.device(plan);
        let found = device.examine(&context);
        device.close(false);
        Ok(found.map_or_else(Condition::Unwell, |()| Condition::Well))
    })
}

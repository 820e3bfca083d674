//! Device slots, held through file locks: every run on the machine sees them, and a killed holder's are freed.

use std::collections::HashMap;
use std::path::PathBuf;

use xtask_base::files::{self, Lock};
use xtask_base::{IoContext, Result};
use xtask_model::{Facts, Pool};
use xtask_plan::pool_command;

use super::resources::Grant;

/// Not `TMPDIR`: that differs between users and jobs, which is just who must meet here.
const DEFAULT_LOCK_DIR: &str = "/tmp/xtask-device-locks";

struct Slot<'p> {
    device: &'p str,
    lock: PathBuf,
}

pub struct Devices<'p> {
    slots: Vec<Slot<'p>>,
    distinct: usize,
}

/// Dropping it frees the slots.
#[derive(Default)]
pub struct Held<'p> {
    pub devices: Vec<&'p str>,
    locks: Vec<Lock>,
    /// Of its suite's own resources. The scheduler counts those.
    pub granted: Grant,
}

impl<'p> Devices<'p> {
    pub fn new(pool: &Pool, facts: &'p dyn Facts) -> Result<Devices<'p>> {
        let folder = facts.environment().get_path("XTASK_LOCK_DIR").unwrap_or_else(|| DEFAULT_LOCK_DIR.into());
        let mut shares: HashMap<&str, usize> = HashMap::new();
        let mut slots: Vec<(usize, Slot<'p>)> = Vec::new();
        for device in facts.slots(pool)? {
            let share = *shares.entry(device).and_modify(|count| *count += 1).or_default();
            let lock = folder.join(files::safe_name(&format!("{},{share}", lock_name(pool, device, facts)?)));
            slots.push((share, Slot { device, lock }));
        }
        // Every device gets a case before any gets a second.
        slots.sort_by_key(|(share, _)| *share);
        Ok(Devices { slots: slots.into_iter().map(|(_, slot)| slot).collect(), distinct: shares.len() })
    }

    /// Takes all `cards` slots or none, so nobody waits while holding one, and there is no deadlock.
    pub fn try_take(&self, cards: usize) -> Result<Option<Held<'p>>> {
        let mut held = Held::default();
        for slot in &self.slots {
            if cards <= self.distinct && held.devices.contains(&slot.device) {
                continue;
            }
            let file = files::open_shared_lock(&slot.lock).cannot("open the device lock", &slot.lock)?;
            let Some(lock) = Lock::try_on(&file, &slot.lock)? else { continue };
            held.devices.push(slot.device);
            held.locks.push(lock);
            if held.devices.len() == cards {
                // Ascend's runtime wants them so.
                held.devices.sort_by_key(|device| device.parse::<u64>().ok());
                return Ok(Some(held));
            }
        }
        Ok(None)
    }
}

/// The same for one device, whatever each project calls its pool.
fn lock_name(pool: &Pool, device: &str, facts: &dyn Facts) -> Result<String> {
    if let Some(identity) = facts.device_identity(pool, device) {
        return Ok(identity);
    }
    Ok(match &pool.connect {
        // A number means something only together with the command.
        Some(connect) if device.parse::<u64>().is_ok() => {
            format!("{},{device}", pool_command(connect, device, facts)?.join(" "))
        }
        Some(_) => format!("connect,{device}"),
        None => format!("{},{device}", pool.env.as_deref().unwrap_or(&pool.name)),
    })
}

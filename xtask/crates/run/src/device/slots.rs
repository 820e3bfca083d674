//! Device slots, held through file locks: every run on the machine sees them, and a killed holder's are freed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use xtask_base::files::{self, Lock};
use xtask_base::{Environment, IoContext, Result};
use xtask_model::DevicePlan;
use xtask_process::{interrupt, wait_readable};

use super::{Device, Fleet};

/// Not `TMPDIR`: that differs between users and jobs, which is just who must meet here.
const DEFAULT_LOCK_DIR: &str = "/tmp/xtask-device-locks";
/// Nothing wakes us when another process frees a device.
pub const POLL: Duration = Duration::from_millis(25);

struct Slot {
    device: Arc<Device>,
    /// How many slots of its device come before it.
    share: usize,
    lock: PathBuf,
}

/// The slots of one pool.
pub struct Devices {
    slots: Vec<Slot>,
    /// Each [`Held`] has a copy, so its count says whether any of this run's cases has a slot.
    holders: Arc<()>,
    /// How many cases wait to go on elsewhere. They come before those that have not begun.
    moving: AtomicUsize,
}

/// Dropping it frees the slots.
#[derive(Default)]
pub struct Held {
    pub devices: Vec<Arc<Device>>,
    locks: Vec<Lock>,
    _holder: Option<Arc<()>>,
}

impl Devices {
    pub fn new(plans: &[DevicePlan], fleet: &Fleet, environment: &Environment) -> Devices {
        let folder = environment.get_path("XTASK_LOCK_DIR").unwrap_or_else(|| DEFAULT_LOCK_DIR.into());
        let mut shares: HashMap<&str, usize> = HashMap::new();
        let mut slots = Vec::new();
        for plan in plans {
            let share = *shares.entry(&plan.lock_name).and_modify(|count| *count += 1).or_default();
            let lock = folder.join(files::safe_name(&format!("{},{share}", plan.lock_name)));
            slots.push(Slot { device: fleet.device(plan), share, lock });
        }
        // Every device gets a case before any gets a second.
        slots.sort_by_key(|slot| slot.share);
        Devices { slots, holders: Arc::new(()), moving: AtomicUsize::new(0) }
    }

    fn usable(&self) -> Vec<&Slot> {
        self.slots.iter().filter(|slot| slot.device.set_aside().is_none()).collect()
    }

    pub fn has_other_than(&self, slots: &[String]) -> bool {
        self.usable().iter().any(|slot| !slots.contains(&slot.device.plan.slot))
    }

    /// A case gets different devices, unless the pool never had so many.
    fn wants_distinct(&self, cards: usize) -> bool {
        cards <= self.slots.iter().filter(|slot| slot.share == 0).count()
    }

    fn are_enough(&self, slots: &[&Slot], cards: usize) -> bool {
        let distinct = self.wants_distinct(cards);
        slots.iter().filter(|slot| !distinct || slot.share == 0).count() >= cards
    }

    /// Why a case that was given no device cannot have any.
    pub fn why_none(&self) -> String {
        let mut text = String::new();
        for device in self.slots.iter().filter(|slot| slot.share == 0).map(|slot| &slot.device) {
            if text.is_empty() {
                text = format!("no device of the pool {} is left for it", device.plan.pool);
            }
            text.extend(device.set_aside().map(|why| format!("\n{}: {why}", device.plan.slot)));
        }
        text
    }

    /// Takes all `cards` slots or none, so nobody waits while holding one, and there is no deadlock.
    ///
    /// If too few devices are left, it gives a [`Held`] without any.
    pub fn try_take(&self, cards: usize) -> Result<Option<Held>> {
        let usable = self.usable();
        if !self.are_enough(&usable, cards) {
            return Ok(Some(Held::default()));
        }
        if self.moving.load(Ordering::SeqCst) > 0 { Ok(None) } else { self.try_among(&usable, cards, false) }
    }

    /// Frees `held`, and waits for the devices that take its place. After Ctrl-C there are none.
    ///
    /// They are others than the `avoided` if that can be. With `is_alone`, no other case shares them.
    pub fn exchange(&self, held: &mut Held, cards: usize, avoided: &[String], is_alone: bool) -> Result<()> {
        self.moving.fetch_add(1, Ordering::SeqCst);
        *held = Held::default();
        let taken = self.wait_for(cards, avoided, is_alone);
        self.moving.fetch_sub(1, Ordering::SeqCst);
        taken.map(|taken| *held = taken)
    }

    fn wait_for(&self, cards: usize, avoided: &[String], is_alone: bool) -> Result<Held> {
        loop {
            let mut usable = self.usable();
            if !self.are_enough(&usable, cards) || interrupt::requested() {
                return Ok(Held::default());
            }
            let is_avoided = |slot: &Slot| avoided.contains(&slot.device.plan.slot);
            usable.sort_by_key(|slot| is_avoided(slot));
            let others = &usable[..usable.partition_point(|slot| !is_avoided(slot))];
            // Our own cases soon free theirs. Another run may keep its devices for hours.
            let waits_for_others = self.are_enough(others, cards) && Arc::strong_count(&self.holders) > 1;
            if let Some(held) = self.try_among(if waits_for_others { others } else { &usable }, cards, is_alone)? {
                return Ok(held);
            }
            wait_readable([interrupt::wake()], POLL / 5);
        }
    }

    fn try_among(&self, slots: &[&Slot], cards: usize, is_alone: bool) -> Result<Option<Held>> {
        let distinct = self.wants_distinct(cards);
        let mut held = Held { _holder: Some(self.holders.clone()), ..Held::default() };
        for &slot in slots {
            let is_same = |device: &Arc<Device>| device.plan.lock_name == slot.device.plan.lock_name;
            if distinct && held.devices.iter().any(is_same) {
                continue;
            }
            let is_wanted =
                |other: &&Slot| if is_alone && distinct { is_same(&other.device) } else { other.lock == slot.lock };
            let locks = self.slots.iter().filter(is_wanted).map(Slot::try_lock);
            let Some(locks) = locks.collect::<Result<Option<Vec<Lock>>>>()? else { continue };
            held.devices.push(slot.device.clone());
            held.locks.extend(locks);
            if held.devices.len() == cards {
                // Ascend's runtime wants them so.
                held.devices.sort_by_key(|device| device.plan.slot.parse::<u64>().ok());
                return Ok(Some(held));
            }
        }
        Ok(None)
    }
}

impl Slot {
    fn try_lock(&self) -> Result<Option<Lock>> {
        let file = files::open_shared_lock(&self.lock).cannot("open the device lock", &self.lock)?;
        Lock::try_on(&file, &self.lock)
    }
}

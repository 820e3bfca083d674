//! Shares the [`Queue`] among the workers, who wait here for a task and its devices.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use xtask_base::{Result, locked};
use xtask_process::interrupt;

use super::queue::{Queue, Turn};
use crate::device::{self, Devices, Lease};

pub struct Scheduler<'p> {
    queue: Mutex<Queue<'p>>,
    pools: HashMap<&'p str, Devices>,
    changed: Condvar,
    is_stopped: AtomicBool,
}

impl<'p> Scheduler<'p> {
    pub fn new(queue: Queue<'p>, pools: HashMap<&'p str, Devices>) -> Self {
        Scheduler { queue: Mutex::new(queue), pools, changed: Condvar::new(), is_stopped: false.into() }
    }

    pub fn queue(&self) -> MutexGuard<'_, Queue<'p>> {
        locked(&self.queue)
    }

    /// Waits for a task that can start. None means that there will be no more.
    pub fn take(&self) -> Result<Option<(Turn, Lease<'_>)>> {
        let mut queue = self.queue();
        while queue.unstarted > 0 && !self.is_over() {
            if let Some(taken) = queue.take(|pool, cards| Lease::try_take(&self.pools[pool], cards))? {
                return Ok(Some(taken));
            }
            let patience = if queue.blocked_pool.is_some() { device::POLL } else { Duration::MAX };
            queue = self.changed.wait_timeout(queue, patience).unwrap_or_else(PoisonError::into_inner).0;
        }
        Ok(None)
    }

    /// For a task that needs the devices of a further pool. None means that the run is over.
    pub fn wait_for_devices(&self, pool: &str, cards: usize) -> Result<Option<Lease<'_>>> {
        loop {
            let lease = Lease::try_take(&self.pools[pool], cards)?;
            if lease.is_some() || self.is_over() {
                return Ok(lease);
            }
            std::thread::sleep(device::POLL);
        }
    }

    pub fn finish(&self, turn: Turn, lease: Lease<'_>) {
        drop(lease);
        self.queue().finish(turn);
        self.changed.notify_all();
    }

    /// Lets running cases end, and starts no more.
    pub fn stop(&self) {
        let _queue = self.queue();
        self.is_stopped.store(true, Ordering::SeqCst);
        self.changed.notify_all();
    }

    pub fn is_over(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst) || interrupt::requested()
    }

    /// Whether a job is free, and no task is left for it.
    pub fn has_idle_job(&self) -> bool {
        let queue = self.queue();
        queue.free_jobs > 0 && queue.unstarted == 0
    }

    /// The pool that other processes hold, when nothing of ours runs for that reason.
    pub fn stalled_on(&self) -> Option<&'p str> {
        let queue = self.queue();
        if queue.is_idle() && queue.unstarted > 0 { queue.blocked_pool } else { None }
    }
}

//! Hands tasks to workers as jobs, devices and predecessors allow. It knows nothing of processes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use xtask_base::{Result, locked};
use xtask_model::{ResourceNeed, Task};
use xtask_process::interrupt;

use super::lease::Lease;
use super::resources::Resources;
use crate::device::{self, Devices};

/// Tasks of one demand are alike to the scheduler, so it need only look at the first of each.
type Demand<'s, 'p> = (usize, Option<(&'p str, usize)>, &'s [(&'p str, &'p str)], &'p [ResourceNeed]);

pub struct Scheduler<'s, 'p> {
    tasks: &'s [Task<'p>],
    pools: HashMap<&'p str, Devices>,
    successors: Vec<Vec<usize>>,
    jobs: usize,
    state: Mutex<State<'s, 'p>>,
    changed: Condvar,
}

struct State<'s, 'p> {
    ready: BTreeMap<Demand<'s, 'p>, BTreeSet<usize>>,
    unfinished_predecessors: Vec<usize>,
    locked: BTreeSet<(&'p str, &'p str)>,
    /// For each task, how many workers are on it.
    workers: Vec<usize>,
    /// The tasks that a worker may still take.
    unstarted: usize,
    free_jobs: usize,
    resources: Resources<'p>,
    waiting_workers: usize,
    blocked_pool: Option<&'p str>,
    is_stopped: bool,
}

impl<'s, 'p> Scheduler<'s, 'p> {
    pub fn new(tasks: &'s [Task<'p>], pools: HashMap<&'p str, Devices>, jobs: usize) -> Self {
        let mut successors = vec![Vec::new(); tasks.len()];
        let mut ready: BTreeMap<Demand<'s, 'p>, BTreeSet<usize>> = BTreeMap::new();
        for (index, task) in tasks.iter().enumerate() {
            for &predecessor in &task.after {
                successors[predecessor].push(index);
            }
            if task.after.is_empty() {
                ready.entry(demand(task, jobs)).or_default().insert(index);
            }
        }
        let unfinished_predecessors = tasks.iter().map(|task| task.after.len()).collect();
        let state = State {
            ready,
            unfinished_predecessors,
            locked: BTreeSet::new(),
            workers: vec![0; tasks.len()],
            unstarted: tasks.len(),
            free_jobs: jobs,
            resources: Resources::default(),
            waiting_workers: 0,
            blocked_pool: None,
            is_stopped: false,
        };
        Scheduler { tasks, pools, successors, jobs, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits for a task that can start. None means that there will be no more.
    pub fn take(&self) -> Result<Option<(usize, Lease<'_>)>> {
        let mut state = self.lock();
        while !state.is_stopped && state.unstarted > 0 && !interrupt::requested() {
            if let Some(taken) = self.try_take(&mut state)? {
                return Ok(Some(taken));
            }
            let patience = if state.blocked_pool.is_some() { device::POLL } else { Duration::MAX };
            state.waiting_workers += 1;
            state = self.changed.wait_timeout(state, patience).unwrap_or_else(PoisonError::into_inner).0;
            state.waiting_workers -= 1;
        }
        Ok(None)
    }

    fn try_take(&self, state: &mut State<'s, 'p>) -> Result<Option<(usize, Lease<'_>)>> {
        let mut heads: Vec<(usize, Demand<'s, 'p>)> =
            state.ready.iter().filter_map(|(demand, queue)| Some((*queue.first()?, *demand))).collect();
        heads.sort_unstable();
        state.blocked_pool = None;
        for (index, demand @ (threads, devices, locks, needs)) in heads {
            if locks.iter().any(|lock| state.locked.contains(lock)) {
                continue;
            }
            let Some(granted) = state.resources.offer(needs) else { continue };
            let held = match devices {
                Some((pool, cards)) => Lease::try_take(&self.pools[pool], cards)?,
                None => Some(Lease::default()),
            };
            let Some(mut held) = held else {
                state.blocked_pool = devices.map(|(pool, _)| pool);
                continue;
            };
            // Letting narrower tasks pass here would keep a wide one waiting until the very end.
            if threads > state.free_jobs {
                break;
            }
            state.workers[index] += 1;
            if state.workers[index] == self.tasks[index].most_workers() {
                state.withdraw(index, demand);
            }
            state.free_jobs -= threads;
            state.locked.extend(locks);
            state.resources.take(needs, &granted);
            held.granted = granted;
            return Ok(Some((index, held)));
        }
        Ok(None)
    }

    /// Gives the devices of `held` back, then waits for others. False means that the run is over.
    pub fn exchange<'l>(&'l self, held: &mut Lease<'l>, (pool, cards): (&str, usize)) -> Result<bool> {
        let granted = std::mem::take(&mut std::mem::take(held).granted);
        let mut taken = Lease::try_take(&self.pools[pool], cards)?;
        while taken.is_none() && !self.is_stopped() && !interrupt::requested() {
            std::thread::sleep(device::POLL);
            taken = Lease::try_take(&self.pools[pool], cards)?;
        }
        let has_devices = taken.is_some();
        *held = taken.unwrap_or_default();
        held.granted = granted;
        Ok(has_devices)
    }

    /// Takes further tasks, which run on what the task `first` holds: ready ones, or those that wait only for each other.
    pub fn take_along(&self, first: usize, joins: &mut dyn FnMut(&Task<'p>) -> ControlFlow<(), bool>) -> Vec<usize> {
        let state = &mut *self.lock();
        let own = demand(&self.tasks[first], self.jobs);
        let mut taken = Vec::new();
        while let Some(&next) = self.successors[*taken.last().unwrap_or(&first)].first()
            && state.unfinished_predecessors[next] == 1
            && demand(&self.tasks[next], self.jobs) == own
            && joins(&self.tasks[next]) == ControlFlow::Continue(true)
        {
            // It must never become ready.
            state.unfinished_predecessors[next] = usize::MAX;
            taken.push(next);
        }
        let ready = state.ready.entry(own).or_default();
        for &index in ready.iter() {
            match joins(&self.tasks[index]) {
                ControlFlow::Continue(true) => taken.push(index),
                ControlFlow::Continue(false) => {}
                ControlFlow::Break(()) => break,
            }
        }
        for index in &taken {
            ready.remove(index);
        }
        state.unstarted -= taken.len();
        taken
    }

    /// For those of [`Scheduler::take_along`], before the task that they went with is finished.
    pub fn finish_along(&self, tasks: &[usize]) {
        let mut state = self.lock();
        for &successor in tasks.iter().flat_map(|task| &self.successors[*task]) {
            self.count_down(&mut state, successor);
        }
    }

    fn count_down(&self, state: &mut State<'s, 'p>, successor: usize) {
        state.unfinished_predecessors[successor] -= 1;
        if state.unfinished_predecessors[successor] == 0 {
            state.ready.entry(demand(&self.tasks[successor], self.jobs)).or_default().insert(successor);
        }
    }

    pub fn finish(&self, index: usize, mut held: Lease<'_>) {
        let granted = std::mem::take(&mut held.granted);
        drop(held);
        let mut state = self.lock();
        let own = demand(&self.tasks[index], self.jobs);
        state.free_jobs += own.0;
        state.resources.give_back(self.tasks[index].resources, &granted);
        for lock in &self.tasks[index].locks {
            state.locked.remove(lock);
        }
        // A worker leaves a task only when none of its pieces is left to begin.
        state.withdraw(index, own);
        state.workers[index] -= 1;
        let successors = if state.workers[index] == 0 { &self.successors[index][..] } else { &[] };
        for &successor in successors {
            self.count_down(&mut state, successor);
        }
        if state.waiting_workers > 0 {
            self.changed.notify_all();
        }
    }

    /// The first task that could start next and that `is_wanted` accepts. Any worker may yet take it.
    pub fn peek(&self, finishing: usize, is_wanted: impl Fn(&Task<'p>) -> bool) -> Option<&'s Task<'p>> {
        let state = self.lock();
        let accepts = |index: &&usize| **index != finishing && is_wanted(&self.tasks[**index]);
        let ready = state.ready.values().filter_map(|queue| queue.iter().find(accepts));
        let first = ready.chain(self.successors[finishing].iter().find(accepts)).min()?;
        Some(&self.tasks[*first])
    }

    /// Lets running tasks end, and starts no more.
    pub fn stop(&self) {
        self.lock().is_stopped = true;
        self.changed.notify_all();
    }

    pub fn is_stopped(&self) -> bool {
        self.lock().is_stopped
    }

    /// Whether a job is free, and no task is left for it.
    pub fn has_idle_job(&self) -> bool {
        let state = self.lock();
        state.free_jobs > 0 && state.unstarted == 0
    }

    /// The pool that other processes hold, when nothing of ours runs for that reason.
    pub fn stalled_on(&self) -> Option<&'p str> {
        let state = self.lock();
        state.blocked_pool.filter(|_| state.free_jobs == self.jobs && state.unstarted > 0)
    }

    fn lock(&self) -> MutexGuard<'_, State<'s, 'p>> {
        locked(&self.state)
    }
}

impl<'s, 'p> State<'s, 'p> {
    /// Offers a task to no further worker.
    fn withdraw(&mut self, index: usize, demand: Demand<'s, 'p>) {
        if self.ready.get_mut(&demand).is_some_and(|queue| queue.remove(&index)) {
            self.unstarted -= 1;
        }
    }
}

/// A task wider than `-j` runs alone.
fn demand<'s, 'p>(task: &'s Task<'p>, jobs: usize) -> Demand<'s, 'p> {
    (task.threads.min(jobs), task.devices, &task.locks, task.resources)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn every_task_runs_once_within_the_jobs_and_after_its_predecessors() {
        let mut random = fastrand::Rng::with_seed(5);
        for jobs in 1..5 {
            let task = |case| {
                let after = (case > 0 && random.bool()).then(|| random.usize(..case)).into_iter().collect();
                Task { threads: random.usize(1..6), after, ..Task::default() }
            };
            let tasks: Vec<Task<'_>> = (0..300).map(task).collect();
            let scheduler = Scheduler::new(&tasks, HashMap::new(), jobs);
            let done: Vec<AtomicBool> = tasks.iter().map(|_| AtomicBool::new(false)).collect();
            let busy = AtomicUsize::new(0);
            let work = || {
                while let Some((index, held)) = scheduler.take().unwrap() {
                    let width = tasks[index].threads.min(jobs);
                    assert!(busy.fetch_add(width, SeqCst) + width <= jobs);
                    assert!(tasks[index].after.iter().all(|&predecessor| done[predecessor].load(SeqCst)));
                    std::thread::yield_now();
                    assert!(!done[index].swap(true, SeqCst));
                    busy.fetch_sub(width, SeqCst);
                    scheduler.finish(index, held);
                }
            };
            std::thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
            assert!(done.iter().all(|done| done.load(SeqCst)));
        }
    }
}

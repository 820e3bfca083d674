//! Which task can start next, as jobs, devices, locks and predecessors allow. It knows nothing of threads or processes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use xtask_base::Result;
use xtask_model::{ResourceNeed, Task};

use super::resources::{Grant, Resources};

/// Tasks of one demand are alike to the queue, so it need only look at the first of each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Demand<'p> {
    threads: usize,
    devices: Option<(&'p str, usize)>,
    locks: &'p [(&'p str, &'p str)],
    resources: &'p [ResourceNeed],
}

/// One worker's hold on a task.
pub struct Turn {
    pub task: usize,
    /// Further tasks, which run on what `task` holds.
    pub companions: Vec<usize>,
    /// The task's share of its suite's own resources.
    pub granted: Grant,
}

pub struct Queue<'p> {
    tasks: &'p [Task<'p>],
    jobs: usize,
    successors: Vec<Vec<usize>>,
    unfinished_predecessors: Vec<usize>,
    ready: BTreeMap<Demand<'p>, BTreeSet<usize>>,
    locked: BTreeSet<(&'p str, &'p str)>,
    resources: Resources<'p>,
    /// For each task, how many workers are on it.
    workers: Vec<usize>,
    /// How many tasks a worker may still take.
    pub unstarted: usize,
    pub free_jobs: usize,
    /// A pool that had no free slot for a task, when [`Queue::take`] last looked.
    pub blocked_pool: Option<&'p str>,
}

impl<'p> Queue<'p> {
    pub fn new(tasks: &'p [Task<'p>], jobs: usize) -> Self {
        let mut queue = Queue {
            tasks,
            jobs,
            successors: vec![Vec::new(); tasks.len()],
            unfinished_predecessors: tasks.iter().map(|task| task.after.len()).collect(),
            ready: BTreeMap::new(),
            locked: BTreeSet::new(),
            resources: Resources::default(),
            workers: vec![0; tasks.len()],
            unstarted: tasks.len(),
            free_jobs: jobs,
            blocked_pool: None,
        };
        for (index, task) in tasks.iter().enumerate() {
            for &predecessor in &task.after {
                queue.successors[predecessor].push(index);
            }
            if task.after.is_empty() {
                queue.ready.entry(queue.demand(index)).or_default().insert(index);
            }
        }
        queue
    }

    fn demand(&self, index: usize) -> Demand<'p> {
        let task = &self.tasks[index];
        // A task wider than `-j` runs alone.
        let threads = task.threads.min(self.jobs);
        Demand { threads, devices: task.devices, locks: &task.locks, resources: task.resources }
    }

    /// The first task that can start now. `lease` tries to take so many slots of a pool.
    pub fn take<L: Default>(&mut self, lease: impl Fn(&str, usize) -> Result<Option<L>>) -> Result<Option<(Turn, L)>> {
        let mut heads: Vec<usize> = self.ready.values().filter_map(|tasks| tasks.first().copied()).collect();
        heads.sort_unstable();
        self.blocked_pool = None;
        for task in heads {
            let demand = self.demand(task);
            if demand.locks.iter().any(|lock| self.locked.contains(lock)) {
                continue;
            }
            let Some(granted) = self.resources.offer(demand.resources) else { continue };
            let Some(held) = demand.devices.map_or(Ok(Some(L::default())), |(pool, cards)| lease(pool, cards))? else {
                self.blocked_pool = demand.devices.map(|(pool, _)| pool);
                continue;
            };
            // Letting narrower tasks pass here would keep a wide task waiting until the very end.
            if demand.threads > self.free_jobs {
                break;
            }
            self.workers[task] += 1;
            if self.workers[task] == self.tasks[task].most_workers() {
                self.withdraw(task);
            }
            self.free_jobs -= demand.threads;
            self.locked.extend(demand.locks);
            self.resources.take(demand.resources, &granted);
            return Ok(Some((Turn { task, companions: Vec::new(), granted }, held)));
        }
        Ok(None)
    }

    /// Adds the companions that `joins` accepts: ready tasks of the same demand, or those that wait only for each other.
    pub fn take_along(&mut self, turn: &mut Turn, joins: &mut dyn FnMut(&Task<'_>) -> ControlFlow<(), bool>) {
        let (own, taken) = (self.demand(turn.task), &mut turn.companions);
        while let Some(&next) = self.successors[*taken.last().unwrap_or(&turn.task)].first()
            && self.unfinished_predecessors[next] == 1
            && self.demand(next) == own
            && joins(&self.tasks[next]) == ControlFlow::Continue(true)
        {
            // This task must never become ready.
            self.unfinished_predecessors[next] = usize::MAX;
            taken.push(next);
        }
        let ready = self.ready.entry(own).or_default();
        for &index in ready.iter() {
            match joins(&self.tasks[index]) {
                ControlFlow::Continue(true) => taken.push(index),
                ControlFlow::Continue(false) => {}
                ControlFlow::Break(()) => break,
            }
        }
        for index in taken.iter() {
            ready.remove(index);
        }
        self.unstarted -= taken.len();
    }

    pub fn finish(&mut self, Turn { task, companions: mut finished, granted }: Turn) {
        let demand = self.demand(task);
        self.free_jobs += demand.threads;
        self.resources.give_back(demand.resources, &granted);
        self.locked.retain(|lock| !demand.locks.contains(lock));
        // A worker leaves a task only when none of its pieces is left to begin.
        self.withdraw(task);
        self.workers[task] -= 1;
        if self.workers[task] == 0 {
            finished.push(task);
        }
        for task in finished {
            for successor in std::mem::take(&mut self.successors[task]) {
                self.unfinished_predecessors[successor] -= 1;
                if self.unfinished_predecessors[successor] == 0 {
                    self.ready.entry(self.demand(successor)).or_default().insert(successor);
                }
            }
        }
    }

    /// The first task that could start after `finishing` and that `is_wanted` accepts. Any worker may yet take it.
    pub fn peek(&self, finishing: usize, is_wanted: impl Fn(&Task<'_>) -> bool) -> Option<usize> {
        let accepts = |index: &&usize| **index != finishing && is_wanted(&self.tasks[**index]);
        let ready = self.ready.values().filter_map(|tasks| tasks.iter().find(accepts));
        ready.chain(self.successors[finishing].iter().find(accepts)).min().copied()
    }

    pub fn is_idle(&self) -> bool {
        self.free_jobs == self.jobs
    }

    /// Offers a task to no further worker.
    fn withdraw(&mut self, task: usize) {
        if self.ready.get_mut(&self.demand(task)).is_some_and(|tasks| tasks.remove(&task)) {
            self.unstarted -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use xtask_model::Piece;

    use super::*;

    /// A task is a word of letters: `w` takes two jobs, `x` all jobs, `d` the pool's one device and `l` a lock. `p` has
    /// two pieces, `b` may share a process, and a digit is a predecessor. Each wave starts all that can, and then ends.
    const TABLE: &[(usize, &str, &str)] = &[
        (2, "- - - - -", "0 1 | 2 3 | 4"),
        (2, "- 0 1 -", "0 3 | 1 | 2"),
        (4, "- - 01", "0 1 | 2"),
        (2, "- w -", "0 | 1 | 2"),
        (3, "w x - -", "0 | 1 | 2 3"),
        (3, "d d - -", "0 2 3 | 1"),
        (3, "l l - l", "0 2 | 1 | 3"),
        (2, "d dw -", "0 2 | 1"),
        (3, "p 0 -", "0 0 2 | 1"),
        (1, "p 0", "0 | 1"),
        (2, "b - b bw b", "0+2+4 1 | 3"),
        (2, "b b0 b1 2", "0+1+2 | 3"),
        (2, "b - b01", "0 1 | 2"),
    ];

    fn task(place: usize, word: &str) -> Task<'static> {
        Task {
            cases: vec![place],
            threads: if word.contains('x') { usize::MAX } else { 1 + word.matches('w').count() },
            devices: word.contains('d').then_some(("pool", 1)),
            locks: word.matches('l').map(|_| ("suite", "lock")).collect(),
            pieces: vec![Piece { places: 0..1, seconds: 0.0 }; 2 * word.matches('p').count()],
            after: word.chars().filter_map(|letter| Some(letter.to_digit(10)? as usize)).collect(),
            ..Task::default()
        }
    }

    fn waves(jobs: usize, words: &[&str]) -> Vec<Vec<Vec<usize>>> {
        let tasks: Vec<Task<'_>> = words.iter().enumerate().map(|(place, word)| task(place, word)).collect();
        let (mut queue, device, mut waves) = (Queue::new(&tasks, jobs), Rc::new(()), Vec::new());
        while queue.unstarted > 0 {
            let mut running = Vec::new();
            let lease = |_: &str, _| Ok((Rc::strong_count(&device) == 1).then(|| device.clone()));
            while let Some((mut turn, held)) = queue.take(lease).unwrap() {
                if words[turn.task].contains('b') {
                    queue.take_along(&mut turn, &mut |task| ControlFlow::Continue(words[task.cases[0]].contains('b')));
                }
                running.push((turn, held));
            }
            assert!(!running.is_empty(), "{words:?} never end");
            waves.push(running.iter().map(|(turn, _)| [&[turn.task], &turn.companions[..]].concat()).collect());
            for (turn, _) in running {
                queue.finish(turn);
            }
        }
        waves
    }

    #[test]
    fn each_row_of_the_table_holds() {
        for (jobs, words, expected) in TABLE {
            let turn = |tasks: &Vec<usize>| Vec::from_iter(tasks.iter().map(usize::to_string)).join("+");
            let wave = |turns: &Vec<Vec<usize>>| Vec::from_iter(turns.iter().map(turn)).join(" ");
            let waves = waves(*jobs, &Vec::from_iter(words.split(' ')));
            assert_eq!(Vec::from_iter(waves.iter().map(wave)).join(" | "), *expected, "-j{jobs} {words}");
        }
    }

    #[test]
    fn every_task_runs_once_and_none_before_its_predecessor() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let predecessors = Vec::from_iter((0..10).map(|place| random.choice(0..place).filter(|it| it % 2 == 0)));
            let mut words = Vec::new();
            for predecessor in &predecessors {
                let letters: String = "wxdlb".chars().filter(|_| random.u8(..4) == 0).collect();
                words.push(letters + &predecessor.map_or(String::new(), |it: usize| it.to_string()));
            }
            let order = waves(random.usize(1..5), &Vec::from_iter(words.iter().map(String::as_str))).concat().concat();
            assert_eq!(BTreeSet::from_iter(order.iter().copied()), BTreeSet::from_iter(0..order.len()), "{words:?}");
            for (place, task) in order.iter().enumerate() {
                assert!(predecessors[*task].is_none_or(|first| order[..place].contains(&first)), "{words:?}");
            }
        }
    }
}

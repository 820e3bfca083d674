//! A list of independent jobs, done a few at a time.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{Scope, ScopedJoinHandle};

use crate::diagnostics::{Error, Result};
use crate::sync::locked;

/// The results come in no particular order. `work` never runs on the caller's thread.
pub fn map<T: Send, U: Send>(items: Vec<T>, threads: usize, work: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let threads = threads.min(items.len());
    let queue = Mutex::new(items.into_iter());
    let take_turns = || std::iter::from_fn(|| locked(&queue).next()).map(&work).collect::<Result<Vec<U>>>();
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..threads {
            workers.push(spawn(scope, take_turns)?);
        }
        let mut results = Vec::new();
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(results)
    })
}

/// Gives what a plain loop would: the results in order, or the first error.
pub fn map_in_order<T: Send, U: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    if threads.min(items.len()) <= 1 {
        return items.into_iter().map(work).collect();
    }
    let first_error = AtomicUsize::new(usize::MAX);
    let mut done = map(Vec::from_iter(items.into_iter().enumerate()), threads, |(place, item)| {
        let result = (place < first_error.load(Ordering::Relaxed)).then(|| work(item));
        if matches!(result, Some(Err(_))) {
            first_error.fetch_min(place, Ordering::Relaxed);
        }
        Ok((place, result))
    })?;
    done.sort_unstable_by_key(|(place, _)| *place);
    done.into_iter().filter_map(|(_, result)| result).collect()
}

/// Starts a thread, where [`Scope::spawn`] would panic if the system has no more to give.
pub fn spawn<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    work: impl FnOnce() -> T + Send + 's,
) -> Result<ScopedJoinHandle<'s, T>> {
    std::thread::Builder::new().spawn_scoped(scope, work).map_err(|error| {
        Error::missing(format!("cannot start a thread: {error}"))
            .help("raise the limit on processes (`ulimit -u`), or lower -j")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_order_gives_what_a_loop_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let numbers: Vec<u32> = (0..random.usize(..60)).map(|_| random.u32(..1000)).collect();
            let work = |number: u32| {
                std::thread::yield_now();
                if number < 30 { Err(Error::usage(number.to_string())) } else { Ok(number + 1) }
            };
            let looped: Result<Vec<u32>> = numbers.iter().copied().map(work).collect();
            let mapped = map_in_order(numbers, random.usize(..5), work);
            assert_eq!(mapped.map_err(|error| error.message), looped.map_err(|error| error.message));
        }
    }
}

//! A list of independent jobs, done a few at a time.

use std::sync::Mutex;
use std::thread::{Scope, ScopedJoinHandle};

use crate::diagnostics::{Error, Result};
use crate::sync::locked;

/// Gives what a plain loop would: the results in order, or the first error. `work` never runs on the caller's thread.
pub fn map<T: Send, U: Send>(items: Vec<T>, threads: usize, work: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let threads = threads.min(items.len());
    let results = Vec::from_iter(items.iter().map(|_| Mutex::new(None)));
    let queue = Mutex::new(items.into_iter().zip(&results));
    let take = || locked(&queue).next();
    let take_turns = || {
        while let Some((item, slot)) = take() {
            let result = work(item);
            if result.is_err() {
                // Those before it have all been taken, and the rest no longer matter.
                let mut rest = locked(&queue);
                while rest.next().is_some() {}
            }
            *locked(slot) = Some(result);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            spawn(scope, take_turns)?;
        }
        Ok::<(), Error>(())
    })?;
    results.iter().filter_map(|slot| locked(slot).take()).collect()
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
    fn map_gives_what_a_loop_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let numbers: Vec<u32> = (0..random.usize(..60)).map(|_| random.u32(..1000)).collect();
            let work = |number: u32| {
                std::thread::yield_now();
                if number < 30 { Err(Error::usage(number.to_string())) } else { Ok(number + 1) }
            };
            let looped: Result<Vec<u32>> = numbers.iter().copied().map(work).collect();
            let mapped = map(numbers, random.usize(1..5), work);
            assert_eq!(mapped.map_err(|error| error.message), looped.map_err(|error| error.message));
        }
    }
}

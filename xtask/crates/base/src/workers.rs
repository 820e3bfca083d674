//! A list of independent jobs, done a few at a time.

use std::sync::Mutex;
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

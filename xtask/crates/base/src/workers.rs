//! A list of independent jobs, done a few at a time.

use std::sync::Mutex;

use crate::diagnostics::Result;
use crate::sync::locked;

/// The results come in no particular order. `work` never runs on the caller's thread.
pub fn map<T: Send, U: Send>(items: Vec<T>, threads: usize, work: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let threads = threads.min(items.len());
    let queue = Mutex::new(items.into_iter());
    let take_turns = || std::iter::from_fn(|| locked(&queue).next()).map(&work).collect::<Result<Vec<U>>>();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(take_turns)).collect();
        let mut results = Vec::new();
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(results)
    })
}

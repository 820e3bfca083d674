//! Locks between threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Goes on after another thread's panic, which is reported where that thread is joined.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

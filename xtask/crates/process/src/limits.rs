//! Makes room for many jobs and cases: open files, processes and memory.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Its pipe, log and process, a device's lock, and the same again for a fixture or a server.
const FILES_PER_JOB: u64 = 10;
/// A worker's thread, a shell and what that starts.
const PROCESSES_PER_JOB: u64 = 4;
const FILES_OF_OUR_OWN: u64 = 40;
const THREADS_OF_OUR_OWN: u64 = 8;

/// Raises the soft limits as far as `jobs` need, and returns how many jobs fit. Cases inherit the new limits.
pub fn make_room_for(jobs: usize) -> usize {
    let wanted = u64::try_from(jobs).unwrap_or(u64::MAX);
    // The limit on processes is for all of the user's, so ours come on top of it.
    if let Some(current) = getrlimit(Resource::Nproc).current {
        let ours = THREADS_OF_OUR_OWN.saturating_add(wanted.saturating_mul(PROCESSES_PER_JOB));
        raise(Resource::Nproc, current.saturating_add(ours));
    }
    let files = raise(Resource::Nofile, FILES_OF_OUR_OWN.saturating_add(wanted.saturating_mul(FILES_PER_JOB)));
    let fitting = (files.saturating_sub(FILES_OF_OUR_OWN) / FILES_PER_JOB).max(1);
    usize::try_from(fitting).map_or(jobs, |fitting| fitting.min(jobs))
}

/// Returns the soft limit that then holds.
fn raise(resource: Resource, wanted: u64) -> u64 {
    let Rlimit { current: Some(current), maximum } = getrlimit(resource) else { return u64::MAX };
    let raised = wanted.min(maximum.unwrap_or(u64::MAX));
    let is_raised = raised > current && setrlimit(resource, Rlimit { current: Some(raised), maximum }).is_ok();
    if is_raised { raised } else { current }
}

/// glibc makes a system call for each page by which a thread's heap grows, and planning many cases needs thousands.
#[allow(unsafe_code)]
pub fn grow_heap_in_large_steps() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a parameter of the allocator, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 4 << 20);
    }
}
